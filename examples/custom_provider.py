"""A provider is one async generator. This one answers from its notes, on the configured model.

Run it with `weirgate serve --app examples/custom_provider.py`.
"""

import weirgate
from weirgate import BaseProvider, ChatMessage, RunEvent, RunEventType

NOTES = {
    "hours": "The lock is staffed from 8:00 to 18:00.",
    "fees": "A passage costs 4 dollars, and canoes go free.",
}


class LockKeeper(BaseProvider):
    async def run(self, message, *, session_id=None, agent_name=None, **kwargs):
        yield RunEvent(RunEventType.RUN_STARTED)
        found = {name: note for name, note in NOTES.items() if name in message.lower()} or NOTES
        references = [{"name": name, "content": note} for name, note in found.items()]
        yield RunEvent(RunEventType.REFERENCES, query=message, references=references)

        messages = [
            ChatMessage("system", "Answer from these notes:\n" + "\n".join(found.values())),
            *await weirgate.current_run().history(),
            ChatMessage("user", message),
        ]
        async for piece in weirgate.chat(messages):  # Charged to whoever sent the message.
            if isinstance(piece, str):
                yield RunEvent(RunEventType.RUN_CONTENT, token=piece)
        yield RunEvent(RunEventType.RUN_COMPLETED)

    async def list_agents(self):
        return [{"name": "Lock keeper", "description": "Knows the hours and the fees."}]


weirgate.set_provider(LockKeeper())
