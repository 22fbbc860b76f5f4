/** The side pane, whose choices hold for every chart. */

import { button, debounced, element, fill, icon } from "./dom.js";
import { openPicker, settingsSection } from "./pickers.js";
import { data, view } from "./state.js";

const REPEATS = {
  "": "As logged",
  last: "The last",
  first: "The first",
  mean: "Their mean",
  min: "The lowest",
  max: "The highest",
};
const BAND_NAMES = { ci: "95% confidence interval", std: "± standard deviation", range: "min to max" };

export function chartOptions() {
  return element(
    "aside",
    { class: "options", "aria-label": "Chart settings" },
    field("Group by", settingsChooser("groupBy", "Group by", "Nothing: a line for each run")),
    bandChooser(),
    field("Panel by", settingsChooser("panelBy", "Panel by", "Nothing: one panel")),
    field("Horizontal axis", axisChooser()),
    element("div", { class: "side-by-side" }, flag("logX", "Log x"), flag("logY", "Log y")),
    field("Smoothing", smoothingControls()),
    menu("repeats", "Repeats of a step", REPEATS),
  );
}

function field(title, control) {
  return element("div", { class: "field" }, element("span", { "aria-hidden": "true" }, title), control);
}

/** A button that looks like a menu, and shows `describe()` of one of the view's fields. */
function chooser(name, title, describe, open) {
  const control = button(null, null, () => open(control), { class: "chooser", "aria-haspopup": "dialog" });
  view.watch([name], () => {
    fill(control, element("span", { class: "clipped" }, describe()), icon("open"));
    control.title = describe();
    control.ariaLabel = `${title}: ${describe()}`;
    control.classList.toggle("unset", !view[name].length);
  });
  return control;
}

function settingsChooser(name, title, textForNone) {
  const open = (anchor) => {
    const choose = (names) => view.set({ [name]: names });
    openPicker(anchor, title, [settingsSection(() => view[name], choose, ["experiment"])]);
  };
  return chooser(name, title, () => view[name].join(", ") || textForNone, open);
}

function openOneOf(anchor, label, section, current, onChoice) {
  const row = (name) => {
    const choose = () => {
      popover.hidePopover();
      if (name !== current) onChoice(name);
    };
    const text = element("span", { class: "clipped", title: name }, name);
    return button(null, text, choose, { class: "picker-row", "aria-current": `${name === current}` });
  };
  const popover = openPicker(anchor, label, [{ ...section, row }]);
}

function axisChooser() {
  const open = (anchor) => {
    const curves = data.names.definitions.filter((name) => !data.names.numbers.includes(name));
    const section = { title: "Step, time or a tag", names: ["step", "time", "wall", ...data.names.tags, ...curves] };
    openOneOf(anchor, "axes", section, view.x, (x) => view.set({ x, zooms: [] }));
  };
  return chooser("x", "Horizontal axis", () => view.x, open);
}

/** For the x of one chart. */
export function settingChooser(current, onChoice) {
  const open = () => {
    const names = [...data.table.varying, ...data.names.settings.map((setting) => setting.name)];
    openOneOf(control, "settings", { title: "Settings", names }, current, onChoice);
  };
  const content = [element("span", { class: "clipped" }, `against ${current}`), icon("open")];
  const control = button(null, content, open, { class: "chooser", "aria-haspopup": "dialog" });
  return control;
}

function menu(name, title, texts) {
  const options = Object.entries(texts).map(([value, text]) => element("option", { value }, text));
  const select = element(
    "select",
    { "aria-label": title, onchange: () => view.set({ [name]: select.value }) },
    options,
  );
  view.watch([name], () => (select.value = view[name]));
  return field(title, element("div", { class: "select" }, select, icon("open")));
}

function bandChooser() {
  const row = menu("band", "Band", BAND_NAMES);
  view.watch(
    ["groupBy", "charts"],
    () => (row.hidden = !view.groupBy.length && !view.charts.some((each) => each.against)),
  );
  return row;
}

function flag(name, title) {
  const box = element("input", { type: "checkbox", onchange: () => view.set({ [name]: box.checked }) });
  view.watch([name], () => (box.checked = view[name]));
  return element("label", { class: "check" }, box, title);
}

function smoothingControls() {
  const slider = element("input", { type: "range", min: 0, max: 0.99, step: 0.01, "aria-label": "Smoothing" });
  const number = element("input", {
    type: "number",
    min: 0,
    max: 0.9999,
    step: "any",
    "aria-label": "Smoothing weight",
  });
  const apply = () => number.reportValidity() && view.set({ smoothing: Number(number.value) });
  const applySoon = debounced(apply);
  slider.addEventListener("input", () => {
    number.value = slider.value;
    applySoon();
  });
  number.addEventListener("change", apply);
  view.watch(["smoothing"], () => (slider.value = number.value = view.smoothing));
  return element("div", { class: "side-by-side" }, slider, number);
}
