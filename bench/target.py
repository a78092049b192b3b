"""A gateway under measurement. Every reply is checked, so that a fast wrong answer fails."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.json import decode, encode

from .client import Connection, Response
from .dialects import Dialect, Prompt
from .errors import BenchError
from .script import HELD, VARIANTS, Script, all_words

INPUT_MICRO, OUTPUT_MICRO = 2, 10
"""For each token."""


@dataclass
class Target:
    name: str
    url: str
    dialect: Dialect
    headers: list[dict[str, str]]
    """One for each organisation. Calls take them in turn."""
    model: str | None = "m"
    pid: int | None = None
    folder: Path | None = None
    start_seconds: float | None = None
    scripted: bool = True
    """False for a server on a model of its own, whose words can't be known."""
    keeps_accounts: bool = False
    knows_prices: bool = False
    charged_micro: int = 0
    _turns: Iterator[int] = field(default_factory=itertools.count)

    async def send(
        self,
        connection: Connection,
        script: Script,
        prompt: Prompt | None = None,
        response: Response | None = None,
        dialect: Dialect | None = None,
    ) -> tuple[Script, Response]:
        turn, dialect = next(self._turns), dialect or self.dialect
        script = script._replace(variant=script.variant or turn % VARIANTS)
        prompt = prompt or Prompt("Tell me about rivers. ")
        max_tokens = prompt.max_tokens if script.tokens == HELD else script.tokens
        body = encode(
            dialect.write(prompt._replace(text=prompt.text + script.tag(), max_tokens=max_tokens), self.model)
        )
        headers = self.headers[turn % len(self.headers)] | dialect.headers()
        response = response or Response()
        response.content_mark = dialect.content_mark
        return script, await connection.fetch(dialect.path, headers, body, response)

    def check(self, script: Script, response: Response, dialect: Dialect | None = None) -> None:
        self._check_status(response)
        try:
            reply = (dialect or self.dialect).read(response)
            tokens = script.tokens or int(reply.text.rpartition("#")[2])
        except (ValueError, LookupError) as error:
            raise BenchError(f"{self.name} sent a reply that can't be read: {error!r}") from None
        if self.scripted and reply.text != "".join(all_words(script, tokens)):
            raise BenchError(f"{self.name} sent the wrong text: {reply.text[:100]!r}")
        price_micro = reply.price_micro or 0
        if self.knows_prices:
            price_micro = script.input_tokens * INPUT_MICRO + tokens * OUTPUT_MICRO
            if reply.price_micro not in (None, price_micro):
                raise BenchError(f"{self.name} charged {reply.price_micro} for a call worth {price_micro}")
        self.charged_micro += price_micro

    async def call(self, connection: Connection, script: Script, prompt: Prompt | None = None) -> Response:
        script, response = await self.send(connection, script, prompt)
        self.check(script, response)
        return response

    async def balances_micro(self) -> dict[str, int]:
        balances: dict[str, int] = {}
        with Connection(self.url) as connection:
            for headers in self.headers if self.keeps_accounts else ():
                response = await connection.fetch("/v1/balance", headers)
                self._check_status(response)
                balances[headers["authorization"]] = decode(response.body)["balance_micro"]
        return balances

    def _check_status(self, response: Response) -> None:
        if response.status != 200:
            raise BenchError(f"{self.name} answered {response.status}: {bytes(response.body[:300])!r}")
