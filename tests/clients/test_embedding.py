import asyncio
import signal
import sqlite3
import subprocess
import sys
from contextlib import asynccontextmanager, closing

import httpx
import pytest
import uvicorn
from fastapi import FastAPI

import weirgate

from support.gateway import CHAT, PRICES, STREAM, parse_events
from support.needs import ROOT

BODY = {"messages": [{"role": "user", "content": "Hi"}]}


async def shout(request):
    if request.messages[-1].text == "fail":
        raise RuntimeError("a private detail")
    yield request.messages[-1].text.upper()
    yield weirgate.Usage(10, 5)
    if request.messages[-1].text == "hang":
        await asyncio.Event().wait()


@pytest.fixture
def config(tmp_path):
    return {"database": str(tmp_path / "w.db"), "models": {"m": {"route": ["mine/x"], **PRICES}}}


@pytest.fixture
async def gate(config):
    async with weirgate.open(config, upstreams={"mine": shout}) as opened:
        await opened.accounts.add_org("acme", credit_micro=10**6)
        yield opened


def rows(config):
    with closing(sqlite3.connect(config["database"])) as db:
        assert db.execute("SELECT * FROM holds").fetchall() == []
        return db.execute("SELECT outcome, price_micro, end_user FROM calls ORDER BY id").fetchall()


async def test_a_call_without_http(gate, config):
    receipt = await gate.chat("Hi", org="Acme", end_user="ada")
    assert (receipt.reply.text, receipt.price_micro) == ("HI", 70)
    for price_micro in (70, 0):
        stream = gate.chat(BODY["messages"], org="acme", idempotency_key="k")
        assert ([piece async for piece in stream], stream.receipt.price_micro) == (["HI"], price_micro)
    assert (await gate.accounts.org("acme")).balance_micro == 10**6 - 140


@pytest.mark.parametrize(
    ("prompt", "fields", "code"),
    [
        ("fail", {}, "upstream_unavailable"),
        ("Hi", {"max_tokens": -5}, "invalid_request"),
        ("Hi", {"temperature": "hot"}, "invalid_request"),
        ("Hi", {"tools": [{"nam": "f"}]}, "invalid_request"),
        ("Hi", {"org": "none"}, "not_found"),
    ],
)
async def test_a_failure_is_a_gate_error_and_free(gate, prompt, fields, code):
    with pytest.raises(weirgate.GateError) as failure:
        await gate.chat(prompt, **{"org": "acme"} | fields)
    assert (failure.value.code, "private" in str(failure.value)) == (code, False)
    assert (await gate.accounts.org("acme")).balance_micro == 10**6


async def test_dictionaries_a_subclass_of_str_and_a_vendors_finish_reason_are_taken(config):
    class Text(str):
        pass

    async def name_the_tool(request):
        yield Text(request.tools[0].name)
        yield weirgate.Finish("eos")

    async with weirgate.open(config, upstreams={"mine": name_the_tool}) as gate:
        await gate.accounts.add_org("acme", credit_micro=10**6)
        request = weirgate.ChatRequest(BODY["messages"], tools=[{"name": "f"}])
        for _ in range(2):
            reply = (await gate.chat(request, org="acme", idempotency_key="k")).reply
            assert (reply.text, reply.finish_reason) == ("f", "other")


async def test_two_apps_keep_apart_and_outlive_their_loops(gate, config, tmp_path):
    key = await gate.accounts.add_key("acme")
    host = FastAPI()
    host.mount("/a", weirgate.create_app(config, upstreams={"mine": shout}))
    host.mount(
        "/b", weirgate.create_app(config | {"database": str(tmp_path / "b.db")}, upstreams={"mine": shout})
    )

    async def status(prefix):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(host), base_url="http://host") as http:
            answer = await http.post(
                prefix + CHAT, json=BODY, headers={"authorization": f"Bearer {key.secret}"}
            )
            return answer.status_code

    assert [await asyncio.to_thread(asyncio.run, status(p)) for p in ("/a", "/b", "/a")] == [200, 401, 200]
    assert rows(config) == [("finished", 70, None)] * 2


async def test_leaving_a_loop_cancelling_and_leaving_the_gate_all_settle(config):
    async with weirgate.open(config, upstreams={"mine": shout}) as gate:
        await gate.accounts.add_org("acme", credit_micro=10**6)
        async with gate.chat("hang", org="acme") as stream:
            await anext(pieces := aiter(stream))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(gate.chat("hang", org="acme"), 0.2)
        await anext(still_open := aiter(gate.chat("hang", org="acme")))
    assert [(outcome, micro > 0) for outcome, micro, _ in rows(config)] == [
        ("abandoned", True),
        ("abandoned", False),
        ("broken", True),
    ]
    await pieces.aclose()
    with pytest.raises(weirgate.GateError, match="shutting down"):
        await anext(still_open)


@asynccontextmanager
async def served(app):
    server = uvicorn.Server(uvicorn.Config(app, port=0, log_level="warning"))
    serving = asyncio.create_task(server.serve())
    while not server.started:
        await asyncio.sleep(0.01)
    async with httpx.AsyncClient(
        base_url=f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    ) as http:
        yield http
    server.should_exit = True
    await serving


async def test_it_runs_under_another_server_with_its_own_keys(gate, config):
    key = await gate.accounts.add_key("acme")
    async with served(weirgate.create_app(config, upstreams={"mine": shout})) as http:
        answer = await http.post(CHAT, json=BODY, headers=STREAM | {"authorization": f"Bearer {key.secret}"})
    assert parse_events(answer.text)[-1][1]["price_micro"] == 70


async def test_it_mounts_under_a_prefix_with_the_hosts_login(gate, config):
    async def authenticate(scope):
        cookie = dict(scope["headers"]).get(b"cookie")
        return cookie and weirgate.Login("acme", end_user=cookie.decode())

    host, app = FastAPI(), weirgate.create_app(config, upstreams={"mine": shout}, authenticate=authenticate)
    host.mount("/ai", app)
    ada = {"cookie": "ada", "pramaan-end-user": "someone else"}
    async with served(host) as http:
        handlers = signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGHUP)
        assert (await http.post(f"/ai{CHAT}", json=BODY, headers=ada)).json()["text"] == "HI"
        assert (await http.post(f"/ai{CHAT}", json=BODY)).status_code == 401
        assert (
            await http.post(f"/ai{CHAT}", json=BODY, headers=ada | {"sec-fetch-site": "cross-site"})
        ).status_code == 403
        assert (await http.get("/ai/v1/admin/orgs", headers=ada)).status_code == 403
        assert (signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGHUP)) == handlers
    await app.aclose()
    assert rows(config) == [("finished", 70, "ada")]


TWO_LOOPS = """
import asyncio, httpx, weirgate

app = weirgate.create_app({})

async def print_status():
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app") as http:
        print((await http.get("/v1/balance", headers={"authorization": "Bearer unknown"})).status_code)

loop = asyncio.new_event_loop()
loop.run_until_complete(print_status())
loop.close()
asyncio.run(print_status())
"""


def test_an_app_serves_again_on_a_new_loop_after_the_old_one_was_just_closed(tmp_path):
    # In a process of its own, since the closed loop leaves its tasks behind.
    done = subprocess.run([sys.executable, "-c", TWO_LOOPS], cwd=tmp_path, capture_output=True, timeout=60)
    assert done.stdout.split() == [b"401", b"401"]


def test_the_example_runs(tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / "examples/embedded.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (done.stdout, done.stderr) == (
        "river the over weir\nIt cost 48 micro-dollars, and 999952 are left.\n",
        "",
    )
