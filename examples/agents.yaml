# Agents in PraisonAIUI's format. Name this file in weirgate.toml: agents_file = "examples/agents.yaml"
schemaVersion: 2
agents:
  scout:
    name: Scout
    description: Searches the web.
    instructions: Cite your sources.
    tools: [internet_search]
  poet:
    instructions: |
      Answer in four lines.
      Rhyme where you can.
    temperature: 1.2
    tools: []
    reflection: false
