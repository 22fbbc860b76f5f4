/** Searchable lists in a popover, for choosing columns, groups and the x axis. */

import { button, element, fill, icon } from "./dom.js";
import { addColumn } from "./expressions.js";
import { openPopover } from "./overlays.js";
import { data, toggled, view } from "./state.js";

const MOST_LISTED = 100;

/** Each section is `{title, names, row}`, where `row` makes the element for a name. */
export function openPicker(anchor, label, sections, footer = null) {
  const search = element("input", { type: "search", placeholder: "Search", "aria-label": `Search ${label}` });
  const lists = element("div", { class: "picker-lists" });
  const update = () =>
    fill(
      lists,
      sections.map((section) => listOf(section, search.value)),
    );
  search.addEventListener("input", update);
  update();
  const searchField = element("label", { class: "search" }, icon("search"), search);
  const picker = element("div", { class: "picker", onkeydown: moveFocus }, searchField, lists, footer);
  return openPopover(anchor, label, picker);
}

function listOf({ title, names, row }, search) {
  const words = search.toLowerCase().split(/\s+/);
  const found = [...new Set(names)].filter((name) => words.every((word) => name.toLowerCase().includes(word)));
  const unlisted = found.length - MOST_LISTED;
  return element(
    "div",
    { class: "picker-list", role: "group", "aria-label": title },
    element("h3", {}, title),
    found.slice(0, MOST_LISTED).map(row),
    unlisted > 0 && element("small", {}, `Search to see ${unlisted.toLocaleString("en")} more.`),
    !found.length && element("small", {}, names.length ? "Nothing matches." : "There are none."),
  );
}

function moveFocus(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const controls = [...event.currentTarget.querySelectorAll("input, button")];
  controls[controls.indexOf(event.target) + step]?.focus();
}

export function checkRow(name, checked, onToggle, remark = null) {
  const box = element("input", { type: "checkbox", checked, onchange: () => onToggle(box.checked) });
  const text = element("span", { class: "clipped", title: name }, name);
  return element("label", { class: "picker-row" }, box, text, remark && element("small", {}, remark));
}

/** A section of settings: those chosen, then those that vary among the table's runs, then the rest. */
export function settingsSection(chosen, onChange, extraNames = []) {
  const varying = new Set(data.table?.varying);
  return {
    title: "Settings",
    names: [...chosen(), ...varying, ...extraNames, ...data.names.settings.map((setting) => setting.name)],
    row(name) {
      const onToggle = (isOn) => onChange(toggled(chosen(), name, isOn));
      return checkRow(name, chosen().includes(name), onToggle, varying.has(name) && "varies");
    },
  };
}

/** The columns that the view names, or else those that the server chose. */
function shownColumns() {
  return {
    settings: view.settings ?? data.table?.settings.map((setting) => setting.name) ?? [],
    metrics: view.metrics ?? data.table?.metrics.map((metric) => metric.asked) ?? [],
  };
}

export function openColumnPicker(anchor) {
  const settings = settingsSection(
    () => shownColumns().settings,
    (names) => view.set({ settings: names }),
  );
  const expressions = shownColumns().metrics.filter((metric) => !Array.isArray(metric));
  const shownTags = shownColumns()
    .metrics.filter(Array.isArray)
    .map(([, tag]) => tag);
  const toggle = (text) => (isOn) => view.set({ metrics: toggled(shownColumns().metrics, text, isOn) });
  const metrics = {
    title: "Metrics",
    names: [...expressions, ...shownTags, ...data.names.tags, ...data.names.definitions],
    row(name) {
      const isWhole = expressions.includes(name) || data.names.numbers.includes(name);
      return isWhole ? checkRow(name, shownColumns().metrics.includes(name), toggle(name)) : metricRow(name);
    },
  };
  const add = button("add", "Expression", () => {
    popover.hidePopover();
    addColumn(shownColumns().metrics);
  });
  const reset = button(null, "Reset columns", () => {
    view.set({ settings: null, metrics: null });
    popover.hidePopover();
  });
  const popover = openPicker(anchor, "columns", [settings, metrics], element("footer", {}, add, reset));
}

function metricRow(tag) {
  const toggles = ["last", "min", "max"].map((which) => {
    const isShown = () => shownColumns().metrics.some((metric) => metric[0] === which && metric[1] === tag);
    const onclick = () => {
      view.set({ metrics: toggled(shownColumns().metrics, [which, tag], !isShown()) });
      toggle.ariaPressed = isShown();
    };
    const toggle = button(null, which, onclick, { "aria-label": `${which}(${tag})`, "aria-pressed": `${isShown()}` });
    return toggle;
  });
  const text = element("span", { class: "clipped", title: tag }, tag);
  return element("div", { class: "picker-row" }, text, element("span", { class: "segments" }, toggles));
}
