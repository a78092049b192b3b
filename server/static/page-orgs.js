// Organisations: the list, and each one's credit, limits and keys.

import { get, send } from "./api.js";
import { refreshBalance } from "./balance.js";
import { capFields, describeCaps, moneyInput, readCaps } from "./caps.js";
import { field, formDialog, input } from "./dialog.js";
import { h, randomId } from "./dom.js";
import { count, dollars, size, toMicro } from "./format.js";
import { icon } from "./icons.js";
import { keyTable, newKeyButton } from "./page-keys.js";
import { card, facts, figures, filters, pagedTable, region } from "./panels.js";
import { go, linkTo } from "./route.js";
import { amount, badge, button, toast } from "./widgets.js";

const orgPath = (name) => `v1/admin/orgs/${encodeURIComponent(name)}`;

function status(org) {
  if (org.suspended) return badge("Suspended", "bad");
  return org.balance_micro + org.held_micro ? badge("Active", "good") : badge("No credit", "warn");
}

function create() {
  formDialog({
    title: "New organisation",
    fields: [
      field("Name", input("name", "", { required: true })),
      field("Opening credit ($)", moneyInput("credit", null, { placeholder: "0.00" })),
      capFields(),
    ],
    action: "Create",
    submit: (form) =>
      send("POST", "v1/admin/orgs", {
        name: form.get("name"),
        credit_micro: toMicro(form.get("credit") || "0"),
        ...readCaps(form),
      }),
    then: ({ name }) => go("orgs", { name }),
  });
}

function describeCredit({ repeated, amount_micro: moved, shortfall_micro: shortfall }) {
  if (repeated) return "This reference had been counted already, so nothing changed.";
  if (shortfall)
    return `Took back ${dollars(Math.abs(moved))}. The free balance was ${dollars(shortfall)} short.`;
  return moved > 0 ? `Added ${dollars(moved)}.` : `Took back ${dollars(-moved)}.`;
}

function moveCredit(org, adds, redraw) {
  // With a reference, trying again after a lost answer can't count twice.
  const ownReference = `dashboard-${randomId()}`;
  formDialog({
    title: adds ? `Top up ${org.name}` : `Refund ${org.name}`,
    text:
      !adds &&
      `This takes credit off the balance, at most the free ${dollars(org.balance_micro)}. Paying it out is up to you.`,
    fields: [
      field("Amount ($)", moneyInput("amount", null, { required: true })),
      field("Reference", input("reference"), "Optional, such as an invoice number. A reference counts once."),
    ],
    action: adds ? "Add credit" : "Take credit back",
    submit: (form) =>
      send("POST", `v1/admin/credit/${adds ? "add" : "remove"}`, {
        org: org.name,
        amount_micro: toMicro(form.get("amount")),
        reference: form.get("reference").trim() || ownReference,
      }),
    then(credit) {
      toast(describeCredit(credit));
      refreshBalance();
      redraw();
    },
  });
}

function setLimits(org, redraw) {
  const streams = input("streams", org.max_streams, {
    type: "number",
    min: 0,
    placeholder: "The server's default",
  });
  formDialog({
    title: `Limits of ${org.name}`,
    fields: [capFields(org), field("Streams at once", streams)],
    action: "Save",
    submit: (form) =>
      send("PATCH", orgPath(org.name), {
        ...readCaps(form),
        max_streams: streams.value ? streams.valueAsNumber : null,
      }),
    then: redraw,
  });
}

function setSuspended(org, suspended, redraw) {
  const action = suspended ? "Suspend" : "Resume";
  formDialog({
    title: `${action} ${org.name}?`,
    text: suspended
      ? "Its calls will be refused until you resume it. Its credit stays."
      : "Its keys will work again.",
    action,
    danger: suspended,
    submit: () => send("PATCH", orgPath(org.name), { suspended }),
    then: redraw,
  });
}

async function oneOrg(name, me, redraw) {
  const [org, keys] = await Promise.all([get(orgPath(name)), keyTable(name, me, redraw)]);
  const actions = h(
    ".row",
    button("Top up", () => moveCredit(org, true, redraw), "primary"),
    button("Refund", () => moveCredit(org, false, redraw)),
    button("Set limits", () => setLimits(org, redraw)),
    button(org.suspended ? "Resume" : "Suspend", () => setSuspended(org, !org.suspended, redraw)),
  );
  const details = facts([
    ["Status", status(org)],
    ["Caps", describeCaps(org)],
    ["Streams at once", org.max_streams ?? "The server's default"],
    [
      "History",
      h(
        ".row",
        ["Usage", "Calls"].map((page) =>
          h("a", { href: linkTo(page.toLowerCase(), { org: org.name }) }, page),
        ),
      ),
    ],
  ]);
  return [
    card(org.name, details, actions),
    figures(
      ["Balance", amount(org.balance_micro), `${dollars(org.held_micro)} held`],
      ["Spend today", amount(org.today_spend_micro)],
      ["Open streams", count(org.open_streams)],
      ["Stored", size(org.stored_bytes)],
    ),
    card("Keys", keys, newKeyButton(org.name, me, redraw)),
  ];
}

const COLUMNS = [
  ["Name", ({ name }) => h("a", { href: linkTo("orgs", { name }) }, name)],
  ["Status", status],
  ["Caps", describeCaps],
  ["Open streams", (org) => count(org.open_streams), "number"],
  ["Spend today", (org) => amount(org.today_spend_micro), "number"],
  ["Balance", (org) => amount(org.balance_micro), "number"],
];

export function orgsPage(query, me) {
  if (query.name) return region((redraw) => oneOrg(query.name, me, redraw)).node;
  const { node, redraw } = region(async () => {
    const { search } = query;
    return card(
      null,
      await pagedTable(
        COLUMNS,
        (after) => get("v1/admin/orgs", { search, after }),
        "No organisation has such a name.",
      ),
    );
  });
  const search = field("Search", input("search", query.search, { type: "search", placeholder: "Name" }));
  return [
    filters(query, redraw, search, button([icon("plus"), "New organisation"], create, "primary")),
    node,
  ];
}
