// Has the server render blocks of Markdown. What is asked for during one request goes in the next.

import { send } from "./api.js";

const MOST_CHARACTERS = 200_000;
const BATCH_CHARACTERS = 30_000;
const BATCH_BLOCKS = 400;
// The page's policy lets no other code turn a string into markup.
const asIs = { createHTML: (html) => html };
const policy = globalThis.trustedTypes?.createPolicy("markdown", asIs) ?? asIs;
const waiting = [];
let working = null;

/** Calls `show` with the nodes. If the block can't be rendered it doesn't, and the plain text stays. */
export function renderMarkdown(source, show) {
  if (source.length > MOST_CHARACTERS) return;
  waiting.push({ source, show });
  working ??= Promise.resolve().then(work);
}

export const allRendered = () => working;

async function work() {
  while (waiting.length) {
    const batch = nextBatch();
    const blocks = batch.map(({ source }) => source.toWellFormed());
    const { html } = await send("POST", "v1/markdown", { blocks }).catch(() => ({ html: [] }));
    html.forEach((text, place) => {
      if (text === null) return;
      const template = document.createElement("template");
      template.innerHTML = policy.createHTML(text);
      batch[place].show(template.content);
    });
  }
  working = null;
}

function nextBatch() {
  let characters = 0;
  const overflow = waiting.findIndex(
    ({ source }, place) =>
      ((characters += source.length) > BATCH_CHARACTERS && place > 0) || place === BATCH_BLOCKS,
  );
  return waiting.splice(0, overflow < 0 ? waiting.length : overflow);
}
