/** The bar above the table. */

import { button, element, iconButton } from "./dom.js";
import { editButtons } from "./edits.js";
import { downloadCsv } from "./exports.js";
import { ExpressionBox } from "./expression_box.js";
import { tableFields } from "./loading.js";
import { openColumnPicker } from "./pickers.js";
import { data, view } from "./state.js";
import { counted } from "./values.js";

export function tableToolbar() {
  const where = whereBox();
  const columns = button("columns", "Columns", () => openColumnPicker(columns), { "aria-haspopup": "dialog" });
  const downloadTable = () => downloadCsv({ table: true, ...tableFields(), ...data.filter, order: data.order });
  const download = button("download", "CSV", downloadTable, { "aria-label": "Download the table as CSV" });
  data.watch(["table"], () => (download.disabled = !data.table?.runs.length));

  const controls = [where.field, selectionControls(), runCount(), hiddenToggle(), columns, download];
  return element("div", {}, element("div", { class: "toolbar" }, controls), where.error);
}

function whereBox() {
  const box = new ExpressionBox({
    id: "where",
    label: "Filter runs by a condition",
    example: "Filter runs, as in: lr < 1e-3 and min(val/loss) < 0.4",
    onApply: (where) => view.set({ where }),
  });
  view.watch(["where"], () => (box.text = view.where));
  data.watch(["table"], () => box.showError(view.where, data.table?.where_error));
  return box;
}

function selectionControls() {
  const count = element("span", { role: "status" });
  const clear = iconButton("close", "Clear the selection", () => view.set({ selected: [] }));
  const controls = element("div", { class: "selection" }, clear, count, editButtons());
  data.watch(["selected"], () => {
    const listed = new Set(data.table?.runs);
    const unlisted = data.selected.filter((run) => !listed.has(run)).length;
    controls.hidden = !data.selected.length;
    count.textContent = `${data.selected.length.toLocaleString("en")} selected${unlisted ? `, ${unlisted} not listed` : ""}`;
  });
  return controls;
}

function runCount() {
  const count = element("span", { class: "count", id: "run-count", role: "status" });
  data.watch(["table"], () => {
    if (!data.table) return;
    const { runs, total } = data.table;
    count.textContent = (runs.length < total ? `${runs.length.toLocaleString("en")} of ` : "") + counted(total, "run");
  });
  return count;
}

function hiddenToggle() {
  const box = element("input", { type: "checkbox", onchange: () => view.set({ hidden: box.checked }) });
  const update = () => (box.checked = view.hidden ?? data.showsHiddenAtFirst);
  view.watch(["hidden"], update);
  data.watch(["showsHiddenAtFirst"], update);
  return element("label", { class: "check" }, box, "Show hidden");
}
