"""A program's own async generator as an upstream."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import get_args

from msgspec.structs import replace

from ..caller import Origin
from ..chat import ChatRequest, Finish, FinishReason, Piece, Usage
from ..errors import GateError, UpstreamError
from .base import Upstream
from .failures import broken

UpstreamFunction = Callable[[ChatRequest], AsyncGenerator[Piece | list[Piece], None]]
_REASONS = get_args(FinishReason)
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
                    batch: list[Piece] = item.copy() if isinstance(item, list) else [item]
                    for place, piece in enumerate(batch):
                        if isinstance(piece, str):
                            if type(piece) is not str:  # Such as the `text` of a LangChain message.
                                batch[place] = str.__str__(piece)
                        elif type(piece) is Finish:
                            finish = batch[place] = piece if piece.reason in _REASONS else Finish("other")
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
