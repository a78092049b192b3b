"""Keeps what an upstream needs back on the next tool turn, for clients that drop it.

It is filed under the turn's first tool call, which every client does send back, and under the
user, since some vendors repeat their ids.
"""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from .caller import Origin
from .chat import ChatRequest, Reply, ToolCall
from .json import UNREADABLE, encode, fingerprint
from .ledger import Ledger


def _number(text: str) -> float | int:
    """JavaScript writes 1.0 as 1."""
    return int(number) if (number := float(text)).is_integer() and abs(number) < 2**53 else number


_decode_arguments = msgspec.json.Decoder(float_hook=_number).decode


def _name(call: ToolCall, origin: Origin) -> str:
    arguments: object = call.arguments
    with suppress(*UNREADABLE):  # Clients parse the arguments and write them again in their own way.
        arguments = _decode_arguments(call.arguments.strip() or "{}")
    return (
        "state_" + fingerprint((origin.caller.key_id, origin.end_user, call.id, call.name, arguments)).hex()
    )


def to_keep(reply: Reply, origin: Origin) -> tuple[tuple[str, bytes], ...]:
    if reply.state and reply.tool_calls:
        return ((_name(reply.tool_calls[0], origin), encode(reply.state)),)
    return ()


async def restore(request: ChatRequest, origin: Origin, ledger: Ledger) -> ChatRequest:
    # A repeated call gets its state only at its last place, or a small request could grow without bound.
    places = {
        _name(m.tool_calls[0], origin): place for place, m in enumerate(request.messages) if m.tool_calls
    }
    kept = await ledger.copies(origin.caller.org_id, list(places))
    messages = list(request.messages)
    for name, place in places.items():
        if name in kept:
            state = msgspec.json.decode(kept[name]) | messages[place].state
            messages[place] = replace(messages[place], state=state)
    return replace(request, messages=messages)
