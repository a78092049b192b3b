"""What the agent side needs from storage."""

from typing import Protocol

from msgspec import Struct

from ..caller import Origin
from ..chat import ChatMessage
from ..settings import Limits
from .definitions import Definition


class Owner(Struct, frozen=True):
    org_id: int
    key_id: int
    end_user: str

    @classmethod
    def of(cls, origin: Origin) -> "Owner":
        return cls(origin.caller.org_id, origin.caller.key_id, origin.end_user or "")


class Turn(Struct, frozen=True):
    """A run's place in its session."""

    org_id: int
    session_row_id: str
    earlier_messages: int
    profile: str | None


class AgentStore(Protocol):
    async def begin_turn(
        self, owner: Owner, session_id: str, run_id: str, title: str, message: bytes, limits: Limits
    ) -> Turn:
        """Creates the session if need be and saves the user's message. Refuses a second run in it."""
        ...

    async def end_turn(self, turn: Turn, message: bytes | None) -> None: ...

    async def history(self, turn: Turn, most_bytes: int) -> list[ChatMessage]: ...

    async def add_media(self, turn: Turn, content_type: str, body: bytes, limits: Limits) -> str: ...

    async def set_asking(self, turn: Turn, asking: bool) -> None: ...

    async def signal(self, owner: Owner, session_id: str, answer: str | None) -> str | None:
        """Passes an answer, or else a cancellation, to the session's run. Gives its id if it took it."""
        ...

    async def take_signals(self, run_ids: list[str]) -> list[tuple[str, str | None]]: ...

    async def is_open(self, run_id: str) -> bool: ...

    async def definitions(self) -> list[Definition]: ...
