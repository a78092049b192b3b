// One assistant message, built from frames. A saved message is played back through the same code.

import { Answer, speakerOf } from "./answer.js";
import { ApiError } from "./api.js";
import { fill, h, listOf } from "./dom.js";
import { asText, dollars } from "./format.js";
import { mediaElement } from "./media.js";
import { Prose } from "./prose.js";
import { Question } from "./question.js";
import { Steps } from "./steps.js";
import { badge, button, copyButton, errorNotice } from "./widgets.js";

const MEMBER_COLOURS = 4;

export class Reply {
  /** The error that the run ended with, if any. */
  failure = null;
  #answer = new Answer();
  #steps = new Steps();
  #prose = new Prose();
  #members = new Map();
  #memberList = h(".members");
  #elements = h(".elements");
  #shownElements = new Set();
  #extras = h(".extras");
  #status = h("span.working", "Working");
  #footer = h(".reply-footer", this.#status);
  #question = null;
  #priceMicro = null;
  #stopped = false;
  #paintRequest = 0;
  #actions;

  /** `actions` has `press(button)` and `answer(text)`. */
  constructor(actions) {
    this.#actions = actions;
    const parts = [
      this.#steps.node,
      this.#memberList,
      this.#prose.node,
      this.#elements,
      this.#extras,
      this.#footer,
    ];
    this.node = h("article.reply", { "aria-label": "Reply", "aria-busy": "true" }, parts);
  }

  static saved(message, actions) {
    const reply = new Reply(actions);
    reply.#addElements(message.elements);
    const frames = [...listOf(message.toolCalls), ...listOf(message.events)];
    for (const frame of frames.sort((one, other) => one.timestamp - other.timestamp)) reply.add(frame);
    reply.#answer.restore(message);
    reply.#priceMicro = message.price_micro;
    reply.finish();
    return reply;
  }

  get text() {
    return this.#answer.text;
  }

  add(frame) {
    const kind = frame.type.replace(/^team_/, "");
    this.#answer.isTeam ||= kind !== frame.type;
    if (frame.element || frame.elements) this.#addElements([frame.element, ...listOf(frame.elements)]);
    switch (kind) {
      case "run_content":
      case "run_completed":
        if (frame.extra_data?.type === "actions") this.#addButtons(frame.extra_data.buttons);
        this.#answer.add(kind, frame);
        this.#paintRequest ||= requestAnimationFrame(() => this.#paint(false));
        return;
      case "tool_call_started":
        return this.#steps.startTool(frame);
      case "tool_call_completed":
        return this.#steps.completeTool(frame);
      case "reasoning_started":
      case "reasoning_step":
      case "reasoning_completed":
        this.#status.textContent = kind === "reasoning_completed" ? "Working" : "Thinking";
        return this.#steps.reason(frame);
      case "memory_update_started":
      case "updating_memory":
      case "memory_update_completed":
        return this.#steps.remember(frame, kind === "memory_update_completed");
      case "references":
        return this.#steps.cite(frame);
      case "llm_content":
        return this.#steps.narrate(frame);
      case "run_paused":
        return this.#ask(frame);
      case "run_continued":
        return this.#closeQuestion(frame.extra_data?.answer);
      case "run_cancelled":
        return this.stop(this.#memberOf(frame));
      case "run_error":
      case "error":
        return this.fail(
          new ApiError(asText(frame.error || frame.content), frame.code),
          this.#memberOf(frame),
        );
      case "end":
        this.#priceMicro = frame.price_micro;
    }
  }

  /** A member's end is not its team's. */
  #memberOf(frame) {
    return frame.type.startsWith("team_") ? "" : speakerOf(frame);
  }

  stop(member) {
    if (member) this.#extras.append(h("p.muted", `${member} was stopped.`));
    else this.#stopped = true;
  }

  fail(error, member) {
    if (member) error.title = `${member} failed`;
    else this.failure = error;
    this.#extras.append(errorNotice(error));
  }

  finish() {
    this.#closeQuestion();
    this.#steps.finish();
    this.#paint(true);
    this.node.removeAttribute("aria-busy");
    fill(
      this.#footer,
      this.text && copyButton("Copy the reply", () => this.text),
      this.#priceMicro != null &&
        h("span.price", { title: "The price of this reply" }, dollars(this.#priceMicro)),
      this.#stopped && badge("Stopped"),
    );
  }

  /** At most once for each frame of the screen, however fast tokens come. */
  #paint(finished) {
    cancelAnimationFrame(this.#paintRequest);
    this.#paintRequest = 0;
    const members = new Map(this.#answer.members);
    for (const name of members.keys()) if (!this.#members.has(name)) this.#addMember(name);
    for (const [name, prose] of this.#members) prose.show(members.get(name) ?? "", finished);
    this.#prose.show(this.#answer.ownText(finished), finished);
  }

  #addMember(name) {
    const prose = new Prose();
    this.#memberList.append(
      h(`.member.colour-${this.#members.size % MEMBER_COLOURS}`, h("strong", name), prose.node),
    );
    this.#members.set(name, prose);
  }

  #addElements(elements) {
    for (const element of listOf(elements)) {
      const identity = element.url ?? JSON.stringify(element);
      if (this.#shownElements.has(identity)) continue;
      this.#shownElements.add(identity);
      this.#elements.append(mediaElement(element) ?? "");
    }
  }

  #addButtons(buttons) {
    const pressable = listOf(buttons).map((each) => {
      const name = asText(each.name ?? each.label ?? each);
      const label = asText(each.label) || name;
      return button(label, () => this.#actions.press({ name, label }));
    });
    this.#extras.append(h(".row", pressable));
  }

  #ask(frame) {
    this.#closeQuestion();
    this.#question = new Question(frame, this.#actions.answer);
    this.#extras.append(this.#question.node);
    this.#question.offerFocus();
    this.#status.textContent = "Waiting for your answer";
  }

  #closeQuestion(answer) {
    if (!this.#question) return;
    this.#steps.recordQuestion(this.#question.text, asText(answer) || this.#question.given || "Not answered");
    this.#question.node.remove();
    this.#question = null;
    this.#status.textContent = "Working";
  }
}
