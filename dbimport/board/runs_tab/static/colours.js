/** The server numbers the colours and dashes of lines. These are matplotlib's, so that `dbimport plot` draws the same. */
import { data } from "./state.js";

const LIGHT = "#1f77b4 #ff7f0e #2ca02c #d62728 #9467bd #8c564b #e377c2 #7f7f7f #bcbd22 #17becf".split(" ");
const DARK = "#5ba3d9 #ff7f0e #4cbb4c #f0595a #b08fd3 #bd8a7e #e377c2 #a8a8a8 #bcbd22 #17becf".split(" ");

export const DASHES = [null, "7 3", "8 3 2 3"];

export function colourOf(number) {
  return (data.isDark ? DARK : LIGHT)[number];
}

/** That of its line. One that is not charted has the colour that it would have among many. */
export function colourOfRun(run) {
  return colourOf(data.lineColours.get(run) ?? data.table?.colours[data.table.runs.indexOf(run)] ?? 0);
}
