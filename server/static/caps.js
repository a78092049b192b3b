// The spending caps that organisations and keys both have.

import { field, input } from "./dialog.js";
import { h } from "./dom.js";
import { dollarDigits, dollars, toMicro } from "./format.js";

const CAPS = [
  ["daily_cap_micro", "Daily cap ($)", "a day"],
  ["monthly_cap_micro", "Monthly cap ($)", "a month"],
];

export const moneyInput = (name, micro, more) =>
  input(name, micro == null ? "" : dollarDigits(micro), { inputmode: "decimal", ...more });

export const capFields = (owner = {}) =>
  h(
    ".field-pair",
    CAPS.map(([name, label]) => field(label, moneyInput(name, owner[name], { placeholder: "None" }))),
  );

/** An empty field lifts the cap. */
export const readCaps = (form) =>
  Object.fromEntries(CAPS.map(([name]) => [name, form.get(name).trim() ? toMicro(form.get(name)) : null]));

export const describeCaps = (owner) =>
  CAPS.filter(([name]) => owner[name] != null)
    .map(([name, , period]) => `${dollars(owner[name])} ${period}`)
    .join(", ") || "None";
