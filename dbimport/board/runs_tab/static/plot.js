/** One panel on the screen, which zooms by pointer and by keyboard. */
import { element, fill } from "./dom.js";
import { drawFigure } from "./figure.js";
import { hideTooltip, nearestDot, showTooltip } from "./tooltip.js";

const LEAST_DRAG = 12; // pixels, along an axis that is to zoom
const NARROWEST = 1e-12; // a zoom, as a share of its values

// Where each key puts the ends of the x axis, as shares of its present length.
const KEY_SPANS = {
  "+": [0.25, 0.75],
  "=": [0.25, 0.75],
  "-": [-0.5, 1.5],
  ArrowLeft: [-0.25, 0.75],
  ArrowRight: [0.25, 1.25],
};

export class Plot {
  #actions;
  #shown = null; // the panel, its chart and its axes
  #dragStart = null;
  #title = element("h3", { class: "clipped" });
  #remark = element("small", { class: "remark" });
  #axisTitle = element("small", { class: "axis-title clipped" });
  #drawing = element("div", { class: "drawing" });
  #brush = element("div", { class: "brush", hidden: true });
  #canvas = element(
    "div",
    {
      class: "plot",
      tabindex: 0,
      role: "application",
      onpointerdown: (event) => this.#onPress(event),
      onpointermove: (event) => this.#onMove(event),
      onpointerup: (event) => this.#onRelease(event),
      onlostpointercapture: () => this.#endDrag(),
      onpointerleave: hideTooltip,
      ondblclick: () => this.#actions.onZoom(null),
      onkeydown: (event) => this.#onKey(event),
    },
    this.#drawing,
    this.#remark,
    this.#brush,
  );
  #sizes = new ResizeObserver(() => this.#render());
  element = element("div", { class: "panel" }, this.#title, this.#canvas, this.#axisTitle);

  /** `onZoom` gets new limits as `{x, y}`, of which either may be absent, or null. `onPick` gets the run of a dot. */
  constructor(tag, actions) {
    this.#actions = actions;
    this.#canvas.ariaLabel = `Chart of ${tag}. Plus and minus zoom, arrow keys pan and 0 resets.`;
    this.#sizes.observe(this.#canvas);
  }

  draw(panel, chart) {
    this.#shown = { panel, chart };
    this.#title.textContent = this.#title.title = panel.title;
    this.#axisTitle.textContent = panel.x_title;
    this.#remark.textContent = panel.remark ?? "";
    this.#render();
  }

  clear() {
    this.#shown = null;
    fill(this.#drawing);
    hideTooltip();
  }

  destroy() {
    this.#sizes.disconnect();
    this.clear();
  }

  #render() {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    if (!this.#shown || !width) return;
    const { svg, x, y } = drawFigure(this.#shown.panel, this.#shown.chart, { width, height });
    Object.assign(this.#shown, { x, y });
    fill(this.#drawing, svg);
  }

  /** In the drawing's pixels, and within its axes. */
  #placeOf({ clientX, clientY }) {
    const box = this.#canvas.getBoundingClientRect();
    const { x, y } = this.#shown;
    return {
      x: Math.max(x.start, Math.min(clientX - box.left, x.end)),
      y: Math.max(y.end, Math.min(clientY - box.top, y.start)),
    };
  }

  #onPress(event) {
    if (event.button !== 0 || !this.#shown?.x) return;
    this.#dragStart = this.#placeOf(event);
    this.#canvas.setPointerCapture(event.pointerId);
    hideTooltip();
  }

  /** The pixels that a drag spans along each axis, or null where it has hardly moved. */
  #dragged(event) {
    const place = this.#placeOf(event);
    const along = (name) => {
      const ends = [this.#dragStart[name], place[name]].sort((a, b) => a - b);
      return ends[1] - ends[0] >= LEAST_DRAG ? ends : null;
    };
    return { x: along("x"), y: along("y") };
  }

  #onMove(event) {
    if (!this.#shown?.x) return;
    if (this.#dragStart) {
      const { x, y } = this.#dragged(event);
      const [left, right] = x ?? [this.#shown.x.start, this.#shown.x.end];
      const [top, bottom] = y ?? [this.#shown.y.end, this.#shown.y.start];
      this.#brush.hidden = !x && !y;
      this.#brush.style.cssText = `left: ${left}px; top: ${top}px; width: ${right - left}px; height: ${bottom - top}px`;
    } else if (event.target.matches(".plot-area")) {
      showTooltip(this.#shown, this.#placeOf(event), this.#canvas.getBoundingClientRect());
    } else {
      hideTooltip();
    }
  }

  #onRelease(event) {
    if (!this.#dragStart || !this.#shown?.x) return;
    const { x, y } = this.#dragged(event);
    const dot = nearestDot(this.#shown, this.#placeOf(event));
    const limits = (pixels, axis) => pixels?.map((pixel) => axis.valueAt(pixel)).sort((a, b) => a - b);
    if (x || y) this.#zoomTo({ x: limits(x, this.#shown.x), y: limits(y, this.#shown.y) });
    else if (dot) this.#actions.onPick(dot);
  }

  #endDrag() {
    this.#dragStart = null;
    this.#brush.hidden = true;
  }

  #zoomTo(limits) {
    const isUsable = ([low, high]) => Number.isFinite(high - low) && high - low > NARROWEST * Math.abs(high);
    if (Object.values(limits).filter(Boolean).every(isUsable)) this.#actions.onZoom(limits);
  }

  #onKey(event) {
    if (!this.#shown?.x || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in KEY_SPANS)
      this.#zoomTo({ x: KEY_SPANS[event.key].map((each) => this.#shown.x.valueAtShare(each)) });
    else if (event.key === "0") this.#actions.onZoom(null);
    else return;
    event.preventDefault();
  }
}
