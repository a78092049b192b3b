// The chat half: ties the session list, the open conversation and the composer together.

import { refreshBalance } from "./balance.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { fill, h } from "./dom.js";
import { intro } from "./intro.js";
import { Pickers } from "./pickers.js";
import { go, noteRoute } from "./route.js";
import { Sessions } from "./sessions.js";
import { toast } from "./widgets.js";

const ANNOUNCED_CHARACTERS = 1000;

export class Chat {
  #pickers = new Pickers();
  #sessions = new Sessions({
    onLoad: () => this.#update(),
    onDelete: (id) => id === this.#open.id && go("chat"),
  });
  #composer = new Composer({
    pickers: this.#pickers.node,
    send: (text) => this.#say(text),
    stop: () => this.#open.stop(),
  });
  #stage = h(".stage");
  #announcer = h(".unseen", { role: "status" });
  #node = h(".chat", this.#stage, this.#composer.node, this.#announcer);
  /** A run goes on while its user looks at something else. */
  #running = new Map();
  #open;
  #intro;
  #shell;
  #me;

  constructor(shell, me) {
    this.#shell = shell;
    this.#me = me;
  }

  show(id) {
    if (!this.#node.isConnected) {
      this.#pickers.load();
      this.#sessions.load();
    }
    this.#shell.show("chat", this.#sessions.node, this.#node);
    this.#open = this.#running.get(id) ?? this.#start(id);
    fill(this.#stage, this.#open.node);
    this.#composer.useDraft(this.#draftName(this.#open));
    this.#composer.problem = null;
    this.#composer.focus();
    this.#update();
  }

  #start(id) {
    const press = ({ name, label }) => this.#run("button", { name, label }, label);
    const onChange = ({ saved } = {}) => (saved ? this.#onSaved(conversation) : this.#update());
    const conversation = new Conversation(id, { press, onChange });
    if (id) conversation.open().then(() => this.#update());
    // The welcome may cost money, so it runs once.
    else conversation.introduce((this.#intro ??= intro({ say: (text) => this.#say(text), press })));
    return conversation;
  }

  #draftName({ exists, id }) {
    return `weirgate.draft:${this.#me.org}:${this.#me.key_id}:${exists ? id : ""}`;
  }

  #onSaved(conversation) {
    this.#sessions.load();
    if (conversation !== this.#open) return;
    this.#composer.moveDraft(this.#draftName(conversation));
    if (this.#node.isConnected) noteRoute("chat", { id: conversation.id });
  }

  #update() {
    if (!this.#node.isConnected) return;
    const { id, title, running } = this.#open;
    this.#shell.title = this.#sessions.titleOf(id) ?? title;
    this.#sessions.current = id;
    this.#composer.running = running;
  }

  async #say(text) {
    const conversation = this.#open;
    if (!(await this.#run(...this.#pickers.runOf(text), text)))
      this.#composer.giveBack(this.#draftName(conversation), text);
  }

  /** Says whether the message got its answer. */
  async #run(path, body, text) {
    const conversation = this.#open;
    if (conversation.running) return toast("Wait for this reply, or stop it.");
    this.#running.set(conversation.id, conversation);
    this.#composer.problem = null;
    this.#composer.focus();
    try {
      const reply = await conversation.run(path, body, text);
      this.#announcer.textContent = reply.text.slice(0, ANNOUNCED_CHARACTERS);
      return !reply.failure;
    } catch (error) {
      this.#composer.problem = error;
      return false;
    } finally {
      this.#running.delete(conversation.id);
      // The question or button that had the focus may be gone.
      if (document.activeElement === document.body && getSelection().isCollapsed) this.#composer.focus();
      refreshBalance();
    }
  }
}
