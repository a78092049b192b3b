// Bar charts in plain elements. An item is a `name` and a `value`, which `format` writes out.

import { h } from "./dom.js";
import { shortDay } from "./format.js";
import { empty } from "./panels.js";

const DAY_MS = 86_400_000;
const MOST_BARS = 12;
const NOTHING = "Nothing in this period.";

export const daysBefore = (day, days) => new Date(Date.parse(day) - days * DAY_MS).toISOString().slice(0, 10);

export const today = () => new Date().toISOString().slice(0, 10);

/** A round top for the scale, whose half is a whole number too. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 3, 4, 6, 8, 10].map((step) => step * unit).find((top) => top >= value && top % 2 === 0);
}

function sized(element, side, value, top) {
  element.style[side] = value ? `max(2px, ${(100 * value) / top}%)` : "0";
  return element;
}

/** One column for each day from `first` to `last`, with or without an item. */
export function dayChart(items, first, last, format) {
  const shown = items.filter(({ value }) => value);
  if (!shown.length) return empty(NOTHING);
  const values = new Map(shown.map(({ name, value }) => [name, value]));
  const length = (Date.parse(last) - Date.parse(first)) / DAY_MS + 1;
  const days = Array.from({ length }, (_, place) => daysBefore(first, -place));
  const top = roundUp(Math.max(...values.values()));
  const describe = (day) => `${shortDay(day)}: ${format(values.get(day) ?? 0)}`;
  const marked = new Set([first, length > 6 && days[length >> 1], last].filter(Boolean));
  return h(
    ".columns",
    { role: "img", "aria-label": [...values.keys()].map(describe).join(", ") },
    h(
      ".scale",
      [top, top / 2, 0].map((value) => h("span", format(value))),
    ),
    h(
      ".plot",
      days.map((day) =>
        h(".column", { title: describe(day) }, sized(h("div"), "height", values.get(day), top)),
      ),
    ),
    h(
      ".days",
      [...marked].map((day) => h("span", shortDay(day))),
    ),
  );
}

/** The largest items, largest first. */
export function rankChart(items, format) {
  const ranked = items.filter(({ value }) => value).sort((one, other) => other.value - one.value);
  if (!ranked.length) return empty(NOTHING);
  const bars = ranked
    .slice(0, MOST_BARS)
    .map(({ name, value }) => [
      h("span.bar-name", { title: name }, name),
      sized(h(".bar"), "width", value, ranked[0].value),
      h("span.bar-value", format(value)),
    ]);
  return h(".bars", bars);
}
