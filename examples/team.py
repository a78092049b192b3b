"""A team of two on the configured model: one member drafts, and the other edits.

Run it with `weirgate serve --app examples/team.py`, and post to `/teams/desk/runs`.
"""

import weirgate
from weirgate import BaseProvider, RunEvent, RunEventType


class Desk(BaseProvider):
    async def list_teams(self):
        return [{"team_id": "desk", "name": "News desk", "description": "A writer and an editor."}]

    async def run(self, message, *, session_id=None, agent_name=None, **kwargs):
        async for event in self.run_team("desk", message, session_id=session_id):
            yield event

    async def run_team(self, team_id, message, *, session_id=None, **kwargs):
        if team_id != "desk":
            raise weirgate.GateError("not_found", "The only team is `desk`.")
        yield RunEvent(RunEventType.TEAM_RUN_STARTED, team_id=team_id)
        text = message
        for member, task in (("Writer", "Write a paragraph on this"), ("Editor", "Make this shorter")):
            text = (await weirgate.chat(f"{task}:\n\n{text}")).reply.text
            yield RunEvent(RunEventType.TEAM_RUN_CONTENT, content=text, agent_name=member, team_id=team_id)
        # The final content is the answer. Each member's own text is saved beside it.
        yield RunEvent(RunEventType.TEAM_RUN_COMPLETED, content=text, team_id=team_id)


weirgate.set_provider(Desk())
