/** A chart's panels, legend and remarks. It asks no server, so a report uses it too. */
import { colourOf } from "./colours.js";
import { element, fill, swatch } from "./dom.js";
import { warning } from "./notices.js";
import { Plot } from "./plot.js";

export class Drawing {
  #newPlot;
  #plots = [];
  #panels = element("div", { class: "panels" });
  #footer = element("footer");
  elements = [this.#panels, this.#footer];

  /** `actions` are as Plot takes them. */
  constructor(tag, actions) {
    this.#newPlot = () => new Plot(tag, actions);
  }

  show(chart) {
    if (chart.panels.length !== this.#plots.length) {
      this.showInstead(null);
      this.#plots = chart.panels.map(this.#newPlot);
      this.#panels.append(...this.#plots.map((plot) => plot.element));
    }
    chart.panels.forEach((panel, at) => this.#plots[at].draw(panel, chart));
    const entries = chart.legend.map(({ label, colour, dashes }) =>
      element("li", { title: label }, swatch(colourOf(colour), dashes), element("span", { class: "clipped" }, label)),
    );
    const legend = element("ul", { class: "legend", "aria-label": "Legend" }, entries);
    const scrollTop = this.#footer.querySelector(".legend")?.scrollTop ?? 0;
    fill(this.#footer, legend, element("small", {}, chart.notes.join(" ")), chart.warnings.map(warning));
    legend.scrollTop = scrollTop;
  }

  showInstead(message, warnings = []) {
    this.#plots.forEach((plot) => plot.destroy());
    this.#plots = [];
    fill(this.#panels, message);
    fill(this.#footer, warnings.map(warning));
  }

  /** It keeps its size. */
  clear() {
    this.#plots.forEach((plot) => plot.clear());
  }
}
