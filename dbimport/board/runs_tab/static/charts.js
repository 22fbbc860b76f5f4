/** The lower pane: the diff, and a card for each tag. Cards are made, drawn and emptied as the viewer scrolls. */

import { ChartCard, CHART_FIELDS, chartFields } from "./chart_card.js";
import { chartOptions } from "./chart_options.js";
import { diffCard } from "./diff.js";
import { button, debounced, element, fill, icon } from "./dom.js";
import { downloadCsv } from "./exports.js";
import { addChart } from "./expressions.js";
import { placeholder } from "./notices.js";
import { Question } from "./server.js";
import { chartedRuns, data, view } from "./state.js";
import { counted } from "./values.js";

const CARDS_AT_A_TIME = 24;

export function chartsPane() {
  const cards = new Cards();
  const downloadAll = () => downloadCsv({ ...chartFields(), tags: cards.shownTags.filter(isCurve) });
  const download = button("download", "CSV", downloadAll, { "aria-label": "Download all shown tags as CSV" });
  const count = element("span", { class: "count", role: "status" });
  const add = button("add", "Chart", addChart, { "aria-label": "Add a chart of an expression" });
  const toolbar = element("div", { class: "toolbar" }, tagSearch(), count, add, download);

  let tags = null; // of the charted runs
  const showMatches = () => {
    const shown = matching(tags ?? [], view.tags);
    cards.show([...new Set([...view.charts.map((chart) => chart.tag), ...shown])], reasonForNoCards(tags));
    download.disabled = !shown.length;
    const part = shown.length < tags?.length ? `${shown.length.toLocaleString("en")} of ` : "";
    count.textContent = tags ? part + counted(tags.length, "tag") : "";
  };
  const setTags = (found) => {
    tags = found;
    showMatches();
  };
  const question = new Question("tags", {
    onAnswer(answer) {
      data.set({ lineColours: new Map(answer.colours) });
      setTags(answer.tags);
    },
    onError: (error) => data.outage || cards.show([], placeholder("The tags could not be loaded.", error.message)),
  });
  view.watch(["tags", "charts"], showMatches);
  data.watch(["polls", "selected"], () => {
    if (data.table?.runs.length || data.selected.length) {
      question.ask(chartedRuns());
    } else if (data.table) {
      question.forget();
      setTags([]);
    }
  });

  const charts = element("div", { class: "charts" }, toolbar, cards.scroller);
  return element("section", { class: "charts-pane", "aria-label": "Charts" }, charts, chartOptions());
}

function isCurve(tag) {
  return !view.charts.some((chart) => chart.tag === tag && chart.against);
}

function tagSearch() {
  const label = "Filter tags (regex)";
  const oninput = debounced(() => view.set({ tags: input.value }));
  const input = element("input", { type: "search", placeholder: label, "aria-label": label, oninput });
  view.watch(["tags"], () => (input.value = view.tags));
  return element("label", { class: "search" }, icon("search"), input);
}

/** A search that is no regular expression, such as half of one, is taken literally. */
function matching(tags, search) {
  try {
    const pattern = new RegExp(search, "i");
    return tags.filter((tag) => tag === search || pattern.test(tag));
  } catch {
    return tags.filter((tag) => tag.toLowerCase().includes(search.toLowerCase()));
  }
}

function reasonForNoCards(tags) {
  if (!tags) return null;
  if (tags.length) return placeholder("No tag matches this search.");
  return placeholder(data.table.runs.length ? "These runs have no scalars." : "There are no runs to chart.");
}

class Cards {
  shownTags = [];
  #limit = CARDS_AT_A_TIME;
  #byTag = new Map();
  #list = element("div", { class: "card-list" });
  #end = element("div", { class: "cards-end" });

  scroller = element(
    "div",
    { class: "cards" },
    element("div", { class: "card-grid" }, diffCard(), this.#list),
    this.#end,
  );

  #sight = new IntersectionObserver((entries) => entries.forEach((entry) => this.#onSight(entry)), {
    root: this.scroller,
    rootMargin: "300px",
  });

  constructor() {
    const update = () => this.#byTag.forEach((card) => card.update());
    view.watch(CHART_FIELDS, update);
    data.watch(["polls", "selected"], update);
    data.watch(["isDark"], () => this.#byTag.forEach((card) => card.draw()));
    view.watch(["tags"], () => {
      this.#limit = CARDS_AT_A_TIME;
      this.scroller.scrollTop = 0;
    });
  }

  show(tags, reasonForNone) {
    this.shownTags = tags;
    fill(this.#end, !tags.length && reasonForNone);
    this.#arrange();
  }

  /** Cards that stay are not moved, so they keep their drawing and the focus. */
  #arrange() {
    const wanted = new Set(this.shownTags.slice(0, this.#limit));
    for (const [tag, card] of this.#byTag) {
      if (wanted.has(tag)) continue;
      this.#sight.unobserve(card.element);
      card.setInSight(false);
      card.element.remove();
      this.#byTag.delete(tag);
    }
    for (const [at, tag] of [...wanted].entries()) {
      const card = this.#byTag.get(tag) ?? new ChartCard(tag);
      if (this.#list.children[at] === card.element) continue;
      this.#byTag.set(tag, card);
      this.#list.insertBefore(card.element, this.#list.children[at] ?? null);
      this.#sight.observe(card.element);
    }
    this.#sight.unobserve(this.#end); // observing it anew reports it again if it is still in sight
    if (this.#limit < this.shownTags.length) this.#sight.observe(this.#end);
  }

  #onSight({ target, isIntersecting }) {
    if (target !== this.#end) {
      this.#byTag.get(target.dataset.tag)?.setInSight(isIntersecting);
    } else if (isIntersecting) {
      this.#limit += CARDS_AT_A_TIME;
      this.#arrange();
    }
  }
}
