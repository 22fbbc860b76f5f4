/**
 * The table's columns. Each is `{id, title, values, text}`, with a value for each run to sort by.
 * It may have `content` (elements in place of the text), `hint` (a tooltip) and `extraWidth`.
 */

import { colourOfRun } from "./colours.js";
import { element, icon, swatch, textWidth } from "./dom.js";
import { data, SETTING } from "./state.js";
import { dateAndTime, exact, isNumber, rounded, withGaps } from "./values.js";

const MEASURED_ROWS = 300;
const WIDEST = 300;
const WIDEST_NAME = 420;
const CELL_PADDING = 26;
const SORT_ARROW = 16;
const BADGE_PADDING = 18;

/** Findings, labels and notes take room only when some run has them. */
export function columnsOf(table) {
  const ifUsed = (column) => (column.values.some((value) => value !== undefined) ? [column] : []);
  return [
    nameColumn(table),
    ...ifUsed(findingsColumn(table)),
    ...ifUsed(badgeColumn("labels", "Labels", table.labels, labelBadge)),
    ...table.metrics.map(metricColumn),
    ...table.settings.map(settingColumn),
    plainColumn("last_write", "Last write", table.last_writes, dateAndTime),
    ...ifUsed(plainColumn("note", "Note", table.notes, exact)),
  ].map((column) => ({ ...column, width: widthOf(column) }));
}

function nameColumn(table) {
  const content = (at) => {
    const run = table.runs[at];
    const checked = data.selected.includes(run);
    return element(
      "div",
      { class: "run-name" },
      element("input", { type: "checkbox", tabindex: -1, checked, "aria-label": `Select ${run}` }),
      swatch(colourOfRun(run)),
      element("span", { class: "clipped" }, run),
      table.missing[at] && element("span", { class: "badge", title: "Its event files are gone." }, "missing"),
      element("span", { class: "more", title: "Settings, findings and note" }, icon("info")),
    );
  };
  const extraWidth = table.missing.includes(true) ? 146 : 78;
  return { ...plainColumn("run", "Run", table.runs, exact), content, extraWidth };
}

function plainColumn(id, title, given, format) {
  const values = given.map((value) => value ?? undefined);
  return { id, title, values, text: (at) => (values[at] === undefined ? "" : format(values[at])) };
}

function badgeColumn(id, title, lists, badge) {
  const texts = lists.map((list) => list.join(", ") || null);
  const extraWidth = BADGE_PADDING * lists.reduce((most, list) => Math.max(most, list.length), 0);
  return { ...plainColumn(id, title, texts, exact), content: (at) => lists[at].map(badge), extraWidth };
}

function labelBadge(label) {
  return element("span", { class: "badge" }, label);
}

export function findingBadge(kind) {
  return element("span", { class: "badge finding", "data-kind": kind }, kind);
}

function findingsColumn(table) {
  const found = table.runs.map((run) => data.findings.get(run) ?? []);
  const kinds = found.map((findings) => [...new Set(findings.map((each) => each.finding))]);
  const hint = (at) => found[at].map(({ tag, detail }) => (tag ? `${tag}: ${detail}` : detail)).join("\n");
  return { ...badgeColumn("findings", "Findings", kinds, findingBadge), hint };
}

function metricColumn({ name: title, values: given, steps }) {
  const values = given.map((value) => value ?? undefined);
  const place = (at) => (steps[at] === null ? "" : ` at step ${exact(steps[at])}`);
  const hint = (at) => (values[at] === undefined ? "No value" : exact(values[at]) + place(at));
  return { id: `metric:${title}`, title, values, text: (at) => rounded(values[at]), hint, isNumeric: true };
}

function settingColumn(setting) {
  const values = withGaps(setting);
  const text = (at) => exact(values[at]);
  const hint = (at) => (values[at] === undefined ? "Not set" : text(at));
  const isNumeric = values.some(isNumber) && values.every((value) => isNumber(value ?? 0));
  return { id: SETTING + setting.name, title: setting.name, values, text, hint, isNumeric };
}

function widthOf({ id, title, values, text, extraWidth = 0 }) {
  const filled = [...values.keys()].filter((at) => values[at] !== undefined);
  const stride = Math.ceil(filled.length / MEASURED_ROWS);
  let widest = textWidth(title, "500 13px Roboto, sans-serif") + SORT_ARROW;
  for (const at of filled.filter((_, number) => number % stride === 0)) {
    widest = Math.max(widest, textWidth(text(at).slice(0, 100)) + extraWidth);
  }
  if (id === "run") return Math.round(Math.min(Math.max(widest + CELL_PADDING + 8, 180), WIDEST_NAME));
  return Math.round(Math.min(widest + CELL_PADDING, WIDEST));
}
