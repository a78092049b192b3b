// The dashboard's building blocks: cards, figures, tables and filters.

import { fill, h } from "./dom.js";
import { button, errorNotice } from "./widgets.js";

const TYPING_MS = 250;

export const card = (title, content, aside) =>
  h("section.card", title && h("header", h("h2", title), aside), content);

export const empty = (text) => h("p.empty", text);

/** Each figure is a label, a value and a note. */
export const figures = (...items) =>
  h(
    "dl.figures",
    items.map(([label, value, note]) =>
      h(".card", h("dt", label), h("dd", h("strong", value), h("small", note))),
    ),
  );

/** Pairs of a label and a value. One with no value is left out. */
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs
      .filter(([, value]) => value || value === 0)
      .map(([label, value]) => [h("dt", label), h("dd", value)]),
  );

const tableRows = (columns, rows) =>
  rows.map((row) =>
    h(
      "tr",
      columns.map(([label, read, kind = "text"]) => h(`td.${kind}`, { "data-label": label }, read(row))),
    ),
  );

/** Each column is a label, a function of the row, and optionally a class. */
export function table(columns, rows, whenEmpty) {
  if (!rows.length) return empty(whenEmpty);
  const headings = columns.map(([label, , kind = "text"]) =>
    h(`th.${kind}`, { scope: "col" }, kind === "controls" ? h("span.unseen", label) : label),
  );
  return h(
    ".table-scroll",
    { tabindex: 0 },
    h("table.listing", h("thead", h("tr", headings)), h("tbody", tableRows(columns, rows))),
  );
}

/** `read(cursor)` gives one page of a listing of the admin API. */
export async function pagedTable(columns, read, whenEmpty) {
  const more = h(".more.slot");
  function offer(page) {
    const cursor = page.next_after ?? page.next_before;
    const next = button("Show more", async () => {
      next.disabled = true;
      try {
        const following = await read(cursor);
        node.querySelector("tbody").append(...tableRows(columns, following.results));
        offer(following);
        more.firstChild?.focus({ preventScroll: true });
      } catch (error) {
        next.disabled = false;
        fill(more, errorNotice(error, next));
      }
    });
    fill(more, cursor && next);
  }
  const first = await read();
  const node = h("div", table(columns, first.results, whenEmpty), more);
  offer(first);
  return node;
}

/** A part of a page that `draw` fills, now and on each `redraw()`. An answer that was overtaken is dropped. */
export function region(draw) {
  const node = h(".stack");
  let latest;
  async function redraw() {
    node.ariaBusy = "true";
    const drawing = (latest = draw(redraw).catch((error) => errorNotice(error, button("Try again", redraw))));
    const content = await drawing;
    if (drawing === latest) fill(node, content).ariaBusy = null;
  }
  redraw();
  return { node, redraw };
}

/** A bar of fields that keeps `query` up to date, and calls `onChange` once the typing pauses. */
export function filters(query, onChange, ...content) {
  let timer;
  function oninput({ target }) {
    query[target.name] = target.value.trim();
    clearTimeout(timer);
    timer = setTimeout(() => bar.isConnected && onChange(), TYPING_MS);
  }
  const bar = h(".toolbar", { oninput }, content);
  return bar;
}
