"""Feeds a stream decoder the same bytes split in every way, which must never change the outcome."""

import re

from weirgate.core.draft import Draft

_INVENTED_ID = re.compile(r"call_[0-9a-f]{24}")


def decode(decoder, reads):
    """The reply so far, and the error if there was one. A reply with no finish has the reason None."""
    draft = Draft()
    for read in reads:
        draft.add(decoder.feed(read), with_asides=True)
        if decoder.error or decoder.ended:
            break
    reply = draft.reply(draft.finish_reason, draft.usage)
    for number, call in enumerate(reply.tool_calls):
        call.id = _INVENTED_ID.sub(f"invented_{number}", call.id)
    return reply, decoder.error and (decoder.error.code, decoder.error.reason)


def decode_every_way(new_decoder, data):
    whole = decode(new_decoder(), [data])
    for place in range(1, len(data)):
        assert decode(new_decoder(), [data[:place], data[place:]]) == whole, place
    assert decode(new_decoder(), [data[place : place + 1] for place in range(len(data))]) == whole
    return whole
