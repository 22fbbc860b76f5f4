/** Builds elements. Strings become text nodes, so nothing from a log is ever parsed as HTML. */

const ICON_PATHS = {
  search: "M15 15l5.5 5.5M4 10.5a6.5 6.5 0 1 0 13 0a6.5 6.5 0 1 0-13 0",
  filter: "M4 7h16M7 12h10M10 17h4",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 19.5h14",
  image: "M4 5h16v14H4zM5 17l5-6 4 5 2-2 3 3",
  command: "M5 7l5 5-5 5M12 18h7",
  columns: "M4 5h16v14H4zM9.3 5v14M14.7 5v14",
  close: "M6 6l12 12M18 6L6 18",
  label: "M4 6h11l5 6-5 6H4z",
  note: "M5 19l1-4.5L16 4.5 19.5 8l-10 10z",
  eye: "M2.5 12c4-8 15-8 19 0c-4 8-15 8-19 0zM10 12a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
  fit: "M4 9V5h4M16 5h4v4M20 15v4h-4M8 19H4v-4",
  widen: "M14 5h5v5M10 19H5v-5M19 5l-5.5 5.5M5 19l5.5-5.5",
  up: "M12 19V5M6 11l6-6 6 6",
  down: "M12 5v14M6 13l6 6 6-6",
  add: "M12 5v14M5 12h14",
  info: "M3.5 12a8.5 8.5 0 1 0 17 0a8.5 8.5 0 1 0-17 0M12 11v5M12 8v.1",
  open: "M7 10l5 5 5-5",
};

/** Attributes whose names start with "on" are listeners. Those that are null, undefined or false are left out. */
export function element(tag, attributes = {}, ...children) {
  return configured(document.createElement(tag), attributes, children);
}

function configured(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else if ((value ?? false) !== false) made.setAttribute(name, value === true ? "" : value);
  }
  return fill(made, children);
}

/** Replaces the children. Lists are flattened, and null, undefined and false are left out. */
export function fill(container, ...children) {
  container.replaceChildren(...children.flat(Infinity).filter((child) => (child ?? false) !== false));
  return container;
}

/** An element of SVG. */
export function shape(tag, attributes = {}, ...children) {
  return configured(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function icon(name) {
  const attributes = { viewBox: "0 0 24 24", class: "icon", "aria-hidden": "true" };
  return shape("svg", attributes, shape("path", { d: ICON_PATHS[name] }));
}

export function button(iconName, text, onclick, attributes = {}) {
  return element("button", { type: "button", onclick, ...attributes }, iconName && icon(iconName), text);
}

export function iconButton(iconName, label, onclick) {
  return button(iconName, null, onclick, { class: "icon-only", title: label, "aria-label": label });
}

export function swatch(colour, dashes = 0) {
  return element("span", { class: "swatch", "data-dashes": dashes, style: `--colour: ${colour}` });
}

/** Adds a stylesheet to the page, and waits for it. */
export function loaded(resource) {
  return new Promise((resolve, reject) => {
    resource.onload = resolve;
    resource.onerror = () => reject(new Error(`${resource.href} could not be loaded.`));
    document.head.append(resource);
  });
}

/** A function that calls `act` once its callers have paused. */
export function debounced(act, milliseconds = 200) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(act, milliseconds);
  };
}

let ruler;

export function textWidth(text, font = "13px Roboto, sans-serif") {
  ruler ??= element("canvas").getContext("2d");
  ruler.font = font;
  return ruler.measureText(text).width;
}
