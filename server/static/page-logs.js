// The latest log entries of the process that answers.

import { get } from "./api.js";
import { field } from "./dialog.js";
import { h } from "./dom.js";
import { asText, dollars, moment } from "./format.js";
import { card, filters, region, table } from "./panels.js";
import { badge, button, select } from "./widgets.js";

const KEPT_ENTRIES = 500;
const LEVELS = [
  ["", "All"],
  ["INFO", "Info"],
  ["WARNING", "Warning"],
  ["ERROR", "Error"],
];
const TONES = { WARNING: "warn", ERROR: "bad", CRITICAL: "bad" };
const COLUMNS = [
  [
    "Time",
    (entry) => [moment(entry.timestamp), " ", badge(entry.level.toLowerCase(), TONES[entry.level])],
    "tight",
  ],
  ["Message", describe, "wide"],
];

/** One line, which opens to the whole entry. A call's entry is JSON. */
function describe({ logger, message }) {
  const call = logger === "weirgate.calls" && JSON.parse(message);
  const line = call
    ? [call.model, call.outcome, dollars(call.price_micro), call.id].join(" · ")
    : message.split("\n")[0];
  return h("details", h("summary", line), h("pre", asText(call || message)));
}

export function logsPage(query) {
  const { node, redraw } = region(async () => {
    const { logs } = await get("api/logs", { level: query.level, limit: KEPT_ENTRIES });
    return card(
      null,
      table(COLUMNS, logs.reverse(), "Nothing has been logged at this level since the server started."),
    );
  });
  return [
    filters(
      query,
      redraw,
      field("Level", select({ name: "level" }, LEVELS, query.level)),
      button("Refresh", redraw),
    ),
    node,
  ];
}
