// Small controls that both halves of the page use.

import { fill, h } from "./dom.js";
import { dollars } from "./format.js";
import { icon } from "./icons.js";

const COPIED_MS = 1500;
const TOAST_MS = 6000;

export const button = (label, onclick, kind = "plain") =>
  h(`button.button.${kind}`, { type: "button", onclick }, label);

export const iconButton = (name, label, onclick) =>
  h("button.icon-button", { type: "button", "aria-label": label, title: label, onclick }, icon(name));

export const badge = (text, tone = "neutral") => h(`span.badge.${tone}`, text);

/** Exact, with the fractions of a cent played down once there are dollars. */
export function amount(micro) {
  const [, cents, rest] = /^(.*\.\d\d)(\d*)$/.exec(dollars(micro));
  return micro < 1_000_000 || !rest ? cents + rest : [cents, h("span.fine", rest)];
}

export const notice = (title, text, ...more) =>
  h(".notice", { role: "alert" }, icon("alert"), h("div", h("strong", title), text && h("p", text)), more);

export const errorNotice = (error, ...more) =>
  notice(error.title ?? "Something went wrong", error.message, more);

/** Each option is a value, or a value and its label. */
export function select(attributes, options, chosen) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h(
    "select",
    attributes,
    pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
}

export function copyButton(label, read) {
  const control = iconButton("copy", label, async () => {
    if (!(await copy(read(), control))) return toast("The browser refused to copy. Select the text instead.");
    fill(control, icon("check"));
    setTimeout(() => fill(control, icon("copy")), COPIED_MS);
  });
  return control;
}

async function copy(text, control) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // Plain HTTP to another machine has no clipboard API.
    const holder = h("textarea.unseen", text);
    control.after(holder);
    holder.select();
    const copied = document.execCommand("copy");
    holder.remove();
    control.focus();
    return copied;
  }
}

export const toasts = h(".toasts", { role: "status" });

export function toast(text) {
  const note = h(".toast", text);
  fill(toasts, note);
  setTimeout(() => note.remove(), TOAST_MS);
}
