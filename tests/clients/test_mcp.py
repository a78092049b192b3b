import json
from contextlib import asynccontextmanager

import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

from support import frames, wire
from support.gateway import CHAT, eventually
from support.upstream import HANG

CURRENT = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": CURRENT, "io.modelcontextprotocol/clientCapabilities": {}}


@asynccontextmanager
async def connected(client, **options):
    async with (
        create_mcp_http_client(headers=client.auth_headers) as http,
        Client(streamable_http_client(f"{client.gateway.url}/mcp", http_client=http), **options) as mcp,
    ):
        yield mcp


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


@pytest.mark.parametrize(("mode", "version"), [("auto", CURRENT), ("legacy", "2025-11-25")])
async def test_the_official_client_uses_every_tool(client, mode, version):
    async with connected(client, mode=mode) as mcp:
        assert mcp.protocol_version == version
        assert len((await mcp.list_tools()).tools) == 6

        async def use(name, **arguments):
            result = await mcp.call_tool(name, arguments)
            assert json.loads(result.content[0].text) == result.structured_content
            return result.structured_content

        result = await use("llm_chat", **client.body())
        assert result["text"] == "Hello there"
        for _ in range(2):
            assert (
                await use("run_capability", id="llm.chat", input=client.body(), idempotency_key="k") == result
            )
        assert (await use("list_capabilities"))["results"][0]["id"] == "llm.chat"
        assert await use("describe_capability", id="llm.chat") == client.get(CHAT).json()
        assert (await use("get_balance"))["balance_micro"] == 1_000_000 - 140
        assert (await use("get_usage"))["results"][0]["calls"] == 2


async def test_a_tool_that_fails_is_a_result_that_names_the_cause(gateway):
    async with connected(poor := gateway.new_org(credit_micro=1)) as mcp:
        for arguments, named in ((poor.body(), "spend_cap_reached"), (poor.body(stream=True), "`stream`")):
            result = await mcp.call_tool("llm_chat", arguments)
            assert (result.is_error, named in result.content[0].text) == (True, True)


def test_one_conversation_costs_the_same_through_each_interface(client, upstream):
    script = upstream.script(frames.reply("a", "b", counts=(123, 45)))
    uncounted = upstream.script(frames.reply("some", " words", counts=None))
    for each in (script, uncounted):
        client.chat(each)
        client.post("/v1/chat/completions", json=client.body(each))
        client.post("/mcp", json=rpc("tools/call", name="llm_chat", arguments=client.body(each)))
    rows = client.calls()
    assert [row["interface"] for row in rows] == ["llm.chat", "openai", "mcp"] * 2
    assert [row["price_micro"] for row in rows] == [696] * 3 + [rows[3]["price_micro"]] * 3
    assert script.requests[0] == script.requests[1] == script.requests[2]


HEADERS = {"mcp-protocol-version": CURRENT, "mcp-method": "tools/call", "mcp-name": "get_balance"}
BALANCE = rpc("tools/call", name="get_balance", _meta=META)
FUTURE = rpc("tools/list", _meta=META | {"io.modelcontextprotocol/protocolVersion": "2030-01-01"})


@pytest.mark.parametrize(
    ("message", "headers", "status", "code"),
    [
        (BALANCE, HEADERS | {"mcp-name": "=?base64?Z2V0X2JhbGFuY2U=?="}, 200, None),
        (BALANCE, {}, 400, -32020),
        (BALANCE, HEADERS | {"mcp-name": "llm_chat"}, 400, -32020),
        (BALANCE, HEADERS | {"mcp-method": "tools/list"}, 400, -32020),
        (FUTURE, {"mcp-protocol-version": "2030-01-01"}, 400, -32022),
        (rpc("tools/call", name="get_balance"), HEADERS, 400, -32602),
        (rpc("ping", _meta=META), HEADERS | {"mcp-method": "ping"}, 404, -32601),
        (rpc("ping"), {}, 200, None),
        ({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, {}, 200, None),
        (rpc("tools/call", name="nope"), {}, 200, -32602),
        ([rpc("ping")], {}, 400, -32600),
        (rpc("ping"), {"origin": "https://other.example"}, 403, -32000),
        (rpc("ping"), {"authorization": "Bearer no"}, 401, -32000),
    ],
    ids=range(13),
)
def test_the_protocols_own_rules(client, message, headers, status, code):
    answer = client.post("/mcp", json=message, headers=headers)
    assert (answer.status_code, answer.json().get("error", {}).get("code")) == (status, code)


def test_it_keeps_no_session(client):
    opened = client.post("/mcp", json=rpc("initialize", protocolVersion="2025-03-26"))
    assert opened.json()["result"]["protocolVersion"] == "2025-03-26"
    assert "mcp-session-id" not in opened.headers
    noted = client.post("/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (noted.status_code, noted.content) == (202, b"")
    assert [client.get("/mcp").status_code, client.delete("/mcp").status_code] == [405, 405]


def test_closing_the_request_stops_the_upstream(client, upstream):
    script = upstream.script(HANG)
    with wire.start(client, rpc("tools/call", name="llm_chat", arguments=client.body(script)), "/mcp"):
        eventually(lambda: script.open)
    eventually(lambda: not script.open and client.balance()["held_micro"] == 0)
