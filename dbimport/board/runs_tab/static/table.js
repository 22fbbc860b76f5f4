/** The table of runs. Only the rows in view exist as elements. */

import { columnsOf } from "./columns.js";
import { openDetails } from "./details.js";
import { element, fill, icon } from "./dom.js";
import { placeholder, warning } from "./notices.js";
import { data, view } from "./state.js";
import { compare } from "./values.js";

const ROW_HEIGHT = 30;
const MOST_GONE = 10;
const SPARE_ROWS = 8; // beyond each edge of the view

/** `settingsOf` gives the settings of a run as pairs, or a promise of them. */
export function runsTable(settingsOf) {
  const table = new Table(settingsOf);
  const message = element("div", { class: "table-message" });
  const warnings = element("div", { class: "warnings", role: "status" });
  const frame = element("div", { class: "table-frame" }, table.scroller, message, warnings);
  data.watch(["table", "tableError", "outage"], () => fill(message, messageInsteadOfRows()));
  data.watch(["table", "findingsWarnings", "gone"], () => {
    const gone = data.gone.length ? [`Selected, but no longer here: ${data.gone.slice(0, MOST_GONE).join(", ")}.`] : [];
    fill(warnings, [...gone, ...(data.table?.warnings ?? []), ...data.findingsWarnings].map(warning));
  });
  data.watch(["isTableLoading", "tableError"], () => {
    frame.ariaBusy = data.isTableLoading;
    frame.classList.toggle("stale", Boolean(data.tableError));
  });
  view.watch(["groupBy"], () => frame.classList.toggle("grouped", view.groupBy.length > 0));
  return frame;
}

function messageInsteadOfRows() {
  const { table, tableError, filter, outage } = data;
  if (tableError && !outage) return warning(`The runs could not be loaded. ${tableError.message}`);
  if (!table) return placeholder(tableError || outage ? "The runs could not be loaded." : "Loading runs…");
  if (table.runs.length) return null;
  if (!table.total) return placeholder("There are no runs yet.", "They appear here as soon as they are imported.");
  if (filter.where) return placeholder("No run meets this condition.", !filter.hidden && "Hidden runs are left out.");
  return placeholder("Every run is hidden.", "Tick “Show hidden” to see them.");
}

/** A "row" is a place in the sorted table, and `at` is an index into the server's lists. */
class Table {
  #settingsOf;
  #columns = [];
  #order = []; // each row's `at`
  #drawn = new Map(); // elements by row
  #cursor = null; // the run that the keyboard is on
  #anchor = null; // the run from which a range is selected

