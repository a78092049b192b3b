// Keys: making, limiting, rotating and revoking them.

import { get, send } from "./api.js";
import { capFields, describeCaps, readCaps } from "./caps.js";
import { field, formDialog, input, showDialog } from "./dialog.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { replaceKey } from "./key.js";
import { card, filters, pagedTable, region } from "./panels.js";
import { linkTo } from "./route.js";
import { badge, button, copyButton, select } from "./widgets.js";

const PATH = "v1/admin/keys";
const ROLES = [
  ["user", "User: calls models and agents"],
  ["admin", "Admin: manages the whole server"],
  ["metrics", "Metrics: reads only /metrics"],
];
const nameOf = (key) => key.name ?? `Key ${key.id}`;

function showSecret({ secret }) {
  showDialog(
    "Copy the key now",
    h("p.muted", "Only its hash is kept, so it can't be shown again."),
    h(
      ".secret",
      h("code", secret),
      copyButton("Copy the key", () => secret),
    ),
  );
}

function keyFields(me, key = {}) {
  const models = input("models", key.models?.join(", "), { placeholder: "All" });
  return [
    field("Name", input("name", key.name, { placeholder: "What it is for" })),
    field("Models", models, `With commas between them. There are: ${me.models.join(", ") || "none"}.`),
    capFields(key),
  ];
}

function readKey(form) {
  const models = form
    .get("models")
    .split(",")
    .map((name) => name.trim())
    .filter(Boolean);
  return { name: form.get("name").trim() || null, models: models.length ? models : null, ...readCaps(form) };
}

export function newKeyButton(org, me, redraw) {
  const create = () =>
    formDialog({
      title: org ? `New key for ${org}` : "New key",
      fields: [
        !org && field("Organisation", input("org", "", { required: true })),
        keyFields(me),
        field("Role", select({ name: "role" }, ROLES)),
      ],
      action: "Create",
      submit: (form) =>
        send("POST", PATH, { org: org ?? form.get("org"), role: form.get("role"), ...readKey(form) }),
      then(key) {
        showSecret(key);
        redraw();
      },
    });
  return button([icon("plus"), "New key"], create, org ? "plain" : "primary");
}

function controls(key, me, redraw) {
  const [path, isOwn] = [`${PATH}/${key.id}`, key.id === me.key_id];
  const dialogs = {
    Edit: {
      title: `Edit ${nameOf(key)}`,
      fields: () => keyFields(me, key),
      action: "Save",
      submit: (form) => send("PATCH", path, readKey(form)),
    },
    Rotate: {
      text: "It gets a new secret, and the old one stops working. Its caps and chat history stay.",
      submit: () => send("POST", `${path}/rotate`),
      then(rotated) {
        if (isOwn) replaceKey(rotated.secret);
        showSecret(rotated);
        redraw();
      },
    },
    Revoke: {
      text: `It stops working for good.${isOwn ? " You are signed in with this key, and will be signed out." : ""}`,
      danger: true,
      submit: () => send("POST", `${path}/revoke`),
    },
  };
  return Object.entries(dialogs).map(([action, dialog]) => {
    const open = () =>
      formDialog({
        title: `${action} ${nameOf(key)}?`,
        action,
        then: redraw,
        ...dialog,
        fields: dialog.fields?.(),
      });
    return button(action, open, "quiet");
  });
}

export function keyTable(org, me, redraw) {
  const columns = [
    [
      "Key",
      (key) => [
        nameOf(key),
        key.id === me.key_id && [" ", badge("Yours")],
        h("small", h("code", `${key.hint}…`), ` · id ${key.id}`),
      ],
    ],
    !org && ["Organisation", (key) => h("a", { href: linkTo("orgs", { name: key.org }) }, key.org)],
    ["Role", (key) => badge(key.role, key.role === "admin" ? "warn" : "neutral")],
    ["Models", (key) => key.models?.join(", ") ?? "All"],
    ["Caps", describeCaps],
    ["Actions", (key) => (key.revoked ? badge("Revoked", "bad") : controls(key, me, redraw)), "controls"],
  ];
  return pagedTable(columns.filter(Boolean), (after) => get(PATH, { org, after }), "There is no key yet.");
}

export function keysPage(query, me) {
  const { node, redraw } = region(async (again) => card(null, await keyTable(query.org, me, again)));
  const org = field("Organisation", input("org", query.org, { placeholder: "All" }));
  return [filters(query, redraw, org, newKeyButton(null, me, redraw)), node];
}
