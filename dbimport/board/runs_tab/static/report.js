/** Puts a report together, from the contents that board/report/ has written into its page. */
import { findingBadge } from "./columns.js";
import { element } from "./dom.js";
import { warning } from "./notices.js";
import { reportChart } from "./report_chart.js";
import { reportRuns } from "./report_runs.js";
import { data, view } from "./state.js";
import { rounded } from "./values.js";

const contents = JSON.parse(document.getElementById("contents").textContent);

function section(title, ...children) {
  return element("section", { "aria-label": title }, element("h2", {}, title), children);
}

function command({ command: text }) {
  return element("code", { class: "command" }, text);
}

function plainTable(header, rows, isNumeric = () => false) {
  const row = (tag, cells) =>
    element(
      "tr",
      {},
      cells.map((cell, at) => element(tag, { class: isNumeric(at) && "numeric" }, cell)),
    );
  const body = rows.map((cells) => row("td", cells));
  const table = element("table", { class: "plain" }, element("thead", {}, row("th", header)));
  table.append(element("tbody", {}, body));
  return element("div", { class: "sideways" }, table);
}

function results(table) {
  const spelled = (cell) =>
    cell?.numbers
      ? [element(cell.is_best ? "strong" : "span", {}, cell.numbers), element("small", {}, cell.runs)]
      : cell;
  const isNumeric = (at) => table.rows.some((row) => row[at]?.numbers);
  const rows = table.rows.map((row) => row.map(spelled));
  const caption = element("figcaption", {}, table.caption);
  const parts = [plainTable(table.header, rows, isNumeric), caption, table.warnings.map(warning), command(table)];
  return element("figure", {}, parts);
}

function findings(found) {
  const rows = found.runs.flatMap(({ run, findings: its }) =>
    its.map(({ finding, tag, step, detail }) => [run, findingBadge(finding), tag, step && rounded(step), detail]),
  );
  const table = plainTable(["Run", "Finding", "Tag", "Step", "Detail"], rows, (at) => at === 3);
  return [rows.length ? table : element("p", {}, "No findings."), found.warnings.map(warning), command(found)];
}

function notes({ runs, notes: texts }) {
  const rows = runs.map((run, at) => [run, texts[at]]).filter(([, note]) => note);
  return rows.length > 0 && section("Notes", plainTable(["Run", "Note"], rows));
}

function charts() {
  const { charts: drawn, left_out: leftOut } = contents;
  const advice = "Drag to zoom, and double-click to go back. Long curves are thinned, and keep their spikes.";
  const cards = drawn.map((chart) => reportChart(chart, command(chart)));
  return [
    element("small", { class: "on-screen" }, advice),
    element("div", { class: "card-grid" }, cards),
    leftOut.length > 0 && warning(`Not drawn, for want of room: ${leftOut.join(", ")}.`),
  ];
}

data.set({ findings: new Map(contents.findings.runs.map(({ run, findings: its }) => [run, its])) });
view.set({ groupBy: contents.group_by });
document.body.append(
  element(
    "main",
    {},
    element("header", {}, element("h1", {}, contents.title), element("p", {}, contents.subtitle)),
    contents.tables.length > 0 && section("Results", contents.tables.map(results)),
    section("Runs", reportRuns(contents.runs, plainTable), command(contents.runs)),
    contents.charts.length > 0 && section("Charts", charts()),
    section("Findings", findings(contents.findings)),
    notes(contents.runs),
  ),
);
