// The ledger's calls, and for each the answer to "why was I charged this?".

import { get } from "./api.js";
import { field, input, showDialog } from "./dialog.js";
import { h } from "./dom.js";
import { count, dollars, duration, moment } from "./format.js";
import { card, facts, filters, pagedTable, region } from "./panels.js";
import { go, noteRoute } from "./route.js";
import { badge, button, copyButton, select } from "./widgets.js";

const OUTCOMES = {
  finished: ["Finished", "good"],
  check_failed: ["Failed its check", "warn"],
  broken: ["Broken", "bad"],
  abandoned: ["Abandoned", "neutral"],
  interrupted: ["Interrupted", "warn"],
};
const isRun = (call) => call.interface === "run";
const outcome = (call) => badge(...OUTCOMES[call.outcome]);

function explain(call) {
  const tokens = (number) => number > 0 && count(number);
  function follow(label, query) {
    return button(label, () => {
      dialog.close();
      go("calls", query);
    });
  }
  const dialog = showDialog(
    `A charge of ${dollars(call.price_micro)}`,
    h(
      ".secret",
      h("code", call.id),
      copyButton("Copy the request id", () => call.id),
    ),
    facts([
      ["Outcome", [outcome(call), call.reason && ` ${call.reason}`]],
      ["Started", moment(call.started_ms)],
      ["Organisation", call.org],
      ["Key id", call.key_id || null],
      ["End user", call.end_user],
      ["Interface", call.interface],
      ["Model", call.model],
      ["Upstream", call.upstream],
      ["Tokens in", tokens(call.input_tokens)],
      ["Read from the cache", tokens(call.cached_input_tokens)],
      ["Written to the cache", tokens(call.cache_write_tokens)],
      ["Tokens out", tokens(call.output_tokens)],
      ["Reasoning tokens", tokens(call.reasoning_tokens)],
      [
        "Counted by",
        !isRun(call) && call.input_tokens > 0 && (call.estimated ? "An estimate" : "The upstream"),
      ],
      ["Held at the start", dollars(call.hold_micro)],
      ["Not charged for", call.absorbed_micro > 0 && dollars(call.absorbed_micro)],
      ["First piece after", call.first_piece_ms != null && duration(call.first_piece_ms)],
      ["Took", call.duration_ms != null && duration(call.duration_ms)],
    ]),
    isRun(call) && [
      h("p.muted", "This is the run's flat price. Its model calls are charged separately."),
      follow("Show its model calls", { parent_id: call.id }),
    ],
    call.parent_id && follow("Show the call that it was part of", { id: call.parent_id }),
  );
}

const COLUMNS = [
  [
    "Request",
    (call) => [
      h("button.id", { type: "button", onclick: () => explain(call) }, call.id),
      h("small", moment(call.started_ms)),
    ],
    "tight",
  ],
  ["Organisation", (call) => [call.org, h("small", call.end_user)]],
  ["Model", (call) => [call.model, h("small", call.upstream)]],
  ["Outcome", outcome],
  ["Tokens in", (call) => (isRun(call) ? "–" : count(call.input_tokens)), "number"],
  ["Tokens out", (call) => (isRun(call) ? "–" : count(call.output_tokens)), "number"],
  ["Price", (call) => dollars(call.price_micro), "number"],
];

export function callsPage(query) {
  const { node, redraw } = region(async () => {
    const asked = { ...query };
    const whenEmpty = Object.values(asked).some(Boolean)
      ? "No call matches these filters."
      : "Calls are listed here once they have ended.";
    return card(
      null,
      await pagedTable(COLUMNS, (before) => get("v1/admin/calls", { ...asked, before }), whenEmpty),
    );
  });
  function onChange() {
    noteRoute("calls", query);
    redraw();
  }
  const text = (label, name) => field(label, input(name, query[name], { placeholder: "Any" }));
  const outcomes = [["", "Any"], ...Object.entries(OUTCOMES).map(([name, [label]]) => [name, label])];
  const bar = filters(
    query,
    onChange,
    text("Request id", "id"),
    text("Organisation", "org"),
    text("Model", "model"),
    field("Outcome", select({ name: "outcome" }, outcomes, query.outcome)),
    text("Key id", "key_id"),
    text("End user", "end_user"),
    query.parent_id && text("Part of", "parent_id"),
  );
  return [bar, node];
}
