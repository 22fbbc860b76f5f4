/** The card of one tag or expression: its drawing, and its buttons. */
import { settingChooser } from "./chart_options.js";
import { element, iconButton } from "./dom.js";
import { Drawing } from "./drawing.js";
import { copyText, downloadCanvas, downloadCsv } from "./exports.js";
import { placeholder, toast } from "./notices.js";
import { pictureOf } from "./picture.js";
import { Question, Queue } from "./server.js";
import { chartedRuns, data, toggled, view } from "./state.js";
import { widenButton } from "./widening.js";

/** The view's fields that a chart depends on. */
export const CHART_FIELDS = "x logX logY smoothing repeats groupBy band panelBy zooms charts wide".split(" ");

const requests = new Queue(3);

/** The fields of a request that all charts share. */
export function chartFields() {
  const { x, smoothing, repeats, band, logX, logY, groupBy, panelBy } = view;
  return {
    ...chartedRuns(),
    x,
    smoothing,
    repeats,
    band,
    log_x: logX,
    log_y: logY,
    group_by: groupBy,
    panel_by: panelBy,
  };
}

export class ChartCard {
  #tag;
  #isInSight = false;
  #chart = null; // the server's answer, with the `fields` that it answers
  #drawing;
  #widen;
  #ownControls = element("div", { class: "own-controls" });
  #ownKey = null; // of what those controls show
  #unzoom = iconButton("fit", "Reset the zoom", () => this.#zoomTo(null));
  #exports = [
    iconButton("download", "Download as CSV", () => downloadCsv({ ...this.#chart.fields, tags: [this.#tag] })),
    iconButton("image", "Download as PNG", () => this.#downloadPicture()),
    iconButton("command", "Copy as command", () => copyText(this.#chart.command)),
  ];
  #question = new Question("chart", {
    queue: requests,
    onBusy: (isBusy) => (this.element.ariaBusy = isBusy),
    onError: (error) => this.#onError(error),
    onAnswer: (answer, fields) => {
      this.#chart = { ...answer, fields };
      this.draw();
    },
  });

  constructor(tag) {
    this.#tag = tag;
    this.#drawing = new Drawing(tag, {
      onZoom: (limits) => this.#zoomTo(limits),
      onPick: (run) => view.set({ selected: toggled(view.selected, run, !view.selected.includes(run)) }),
    });
    this.element = element("article", { class: "card chart", "data-tag": tag, "aria-label": tag });
    this.#widen = widenButton(this.element, tag);
    const title = element("h2", { class: "clipped", title: tag }, tag);
    const header = element("header", {}, title, this.#ownControls, this.#unzoom, this.#exports, this.#widen.element);
    this.element.append(header, ...this.#drawing.elements);
    this.#forget();
    this.update();
  }

  /** Out of sight, a card keeps only its size. */
  setInSight(isInSight) {
    this.#isInSight = isInSight;
    this.element.style.minHeight = isInSight ? "" : `${this.element.offsetHeight}px`;
    if (isInSight) {
      this.update();
    } else {
      this.#question.forget();
      this.#drawing.clear();
      this.#forget();
    }
  }

  update() {
    const own = view.charts.find(({ tag }) => tag === this.#tag);
    const zoom = this.#zoom();
    this.#unzoom.hidden = !zoom;
    this.#widen.update();
    this.#showOwnControls(own);
    if (!this.#isInSight || !data.table) return;
    const fields = { ...chartFields(), tag: this.#tag, zoom: zoom && [zoom.low, zoom.high], zoom_y: zoom?.y };
    // A click on a dot selects its run, so the other dots must stay.
    if (own?.against) Object.assign(fields, { ...data.filter, runs: [], x: own.against, log_x: Boolean(own.logX) });
    this.#question.ask(fields);
  }

  draw() {
    const chart = this.#chart;
    if (!chart) return;
    if (!chart.panels.length) {
      this.#drawing.showInstead(placeholder("There are no points to draw."), chart.warnings);
      this.#forget();
      return;
    }
    this.element.classList.toggle("wide", chart.panels.length > 1);
    this.#drawing.show(chart);
    for (const each of this.#exports) each.disabled = false;
  }

  /** A chart that the viewer has added can be removed, and one of a number has an x of its own. */
  #showOwnControls(own) {
    if (JSON.stringify(own) === this.#ownKey) return;
    this.#ownKey = JSON.stringify(own);
    this.#ownControls.replaceChildren();
    if (!own) return;
    const replace = (...charts) => {
      const zooms = view.zooms.filter(({ tag }) => tag !== this.#tag);
      view.set({ zooms, charts: view.charts.flatMap((each) => (each.tag === this.#tag ? charts : [each])) });
    };
    if (own.against) {
      const onchange = ({ target }) => replace({ ...own, logX: target.checked });
      const box = element("input", { type: "checkbox", checked: Boolean(own.logX), onchange });
      const against = settingChooser(own.against, (name) => replace({ tag: own.tag, against: name }));
      this.#ownControls.append(against, element("label", { class: "check" }, box, "Log"));
    }
    this.#ownControls.append(iconButton("close", "Remove this chart", () => replace()));
  }

  /** While the server is away the drawing stays, dimmed, and the banner says why. */
  #onError(error) {
    if (error.isPassing && this.#chart) {
      this.element.ariaBusy = true;
      return;
    }
    this.#drawing.showInstead(placeholder("This chart could not be drawn.", error.message));
    this.#forget();
  }

  #forget() {
    this.#chart = null;
    for (const each of this.#exports) each.disabled = true;
  }

  #zoom() {
    return view.zooms.find(({ tag }) => tag === this.#tag);
  }

  /** A zoom that takes in the last point is left open on the right, so that it follows a live run. */
  #zoomTo(limits) {
    const others = view.zooms.filter(({ tag }) => tag !== this.#tag);
    if (!limits || !this.#chart) {
      view.set({ zooms: others });
      return;
    }
    const zoom = { tag: this.#tag, low: null, high: null, ...this.#zoom() };
    if (limits.x) {
      const [low, high] = limits.x;
      const last = Math.max(...this.#chart.panels.flatMap((panel) => panel.lines.map((line) => line.x.at(-1))));
      Object.assign(zoom, { low, high: low < last && last <= high ? null : high });
    }
    view.set({ zooms: [...others, limits.y ? { ...zoom, y: limits.y } : zoom] });
  }

  async #downloadPicture() {
    try {
      downloadCanvas(await pictureOf(this.#tag, this.#chart), this.#tag);
    } catch (error) {
      toast(`The picture could not be made. ${error.message}`);
    }
  }
}
