/** Ways out of the page: files and the clipboard. */

import { element } from "./dom.js";
import { toast } from "./notices.js";

let downloads = 0;

/** Posts a form, so the browser saves the file as it arrives. Only an error ever loads in the form's frame. */
export function downloadCsv(fields) {
  const frame = element("iframe", { name: `download-${downloads++}`, hidden: true });
  const field = element("input", { type: "hidden", name: "view", value: JSON.stringify(fields) });
  const form = element("form", { method: "post", action: "download", target: frame.name, hidden: true }, field);
  document.body.append(frame, form);
  frame.addEventListener("load", () => toast(`The download failed. ${errorIn(frame)}`));
  form.submit();
  form.remove();
  toast("Preparing the CSV file…");
}

function errorIn(frame) {
  try {
    return frame.contentDocument.body.textContent;
  } catch {
    return "The server does not answer.";
  }
}

/** The link is the top window's, since Firefox holds a frame's downloads to the policy on what frames may load. */
export function downloadCanvas(canvas, name) {
  const download = `${name.replace(/[^\p{L}\p{N}-]+/gu, "_")}.png`;
  Object.assign(parent.document.createElement("a"), { href: canvas.toDataURL(), download }).click();
}

/** By the older call, since a page on plain http has no `navigator.clipboard`. */
export function copyText(text) {
  const focused = document.activeElement;
  const holder = element("textarea", { class: "offscreen", readonly: true }, text);
  document.body.append(holder);
  holder.select();
  const isCopied = document.execCommand("copy");
  holder.remove();
  focused.focus();
  toast(isCopied ? `Copied: ${text}` : `The browser refused to copy: ${text}`);
}
