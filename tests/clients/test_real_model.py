"""The real clients against a real server, on a real model."""

import json

import httpx
import openai
import pytest
from pramaan import AsyncPramaan, Pramaan, PramaanError

from weirgate.core.upstreams.local import start_llama

from support.gateway import PRICES, Gateway, eventually
from support.model import model_path

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
REQUEST = {"messages": QUESTION, "maxTokens": 12, "temperature": 0}
ENDLESS = {
    "messages": [{"role": "user", "content": "Write a long story."}],
    "maxTokens": 2000,
    "temperature": 0,
}
CAPITAL = {
    "type": "object",
    "properties": {"capital": {"enum": ["Paris", "Rome"]}},
    "required": ["capital"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def llama():
    """A second copy of the model, to ask directly."""
    server = start_llama(model_path(), "llama-key", 1, 1024)
    with httpx.Client(
        base_url=server.listening_address, headers={"authorization": "Bearer llama-key"}, timeout=120
    ) as direct:
        yield direct


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, llama):
    settings = {
        "upstreams": {
            "local": {"kind": "local", "gguf": str(model_path()), "context_tokens": 2048},
            "messages": {"kind": "anthropic", "url": str(llama.base_url), "api_key_env": "LLAMA_KEY"},
        },
        "models": {name: {"route": [f"{name}/smol"], **PRICES} for name in ("local", "messages")},
    }
    server = Gateway(tmp_path_factory.mktemp("real"), settings, env={"LLAMA_KEY": "llama-key"})
    yield server
    assert server.faults() == []
    server.close()


@pytest.fixture(scope="module")
def truth(llama):
    """The model's own text and counts, and their price."""
    answer = llama.post(
        "/v1/chat/completions", json={"messages": QUESTION, "max_tokens": 12, "temperature": 0}
    ).json()
    counts = answer["usage"]["prompt_tokens"], answer["usage"]["completion_tokens"]
    text = answer["choices"][0]["message"]["content"]
    assert "Paris" in text
    return text, {"inputTokens": counts[0], "outputTokens": counts[1]}, 2 * counts[0] + 10 * counts[1]


def spent_micro(client):
    return 1_000_000 - client.balance()["balance_micro"]


def test_the_sync_pramaan_client(client, truth):
    text, usage, price_micro = truth
    with Pramaan(client.key, base_url=client.gateway.url) as pramaan:
        result = pramaan.run("llm.chat", REQUEST)
        assert (result["text"], result["usage"], spent_micro(client)) == (text, usage, price_micro)
        *events, done = pramaan.stream("llm.chat", REQUEST)
        assert "".join(event.get("text", "") for event in events) == text
        assert (done["result"], done["price_micro"], spent_micro(client)) == (
            result,
            price_micro,
            2 * price_micro,
        )
        assert pramaan.capabilities.estimate("llm.chat", REQUEST)["price_max_micro"] >= price_micro
        assert pramaan.capabilities.get("llm.chat")["request_schema"]["required"] == ["messages"]
        assert [each["id"] for each in pramaan.capabilities.describe_all()] == ["llm.chat"]
        shaped = pramaan.run("llm.chat", REQUEST | {"maxTokens": 40, "jsonSchema": CAPITAL})
        assert json.loads(shaped["text"])["capital"] in ("Paris", "Rome")
        with pytest.raises(PramaanError) as failure:
            pramaan.run("llm.chat", REQUEST | {"maxTokens": 10**6})
        assert (failure.value.code, failure.value.reason, failure.value.effect) == (
            "spend_cap_reached",
            "balance",
            "none",
        )
        with pramaan.stream("llm.chat", ENDLESS) as stream:
            next(stream)
    assert client.calls(4)[-1]["outcome"] == "abandoned"


async def test_the_async_pramaan_client(client, truth):
    text, _, price_micro = truth
    async with AsyncPramaan(client.key, base_url=client.gateway.url) as pramaan:
        assert (await pramaan.run("llm.chat", REQUEST))["text"] == text
        assert [event async for event in pramaan.stream("llm.chat", REQUEST)][-1][
            "price_micro"
        ] == price_micro
        assert (await pramaan.capabilities.estimate("llm.chat", REQUEST))["can_run"]
        assert (await pramaan.capabilities.get("llm.chat"))["available"]
        with pytest.raises(PramaanError, match="context") as failure:
            await pramaan.run("llm.chat", {"messages": [{"role": "user", "content": "7 " * 3000}]})
        assert failure.value.code == "invalid_request"
        async with pramaan.stream("llm.chat", ENDLESS) as stream:
            await anext(stream)
    eventually(lambda: client.balance()["held_micro"] == 0)
    assert spent_micro(client) > 2 * price_micro


def test_the_openai_client(client, truth):
    text, _, price_micro = truth
    asked = {"model": "local", "messages": QUESTION, "max_tokens": 12, "temperature": 0}
    with openai.OpenAI(base_url=f"{client.gateway.url}/v1", api_key=client.key) as sdk:
        assert sdk.chat.completions.create(**asked).usage.price_micro == price_micro
        assert (
            "".join(
                chunk.choices[0].delta.content or ""
                for chunk in sdk.chat.completions.create(**asked, stream=True)
            )
            == text
        )


def test_an_image_for_a_text_model_is_the_callers_fault(client):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    answer = client.post("/v1/chat/completions", json={"messages": [{"role": "user", "content": [image]}]})
    assert (answer.status_code, "image input is not supported" in answer.text) == (400, True)


def test_the_anthropic_kind_on_llama_cpps_own_messages_route(client, truth):
    text, usage, price_micro = truth
    done = client.events(**REQUEST, model="messages")[-1][1]
    assert (done["result"]["text"], done["result"]["usage"], done["price_micro"]) == (
        text,
        usage,
        price_micro,
    )


def test_the_models_own_port_is_no_way_round_the_meter(llama):
    assert (
        llama.post(
            "/v1/chat/completions", json={"messages": QUESTION}, headers={"authorization": ""}
        ).status_code
        == 401
    )
