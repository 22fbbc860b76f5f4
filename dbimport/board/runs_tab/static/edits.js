/** Labels, notes and hiding, for the selected runs. */

import { button, element, fill, icon, iconButton } from "./dom.js";
import { poll } from "./loading.js";
import { toast } from "./notices.js";
import { openDialog } from "./overlays.js";
import { post } from "./server.js";
import { data, HIDDEN } from "./state.js";
import { counted } from "./values.js";

const CONFLICT = 409;
const LOCKED = 423;

/** Where edits are off, the buttons can still be reached, and say why. */
export function editButtons() {
  const ifAllowed = (edit) => async () => {
    try {
      if (data.noEdits) toast(data.noEdits);
      else await edit(await asTheyAreNow(data.selected));
    } catch (error) {
      toast(error.message);
    }
  };
  const hide = button("eye", "Hide", ifAllowed(toggleHidden));
  const buttons = [button("label", "Label", ifAllowed(editLabels)), button("note", "Note", ifAllowed(editNote)), hide];
  data.watch(["noEdits", "selected", "selectedLabels"], () => {
    const areHidden = data.selected.every((run) => data.selectedLabels.get(run)?.includes(HIDDEN));
    fill(hide, icon("eye"), areHidden ? "Unhide" : "Hide");
    for (const each of buttons) {
      each.ariaDisabled = Boolean(data.noEdits);
      each.title = data.noEdits ?? "";
    }
  });
  return buttons;
}

/** Each as `{name, labels, note}`. */
async function asTheyAreNow(names) {
  return (await post("details", { runs: names })).runs;
}

/** While the database is locked it tries again, until it is cancelled. A try that is under way may still succeed. */
async function annotate(runs, changes, dialog = null) {
  for (;;) {
    try {
      await post("annotate", { runs: runs.map((run) => run.name), ...changes });
      break;
    } catch (error) {
      if (error.status !== LOCKED || !dialog || dialog.signal.aborted) throw error;
      dialog.onProgress("Waiting for another program's lock…");
    }
  }
  if (dialog?.signal.aborted) toast("It had been saved already.");
  await poll();
}

function describe(runs) {
  return runs.length === 1 ? runs[0].name : counted(runs.length, "run");
}

async function toggleHidden(runs) {
  const wereHidden = runs.every((run) => run.labels.includes(HIDDEN));
  await annotate(runs, wereHidden ? { unlabel: [HIDDEN] } : { label: [HIDDEN] });
  toast(wereHidden ? `Unhid ${describe(runs)}.` : `Hid ${describe(runs)}. “Show hidden” lists hidden runs.`);
}

function editLabels(runs) {
  const unlabel = [];
  const badges = [...new Set(runs.flatMap((run) => run.labels))].map((label) => {
    const remove = iconButton("close", `Remove ${label}`, () => {
      unlabel.push(label);
      badge.remove();
      input.focus();
    });
    const badge = element("span", { class: "badge" }, element("span", { class: "clipped" }, label), remove);
    return badge;
  });
  const input = element("input", {
    list: "labels",
    autofocus: true,
    placeholder: "New label",
    "aria-label": "New label",
  });
  const known = element(
    "datalist",
    { id: "labels" },
    data.names.labels.map((value) => element("option", { value })),
  );
  openDialog({
    title: `Labels of ${describe(runs)}`,
    content: [element("div", { class: "badges" }, badges), input, known],
    action: "Save",
    async submit(dialog) {
      const label = [input.value.trim()].filter(Boolean);
      const changes = { label, unlabel: unlabel.filter((each) => !label.includes(each)) };
      if (label.length || unlabel.length) await annotate(runs, changes, dialog);
    },
  });
}

function editNote(runs) {
  const notes = [...new Set(runs.map((run) => run.note ?? ""))];
  let seen = runs;
  const isShared = notes.length === 1;
  const input = element("textarea", { rows: 5, autofocus: true, "aria-label": "Note" }, isShared && notes[0]);
  const advice = isShared ? "An empty note removes it." : "These runs have different notes. Saving replaces them all.";
  openDialog({
    title: `Note on ${describe(runs)}`,
    content: [input, element("small", { class: !isShared && "warning" }, advice)],
    action: "Save",
    async submit(dialog) {
      const expected = Object.fromEntries(seen.map((run) => [run.name, run.note]));
      try {
        await annotate(runs, { note: input.value, expected_notes: expected }, dialog);
      } catch (error) {
        if (error.status !== CONFLICT) throw error;
        seen = await asTheyAreNow(Object.keys(expected));
        const changed = seen.find((run) => run.note !== expected[run.name]);
        throw new Error(`${error.message} It now reads: “${changed?.note ?? ""}” Save again to replace that.`);
      }
    },
  });
}
