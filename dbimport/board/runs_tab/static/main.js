/** Puts the Runs tab together. TensorBoard calls `render` in a frame of the tab's own. */

import { keepViewInAddress } from "./address.js";
import { chartsPane } from "./charts.js";
import { element, loaded } from "./dom.js";
import { borrowFonts, followTheme } from "./host.js";
import { followRuns, followServer, settingsOf } from "./loading.js";
import { connectionBanner, toasts } from "./notices.js";
import { splitter } from "./splitter.js";
import { runsTable } from "./table.js";
import { tableToolbar } from "./table_toolbar.js";

export async function render() {
  document.documentElement.lang = "en";
  followTheme();
  borrowFonts();
  keepViewInAddress();
  followRuns();
  followServer();
  await loaded(element("link", { rel: "stylesheet", href: "static/style.css" }));

  const runsPane = element(
    "section",
    { class: "runs-pane", "aria-label": "Runs" },
    tableToolbar(),
    runsTable(settingsOf),
  );
  document.body.append(connectionBanner(), runsPane, splitter(runsPane), chartsPane(), toasts);
}
