// The server at a glance.

import { get } from "./api.js";
import { dayChart, daysBefore } from "./charts.js";
import { h } from "./dom.js";
import { asText, count, dollars, duration, plural } from "./format.js";
import { card, facts, figures, region, table } from "./panels.js";
import { amount, badge } from "./widgets.js";

const REFRESH_MS = 5000;
const UPSTREAM_STATES = {
  ok: ["Healthy", "good"],
  unused: ["Not used yet"],
  unsteady: ["Unsteady", "warn"],
  failing: ["Failing", "bad"],
};
const UPSTREAM_COLUMNS = [
  [
    "Upstream",
    (upstream) => [
      upstream.name,
      upstream.last_failure && h("small", `Last failure: ${upstream.last_failure}`),
    ],
  ],
  ["Health", (upstream) => badge(...UPSTREAM_STATES[upstream.status])],
  ["Failures", (upstream) => count(upstream.failures), "number"],
  ["Waiting", (upstream) => count(upstream.waiting), "number"],
];

function providerCard({ healthy, name, ...more }) {
  const details = Object.entries(more).filter(([, value]) => value !== name);
  const pairs = details.map(([label, value]) => [
    label.replace(/^./, (first) => first.toUpperCase()).replaceAll("_", " "),
    asText(value),
  ]);
  return card(
    "Provider",
    facts([["Name", asText(name)], ...pairs]),
    healthy ? badge("Healthy", "good") : badge("Unhealthy", "bad"),
  );
}

async function draw() {
  const [now, usage] = await Promise.all([get("v1/admin/overview"), get("v1/admin/usage")]);
  const { today, first_piece_ms: wait } = now;
  const spend = usage.results.map((row) => ({ name: row.day, value: row.spend_micro }));
  const total = spend.reduce((sum, { value }) => sum + value, 0);
  return [
    figures(
      ["Spend today", amount(today.spend_micro), `${dollars(now.held_micro)} held`],
      ["Calls today", count(today.calls), plural(today.input_tokens + today.output_tokens, "token")],
      [
        "Errors today",
        count(today.errors),
        `${((100 * today.errors) / (today.calls || 1)).toFixed(1)}% of calls`,
      ],
      ["Open streams", count(now.open_streams), `and ${plural(now.open_plain_calls, "plain call")}`],
      [
        "Time to first piece",
        duration(wait.p50),
        wait.calls ? `median; p95 ${duration(wait.p95)}` : "No calls yet",
      ],
    ),
    card(
      "Spend in the last 30 days",
      dayChart(spend, daysBefore(today.day, 29), today.day, dollars),
      h("strong", amount(total)),
    ),
    h(
      ".halves",
      card("Upstreams", table(UPSTREAM_COLUMNS, now.upstreams, "No model is configured.")),
      now.provider && providerCard(now.provider),
    ),
  ];
}

export function overviewPage() {
  const { node, redraw } = region(draw);
  const timer = setInterval(() => {
    if (!node.isConnected) clearInterval(timer);
    else if (!document.hidden && !node.ariaBusy && !node.contains(document.activeElement)) redraw();
  }, REFRESH_MS);
  return node;
}
