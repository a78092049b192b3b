"""What the meter needs from a model back end."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator

from ..caller import Origin
from ..chat import ChatRequest, Piece
from ..turns import Turns


class Upstream(ABC):
    turns: Turns | None = None
    """The queue of an upstream that takes only so many calls at once."""
    first_token_seconds: float | None = None
    """How long it may stay silent before the route moves on, if not the usual limit."""
    may_fall_back = True
    """False where a failed attempt may have had effects, so that trying another is not safe."""

    @abstractmethod
    def stream(self, request: ChatRequest, model: str, origin: Origin) -> AsyncGenerator[list[Piece], None]:
        """Yield what each read brought as one list.

        Raise `UpstreamError` on a failure, after yielding the good pieces that came before it.
        Closing the generator must stop the upstream's work.
        """

    async def start(self) -> None:  # noqa: B027
        """Get ready to serve, or raise `ConfigError`."""

    async def close(self) -> None:  # noqa: B027
        """Let go of connections and memory. No call is open."""
