// Choosing who answers: an agent or a team, and the app's profile.

import { get, send } from "./api.js";
import { fill, h, listOf } from "./dom.js";
import { asText } from "./format.js";
import { select, toast } from "./widgets.js";

const CHOICE = "weirgate.agent";

/** A list that can't be had leaves its part of the page out. Sending a message then says what is wrong. */
export const optionalList = async (name) => listOf((await get(name).catch(() => ({})))[name]);

export class Pickers {
  node = h(".pickers");
  #choices = [];

  get #chosen() {
    return this.#choices.find(({ value }) => value === sessionStorage.getItem(CHOICE)) ?? this.#choices[0];
  }

  /** The path and body that start a run. */
  runOf(message) {
    const { team, agent } = this.#chosen ?? {};
    return team ? [`teams/${encodeURIComponent(team)}/runs`, { message }] : ["run", { message, agent }];
  }

  async load() {
    const [agents, teams, profiles] = await Promise.all(["agents", "teams", "profiles"].map(optionalList));
    this.#choices = [
      ...agents.map(({ agent_id: id, name }) => ({
        value: `agent ${id}`,
        agent: asText(id),
        label: asText(name),
      })),
      ...teams.map(({ team_id: id, name }) => ({
        value: `team ${id}`,
        team: asText(id),
        label: `${name} (team)`,
      })),
    ];
    const onchange = (event) => sessionStorage.setItem(CHOICE, event.target.value);
    const options = this.#choices.map(({ value, label }) => [value, label]);
    fill(
      this.node,
      options.length > 0 && select({ "aria-label": "Agent", onchange }, options, this.#chosen.value),
      profiles.length > 0 && profilePicker(profiles),
    );
  }
}

function profilePicker(profiles) {
  const idOf = (profile) => asText(profile.id || profile.name);
  const current = profiles.find((profile) => profile.active) ?? profiles.find((profile) => profile.default);
  const options = profiles.map((profile) => [idOf(profile), asText(profile.name)]);
  let inForce = current ? idOf(current) : "";
  const onchange = async ({ target }) => {
    try {
      const body = { profile_id: target.value || inForce };
      inForce = (await send("POST", "profiles/select", body)).profile_id;
      if (!target.value) target.value = inForce;
    } catch (error) {
      toast(error.message);
      target.value = inForce;
    }
  };
  const choices = current ? options : [["", "Profile"], ...options];
  return select({ "aria-label": "Profile", onchange }, choices, inForce);
}
