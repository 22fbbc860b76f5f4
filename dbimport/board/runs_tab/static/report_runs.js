/** A report's table of runs. Searching it, or selecting in it, narrows the charts. */
import { columnsOf } from "./columns.js";
import { element, fill, icon } from "./dom.js";
import { data, view } from "./state.js";
import { runsTable } from "./table.js";
import { counted, exact } from "./values.js";

const BY_RUN = ["runs", "colours", "last_writes", "missing", "labels", "notes"];

/** `plainTable` makes the one for paper, since that on the screen has only the rows in view. */
export function reportRuns(whole, plainTable) {
  const settingsOf = (run) => [...whole.own_settings[whole.runs.indexOf(run)], ...whole.shared_settings];
  const texts = whole.runs.map((run, at) => searchedText(whole, at));
  const search = (text) => {
    const words = text.toLowerCase().split(/\s+/);
    const kept = [...texts.keys()].filter((at) => words.every((word) => texts[at].includes(word)));
    data.set({ filter: { where: text, hidden: true }, table: only(whole, kept), isTableLoading: false });
  };
  search("");
  view.watch(["selected"], () => data.set({ selected: view.selected }));
  const [first] = whole.metrics;
  if (first) view.set({ sort: `metric:${first.name}`, descending: first.asked[0] === "max" });

  const label = "Search names, settings, notes and findings";
  const oninput = ({ target }) => search(target.value);
  const box = element("input", { type: "search", placeholder: label, "aria-label": label, oninput });
  const count = element("span", { class: "count", role: "status" });
  data.watch(["table"], () => fill(count, counted(data.table.runs.length, "run")));
  const toolbar = element("div", { class: "toolbar" }, element("div", { class: "search" }, icon("search"), box), count);

  const onPaper = element("div", { class: "on-paper" });
  addEventListener("beforeprint", () => {
    const columns = columnsOf(data.table).filter(({ id }) => id !== "note");
    const rows = data.order.map((run) => columns.map((column) => column.text(data.table.runs.indexOf(run))));
    const header = columns.map(({ title }) => title);
    fill(
      onPaper,
      plainTable(header, rows, (at) => columns[at].isNumeric),
    );
  });
  const attributes = { class: "runs-pane on-screen", style: `--rows: ${whole.runs.length}` };
  return [element("div", attributes, toolbar, runsTable(settingsOf)), onPaper];
}

function searchedText({ runs, labels, notes, own_settings: settings }, at) {
  const pairs = settings[at].map(([name, value]) => `${name}=${exact(value)}`);
  const findings = (data.findings.get(runs[at]) ?? []).map(({ finding }) => finding);
  return [runs[at], ...labels[at], notes[at] ?? "", ...pairs, ...findings].join("\n").toLowerCase();
}

/** The table with just the runs at these indices. */
function only(table, kept) {
  const some = (list) => kept.map((at) => list[at]);
  const ofSetting = ({ name, values, absent }) => {
    const gaps = new Set(absent);
    return { name, values: some(values), absent: [...kept.keys()].filter((at) => gaps.has(kept[at])) };
  };
  return {
    ...table,
    ...Object.fromEntries(BY_RUN.map((name) => [name, some(table[name])])),
    metrics: table.metrics.map((metric) => ({ ...metric, values: some(metric.values), steps: some(metric.steps) })),
    settings: table.settings.map(ofSetting),
  };
}
