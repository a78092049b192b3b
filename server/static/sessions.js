// The list of conversations.

import { get, send } from "./api.js";
import { sessionPath } from "./conversation.js";
import { field, formDialog, input } from "./dialog.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { linkTo } from "./route.js";
import { markCurrent } from "./shell.js";
import { button, errorNotice, iconButton, toast } from "./widgets.js";

const PAGE_SESSIONS = 50;

export class Sessions {
  #list = h(".session-list");
  node = h(
    "nav.sessions",
    { "aria-label": "Conversations" },
    h("a.button.plain", { href: linkTo("chat") }, icon("plus"), "New chat"),
    this.#list,
  );
  #sessions = [];
  #currentId;
  #latestLoad;
  #events;

  /** `events` has `onLoad()` and `onDelete(id)`. */
  constructor(events) {
    this.#events = events;
  }

  titleOf(id) {
    return this.#sessions.find((session) => session.id === id)?.title;
  }

  set current(id) {
    this.#currentId = id;
    markCurrent(this.#list.querySelectorAll("a"), (link) => link.dataset.id === id);
  }

  async load(cursor) {
    const limit = cursor ? PAGE_SESSIONS : Math.min(1000, Math.max(PAGE_SESSIONS, this.#sessions.length));
    const load = (this.#latestLoad = get("sessions", { limit, cursor }));
    try {
      const { sessions, next_cursor: next } = await load;
      if (load !== this.#latestLoad) return;
      this.#sessions = cursor ? [...this.#sessions, ...sessions] : sessions;
      const rows = this.#sessions.map((session) => this.#row(session));
      const list = rows.length ? h("ul", rows) : h("p.muted", "No conversations yet.");
      const focused = this.#list.contains(document.activeElement) && document.activeElement;
      fill(this.#list, list, next && button("Show more", () => this.load(next), "quiet"));
      if (focused) this.#refocus(focused.closest("li")?.firstChild.dataset.id ?? sessions[0]?.id);
      this.current = this.#currentId;
      this.#events.onLoad();
    } catch (error) {
      if (!this.#sessions.length) fill(this.#list, errorNotice(error));
      else if (cursor) toast(error.message);
    }
  }

  /** The rows are made anew, which would send a keyboard's user back to the top of the page. */
  #refocus(id) {
    [...this.#list.querySelectorAll("a")].find((link) => link.dataset.id === id)?.focus();
  }

  #row({ id, title }) {
    const rename = () =>
      formDialog({
        title: "Rename the conversation",
        fields: field(
          "Title",
          input("title", title, { required: true, onfocus: (event) => event.target.select() }),
        ),
        action: "Rename",
        submit: (form) => send("PATCH", sessionPath(id), { title: form.get("title") }),
        then: () => this.load(),
      });
    const remove = () =>
      formDialog({
        title: "Delete the conversation?",
        text: `“${title}” and its media will be gone for good.`,
        action: "Delete",
        danger: true,
        submit: () => send("DELETE", sessionPath(id)),
        then: () => {
          this.#events.onDelete(id);
          this.load();
        },
      });
    const link = h("a.side-link", { href: linkTo("chat", { id }), title, "data-id": id }, h("span", title));
    return h(
      "li",
      link,
      iconButton("pencil", `Rename ${title}`, rename),
      iconButton("trash", `Delete ${title}`, remove),
    );
  }
}
