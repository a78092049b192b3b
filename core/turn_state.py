"""Keeps what an upstream needs back on the next tool turn, for clients that drop it.

It is filed under the turn's first tool call, which every client does send back.
"""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from .chat import ChatRequest, Reply, ToolCall
from .json import UNREADABLE, encode, fingerprint
from .ledger import Ledger


def _number(text: str) -> float | int:
    """JavaScript writes 1.0 as 1."""
    return int(number) if (number := float(text)).is_integer() and abs(number) < 2**53 else number


_decode_arguments = msgspec.json.Decoder(float_hook=_number).decode


def _name(call: ToolCall) -> str:
    arguments: object = call.arguments
    with suppress(*UNREADABLE):  # Clients parse the arguments and write them again in their own way.
        arguments = _decode_arguments(call.arguments.strip() or "{}")
    return "state_" + fingerprint((call.id, call.name, arguments)).hex()


def to_keep(reply: Reply) -> tuple[tuple[str, bytes], ...]:
    if reply.state and reply.tool_calls:
        return ((_name(reply.tool_calls[0]), encode(reply.state)),)
    return ()


async def restore(request: ChatRequest, org_id: int, ledger: Ledger) -> ChatRequest:
    # A repeated call gets its state only at its last place, or a small request could grow without bound.
    places = {_name(m.tool_calls[0]): place for place, m in enumerate(request.messages) if m.tool_calls}
    kept = await ledger.copies(org_id, list(places))
    messages = list(request.messages)
    for name, place in places.items():
        if name in kept:
            state = msgspec.json.decode(kept[name]) | messages[place].state
            messages[place] = replace(messages[place], state=state)
    return replace(request, messages=messages)
