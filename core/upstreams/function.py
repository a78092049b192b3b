"""A program's own async generator as an upstream."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from msgspec.structs import replace

from ..caller import Origin
from ..chat import ChatRequest, Finish, Piece, Usage
from ..errors import GateError, UpstreamError
from .base import Upstream
from .failures import broken

UpstreamFunction = Callable[[ChatRequest], AsyncGenerator[Piece | list[Piece], None]]
_YIELDS_BETWEEN_BREAKS = 128
_log = logging.getLogger("weirgate")


class FunctionUpstream(Upstream):
    def __init__(self, function: UpstreamFunction) -> None:
        self._function = function

    async def stream(
        self, request: ChatRequest, model: str, origin: Origin
    ) -> AsyncGenerator[list[Piece], None]:
        """Returning is how a function finishes, and its last `Usage` is then final."""
        finish, usage, yields = Finish(), Usage(), 0
        try:
            async with aclosing(self._function(replace(request, model=model))) as items:
                async for item in items:
                    batch: list[Piece] = item if isinstance(item, list) else [item]
                    for piece in batch:
                        if type(piece) is Finish:
                            finish = piece
                        elif type(piece) is Usage:
                            usage = piece
                    yield batch
                    yields += 1
                    if yields % _YIELDS_BETWEEN_BREAKS == 0:
                        await asyncio.sleep(0)  # A function that never waits would stall every other call.
        except UpstreamError:
            raise
        except GateError as error:
            raise UpstreamError(error.code, error.message, reason=error.reason, next=error.next) from None
        except Exception as error:
            _log.exception("The upstream function failed on %s", origin.request_id)
            raise broken("The model failed.", "upstream_error", type(error).__name__) from None
        yield [finish, usage]
