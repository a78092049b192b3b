import asyncio
import json
import random
import threading

from support import frames
from support.crowd import crowd
from support.gateway import CHAT, STREAM, eventually
from support.upstream import ScriptedUpstream


def test_200_simultaneous_calls_on_credit_for_10_holds_admit_exactly_10(gateway, client, upstream):
    go_on = threading.Event()
    script = upstream.script(go_on, frames.reply("a"))
    poor = gateway.new_org(credit_micro=10 * client.estimate(script))
    answers = crowd(
        [poor] * 200, poor.body(script), on_answer=lambda so_far: len(so_far) == 190 and go_on.set()
    )
    assert sorted(answer.status for answer in answers) == [200] * 10 + [402] * 190
    assert (len(script.requests), poor.balance()["today_spend_micro"]) == (10, 700)


async def test_1000_disconnects_at_random_moments_leave_nothing_behind(serve_module):
    upstream, chance = ScriptedUpstream(), random.Random(1)
    limits = {"streams_per_org": 1000, "absorbed_usd_per_day": 1000}
    gateway = serve_module(upstreams={"scripted": {"url": upstream.url}}, limits=limits)
    client = gateway.new_org(credit_micro=10**9)
    tasks_before = gateway.metric("weirgate_tasks")
    # It never ends, so every connection to it that stays open is a leak.
    script = upstream.script(0.01, *[frames.text("a"), 0.01] * 10, 600)
    places = asyncio.Semaphore(40)

    async def call_and_leave(number):
        body = json.dumps(client.body(script)).encode()
        headers = client.auth_headers | {"host": "a", "content-length": len(body)}
        headers |= chance.choice([STREAM, STREAM, {}]) | chance.choice([{}, {"idempotency-key": number}])
        request = (
            "".join(
                [f"POST {CHAT} HTTP/1.1\r\n", *(f"{n}: {v}\r\n" for n, v in headers.items()), "\r\n"]
            ).encode()
            + body
        )
        async with places:
            reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
            writer.write(request if number % 10 else request[: chance.randrange(len(request))])
            if number % 10 in (1, 2, 3) and "accept" in headers:
                await reader.read(1)
            await asyncio.sleep(chance.choice([0, 0.001, 0.05, 0.15]) * chance.random())
            writer.transport.abort() if number % 2 else writer.close()

    await asyncio.gather(*map(call_and_leave, range(1000)))
    eventually(lambda: gateway.sql("SELECT id FROM holds") == [] and upstream.connections == 0)
    rows = client.calls()
    assert len(rows) > 300
    assert {row["price_micro"] > 0 for row in rows} == {True, False}
    assert gateway.admin.get(f"/v1/admin/orgs/{client.org}").json()["open_streams"] == 0
    assert client.balance()["balance_micro"] == 10**9 - sum(row["price_micro"] for row in rows)
    assert gateway.faults() == []
    assert " failed" not in gateway.log
    eventually(lambda: gateway.metric("weirgate_tasks") <= tasks_before + 4)
    upstream.close()
