/** The box for a condition or an expression, with its suggestions and its error. */
import { complete } from "./completion.js";
import { element, fill, icon, iconButton } from "./dom.js";
import { data } from "./state.js";

const CHARACTERS_AROUND_ERROR = 60;

export class ExpressionBox {
  #onApply;
  #completion = null;
  #active = -1; // the suggestion that the arrow keys have reached
  #list;
  #input;

  /** A condition has `onApply`, which gets the text at Enter or when the box is left. Otherwise Enter submits its form. */
  constructor({ id, label, example, onApply = null }) {
    this.#onApply = onApply;
    this.#list = element("div", {
      id: `${id}-suggestions`,
      class: "suggestions",
      role: "listbox",
      "aria-label": "Suggestions",
      tabindex: -1,
      onmousedown: (event) => event.preventDefault(), // the input keeps the focus
    });
    this.error = element("div", { id: `${id}-error`, class: "where-error", role: "alert" });
    this.#input = element("input", {
      role: "combobox",
      "aria-label": label,
      "aria-autocomplete": "list",
      "aria-controls": this.#list.id,
      "aria-describedby": this.error.id,
      placeholder: example,
      spellcheck: "false",
      autocomplete: "off",
      oninput: () => this.#onInput(),
      onclick: () => this.#suggest(),
      onkeydown: (event) => this.#onKey(event),
      onblur: () => this.#apply(),
    });
    const clear = iconButton("close", onApply ? "Clear the condition" : "Clear the expression", () => {
      this.text = "";
      this.#apply();
    });
    this.field = element("div", { class: "search where" }, onApply && icon("filter"), this.#input, clear, this.#list);
    this.#show(null);
  }

  get text() {
    return this.#input.value.trim();
  }

  set text(text) {
    this.#input.value = text;
  }

  #apply() {
    this.#show(null);
    this.#onApply?.(this.text);
  }

  #onInput() {
    if (!this.#input.value) this.#apply();
    this.#suggest();
  }

  #suggest() {
    this.#show(complete(this.#input.value, this.#input.selectionStart, data.names, Boolean(this.#onApply)));
  }

  #onKey(event) {
    const count = this.#completion?.suggestions.length ?? 0;
    const isInWord = count > 0 && this.#completion.isUnfinished;
    const isTab = event.key === "Tab" && !event.shiftKey;
    if (event.key === "ArrowDown" && !count) this.#suggest();
    else if (event.key === "ArrowDown") this.#show(this.#completion, (this.#active + 1) % count);
    else if (event.key === "ArrowUp" && count)
      this.#show(this.#completion, (this.#active > 0 ? this.#active : count) - 1);
    else if ((event.key === "Enter" || isTab) && this.#active >= 0) this.#accept(this.#active);
    else if (isTab && isInWord) this.#accept(0);
    else if (event.key === "Escape" && count) this.#show(null);
    else {
      if (event.key === "Enter") this.#apply();
      if (["ArrowLeft", "ArrowRight", "Home", "End"].includes(event.key)) this.#show(null);
      return;
    }
    event.preventDefault();
  }

  #accept(at) {
    const { start, end, suggestions } = this.#completion;
    this.#input.setRangeText(suggestions[at].text, start, end, "end");
    this.#suggest();
  }

  #show(completion, active = -1) {
    this.#completion = completion;
    this.#active = active;
    const options = (completion?.suggestions ?? []).map(({ name, kind }, at) =>
      element(
        "div",
        {
          id: `${this.#list.id}-${at}`,
          role: "option",
          "aria-selected": `${at === active}`,
          onclick: () => this.#accept(at),
        },
        element("span", { class: "clipped" }, name),
        element("small", {}, kind),
      ),
    );
    fill(this.#list, options);
    options[active]?.scrollIntoView({ block: "nearest" });
    this.#input.ariaExpanded = options.length > 0;
    this.#input.setAttribute("aria-activedescendant", options[active]?.id ?? "");
  }

  /** `error` has a `message`, and perhaps a `position` in `text`. It may be absent. */
  showError(text, error) {
    const hasPlace = Number.isInteger(error?.position);
    this.#input.ariaInvalid = Boolean(error);
    if (!hasPlace) {
      fill(this.error, error?.message);
      return;
    }
    const characters = [...text];
    const before = characters.slice(0, error.position).slice(-CHARACTERS_AROUND_ERROR).join("");
    const rest = characters.slice(error.position, error.position + CHARACTERS_AROUND_ERROR).join("");
    const [, fault, after] = rest.match(/^(\S*)(.*)$/s);
    const excerpt = element("code", {}, before, element("mark", {}, fault || " "), after);
    fill(this.error, excerpt, element("span", {}, error.message));
  }
}
