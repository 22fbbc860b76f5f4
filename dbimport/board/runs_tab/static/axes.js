/** An axis: where values lie on it, and its ticks. */
const ROUND_DIGITS = [1, 2, 5, 10];
const SUFFIXES = { T: 1e12, B: 1e9, M: 1e6, k: 1e3 };
const SHORTEST_WITH_SUFFIX = 1e4;
const MOST_DIGITS = 15;

export class Axis {
  #measure;
  #low;
  #length;

  /** It runs from the pixel `start` to the pixel `end`, which its owner may set later. */
  constructor(limits, isLog) {
    this.limits = limits;
    this.isLog = isLog;
    this.start = 0;
    this.end = 1;
    this.#measure = isLog ? Math.log10 : Number;
    this.#low = this.#measure(limits[0]);
    this.#length = this.#measure(limits[1]) - this.#low;
  }

  /** Not finite for a value that the axis cannot show. */
  pixelOf(value) {
    return this.start + ((this.#measure(value ?? NaN) - this.#low) / this.#length) * (this.end - this.start);
  }

  valueAtShare(share) {
    const measured = this.#low + share * this.#length;
    return this.isLog ? 10 ** measured : measured;
  }

  valueAt(pixel) {
    return this.valueAtShare((pixel - this.start) / (this.end - this.start));
  }

  /** Up to about `most` of `{value, label}`, which are round in units of that size. */
  ticks(most, unit = 1) {
    const [low, high] = this.limits.map((limit) => limit / unit);
    const powers = this.isLog ? roundLogarithms(low, high, most) : [];
    const values = powers.length >= 2 ? powers : roundMultiples(low, high, most);
    const largest = Math.max(Math.abs(low), Math.abs(high));
    return values.map((value) => ({ value: value * unit, label: labelOf(value, largest) }));
  }
}

function roundMultiples(low, high, most) {
  const leastGap = (high - low) / most;
  const power = 10 ** Math.floor(Math.log10(leastGap));
  const gap = ROUND_DIGITS.map((digit) => digit * power).find((each) => each >= leastGap);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, at) => (first + at) * gap);
}

function roundLogarithms(low, high, most) {
  const first = Math.floor(Math.log10(low));
  const powers = Array.from({ length: Math.ceil(Math.log10(high)) - first + 1 }, (_, at) => first + at);
  const within = (digits) =>
    powers.flatMap((power) => digits.map((digit) => digit * 10 ** power)).filter((each) => low <= each && each <= high);
  const values = within([1, 2, 5]).length <= most ? within([1, 2, 5]) : within([1]);
  return values.filter((_, at) => at % Math.ceil(values.length / most) === 0);
}

/** As people write numbers: 0.2 and 500k. `largest` is the axis' largest magnitude. */
function labelOf(value, largest) {
  const tidy = (number) => Number(number.toPrecision(MOST_DIGITS));
  const size = Math.abs(value);
  const [suffix, unit] = Object.entries(SUFFIXES).find(([, each]) => each <= size && size < 1000 * each) ?? [];
  if (suffix && largest >= SHORTEST_WITH_SUFFIX) return `${tidy(value / unit)}${suffix}`;
  return size && (size < 1e-4 || size >= 1e15) ? tidy(value).toExponential() : String(tidy(value));
}
