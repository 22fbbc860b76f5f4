/** A report's chart. It has all the points that it will ever have, so a zoom only moves its limits. */
import { element, fill, iconButton } from "./dom.js";
import { Drawing } from "./drawing.js";
import { placeholder } from "./notices.js";
import { data, toggled, view } from "./state.js";

const MARGIN = 0.05; // above and below the points, as a share of their range

export function reportChart(chart, command) {
  let zoom = null;
  const onZoom = (limits) => {
    zoom = limits && { x: limits.x ?? zoom?.x, y: limits.y };
    draw();
  };
  const onPick = (run) => view.set({ selected: toggled(view.selected, run, !view.selected.includes(run)) });
  const drawing = new Drawing(chart.tag, { onZoom, onPick });
  const unzoom = iconButton("fit", "Reset the zoom", () => onZoom(null));
  const narrowing = element("small");

  function draw() {
    unzoom.hidden = !zoom;
    if (!chart.panels.length) {
      drawing.showInstead(placeholder("There are no points to draw."), chart.warnings);
      return;
    }
    const shown = narrowed(chart);
    const count = shown.legend.length;
    fill(narrowing, count < chart.legend.length && `${count} of ${chart.legend.length} runs`);
    drawing.show(zoom ? { ...shown, panels: shown.panels.map((panel) => zoomed(panel, zoom, chart.log_y)) } : shown);
  }

  data.watch(["table", "selected"], draw);
  const title = element("h2", { class: "clipped", title: chart.tag }, chart.tag);
  const attributes = { class: `card chart${chart.panels.length > 1 ? " wide" : ""}`, "data-tag": chart.tag };
  return element("article", attributes, element("header", {}, title, narrowing, unzoom), drawing.elements, command);
}

/** To the selected runs, or else to those that the search finds. A group's mean cannot be narrowed. */
function narrowed(chart) {
  if (chart.panels.some((panel) => panel.lines.some((line) => line.n || line.dots))) return chart;
  const runs = new Set(data.selected.length ? data.selected : data.table.runs);
  return {
    ...chart,
    legend: chart.legend.filter(({ label }) => runs.has(label)),
    panels: chart.panels.map((panel) => ({ ...panel, lines: panel.lines.filter(({ name }) => runs.has(name)) })),
  };
}

function zoomed(panel, { x = panel.x_limits, y }, isLog) {
  return { ...panel, x_limits: x, y_limits: y ?? fitting(panel, x, isLog) ?? panel.y_limits, remark: null };
}

/** The limits of y that hold the points within those of x. */
function fitting({ lines }, [left, right], isLog) {
  const [forward, back] = isLog ? [Math.log, Math.exp] : [Number, Number];
  let [low, high] = [Infinity, -Infinity];
  for (const { x, y } of lines.map((line) => line.dots ?? line)) {
    const inView = y.filter((value, at) => value !== null && left <= x[at] && x[at] <= right);
    for (const value of inView.map(forward).filter(Number.isFinite)) {
      [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
  }
  const margin = MARGIN * (high - low);
  return low < high ? [back(low - margin), back(high + margin)] : null;
}
