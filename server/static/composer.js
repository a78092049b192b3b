// The box that a message is written in. Its text outlives a reload.

import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { errorNotice } from "./widgets.js";

export class Composer {
  #text = h("textarea", { rows: 1, placeholder: "Write a message", "aria-label": "Message" });
  #button = h("button.send");
  #problem = h(".slot");
  #running;
  #draftName;

  constructor({ pickers, send, stop }) {
    const submit = () => {
      const text = this.#text.value;
      if (this.#running || !text.trim()) return;
      this.#set("");
      send(text);
    };
    this.#text.addEventListener("input", () => this.#set(this.#text.value));
    this.#text.addEventListener("keydown", (event) => {
      if (event.key === "Escape" && this.#running) stop();
      // A touch keyboard has no Shift+Enter, so there Enter makes a new line.
      if (
        event.key !== "Enter" ||
        event.shiftKey ||
        event.isComposing ||
        matchMedia("(pointer: coarse)").matches
      )
        return;
      event.preventDefault();
      submit();
    });
    this.#button.addEventListener("click", () => (this.#running ? stop() : submit()));
    this.node = h(
      ".composer",
      this.#problem,
      h(".composer-box", this.#text, h(".composer-bar", pickers, this.#button)),
    );
  }

  set running(running) {
    if (running === this.#running) return;
    this.#running = running;
    fill(this.#button, icon(running ? "stop" : "up")).ariaLabel = this.#button.title = running
      ? "Stop"
      : "Send";
  }

  set problem(error) {
    fill(this.#problem, error && errorNotice(error));
  }

  /** Each conversation has its own draft. */
  useDraft(name) {
    this.#draftName = name;
    this.#set(sessionStorage.getItem(name) ?? "");
  }

  /** What has been typed since goes with a new chat when it gets its id. */
  moveDraft(name) {
    sessionStorage.removeItem(this.#draftName);
    this.#draftName = name;
    this.#set(this.#text.value);
  }

  /** Gives back a message that got no answer, ahead of anything typed since. */
  giveBack(name, text) {
    const isOpen = name === this.#draftName;
    const draft = [text, isOpen ? this.#text.value : sessionStorage.getItem(name)]
      .filter(Boolean)
      .join("\n\n");
    if (isOpen) this.#set(draft);
    else keep(name, draft);
  }

  focus() {
    if (!matchMedia("(pointer: coarse)").matches) this.#text.focus();
  }

  #set(text) {
    if (this.#text.value !== text) this.#text.value = text;
    this.#text.style.height = "";
    if (text) this.#text.style.height = `${this.#text.scrollHeight}px`;
    keep(this.#draftName, text);
  }
}

function keep(name, text) {
  try {
    if (text) sessionStorage.setItem(name, text);
    else sessionStorage.removeItem(name);
  } catch {
    // Too long for the browser's storage. It is still in the box.
  }
}
