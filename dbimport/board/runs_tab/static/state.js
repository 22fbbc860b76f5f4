/** The page's two stores. Its parts change them and watch them, and do not call one another. */

export const HIDDEN = "hidden"; // the label that hides a run
export const SETTING = "setting:"; // what the id of a setting's column begins with

class Store {
  #watchers = [];

  constructor(fields) {
    Object.assign(this, fields);
  }

  /** Sets some fields, and tells the watchers of those that now hold another value or object. */
  set(fields) {
    const changed = Object.keys(fields).filter((name) => fields[name] !== this[name]);
    Object.assign(this, fields);
    for (const { names, react } of this.#watchers) {
      if (names.some((name) => changed.includes(name))) react();
    }
  }

  /** Calls `react` now, and whenever one of the named fields changes. */
  watch(names, react) {
    this.#watchers.push({ names, react });
    react();
  }
}

const isText = (value) => typeof value === "string";
const isFlag = (value) => typeof value === "boolean";
const listOf = (isValid) => (value) => Array.isArray(value) && value.every(isValid);
const between = (low, high) => (value) => typeof value === "number" && low <= value && value <= high;
const isPair = (value) => listOf(isText)(value) && value.length === 2 && ["last", "min", "max"].includes(value[0]);
const isMetric = (value) => isText(value) || isPair(value);
const isLimit = (value) => value === null || Number.isFinite(value);
const isSpan = (value) => listOf(isLimit)(value) && value.length === 2 && !(value[0] >= (value[1] ?? Infinity));
const isZoom = (value) => isText(value?.tag) && isSpan([value.low, value.high]) && (!value.y || isSpan(value.y));
const isChart = (value) => isText(value?.tag) && isText(value.against ?? "");

/** Everything that the viewer chooses. An initial null leaves the choice to the server. */
export const VIEW_FIELDS = {
  where: { initial: "", isValid: isText },
  hidden: { initial: null, isValid: isFlag },
  sort: { initial: "run", isValid: isText },
  descending: { initial: false, isValid: isFlag },
  settings: { initial: null, isValid: listOf(isText) },
  metrics: { initial: null, isValid: listOf(isMetric) },
  selected: { initial: [], isValid: listOf(isText) },
  split: { initial: 38, isValid: between(10, 90) },
  tags: { initial: "", isValid: isText },
  x: { initial: "step", isValid: isText },
  logX: { initial: false, isValid: isFlag },
  logY: { initial: false, isValid: isFlag },
  smoothing: { initial: 0, isValid: between(0, 0.9999) },
  repeats: { initial: "", isValid: (value) => ["last", "first", "mean", "min", "max"].includes(value) },
  groupBy: { initial: [], isValid: listOf(isText) },
  band: { initial: "ci", isValid: (value) => ["ci", "std", "range"].includes(value) },
  panelBy: { initial: [], isValid: listOf(isText) },
  zooms: { initial: [], isValid: listOf(isZoom) },
  charts: { initial: [], isValid: listOf(isChart) }, // of expressions
  wide: { initial: [], isValid: listOf(isText) },
};

export const view = new Store(
  Object.fromEntries(Object.entries(VIEW_FIELDS).map(([name, field]) => [name, field.initial])),
);

/** What the server and TensorBoard have said, and what follows from it. */
export const data = new Store({
  isDark: false,
  outage: null, // why the server does not answer
  polls: 0, // answered so far. At each, the parts ask again for whatever is stale.
  revision: null,
  noEdits: null, // why edits are off
  showsHiddenAtFirst: false,
  names: { settings: [], tags: [], definitions: [], numbers: [], labels: [], functions: [], properties: [] },
  table: null,
  filter: null, // the `where` and `hidden` that the table answers. The view's may be newer, or wrong.
  order: [], // of the runs in the table
  isTableLoading: true,
  tableError: null,
  findings: new Map(), // by run
  findingsWarnings: [],
  selected: [], // those of the view's selected runs that are here, and are not hidden from view
  selectedLabels: new Map(), // by run
  gone: [], // the view's selected runs that are not here
  lineColours: new Map(), // by run, if few are charted
});

/** The fields of a request that say which runs the charts are of. */
export function chartedRuns() {
  return data.selected.length ? { runs: data.selected } : data.filter;
}

/** A list of the view's, with or without an item. */
export function toggled(list, item, isIn) {
  const others = list.filter((each) => JSON.stringify(each) !== JSON.stringify(item));
  return isIn ? [...others, item] : others;
}
