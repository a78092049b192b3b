// What a new chat shows: the app's welcome, and its starters.

import { frames } from "./api.js";
import { fill, h } from "./dom.js";
import { asText } from "./format.js";
import { optionalList } from "./pickers.js";
import { Reply } from "./reply.js";

/** The welcome has frame types of its own. */
function asRunFrame(frame) {
  switch (frame.type) {
    case "message":
    case "token":
      return { ...frame, type: "run_content" };
    case "thinking":
      return { ...frame, type: "reasoning_step" };
    case "tool_call":
      return { ...frame, type: "tool_call_completed" };
    case "actions":
      return { type: "run_content", extra_data: frame };
    case "end":
      return { type: "end", price_micro: frame.price_micro || null };
    default:
      return frame.url || frame.type === "code" ? { type: "message_element", element: frame } : frame;
  }
}

async function playWelcome(place, press) {
  const reply = new Reply({ press });
  try {
    for await (const frame of frames("welcome")) {
      reply.add(asRunFrame(frame));
      if (frame.type !== "end" && !place.firstChild) place.append(reply.node);
    }
  } catch (error) {
    reply.fail(error);
  }
  reply.finish();
}

async function listStarters(place, say) {
  const cards = (await optionalList("starters")).map((starter) => {
    const message = asText(starter.message ?? starter.label ?? starter);
    const label = asText(starter.label) || message;
    const content = [
      h("strong", starter.icon && `${asText(starter.icon)} `, label),
      label !== message && h("small", message),
    ];
    return h("button.starter", { type: "button", onclick: () => say(message) }, content);
  });
  fill(place, cards);
}

export function intro({ say, press }) {
  const [welcome, starters] = [h(".welcome"), h(".starters")];
  playWelcome(welcome, press);
  listStarters(starters, say);
  const usual = h(
    "p.muted.usual-welcome",
    "Replies stream in as they are written, and each shows its price.",
  );
  return h(".intro", h("h2", "What's on your mind?"), welcome, usual, starters);
}