  #head = element("thead");
  #body = element("tbody", { onclick: (event) => this.#onClick(event) });
  #selectAll = element("input", {
    type: "checkbox",
    "aria-label": "Select all runs",
    onchange: () => view.set({ selected: this.#selectAll.checked ? this.#withAll() : [] }),
  });
  #grid = element("table", {
    id: "runs",
    role: "grid",
    tabindex: 0,
    "aria-label": "Runs. Arrow keys move, Space selects and Enter shows details.",
    "aria-multiselectable": "true",
    style: `--row-height: ${ROW_HEIGHT}px`,
    onkeydown: (event) => event.target === this.#grid && this.#onKey(event),
  });

  scroller = element("div", { class: "table-scroller", onscroll: () => this.#drawRows() }, this.#grid);

  constructor(settingsOf) {
    this.#settingsOf = settingsOf;
    this.#grid.append(this.#head, this.#body);
    data.watch(["table", "findings"], () => this.#rebuild());
    data.watch(["selected", "isDark", "lineColours"], () => this.#redrawRows());
    view.watch(["sort", "descending"], () => this.#sort());
    view.watch(["sort", "descending", "where"], () => (this.scroller.scrollTop = 0));
    new ResizeObserver(() => this.#drawRows()).observe(this.scroller);
    document.fonts.addEventListener("loadingdone", () => this.#rebuild()); // widths depend on the font
  }

  #rebuild() {
    this.scroller.hidden = !data.table?.runs.length;
    this.#columns = data.table ? columnsOf(data.table) : [];
    this.#grid.style.minWidth = `${this.#columns.reduce((sum, column) => sum + column.width, 0)}px`;
    this.#sort();
  }

  #sort() {
    if (!data.table) return;
    const sorted = this.#columns.find((column) => column.id === view.sort) ?? this.#columns[0];
    this.#order = [...data.table.runs.keys()];
    this.#order.sort((a, b) => compare(sorted.values[a], sorted.values[b], view.descending));
    data.set({ order: this.#runsInOrder() });
    this.#grid.ariaRowCount = this.#order.length + 1;
    this.#drawHead(sorted);
    this.#redrawRows();
  }

  #drawHead(sorted) {
    const controls = () => [...this.#head.querySelectorAll("input, button")];
    const focused = controls().indexOf(document.activeElement);
    const cells = this.#columns.map((column) => this.#heading(column, column === sorted));
    fill(this.#head, element("tr", { "aria-rowindex": 1 }, cells, element("th", { "aria-hidden": "true" })));
    controls()[focused]?.focus({ preventScroll: true });
  }

  #heading({ id, title, width, isNumeric }, isSorted) {
    const onclick = () => view.set({ sort: id, descending: isSorted && !view.descending });
    const arrow = isSorted && icon(view.descending ? "down" : "up");
    const sorter = element("button", { title, onclick }, element("span", { class: "clipped" }, title), arrow);
    const direction = view.descending ? "descending" : "ascending";
    return element(
      "th",
      { scope: "col", class: isNumeric && "numeric", style: `width: ${width}px`, "aria-sort": isSorted && direction },
      id === "run" ? element("div", { class: "run-name" }, this.#selectAll, sorter) : sorter,
    );
  }

  #redrawRows() {
    const selected = new Set(data.selected);
    const count = data.table?.runs.filter((run) => selected.has(run)).length ?? 0;
    this.#selectAll.checked = count > 0 && count === this.#order.length;
    this.#selectAll.indeterminate = count > 0 && count < this.#order.length;
    this.#drawn.clear();
    this.#drawRows();
  }

  #drawRows() {
    const { scrollTop, clientHeight } = this.scroller;
    const count = Math.ceil(clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
    const first = Math.max(0, Math.min(Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS, this.#order.length - count));
    const end = Math.min(first + count, this.#order.length);
    const drawn = new Map();
    for (let row = first; row < end; row++) drawn.set(row, this.#drawn.get(row) ?? this.#row(row));
    this.#drawn = drawn;

    const gap = (rows) => element("tr", { "aria-hidden": "true", style: `height: ${rows * ROW_HEIGHT}px` });
    fill(this.#body, gap(first), [...drawn.values()], gap(this.#order.length - end));
    this.#grid.setAttribute("aria-activedescendant", this.#body.querySelector(".cursor")?.id ?? "");
  }

  #row(row) {
    const at = this.#order[row];
    const run = data.table.runs[at];
    const cells = this.#columns.map(({ id, text, content = text, hint = text, isNumeric }) =>
      element("td", { class: isNumeric && "numeric", title: hint(at), "data-column": id }, content(at)),
    );
    const attributes = {
      id: `row-${row}`,
      class: run === this.#cursor && "cursor",
      "data-run": run,
      "aria-rowindex": row + 2,
      "aria-selected": `${data.selected.includes(run)}`,
    };
    return element("tr", attributes, cells, element("td", { "aria-hidden": "true" }));
  }

  #withAll() {
    return [...new Set([...data.selected, ...data.table.runs])];
  }

  #runsInOrder() {
    return this.#order.map((at) => data.table.runs[at]);
  }

  #onClick({ target, shiftKey }) {
    const run = target.closest("[data-run]")?.dataset.run;
    if (run === undefined) return;
    this.#grid.focus({ preventScroll: true });
    const opener = target.closest(".finding, .more, [data-column=note]:not([title=''])");
    if (opener) this.#openDetails(opener, run);
    else this.#select(run, shiftKey);
  }

  /** The row may be drawn anew while the settings are on their way. */
  async #openDetails(opener, run) {
    const box = opener.getBoundingClientRect();
    openDetails({ getBoundingClientRect: () => box }, run, await this.#settingsOf(run));
  }

  /** Toggles one run, or adds the range from the anchor to it. */
  #select(run, isRange) {
    const selected = new Set(data.selected);
    const runs = this.#runsInOrder();
    if (isRange && runs.includes(this.#anchor)) {
      const ends = [runs.indexOf(this.#anchor), runs.indexOf(run)];
      for (const each of runs.slice(Math.min(...ends), Math.max(...ends) + 1)) selected.add(each);
    } else if (!selected.delete(run)) {
      selected.add(run);
    }
    this.#anchor = this.#cursor = run;
    view.set({ selected: [...selected] });
  }

  #onKey(event) {
    const runs = this.#runsInOrder();
    const row = runs.indexOf(this.#cursor);
    const page = Math.floor(this.scroller.clientHeight / ROW_HEIGHT) - 1;
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -Infinity, End: Infinity };
    if (event.key in steps) {
      this.#anchor = this.#cursor;
      this.#moveTo(Math.max(0, Math.min(row + steps[event.key], runs.length - 1)));
      if (event.shiftKey) this.#select(this.#cursor, true);
    } else if (event.key === " " && row >= 0) this.#select(this.#cursor, false);
    else if (event.key === "Enter" && this.#drawn.has(row)) this.#openDetails(this.#drawn.get(row), this.#cursor);
    else if (event.key === "a" && (event.ctrlKey || event.metaKey)) view.set({ selected: this.#withAll() });
    else if (event.key === "Escape") view.set({ selected: [] });
    else return;
    event.preventDefault();
  }

  #moveTo(row) {
    const { scrollTop, clientHeight } = this.scroller;
    const withRowAtBottom = (row + 1) * ROW_HEIGHT + this.#head.offsetHeight - clientHeight;
    this.scroller.scrollTop = Math.min(Math.max(scrollTop, withRowAtBottom), row * ROW_HEIGHT);
    this.#cursor = data.table.runs[this.#order[row]];
    this.#redrawRows();
  }
}
