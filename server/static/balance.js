// The organisation's balance, which stays in view.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { linkTo } from "./route.js";
import { amount } from "./widgets.js";

export const balance = h("a.balance", { href: linkTo("usage"), hidden: true });

export async function refreshBalance() {
  // Whatever the user does next reports the failure, so the last known figure stays.
  const account = await get("v1/balance").catch(() => null);
  if (!account) return;
  fill(balance, h("span.muted", "Balance"), " ", h("strong", amount(account.balance_micro)));
  balance.classList.toggle("spent", account.balance_micro === 0);
  balance.hidden = false;
}
