// One session: its history, a page at a time, and its open run.

import { frames, get, send } from "./api.js";
import { fill, h, randomId } from "./dom.js";
import { allRendered } from "./markdown.js";
import { Reply } from "./reply.js";
import { Scroller } from "./scroller.js";
import { button, errorNotice, toast } from "./widgets.js";

const PAGE_MESSAGES = 30;
const SAVING_MS = 400;
const STOPPING_MS = 8000;

export const sessionPath = (id) => `sessions/${encodeURIComponent(id)}`;

const userMessage = (text) => h("article.said", { "aria-label": "You" }, text);

export class Conversation {
  title = "New chat";
  #earlier = h(".earlier");
  #intro = h(".slot");
  #messages = h(".messages");
  #scroller = new Scroller(h(".thread", this.#earlier, this.#intro, this.#messages));
  node = this.#scroller.node;
  #opening = null;
  #abort = null;
  #began = false;
  #actions;
  #onChange;

  /** With no `id` it is a new chat, which the server first hears of with its first message. */
  constructor(id, { press, onChange }) {
    this.exists = Boolean(id);
    this.id = id ?? randomId();
    this.#onChange = onChange;
    this.#actions = { press, answer: (answer) => send("POST", "answer", { session_id: this.id, answer }) };
  }

  get running() {
    return Boolean(this.#abort);
  }

  introduce(node) {
    fill(this.#intro, node);
  }

  open() {
    return (this.#opening = this.#load());
  }

  /** Shows the latest messages, or those ahead of the place `before`. */
  async #load(before) {
    try {
      const session = await this.#read(before);
      const nodes = session.messages.map((message) =>
        message.role === "user" ? userMessage(message.content) : Reply.saved(message, this.#actions).node,
      );
      await allRendered();
      this.title = session.title;
      this.#scroller.keepingPlace(() => {
        this.#messages.prepend(...nodes);
        fill(this.#earlier, session.next_before && this.#moreButton(session.next_before));
      });
    } catch (error) {
      fill(
        this.#earlier,
        errorNotice(error, error.code !== "not_found" && button("Try again", () => this.#load(before))),
      );
    }
  }

  /** A reload ends a run, whose partial reply may be saved just after the new page asks for it. */
  async #read(before) {
    const read = () => get(sessionPath(this.id), { limit: PAGE_MESSAGES, before });
    const session = await read();
    if (before || session.messages.at(-1)?.role !== "user") return session;
    await new Promise((resolve) => setTimeout(resolve, SAVING_MS));
    return read();
  }

  /** It presses itself when it comes into view. */
  #moreButton(before) {
    const more = button("Show earlier messages", () => {
      sight.disconnect();
      more.disabled = true;
      this.#load(before);
    });
    const sight = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && more.click());
    sight.observe(more);
    return more;
  }

  /** Resolves with the finished reply. It throws if the run never began, and then leaves no trace. */
  async run(path, body, text) {
    const [said, reply] = [userMessage(text), new Reply(this.#actions)];
    const { signal } = (this.#abort = new AbortController());
    this.#began = false;
    this.#intro.hidden = true;
    this.#messages.append(said, reply.node);
    this.#scroller.follow();
    this.#onChange();
    try {
      await this.#opening; // Or the history could hold this message too.
      for await (const frame of frames(path, { ...body, session_id: this.id }, signal)) {
        reply.add(frame);
        if (frame.type !== "session") continue;
        this.#began = this.exists = true;
        this.#onChange({ saved: true });
      }
      if (!this.#began && reply.failure) throw reply.failure;
    } catch (error) {
      if (signal.aborted) reply.stop();
      else if (this.#began) reply.fail(error);
      else {
        said.remove();
        reply.node.remove();
        this.#intro.hidden = this.exists;
        throw error;
      }
    } finally {
      this.#abort = null;
      reply.finish();
      this.#onChange();
    }
    return reply;
  }

  /** The stream stays open, since it still brings the price. Closing it stops the run too. */
  async stop() {
    const abort = this.#abort;
    // A connection can die without a word, and then no answer ever comes.
    const signal = AbortSignal.timeout(STOPPING_MS);
    const answer = await send("POST", "cancel", { session_id: this.id }, { signal }).catch((error) => {
      if (error.code !== "not_found") toast(error.message); // A new chat may not have been saved yet.
    });
    if (!answer || (answer.status !== "cancelled" && !this.#began)) abort.abort();
  }
}
