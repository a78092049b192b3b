// Modal forms. A refusal is shown in the form, which keeps what was typed.

import { fill, h, randomId } from "./dom.js";
import { button, notice } from "./widgets.js";

export function field(label, control, hint) {
  control.id = randomId();
  const help = hint && h("small", { id: randomId() }, hint);
  if (help) control.setAttribute("aria-describedby", help.id);
  return h(".field", h("label", { for: control.id }, label), control, help);
}

export const input = (name, value, more) => h("input", { name, value, autocomplete: "off", ...more });

export const checkbox = (label, name, checked, value) =>
  h("label.check", h("input", { type: "checkbox", name, checked, value }), label);

function open(title, content) {
  const heading = h("h2", { id: randomId() }, title);
  const dialog = h(
    "dialog",
    { "aria-labelledby": heading.id, onclose: () => dialog.remove() },
    heading,
    content,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function showDialog(title, ...content) {
  const dialog = open(
    title,
    h(
      ".stack",
      content,
      h(
        ".actions",
        button("Done", () => dialog.close(), "primary"),
      ),
    ),
  );
  return dialog;
}

/** `submit` gets the FormData. `then` gets its result, once the dialog has closed. */
export function formDialog({ title, text, fields, action, danger, submit, then }) {
  const problem = h(".slot");
  const confirm = h(`button.button.${danger ? "danger" : "primary"}`, action);
  let busy = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    try {
      const result = await submit(new FormData(event.target));
      dialog.close();
      then?.(result);
    } catch (error) {
      fill(problem, notice(error.title ?? "That didn't work", error.message));
    }
    busy = false;
  }
  const actions = h(
    ".actions",
    button("Cancel", () => dialog.close()),
    confirm,
  );
  const dialog = open(
    title,
    h("form.stack", { onsubmit }, text && h("p.muted", text), fields, problem, actions),
  );
}
