/** Popovers and dialogs. They live outside the table and the charts, so new data never disturbs them. */

import { button, element } from "./dom.js";

const MARGIN = 8;

/** Opens beside `anchor`, and closes on Escape, on a click elsewhere, or when the focus leaves it. */
export function openPopover(anchor, label, ...children) {
  const opener = document.activeElement;
  const attributes = { class: "popover", popover: "auto", role: "dialog", "aria-label": label, tabindex: -1 };
  const popover = element("div", attributes, children);
  popover.addEventListener("toggle", (event) => {
    if (event.newState !== "closed") return;
    popover.remove();
    if (document.activeElement === document.body) opener.focus({ preventScroll: true });
  });
  popover.addEventListener("focusout", ({ relatedTarget }) => {
    if (relatedTarget && !popover.contains(relatedTarget)) setTimeout(() => popover.remove());
  });
  document.body.append(popover);
  popover.showPopover();
  place(popover, anchor.getBoundingClientRect());
  (popover.querySelector("input") ?? popover).focus();
  return popover;
}

/** Below the box, or else above it, or else to its left, and always within the window. */
export function place(floating, box, gap = 4) {
  const { offsetWidth: width, offsetHeight: height } = floating;
  const lowestTop = innerHeight - MARGIN - height;
  const top = [box.bottom + gap, box.top - gap - height].find((each) => MARGIN <= each && each <= lowestTop);
  const left = top === undefined ? box.left - gap - width : box.left;
  floating.style.left = `${Math.max(MARGIN, Math.min(left, innerWidth - MARGIN - width))}px`;
  floating.style.top = `${top ?? Math.max(MARGIN, Math.min(box.top, lowestTop))}px`;
}

/**
 * A form that stays open, with what was typed, until `submit` succeeds or the viewer cancels.
 * `submit` gets `{signal, onProgress}`. Cancel aborts the signal, and waits for it to give up.
 */
export function openDialog({ title, content, action, submit, onError = null }) {
  const problem = element("p", { class: "problem", role: "alert" });
  const progress = element("small", { role: "status" });
  let submitting = null;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (submitting) return;
    submitting = new AbortController();
    confirm.disabled = true;
    problem.textContent = "";
    try {
      await submit({ signal: submitting.signal, onProgress: (text) => (progress.textContent = text) });
      dialog.close();
    } catch (error) {
      if (submitting.signal.aborted) dialog.close();
      else if (onError) onError(error);
      else problem.textContent = error.message;
    }
    submitting = null;
    confirm.disabled = false;
    progress.textContent = "";
  };
  const oncancel = (event) => {
    event.preventDefault();
    if (submitting) submitting.abort();
    else dialog.close();
  };
  const onclose = () => {
    submitting?.abort();
    dialog.remove();
  };
  const confirm = element("button", { class: "primary" }, action);
  const form = element("form", { onsubmit }, element("h2", {}, title), content, problem);
  form.append(element("footer", {}, progress, button(null, "Cancel", oncancel), confirm));
  const dialog = element("dialog", { "aria-label": title, oncancel, onclose }, form);
  document.body.append(dialog);
  dialog.showModal();
}
