/** The button that gives a card the full width. */
import { iconButton } from "./dom.js";
import { toggled, view } from "./state.js";

/** `name` stands for the card in the view. Call `update` when the view's `wide` has changed. */
export function widenButton(card, name) {
  const isWide = () => view.wide.includes(name);
  const element = iconButton("widen", "Full width", () => view.set({ wide: toggled(view.wide, name, !isWide()) }));
  return { element, update: () => (element.ariaPressed = card.classList.toggle("widened", isWide())) };
}
