// What an agent did on the way to its answer: tool calls, reasoning, memory, sources and questions.

import { speakerOf } from "./answer.js";
import { fill, h, listOf } from "./dom.js";
import { asText, duration, plural } from "./format.js";
import { icon } from "./icons.js";
import { outsideLink, webAddress } from "./media.js";
import { badge } from "./widgets.js";

class Card {
  state = h("span.step-state");
  body = h(".step-body");
  #preview = h("span.step-preview");

  constructor(kind, title, frame) {
    const speaker = speakerOf(frame);
    const parts = [
      icon(kind),
      h("strong", title),
      speaker && badge(speaker),
      this.#preview,
      this.state,
      icon("chevron"),
    ];
    this.node = h(`details.step.${kind}`, h("summary", parts), this.body);
  }

  set preview(text) {
    this.#preview.textContent = text.slice(0, 200);
  }
}

const labelled = (label, value) => h("div", h("small", label), h("pre", { tabindex: 0 }, asText(value)));

export class Steps {
  node = h(".steps");
  #runningTools = [];
  #open = new Map();

  #add(kind, title, frame) {
    const card = new Card(kind, title, frame);
    this.node.append(card.node);
    return card;
  }

  /** Each speaker has one open card of a kind. */
  #continue(kind, title, frame) {
    const key = `${kind} ${speakerOf(frame)}`;
    if (!this.#open.has(key)) this.#open.set(key, this.#add(kind, title, frame));
    return this.#open.get(key);
  }

  #runningTool(frame) {
    const id = frame.tool_call_id;
    return this.#runningTools.find((tool) => (id ? tool.id === id : tool.name === frame.name));
  }

  startTool(frame) {
    let tool = frame.tool_call_id && this.#runningTool(frame);
    if (!tool) {
      const card = this.#add("tool", asText(frame.label || frame.name || "Tool"), frame);
      fill(card.state, badge("Running"));
      this.#runningTools.push((tool = { id: frame.tool_call_id, name: frame.name, card }));
      this.#open.clear();
    }
    this.#showTool(tool, frame);
    return tool;
  }

  completeTool(frame) {
    const tool = this.#runningTool(frame) ?? this.startTool(frame);
    this.#runningTools = this.#runningTools.filter((other) => other !== tool);
    this.#showTool(tool, frame);
    fill(tool.card.state, frame.error ? badge("Failed", "bad") : badge("Done", "good"));
  }

  #showTool(tool, { args, result, error }) {
    tool.args = args ?? tool.args ?? {};
    tool.card.preview = Object.values(tool.args).map(asText).join(", ");
    const outcome = [result != null && labelled("Result", result), error && labelled("Error", error)];
    fill(tool.card.body, labelled("Arguments", tool.args), outcome);
  }

  /** Any frame of a train of thought that has something to say. */
  reason(frame) {
    const text = asText(frame.step || frame.content);
    const notes = [
      frame.action && `Action: ${asText(frame.action)}`,
      frame.next_action && `Next: ${asText(frame.next_action)}`,
      typeof frame.confidence === "number" && `Confidence: ${Math.round(frame.confidence * 100)}%`,
    ].filter(Boolean);
    if (!text && !notes.length) return;
    const card = this.#continue("thought", "Reasoning", frame);
    card.body.append(h("div", h("p", text), h("small", notes.join(" · "))));
    card.preview = text;
    fill(card.state, plural(card.body.children.length, "step"));
  }

  remember(frame, completed) {
    const card = this.#continue("memory", "Memory update", frame);
    const text = asText(frame.content || frame.step || frame.extra_data);
    if (text) card.body.append(h("p", (card.preview = text)));
    fill(card.state, !completed && badge("Updating"));
    if (completed) this.#open.delete(`memory ${speakerOf(frame)}`);
  }

  cite(frame) {
    const card = this.#add("book", "Sources", frame);
    const sources = listOf(frame.references);
    card.preview = asText(frame.query);
    fill(card.state, plural(sources.length, "source"), frame.time_ms ? ` · ${duration(frame.time_ms)}` : "");
    for (const source of sources) {
      const [name, address] = [asText(source.name ?? source.title ?? source), webAddress(source.url)];
      card.body.append(
        h("div", h("strong", address ? outsideLink(address, name) : name), h("p", asText(source.content))),
      );
    }
  }

  narrate(frame) {
    if (!this.node.lastChild?.matches(".narration") || !frame.token) this.node.append(h("p.narration"));
    this.node.lastChild.append(asText(frame.token || frame.content));
  }

  recordQuestion(question, answer) {
    this.node.append(h(".step.asked", icon("question"), h("span", question), h("strong", answer)));
  }

  finish() {
    for (const { card } of this.#runningTools) fill(card.state, badge("No result"));
    for (const state of this.node.querySelectorAll(".memory .step-state")) fill(state);
  }
}
