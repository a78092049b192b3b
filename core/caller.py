"""Who makes a call."""

import random
import time
from typing import Literal

from msgspec import Struct

Role = Literal["user", "admin", "metrics"]

NO_KEY = 0
"""The key id of a call that an embedding program makes for an organisation."""


class Caller(Struct, frozen=True, gc=False):
    org_id: int
    org: str
    key_id: int = NO_KEY
    role: Role = "user"
    models: tuple[str, ...] | None = None
    """The only models that the key may use, if it is limited."""
    suspended: bool = False


def new_request_id() -> str:
    """Ids sort by time, so the ledger appends to its index and pages by id."""
    return f"req_{time.time_ns() // 1000:014x}{random.getrandbits(48):012x}"


class Origin(Struct, gc=False):
    """One call's identity, as the ledger records it."""

    request_id: str
    caller: Caller
    end_user: str | None = None
    parent_id: str | None = None
    """The agent run, or the call to an agent, that this model call is a step of."""
    prepaid: bool = False
    """The parent's price covers this call, so it is recorded at zero."""
