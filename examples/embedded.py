"""Meter a generator of your own, with no HTTP: python embedded.py

`uvicorn embedded:app` serves the same generator over every API.
"""

import asyncio

import weirgate

CONFIG = {
    "database": "embedded.db",
    "models": {"backwards": {"route": ["mine/v1"], "input_usd_per_mtok": 2, "output_usd_per_mtok": 10}},
}


async def backwards(request: weirgate.ChatRequest):
    words = request.messages[-1].text.split()
    for place, word in enumerate(reversed(words)):
        yield f" {word}" if place else word
    yield weirgate.Usage(input_tokens=len(words), output_tokens=len(words))


app = weirgate.create_app(CONFIG, upstreams={"mine": backwards})


async def main() -> None:
    async with weirgate.open(CONFIG, upstreams={"mine": backwards}) as gate:
        if not await gate.accounts.orgs():
            await gate.accounts.add_org("acme", credit_micro=1_000_000)
        stream = gate.chat("weir over the river", org="acme")
        async for piece in stream:
            print(piece, end="", flush=True)
        left_micro = (await gate.accounts.org("acme")).balance_micro
        print(f"\nIt cost {stream.receipt.price_micro} micro-dollars, and {left_micro} are left.")


if __name__ == "__main__":
    asyncio.run(main())
