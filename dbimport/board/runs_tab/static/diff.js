/** The card that shows how the selected runs differ, as `dbimport diff` does. */

import { colourOfRun } from "./colours.js";
import { element, fill, swatch } from "./dom.js";
import { placeholder, warning } from "./notices.js";
import { Question } from "./server.js";
import { data, view } from "./state.js";
import { counted, exact, rounded, withGaps } from "./values.js";
import { widenButton } from "./widening.js";

const MOST_RUNS = 20;
const MOST_ROWS = 500; // of each kind

export function diffCard() {
  const title = element("h2");
  const body = element("div", { class: "diff-body", tabindex: 0, role: "group", "aria-label": "Differences" });
  const card = element("article", { id: "diff", class: "card" }, element("header", {}, title), body);
  const widen = widenButton(card, "#diff");
  title.after(widen.element);
  view.watch(["wide"], widen.update);
  let shown = null;
  const draw = () => shown && fill(body, diffTable(shown), shown.warnings.map(warning));
  const question = new Question("diff", {
    onBusy: (isBusy) => (card.ariaBusy = isBusy),
    onError: (error) => fill(body, placeholder("The runs could not be compared.", error.message)),
    onAnswer(answer, { x, smoothing }) {
      shown = { ...answer, x, smoothing };
      draw();
    },
  });
  const update = () => {
    const runs = data.selected;
    card.hidden = runs.length < 2;
    card.classList.toggle("too-many", runs.length > MOST_RUNS);
    card.classList.toggle("wide", runs.length > 2);
    title.textContent =
      runs.length > MOST_RUNS
        ? `Select up to ${MOST_RUNS} runs to see their differences.`
        : `Differences between ${counted(runs.length, "run")}`;
    if (runs.length >= 2 && runs.length <= MOST_RUNS) {
      question.ask({ runs, x: view.x, smoothing: view.smoothing, repeats: view.repeats });
    } else {
      question.forget();
      shown = null;
      card.ariaBusy = false;
      fill(body);
    }
  };
  data.watch(["polls", "selected"], update);
  data.watch(["isDark", "lineColours"], draw);
  view.watch(["x", "smoothing", "repeats"], update);
  return card;
}

function diffTable({ runs, rows, x, smoothing }) {
  if (!rows.length) return placeholder("These runs do not differ.");
  const hasGaps = runs.length === 2;
  const columnCount = 1 + runs.length + Number(hasGaps);
  const heading = (run) =>
    element("th", { scope: "col", title: run }, element("div", {}, swatch(colourOfRun(run)), run));
  const gapHeading = hasGaps && element("th", { scope: "col", title: "The second run's value less the first's" }, "Δ");

  const row = (difference) => {
    const isScalar = difference.kind === "scalar";
    const place = difference.x === null ? `last values: no ${x} in common` : `at ${x} ${rounded(difference.x)}`;
    const cell = (value) => element("td", { title: exact(value) }, isScalar ? rounded(value) : exact(value));
    return element(
      "tr",
      { class: difference.kind },
      element("th", { scope: "row" }, difference.name, isScalar && element("small", {}, place)),
      withGaps(difference).map(cell),
      hasGaps &&
        element("td", {}, difference.gap !== null && (difference.gap > 0 ? "+" : "") + rounded(difference.gap)),
    );
  };
  const section = (kind, title) => {
    const found = rows.filter((each) => each.kind === kind);
    const text = found.length > MOST_ROWS ? `${title}: the first ${MOST_ROWS} of ${rounded(found.length)}` : title;
    const titleRow = element("tr", { class: "section" }, element("th", { colspan: columnCount }, text));
    return found.length > 0 && element("tbody", {}, titleRow, found.slice(0, MOST_ROWS).map(row));
  };
  return element(
    "table",
    {},
    element("thead", {}, element("tr", {}, element("td"), runs.map(heading), gapHeading)),
    section("setting", "Settings"),
    section("scalar", smoothing ? `Scalars, smoothed by ${smoothing}` : "Scalars"),
  );
}
