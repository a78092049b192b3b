// The default provider's agents.

import { get, send } from "./api.js";
import { checkbox, field, formDialog, input } from "./dialog.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { card, region, table } from "./panels.js";
import { badge, button, select, toast } from "./widgets.js";

const PATH = "api/agents/definitions";
const NEW_AGENT = { temperature: 0.7, tools: ["internet_search"], reflection: true, status: "active" };
const pathOf = (agent) => `${PATH}/${encodeURIComponent(agent.id)}`;

function edit(agent, choices, redraw) {
  const temperature = input("temperature", agent.temperature, {
    type: "number",
    min: 0,
    max: 2,
    step: "any",
    placeholder: "The model's own",
  });
  const models = [["", "The default"], ...new Set([...choices.models, agent.model].filter(Boolean))];
  const tools = [...new Set([...choices.tools, ...agent.tools])].map((name) =>
    checkbox(name, "tools", agent.tools.includes(name), name),
  );
  const read = (form) => ({
    name: form.get("name"),
    description: form.get("description"),
    instructions: form.get("instructions"),
    // The form shows whichever of the two is in force, and saves it as the instructions.
    system_prompt: "",
    model: form.get("model") || null,
    temperature: temperature.value ? temperature.valueAsNumber : null,
    tools: form.getAll("tools"),
    reflection: form.has("reflection"),
    status: form.has("active") ? "active" : "inactive",
  });
  formDialog({
    title: agent.id ? `Edit ${agent.name}` : "New agent",
    fields: [
      field("Name", input("name", agent.name, { required: true })),
      field("Description", input("description", agent.description)),
      field(
        "Instructions",
        h("textarea", { name: "instructions", rows: 5 }, agent.instructions || agent.system_prompt),
      ),
      h(
        ".field-pair",
        field("Model", select({ name: "model" }, models, agent.model)),
        field("Temperature", temperature),
      ),
      h("fieldset", h("legend", "Tools"), h(".row", tools)),
      h(
        "fieldset",
        h("legend", "Behaviour"),
        checkbox("Review each answer, with extra model calls", "reflection", agent.reflection),
        checkbox("Offer it in the chat", "active", agent.status === "active"),
      ),
    ],
    action: agent.id ? "Save" : "Create",
    submit: (form) => (agent.id ? send("PUT", pathOf(agent), read(form)) : send("POST", PATH, read(form))),
    then: redraw,
  });
}

function controls(agent, choices, redraw) {
  const duplicate = () =>
    send("POST", `api/agents/duplicate/${encodeURIComponent(agent.id)}`).then(redraw, (error) =>
      toast(error.message),
    );
  const remove = () =>
    formDialog({
      title: `Delete ${agent.name}?`,
      text: "The conversations that people had with it stay.",
      action: "Delete",
      danger: true,
      submit: () => send("DELETE", pathOf(agent)),
      then: redraw,
    });
  return [
    agent.editable ? button("Edit", () => edit(agent, choices, redraw), "quiet") : badge("Defined in a file"),
    button("Duplicate", duplicate, "quiet"),
    agent.editable && button("Delete", remove, "quiet"),
  ];
}

async function draw(redraw) {
  const [{ agents }, choices] = await Promise.all([get(PATH), get("api/agents/models")]);
  const columns = [
    ["Agent", (agent) => [agent.name, h("small", agent.description)]],
    ["Model", (agent) => agent.model ?? "The default"],
    ["Tools", (agent) => agent.tools.join(", ") || "None"],
    ["Status", (agent) => (agent.status === "active" ? badge("Active", "good") : badge("Inactive"))],
    ["Actions", (agent) => controls(agent, choices, redraw), "controls"],
  ];
  const create = button([icon("plus"), "New agent"], () => edit(NEW_AGENT, choices, redraw), "primary");
  return [
    h(".toolbar", h("p.muted", "The default provider offers these agents in the chat."), create),
    card(
      null,
      table(columns, agents, "No agent is defined yet. An agent is a model with instructions and tools."),
    ),
  ];
}

export const agentsPage = () => region(draw).node;
