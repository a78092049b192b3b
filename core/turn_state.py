"""Keeps what an upstream needs back on the next tool turn, for clients that drop it.

It is filed under the turn's first tool call, which every client does send back.
"""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from .chat import ChatRequest, Reply, ToolCall
from .json import UNREADABLE, encode, fingerprint
from .ledger import Ledger


def _name(call: ToolCall) -> str:
    arguments: object = call.arguments
    with suppress(*UNREADABLE):  # Clients parse the arguments and write them again in their own way.
        arguments = msgspec.json.decode(call.arguments or "{}")
    return "state_" + fingerprint((call.id, call.name, arguments)).hex()


def to_keep(reply: Reply) -> tuple[tuple[str, bytes], ...]:
    if reply.state and reply.tool_calls:
        return ((_name(reply.tool_calls[0]), encode(reply.state)),)
    return ()


async def restore(request: ChatRequest, org_id: int, ledger: Ledger) -> ChatRequest:
    names = {place: _name(m.tool_calls[0]) for place, m in enumerate(request.messages) if m.tool_calls}
    kept = await ledger.copies(org_id, list(names.values()))
    messages = list(request.messages)
    for place, name in names.items():
        if name in kept:
            state = msgspec.json.decode(kept[name]) | messages[place].state
            messages[place] = replace(messages[place], state=state)
    return replace(request, messages=messages)
