"""The model calls inside one run. Each goes through the meter, and none takes a slot."""

import asyncio

from msgspec.structs import replace

from ..call import Call, Deliver, Policy
from ..caller import Origin, new_request_id
from ..chat import ChatRequest, Piece, Receipt
from ..chat_stream import ChatStream
from ..errors import abandoned
from ..meter import Meter
from ..watch import Watch
from .outbox import Outbox

_POLICY = Policy("agent", "none", shows_asides=True, patient=True, fits_output=True)
_MOST_OPEN_CALLS = 8


async def discard(_: list[Piece] | list[bytes]) -> None:
    """Takes a stream that no one reads. It is charged as a stream all the same."""


class ModelCalls:
    def __init__(self, meter: Meter, parent: Origin, prepaid: bool) -> None:
        self.spent_micro = 0
        self.open: dict[Watch, asyncio.Future[None]] = {}
        self._meter = meter
        self._parent = parent
        self._prepaid = prepaid
        self._places = asyncio.Semaphore(_MOST_OPEN_CALLS)

    def chat(self, request: ChatRequest, outbox: Outbox) -> ChatStream:
        """No call starts once `outbox` is closed."""
        parent = self._parent
        # An agent that is sold as a model may use models that its callers may not.
        caller = replace(parent.caller, models=None) if self._prepaid else parent.caller

        async def run(watch: Watch, deliver: Deliver | None) -> Receipt:
            async with self._places:
                if outbox.closed:
                    raise abandoned()
                origin = Origin(new_request_id(), caller, parent.end_user, parent.request_id, self._prepaid)
                call = Call(self._meter, request, origin, _POLICY, watch, deliver or discard)
                ended = self.open[watch] = asyncio.get_running_loop().create_future()
                try:
                    return await call.run()
                finally:
                    self.spent_micro += call.price_micro
                    del self.open[watch]
                    ended.set_result(None)

        return ChatStream(run)

    def interrupt(self) -> None:
        for watch in self.open:
            watch.stop(abandoned())

    async def settled(self) -> None:
        if self.open:
            await asyncio.wait(self.open.values())
