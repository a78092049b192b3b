// Signs in, then shows the half of the page that the address names.

import { get } from "./api.js";
import { refreshBalance } from "./balance.js";
import { Chat } from "./chat.js";
import { currentKey, forgetKey, takeKeyFromLink } from "./key.js";
import { currentRoute } from "./route.js";
import { Shell } from "./shell.js";
import { signIn } from "./sign-in.js";
import { applyTheme } from "./theme.js";

const BALANCE_MS = 30_000;

async function identify() {
  try {
    // Even with no key, since a program that mounts the gateway may have a login of its own.
    return await get("v1/me");
  } catch (error) {
    const refused = error.code === "unauthorized";
    const hadKey = currentKey();
    if (refused) forgetKey();
    return signIn((hadKey || !refused) && error);
  }
}

applyTheme();
takeKeyFromLink();
addEventListener("hashchange", () => takeKeyFromLink() && location.reload());

const me = await identify();
const shell = new Shell(me);
const chat = me.serves_agents && new Chat(shell, me);
let dashboard;

async function show() {
  const { page, query } = currentRoute();
  if (chat && (page === "" || page === "chat")) return chat.show(query.id);
  dashboard ??= import("./dashboard.js").then(({ Dashboard }) => new Dashboard(shell, me));
  const loaded = await dashboard;
  if (currentRoute().page === page) loaded.show(page, query);
}

addEventListener("hashchange", show);
// The draft is in the tab's storage, so it is there again after signing in.
addEventListener("key-refused", () => location.reload());
setInterval(() => document.hidden || refreshBalance(), BALANCE_MS);
refreshBalance();
show();
