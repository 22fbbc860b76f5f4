/**
 * Draws one panel as SVG. The server has decided its limits, colours and remarks.
 * No chart library is used, since loading one blocked the page for seconds.
 */
import { Axis } from "./axes.js";
import { colourOf, DASHES } from "./colours.js";
import { shape, textWidth } from "./dom.js";

const FONT = "11px Roboto, sans-serif";
const MOST_MARKERS = 60; // on a panel's longest line
const MARGINS = { top: 6, right: 14, bottom: 22, leastLeft: 44 };
const TICK = 4;
const ROW_PIXELS = 36; // for each tick of the y axis
const LABEL_GAP = 24;
const FARTHEST_PIXEL = 1e7;

/** Returns `{svg, x, y}`, the last two being its axes. */
export function drawFigure(panel, chart, { width, height }) {
  const x = new Axis(panel.x_limits, chart.log_x);
  const y = new Axis(panel.y_limits, chart.log_y);
  Object.assign(y, { start: height - MARGINS.bottom, end: MARGINS.top });
  const yTicks = y.ticks(Math.max(3, Math.floor((y.start - y.end) / ROW_PIXELS)));
  Object.assign(x, { start: Math.max(MARGINS.leastLeft, widestOf(yTicks) + 3 * TICK), end: width - MARGINS.right });

  const pen = new Pen(
    x,
    y,
    panel.lines.every((line) => line.x.length <= MOST_MARKERS),
  );
  const area = { x: x.start, y: y.end, width: Math.max(1, x.end - x.start), height: Math.max(1, y.start - y.end) };
  const svg = shape(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}`, style: `font: ${FONT}`, fill: themeColour("muted") },
    frame(x, y, xTicksOf(panel, x), yTicks),
    shape(
      "svg",
      { ...area, viewBox: Object.values(area).join(" "), fill: "none", "stroke-linejoin": "round" },
      panel.lines.map((line) => pen.under(line)),
      panel.lines.map((line) => pen.over(line)),
    ),
    shape("rect", { ...area, class: "plot-area", fill: "transparent" }),
  );
  return { svg, x, y };
}

export function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

function widestOf(ticks) {
  return Math.max(0, ...ticks.map(({ label }) => textWidth(label, FONT)));
}

/** As many as have room for their labels. */
function xTicksOf({ categories, x_unit: unit }, x) {
  const room = x.end - x.start;
  if (categories.length) {
    const characters = Math.max(3, Math.floor(room / categories.length / 6));
    const shortened = (text) => (text.length > characters ? `${text.slice(0, characters - 1)}…` : text);
    const ticks = categories.map((text, value) => ({ value, label: shortened(text) }));
    return ticks.filter(({ value }) => x.limits[0] <= value && value <= x.limits[1]);
  }
  for (let most = 9; ; most--) {
    const ticks = x.ticks(most, unit);
    if (most === 1 || (ticks.length + 1) * (widestOf(ticks) + LABEL_GAP) <= room) return ticks;
  }
}

function frame(x, y, xTicks, yTicks) {
  const columns = xTicks.map(({ value }) => x.pixelOf(value));
  const rows = yTicks.map(({ value }) => y.pixelOf(value));
  const grid = [
    ...columns.map((column) => `M${column},${y.end}V${y.start + TICK}`),
    ...rows.map((row) => `M${x.start - TICK},${row}H${x.end}`),
  ];
  const stroke = (d, colour) => shape("path", { d, stroke: themeColour(colour), fill: "none" });
  const below = { class: "x-tick", y: y.start + 16, "text-anchor": "middle" };
  const beside = { class: "y-tick", x: x.start - 2 * TICK, dy: "0.35em", "text-anchor": "end" };
  return [
    stroke(grid.join(""), "grid"),
    stroke(`M${x.start},${y.end}V${y.start}H${x.end}`, "border"),
    xTicks.map(({ label }, at) => shape("text", { ...below, x: columns[at] }, label)),
    yTicks.map(({ label }, at) => shape("text", { ...beside, y: rows[at] }, label)),
  ];
}

class Pen {
  #x;
  #y;
  #marksAll;

  constructor(x, y, marksAll) {
    this.#x = x;
    this.#y = y;
    this.#marksAll = marksAll;
  }

  /** The values as logged, or the band. */
  under(line) {
    const colour = colourOf(line.colour);
    return [
      line.raw && shape("path", { d: this.#path(line.x, line.raw), stroke: colour, opacity: 0.22 }),
      line.low && shape("path", { class: "band", d: this.#band(line), fill: colour, opacity: 0.2 }),
    ];
  }

  /** Solid where a group has all its runs, and dotted elsewhere. */
  over(line) {
    const { x, y, n, dots } = line;
    const colour = colourOf(line.colour);
    const stroke = (values, kind, dashes) =>
      shape("path", {
        class: kind,
        d: this.#path(x, values),
        stroke: colour,
        "stroke-width": 1.75,
        "stroke-dasharray": dashes,
      });
    const most = Math.max(...(n ?? []));
    const isPartial = (at) => n?.[at] < most;
    const whole = y.map((value, at) => (isPartial(at) ? null : value));
    const partial = y.map((value, at) => ([at - 1, at, at + 1].some(isPartial) ? value : null));
    return [
      stroke(whole, "line", DASHES[line.dashes]),
      n?.some((count) => count < most) && stroke(partial, "dotted", "2 3"),
      dots ? this.#circles(dots, { class: "dot", r: 4, fill: colour, opacity: 0.65 }) : this.#markers(line, colour),
    ];
  }

  /** A point with no neighbour is always marked. */
  #markers({ x, y }, colour) {
    const isShown = (at) => this.#place(x[at], y[at]) !== null;
    const marked = [...x.keys()].filter((at) => this.#marksAll || !(isShown(at - 1) || isShown(at + 1)));
    const points = { x: marked.map((at) => x[at]), y: marked.map((at) => y[at]) };
    return this.#circles(points, { class: "marker", r: 2.5, fill: colour });
  }

  #circles({ x, y }, attributes) {
    const places = x.map((value, at) => this.#place(value, y[at])).filter(Boolean);
    return places.map(([cx, cy]) => shape("circle", { ...attributes, cx, cy }));
  }

  #place(x, y) {
    const pixels = [this.#x.pixelOf(x), this.#y.pixelOf(y)];
    const limited = (pixel) => Math.max(-FARTHEST_PIXEL, Math.min(pixel, FARTHEST_PIXEL)).toFixed(1);
    return pixels.every(Number.isFinite) ? pixels.map(limited) : null;
  }

  #path(x, y) {
    const places = x.map((value, at) => this.#place(value, y[at]));
    return places.map((place, at) => (place ? `${places[at - 1] ? "L" : "M"}${place}` : "")).join("");
  }

  /** A closed shape for each stretch that has both edges. On a log axis, an edge below zero runs off the bottom. */
  #band({ x, low, high }) {
    const floor = this.#y.isLog ? this.#y.limits[0] / 10 : -Infinity;
    const stretches = [[]];
    for (const [at, value] of x.entries()) {
      const edges = [this.#place(value, high[at]), this.#place(value, Math.max(low[at] ?? NaN, floor))];
      if (edges.every(Boolean)) stretches.at(-1).push(edges);
      else stretches.push([]);
    }
    const outline = (stretch) => [...stretch.map(([top]) => top), ...stretch.map(([, bottom]) => bottom).reverse()];
    return stretches.map((stretch) => (stretch.length ? `M${outline(stretch).join("L")}Z` : "")).join("");
  }
}
