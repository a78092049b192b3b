// The settings in force, table by table as in the file.

import { get } from "./api.js";
import { h } from "./dom.js";
import { card, facts, region } from "./panels.js";

const isTable = (value) => value?.constructor === Object;
const isUnset = (value) =>
  value === null || value === "" || (typeof value === "object" && !Object.keys(value).length);

function cards(table, path) {
  const entries = Object.entries(table).filter(([, value]) => !isUnset(value));
  const values = entries.filter(([, value]) => !isTable(value));
  const shown = values.map(([name, value]) => [
    name,
    h("code", typeof value === "string" ? value : JSON.stringify(value)),
  ]);
  return [
    shown.length > 0 && card(path.join(".") || "General", facts(shown)),
    entries.filter(([, value]) => isTable(value)).map(([name, value]) => cards(value, [...path, name])),
  ];
}

async function draw() {
  const { config, config_path: path } = await get("api/config");
  const source = path
    ? ["Read from ", h("code", path), ". "]
    : "There is no settings file, so these are the defaults and flags. ";
  return [h("p.muted", source, "Secrets are masked."), h(".settings", cards(config, []))];
}

export const configPage = () => region(draw).node;
