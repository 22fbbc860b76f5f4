/** The names and values of the lines nearest to the pointer. Places are in the pixels of a drawing. */
import { colourOf } from "./colours.js";
import { element, fill, swatch } from "./dom.js";
import { place } from "./overlays.js";
import { inFull, rounded } from "./values.js";

const MOST_LINES = 8;
const DOT_REACH = 10;

const tooltip = element("div", { class: "tooltip", role: "tooltip" });
const mark = element("div", { class: "tooltip-dot" });

export function hideTooltip() {
  tooltip.remove();
  mark.remove();
}

/** `shown` has a panel, its chart and its axes, and `box` is where the drawing is in the window. */
export function showTooltip(shown, pointer, box) {
  const dots = dotsNear(shown, pointer);
  const points = dots.length ? dots : shown.panel.lines.flatMap((line) => nearestPoint(line, shown, pointer));
  if (!points.length) {
    hideTooltip();
    return;
  }
  const listed = points.sort((a, b) => a.distance - b.distance).slice(0, MOST_LINES);
  const [nearest] = listed;
  const columns = columnsFor(nearest.line, shown);
  const row = (point) =>
    element(
      "tr",
      { class: point === nearest && "nearest" },
      element("th", {}, swatch(colourOf(point.line.colour)), point.name),
      columns.map(([, read]) => element("td", {}, read(point.line, point.at))),
    );
  const headings = columns.map(([title]) => element("td", {}, title));
  const head = element("thead", {}, element("tr", {}, element("th", {}, nearest.line.n ? "Group" : "Run"), headings));
  const body = element("tbody", {}, listed.toSorted((a, b) => a.top - b.top).map(row));
  const unlisted = points.length - listed.length;
  fill(tooltip, element("table", {}, head, body), unlisted > 0 && element("small", {}, `and ${unlisted} further away`));
  const [left, top] = [box.left + nearest.left, box.top + nearest.top];
  mark.style.cssText = `left: ${left}px; top: ${top}px; background: ${colourOf(nearest.line.colour)}`;
  document.body.append(tooltip, mark);
  place(tooltip, box, 24);
}

/** The name of its run. */
export function nearestDot(shown, pointer) {
  return dotsNear(shown, pointer).sort((a, b) => a.distance - b.distance)[0]?.name;
}

function dotsNear(shown, pointer) {
  const ofLine = ({ dots, colour }) =>
    pointsOf({ ...dots, colour }, shown, pointer).map((point) => ({ ...point, name: dots.runs[point.at] }));
  const all = shown.panel.lines.filter((line) => line.dots).flatMap(ofLine);
  return all.filter((point) => point.distance <= DOT_REACH);
}

/** Those in view. */
function pointsOf(line, { x, y }, pointer) {
  const points = line.x.map((value, at) => {
    const [left, top] = [x.pixelOf(value), y.pixelOf(line.y[at])];
    return { line, name: line.name, at, left, top, distance: Math.hypot(left - pointer.x, top - pointer.y) };
  });
  return points.filter(({ left, top }) => Number.isFinite(top) && x.start - 1 <= left && left <= x.end + 1);
}

/** One or none. Within a pixel or two the height decides, so that a spike can be pointed at. */
function nearestPoint(line, shown, pointer) {
  const remoteness = ({ left, top }) => Math.abs(left - pointer.x) + Math.abs(top - pointer.y) / 20;
  const points = pointsOf(line, shown, pointer);
  return points.length ? [points.reduce((a, b) => (remoteness(b) < remoteness(a) ? b : a))] : [];
}

function columnsFor({ n, raw }, { panel, chart }) {
  const x = [chart.x, (line, at) => panel.categories[line.x[at]] ?? inFull(line.x[at])];
  const smoothed = (line, at) => rounded(line.y[at]);
  const band = (line, at) => (line.low[at] === null ? "–" : `${rounded(line.low[at])} to ${rounded(line.high[at])}`);
  if (n) return [["Mean", smoothed], ["Band", band], ["n", (line, at) => rounded(line.n[at])], x];
  return [
    raw && ["Smoothed", smoothed],
    ["Value", (line, at) => inFull((line.raw ?? line.y)[at] ?? undefined)],
    x,
    chart.x !== "step" && !panel.lines[0].dots && ["step", (line, at) => inFull((line.steps ?? line.x)[at])],
  ].filter(Boolean);
}
