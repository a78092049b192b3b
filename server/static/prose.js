// Text that grows. Finished blocks are rendered Markdown, and the open one is plain text.

import { blockEnd } from "./blocks.js";
import { fill, h } from "./dom.js";
import { renderMarkdown } from "./markdown.js";
import { codeBlock, heldImage } from "./media.js";

const PIECE_CHARACTERS = 3000;
const LINK_DEFINITION = /^ {0,3}\[[^\]\n]+\]: *<?https?:/m;
const OPENING_FENCE = /^\s*(```|~~~).*\n/;

/** Plain text in pieces, so that adding to it lays out only the last one again. */
class Draft {
  node = h(".block.draft", h("div"));
  #pieceStart = 0;

  show(source) {
    const fence = OPENING_FENCE.exec(source);
    const text = source.slice(fence?.[0].length).trim();
    this.node.classList.toggle("fenced", Boolean(fence));
    while (text.length - this.#pieceStart > PIECE_CHARACTERS) {
      const piece = text.substr(this.#pieceStart, PIECE_CHARACTERS);
      const length = piece.lastIndexOf("\n") + 1 || piece.lastIndexOf(" ") + 1 || piece.length;
      this.node.lastChild.textContent = piece.slice(0, length);
      this.node.append(h("div"));
      this.#pieceStart += length;
    }
    this.node.lastChild.textContent = text.slice(this.#pieceStart);
  }
}

function dress(nodes) {
  for (const pre of nodes.querySelectorAll("pre")) {
    pre.replaceWith(
      codeBlock(pre.textContent.replace(/\n$/, ""), pre.firstChild.className.replace("language-", "")),
    );
  }
  for (const table of nodes.querySelectorAll("table")) {
    const scroller = h(".table-scroll", { tabindex: 0 });
    table.replaceWith(scroller);
    scroller.append(table);
  }
  for (const held of nodes.querySelectorAll(".held-image"))
    held.replaceWith(heldImage(held.dataset.src, held.textContent));
  return nodes;
}

export class Prose {
  node = h(".prose");
  #text = "";
  #blocks = [];
  #draft = null;

  get #openStart() {
    return this.#blocks.at(-1)?.end ?? 0;
  }

  show(text, finished) {
    if (text === this.#text && !finished) return;
    // A link's definition may lie in another block than its use.
    const whole = finished && LINK_DEFINITION.test(text);
    if (whole || !text.startsWith(this.#text)) this.#keepOnly(whole ? "" : text);
    this.#text = text;
    if (!whole) for (let end; (end = blockEnd(text, this.#openStart)) >= 0;) this.#close(end);
    if (!text.slice(this.#openStart).trim()) return;
    if (finished) this.#close(text.length);
    else this.#showDraft(text.length);
  }

  /** Drops the blocks that an edit has changed. */
  #keepOnly(text) {
    let same = 0;
    while (same < text.length && text[same] === this.#text[same]) same++;
    while (this.#blocks.at(-1)?.end >= same) this.#blocks.pop().node.remove();
    this.#draft?.node.remove();
    this.#draft = null;
  }

  #showDraft(end) {
    if (!this.#draft) this.node.append((this.#draft = new Draft()).node);
    this.#draft.show(this.#text.slice(this.#openStart, end));
  }

  #close(end) {
    this.#showDraft(end);
    const { node } = this.#draft;
    renderMarkdown(this.#text.slice(this.#openStart, end), (nodes) => {
      fill(node, dress(nodes)).className = "block";
    });
    this.#blocks.push({ node, end });
    this.#draft = null;
  }
}
