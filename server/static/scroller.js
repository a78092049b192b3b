// A column that follows its end as it grows, unless the reader has scrolled away.

import { h } from "./dom.js";
import { iconButton } from "./widgets.js";

const NEAR_PIXELS = 40;

export class Scroller {
  #following = true;
  #lastTop = 0;
  #jump = iconButton("down", "Go to the latest message", () => this.follow());
  #port;

  constructor(content) {
    this.#port = h(
      ".scroller",
      { tabindex: 0, role: "region", "aria-label": "Conversation", onscroll: () => this.#onScroll() },
      content,
    );
    this.node = h(".scroller-frame", this.#port, this.#jump);
    this.#jump.hidden = true;
    const sizes = new ResizeObserver(() => (this.#following ? this.follow() : this.#onScroll()));
    // What the reader unfolds must stay where they are looking.
    content.addEventListener("click", ({ target }) => {
      if (target.closest("summary, .pdf button")) this.#following = false;
    });
    sizes.observe(content);
    sizes.observe(this.#port);
  }

  follow() {
    this.#following = this.#jump.hidden = true;
    this.#port.scrollTop = this.#port.scrollHeight;
    this.#lastTop = this.#port.scrollTop;
  }

  /** Keeps the reader's place while `change` adds something above it. */
  keepingPlace(change) {
    const belowPixels = this.#port.scrollHeight - this.#port.scrollTop;
    change();
    this.#port.scrollTop = this.#port.scrollHeight - belowPixels;
  }

  #onScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.#port;
    const gapPixels = scrollHeight - scrollTop - clientHeight;
    if (scrollTop < this.#lastTop && gapPixels > 2) this.#following = false;
    else if (gapPixels < NEAR_PIXELS) this.#following = true;
    this.#lastTop = scrollTop;
    this.#jump.hidden = this.#following;
  }
}
