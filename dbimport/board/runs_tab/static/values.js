/**
 * How values are written and ordered. `undefined` is an absent one, `{number: text}` one that JSON
 * cannot hold, and `{quoted: text}` a text that would read as something else.
 */

const SPECIAL_NUMBERS = { nan: NaN, inf: Infinity, "-inf": -Infinity };
const DIGITS = 5;
const FRACTION = /(?<![\d.])0\.\d+/g;
const FRACTION_WIDTH = 24;
const collator = new Intl.Collator("en", { numeric: true });

function numberOf(value) {
  if (typeof value === "number") return value;
  return value?.number === undefined ? undefined : (SPECIAL_NUMBERS[value.number] ?? Number(value.number));
}

/** With every digit, as settings are shown. */
export function exact(value) {
  if (value === undefined) return "–";
  if (value?.quoted) return value.quoted;
  if (value?.number) return value.number === "nan" ? "NaN" : value.number;
  const isTiny = typeof value === "number" && value !== 0 && Math.abs(value) < 1e-4;
  return isTiny ? value.toExponential() : String(value);
}

/** With the digits that it was logged with, which is mostly in single precision. */
export function inFull(value) {
  if (Number.isSafeInteger(value)) return value.toLocaleString("en");
  if (typeof value !== "number" || Math.fround(value) !== value) return exact(value);
  const shortened = [6, 7, 8, 9].map((digits) => Number(value.toPrecision(digits)));
  return exact(shortened.find((each) => Math.fround(each) === value));
}

/** As measurements are shown. */
export function rounded(value) {
  if (typeof value !== "number") return exact(value);
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-3)) return value.toExponential(DIGITS - 2);
  if (Number.isInteger(value) || size >= 10 ** (DIGITS - 1)) return Math.round(value).toLocaleString("en");
  return value.toPrecision(DIGITS);
}

/** In local time, from seconds since 1970. */
export function dateAndTime(seconds) {
  const date = new Date(seconds * 1000);
  if (Number.isNaN(date.getTime())) return exact(seconds);
  const parts = [date.getMonth() + 1, date.getDate(), date.getHours(), date.getMinutes()];
  const [month, day, hour, minute] = parts.map((part) => String(part).padStart(2, "0"));
  return `${date.getFullYear()}-${month}-${day} ${hour}:${minute}`;
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function isNumber(value) {
  return numberOf(value) !== undefined;
}

/** Numbers come before text, which is in natural order. NaN, null and absent values are last in both directions. */
export function compare(a, b, descending = false) {
  const [rankOfA, rankOfB] = [rank(a), rank(b)];
  if (rankOfA !== rankOfB) return rankOfA - rankOfB;
  const order = isNumber(a) ? numberOf(a) - numberOf(b) : collator.compare(padded(a), padded(b));
  return (descending ? -order : order) || 0;
}

/** The collator reads digits after a point as a whole number, and so would take 0.001 and 0.0001 for equal. */
function padded(value) {
  return exact(value).replace(FRACTION, (fraction) => fraction.padEnd(FRACTION_WIDTH, "0"));
}

function rank(value) {
  if (value === undefined) return 4;
  if (value === null) return 3;
  if (Number.isNaN(numberOf(value))) return 2;
  return isNumber(value) ? 0 : 1;
}

/** The server's `values`, with undefined at the indices that it lists as `absent`. */
export function withGaps({ values, absent }) {
  const gaps = new Set(absent);
  return values.map((value, at) => (gaps.has(at) ? undefined : value));
}
