/** The dialogs that add an expression as a column or as a chart. */
import { element } from "./dom.js";
import { ExpressionBox } from "./expression_box.js";
import { openDialog } from "./overlays.js";
import { post } from "./server.js";
import { data, toggled, view } from "./state.js";
import { isNumber } from "./values.js";

/** `shown` are the metrics that the table has. */
export function addColumn(shown) {
  const advice = "A number for each run. A curve shows its last value.";
  ask("Add a column", "at(test/acc, argmin(val/loss))", advice, (text, isCurve) =>
    view.set({ metrics: toggled(shown, isCurve ? `last(${text})` : text, true) }),
  );
}

export function addChart() {
  const advice = "A curve, such as exp(loss). Or a number, such as min(loss), which is drawn against a setting.";
  ask("Add a chart", "val/loss - train/loss", advice, (tag, isCurve) => {
    const chart = isCurve ? { tag } : { tag, against: likelySetting() };
    view.set({ charts: [chart, ...view.charts.filter((each) => each.tag !== tag)] });
  });
}

function likelySetting() {
  const varying = data.names.settings.filter(({ name }) => data.table.varying.includes(name));
  const telling = varying.find(({ name, values }) => values.every(isNumber) && !/seed/i.test(name));
  const setting = telling ?? varying[0] ?? data.names.settings[0];
  if (!setting) throw new Error("That is a number, and these runs have no setting to draw it against.");
  return setting.name;
}

function ask(title, example, advice, onGiven) {
  const box = new ExpressionBox({ id: "expression", label: "Expression", example });
  openDialog({
    title,
    content: [box.field, element("small", {}, advice), box.error],
    action: "Add",
    onError: (error) => box.showError(box.text, error),
    submit: async () => onGiven(box.text, (await post("kind", { tag: box.text })).is_curve),
  });
}
