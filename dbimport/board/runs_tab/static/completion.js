/** What may be typed next in a condition or an expression. The patterns follow the grammar in series/expressions.py. */

import { exact } from "./values.js";

const MOST_SUGGESTIONS = 50;
const PLAIN_NAME = /^[\p{L}_][\p{L}\p{N}_./@:-]*$/u;
const RESERVED = /^(and|or|not|in|like|is|true|false|null|none|inf)$/i;
const SIGN = /^(==|=|!=|<>|<=|<|>=|>)$/;
const TOKEN = /`(?:[^`]|``)*`?|"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|[\p{L}\p{N}_./@:+-]+|[<>=!]+|\S/gu;
const OPERATOR = /^[-+*/^]$/;
const OF_ONE_TAG = /^(min|max|last|mean|count|last_step|argmin|argmax)$/;
const WORD_START = /^[`"'\p{L}\p{N}_.+-]/u;

/** Suggestions of `{name, text, kind}`, whose `text` replaces the condition from `start` to `end`. */
export function complete(condition, caret, names, isCondition) {
  const tokens = [...condition.matchAll(TOKEN)].filter((token) => token.index < caret);
  const last = tokens.at(-1);
  const isInWord = last && last.index + last[0].length >= caret && WORD_START.test(last[0]);
  const start = isInWord ? last.index : caret;
  const end = isInWord ? last.index + last[0].length : caret;
  const before = tokens.slice(0, isInWord ? -1 : undefined).map(([text]) => text);

  const typed = condition
    .slice(start, caret)
    .replace(/^[`"']/, "")
    .toLowerCase();
  const placeOf = (each) => each.name.toLowerCase().indexOf(typed);
  const suggestions = candidates(before, names, condition.slice(end), isCondition)
    .filter((each) => placeOf(each) >= 0)
    .sort((a, b) => Math.sign(placeOf(a)) - Math.sign(placeOf(b)));
  const isUnfinished = start < end && Number.isNaN(Number(condition.slice(start, end))); // a number is whole as it is
  return { start, end, isUnfinished, suggestions: suggestions.slice(0, MOST_SUGGESTIONS) };
}

function candidates(before, names, rest, isCondition) {
  const [previous = "", earlier = ""] = before.toReversed();
  const closing = rest.startsWith(")") ? "" : ") ";
  if (previous === "(" && earlier === "label") {
    return names.labels.map((name) => ({ name, text: quoted(name) + closing, kind: "label" }));
  }
  if (previous === "(" && names.functions.includes(earlier)) {
    return [...curves(names, OF_ONE_TAG.test(earlier) ? closing : ""), ...functions(names)];
  }
  const isInList = before.lastIndexOf("[") > before.lastIndexOf("]");
  const isArgument = previous === "," && !isInList;
  if (isArgument || OPERATOR.test(previous) || (!isCondition && ["", "("].includes(previous))) {
    return [...functions(names), ...curves(names, ""), ...settings(names)];
  }
  if (!isCondition) return [];
  if (SIGN.test(previous)) return valuesOf(earlier, names, " ");
  if (previous === "[" || previous === ",") {
    const subject = before.slice(0, before.lastIndexOf("[")).findLast((token) => !RESERVED.test(token));
    return valuesOf(subject, names, "");
  }
  if (/^(|\(|and|or|not)$/i.test(previous)) return operands(names);
  if (/^(in|like|is)$/i.test(previous)) return [];

  const clause = before.slice(before.findLastIndex((token) => /^(and|or)$/i.test(token)) + 1);
  const isWhole = clause.some((token) => SIGN.test(token) || /^(in|like|is|label)$/i.test(token));
  const words = isWhole ? ["and", "or"] : ["=", "!=", "<", "<=", ">", ">=", "in", "like", "is null", "and", "or"];
  return words.map((name) => ({ name, text: name === "in" ? "in [" : `${name} `, kind: "" }));
}

function operands(names) {
  return [
    ...settings(names),
    ...functions({ functions: [...names.functions, "label"] }),
    ...names.definitions.map((name) => ({ name, text: `${asName(name)} `, kind: "definition" })),
    ...names.properties.map((name) => ({ name, text: `${name} `, kind: "property" })),
  ];
}

function settings(names) {
  return names.settings.map(({ name }) => ({ name, text: `${asName(name, names.properties)} `, kind: "setting" }));
}

function functions(names) {
  return names.functions.map((name) => ({ name: `${name}(…)`, text: `${name}(`, kind: "function" }));
}

function curves(names, ending) {
  const kindOf = (name) => (names.definitions.includes(name) ? "definition" : "tag");
  return [...new Set([...names.tags, ...names.definitions])].map((name) => ({
    name,
    text: asName(name) + ending,
    kind: kindOf(name),
  }));
}

function valuesOf(token, names, ending) {
  const setting = names.settings.find(({ name }) => [asName(name, names.properties), ticked(name)].includes(token));
  return (setting?.values ?? []).map((value) => ({
    name: exact(value),
    text: (typeof value === "string" ? quoted(value) : exact(value)) + ending,
    kind: "value",
  }));
}

function asName(name, takenNames = []) {
  return PLAIN_NAME.test(name) && !RESERVED.test(name) && !takenNames.includes(name) ? name : ticked(name);
}

function ticked(name) {
  return "`" + name.replaceAll("`", "``") + "`";
}

function quoted(text) {
  return `"${text.replace(/["\\]/g, "\\$&")}"`;
}
