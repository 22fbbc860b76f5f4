/** Fills `data` from the server, and keeps it up to date as runs are written. */

import { isVisible, onReload } from "./host.js";
import { post, Question } from "./server.js";
import { data, HIDDEN, SETTING, view } from "./state.js";

const POLL_SECONDS = 3;
const POLL_TIMEOUT_SECONDS = 30;
const NAMES_REST_SECONDS = 10;
const FINDINGS_REST_SECONDS = 60; // they read every point

export async function poll() {
  try {
    const state = await post("state", {}, AbortSignal.timeout(POLL_TIMEOUT_SECONDS * 1000));
    const { revision, no_edits: noEdits, hidden: showsHiddenAtFirst } = state;
    data.set({ outage: null, polls: data.polls + 1, revision, noEdits, showsHiddenAtFirst });
  } catch (error) {
    data.set({ outage: error.message });
  }
}

export async function followServer() {
  const pollIfVisible = () => isVisible() && poll();
  onReload(pollIfVisible);
  await poll();
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_SECONDS * 1000));
    await pollIfVisible();
  }
}

export function followRuns() {
  const table = new Question("table", {
    onBusy: (isTableLoading) => data.set({ isTableLoading }),
    onError: (tableError) => data.set({ tableError }),
    onAnswer: (answer, { hidden }) =>
      data.set({ table: answer, filter: { where: answer.where, hidden }, tableError: null, ...selectionIn(answer) }),
  });
  let goodWhere = ""; // under which the table goes on while the condition has an error
  const askForTable = () => {
    if (data.polls) table.ask({ ...tableFields(), where: view.where, good_where: goodWhere });
  };
  view.watch(["where"], () => (goodWhere = data.filter?.where ?? ""));
  view.watch(["where", "hidden", "settings", "metrics", "sort", "repeats"], askForTable);
  data.watch(["polls"], askForTable);
  followSelection();

  const names = new Question("names", {
    restSeconds: NAMES_REST_SECONDS,
    onAnswer: (answer) => data.set({ names: answer }),
    onError: () => {}, // the table's request fails too, and says why
  });
  const findings = new Question("findings", {
    restSeconds: FINDINGS_REST_SECONDS,
    onAnswer: ({ runs, warnings }) =>
      data.set({ findings: new Map(runs.map((each) => [each.run, each.findings])), findingsWarnings: warnings }),
    onError: (error) => data.set({ findingsWarnings: [`The runs could not be checked. ${error.message}`] }),
  });
  data.watch(["polls", "table", "tableError"], () => {
    if (data.table || data.tableError) names.ask();
    if (data.table?.total) findings.ask();
  });
}

/** The fields of a request for the table, apart from its condition. */
export function tableFields() {
  const { settings, metrics, repeats, sort } = view;
  const sortedSettings = !settings && sort.startsWith(SETTING) ? [sort.slice(SETTING.length)] : [];
  return { hidden: showsHidden(), settings, metrics, repeats, sorted_settings: sortedSettings };
}

function showsHidden() {
  return view.hidden ?? data.showsHiddenAtFirst;
}

/** A run stays selected when the condition leaves it out. */
function followSelection() {
  const details = new Question("details", {
    onAnswer(answer, { runs }) {
      const selectedLabels = new Map(answer.runs.map(({ name, labels }) => [name, labels]));
      data.set({ selectedLabels, gone: runs.filter((run) => !selectedLabels.has(run)) });
      data.set(selectionIn(data.table));
    },
    onError: () => {}, // the table's request fails too, and says why
  });
  const ask = () => data.polls && details.ask({ runs: view.selected });
  view.watch(["selected"], () => {
    data.set(selectionIn(data.table));
    ask();
  });
  data.watch(["polls"], ask);
}

function selectionIn(table) {
  const listed = new Set(table?.runs);
  const isShown = (labels) => labels && (showsHidden() || !labels.includes(HIDDEN));
  return { selected: view.selected.filter((run) => listed.has(run) || isShown(data.selectedLabels.get(run))) };
}

export async function settingsOf(run) {
  return (await post("details", { runs: [run] })).settings;
}
