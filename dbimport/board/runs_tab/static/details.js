/** A run's findings, note and settings in full, which the table has no room for. */
import { findingBadge } from "./columns.js";
import { element } from "./dom.js";
import { openPopover } from "./overlays.js";
import { data } from "./state.js";
import { exact, rounded } from "./values.js";

/** `settings` are pairs of a name and a value. */
export function openDetails(anchor, run, settings) {
  const note = data.table.notes[data.table.runs.indexOf(run)];
  const findings = (data.findings.get(run) ?? []).map(({ finding, tag, step, detail }) => {
    const place = [tag, step !== null && `at step ${rounded(step)}`].filter(Boolean).join(" ");
    return element("div", {}, findingBadge(finding), element("b", {}, place), element("p", {}, detail));
  });
  const entries = settings.map(([name, value]) => [element("dt", {}, name), element("dd", {}, exact(value))]);
  const content = [
    element("h2", {}, run),
    findings,
    note && element("div", {}, element("h3", {}, "Note"), element("p", {}, note)),
    entries.length ? element("dl", { "aria-label": "Settings" }, entries) : element("small", {}, "No settings."),
  ];
  openPopover(anchor, `Details of ${run}`, element("div", { class: "details" }, content));
}
