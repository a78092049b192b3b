"""Many calls at once."""

import asyncio
import json
from dataclasses import dataclass

import aiohttp

from .gateway import CHAT, off_loop, parse_events


@dataclass
class Answer:
    status: int
    headers: dict
    text: str

    @property
    def price_micro(self):
        """What the client was told that it paid."""
        if events := parse_events(self.text):
            return events[-1][1].get("price_micro")
        return int(self.headers.get("x-pramaan-price-micro", 0))


def crowd(clients, body, headers=None, *, path=CHAT, at_once=0, on_answer=lambda answers: None):
    """One call for each of `clients`. `headers` may be a function of the call's number."""
    answers = []

    async def call(http, number, client):
        more = headers(number) if callable(headers) else headers or {}
        address = client.gateway.url + path
        async with http.post(address, data=json.dumps(body), headers=client.auth_headers | more) as reply:
            answers.append(Answer(reply.status, reply.headers, await reply.text()))
        on_answer(answers)

    async def run():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=at_once)) as http:
            await asyncio.gather(*[call(http, number, client) for number, client in enumerate(clients)])

    off_loop(lambda: asyncio.run(run()))
    return answers
