// Asks for a key until one works.

import { send } from "./api.js";
import { checkbox, field, input } from "./dialog.js";
import { fill, h } from "./dom.js";
import { keepKey } from "./key.js";
import { errorNotice } from "./widgets.js";

/** Resolves with the answer of `/v1/me`. */
export function signIn(earlierError) {
  return new Promise((resolve) => {
    const secret = input("key", "", { type: "password", required: true, autocomplete: "current-password" });
    const problem = h(".slot", earlierError && errorNotice(earlierError));
    async function onsubmit(event) {
      event.preventDefault();
      const key = secret.value.trim();
      try {
        const me = await send("GET", "v1/me", undefined, { key });
        keepKey(key, new FormData(event.target).has("stay"));
        resolve(me);
      } catch (error) {
        fill(problem, errorNotice(error));
      }
    }
    const form = h(
      "form.card.stack",
      { onsubmit },
      h("img", { src: "static/logo.svg", alt: "", width: 40, height: 40 }),
      h("h1", "Sign in to Weirgate"),
      field("Key", secret, ["The operator makes one with ", h("code", "weirgate key add ORG")]),
      checkbox("Stay signed in on this device", "stay"),
      problem,
      h("button.button.primary", "Sign in"),
    );
    fill(document.body, h("main.sign-in", form));
    secret.focus();
  });
}
