// Usage added up. An admin sees every organisation, and anyone else their own.

import { get, request, withQuery } from "./api.js";
import { dayChart, daysBefore, rankChart, today } from "./charts.js";
import { field, input } from "./dialog.js";
import { h } from "./dom.js";
import { count, dollars } from "./format.js";
import { icon } from "./icons.js";
import { card, figures, filters, pagedTable, region } from "./panels.js";
import { linkTo, noteRoute } from "./route.js";
import { amount, button, select, toast } from "./widgets.js";

const PAGE_ROWS = 100;
const BLOB_KEPT_MS = 60_000;
const SUMS = ["calls", "errors", "input_tokens", "output_tokens", "spend_micro"];
const keyName = (row) => row.key ?? (row.key_id ? `Key ${row.key_id}` : "No key");
const GROUPINGS = {
  day: { label: "Day", name: (row) => row.day },
  model: { label: "Model", name: (row) => row.model, calls: ({ model }) => ({ model }) },
  org: { label: "Organisation", name: (row) => row.org, calls: ({ org }) => ({ org }) },
  key: {
    label: "Key",
    name: (row) => `${row.org} / ${keyName(row)}`,
    calls: ({ org, key_id }) => ({ org, key_id }),
  },
  end_user: {
    label: "End user",
    name: (row) => `${row.org} / ${row.end_user || "No end user"}`,
    calls: ({ org, end_user }) => end_user && { org, end_user },
  },
};
const MEASURES = {
  spend: { label: "Spend", read: (row) => row.spend_micro, format: dollars },
  calls: { label: "Calls", read: (row) => row.calls, format: count },
  tokens: { label: "Tokens", read: (row) => row.input_tokens + row.output_tokens, format: count },
};

const addUp = (rows) =>
  Object.fromEntries(SUMS.map((name) => [name, rows.reduce((sum, row) => sum + (row[name] ?? 0), 0)]));

async function readRows({ by, from, to, org }, me) {
  if (me.admin) return (await get("v1/admin/usage", { by, from, to, org })).results;
  const groups = Map.groupBy((await get("v1/usage", { from, to })).results, (row) => row[by]);
  return [...groups].map(([name, rows]) => ({ [by]: name, ...addUp(rows) }));
}

async function download({ by, from, to, org }) {
  const response = await request("GET", withQuery("v1/admin/usage", { by, from, to, org, format: "csv" }));
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: `usage-by-${by}-${from}-to-${to}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), BLOB_KEPT_MS);
}

function listing(rows, grouping, query, me) {
  function name(row) {
    const filter = me.admin && grouping.calls?.(row);
    return filter
      ? h("a", { href: linkTo("calls", { org: query.org, ...filter }) }, grouping.name(row))
      : grouping.name(row);
  }
  const columns = [
    [grouping.label, name],
    ["Calls", (row) => count(row.calls), "number"],
    me.admin && ["Errors", (row) => count(row.errors), "number"],
    ["Tokens in", (row) => count(row.input_tokens), "number"],
    ["Tokens out", (row) => count(row.output_tokens), "number"],
    ["Spend", (row) => amount(row.spend_micro), "number"],
  ];
  const read = (at = 0) => ({
    results: rows.slice(at, at + PAGE_ROWS),
    next_after: at + PAGE_ROWS < rows.length && at + PAGE_ROWS,
  });
  return pagedTable(columns.filter(Boolean), read);
}

async function report(query, me) {
  const [rows, account] = await Promise.all([readRows(query, me), !me.admin && get("v1/balance")]);
  const [grouping, measure, total] = [GROUPINGS[query.by], MEASURES[query.measure], addUp(rows)];
  rows.sort(
    query.by === "day"
      ? (one, other) => other.day.localeCompare(one.day)
      : (one, other) => measure.read(other) - measure.read(one),
  );
  const items = rows.map((row) => ({ name: grouping.name(row), value: measure.read(row) }));
  const chart =
    query.by === "day"
      ? dayChart(items, query.from, query.to, measure.format)
      : rankChart(items, measure.format);
  const cap = account.daily_cap_micro == null ? "" : ` of ${dollars(account.daily_cap_micro)}`;
  return [
    figures(
      ...(account
        ? [
            [
              "Balance",
              amount(account.balance_micro),
              `${dollars(account.today_spend_micro)}${cap} spent today`,
            ],
          ]
        : []),
      ["Spend", amount(total.spend_micro)],
      ["Calls", count(total.calls)],
      ["Tokens in", count(total.input_tokens)],
      ["Tokens out", count(total.output_tokens)],
    ),
    card(`${measure.label} by ${grouping.label.toLowerCase()}`, chart, h("small", "Days are in UTC")),
    rows.length > 0 && card(null, await listing(rows, grouping, query, me)),
  ];
}

export function usagePage(query, me) {
  const groupings = me.admin ? Object.keys(GROUPINGS) : ["day", "model"];
  if (!groupings.includes(query.by)) query.by = "day";
  if (!Object.hasOwn(MEASURES, query.measure)) query.measure = "spend";
  function settled() {
    const to = query.to || today();
    return { ...query, to, from: query.from || daysBefore(Date.parse(to) ? to : today(), 29) };
  }
  Object.assign(query, settled());
  const { node, redraw } = region(() => report(settled(), me));
  function onChange() {
    noteRoute("usage", query);
    redraw();
  }
  const csv = () => download(settled()).catch((error) => toast(error.message));
  const bar = filters(
    query,
    onChange,
    field(
      "Show",
      select(
        { name: "measure" },
        Object.entries(MEASURES).map(([name, { label }]) => [name, label]),
        query.measure,
      ),
    ),
    field(
      "By",
      select(
        { name: "by" },
        groupings.map((name) => [name, GROUPINGS[name].label]),
        query.by,
      ),
    ),
    field("From", input("from", query.from, { type: "date" })),
    field("To", input("to", query.to, { type: "date" })),
    me.admin && [
      field("Organisation", input("org", query.org, { placeholder: "All" })),
      button([icon("download"), "Download CSV"], csv),
    ],
  );
  return [bar, node];
}
