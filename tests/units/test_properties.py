"""Seeded properties of pricing and of the parsers that we wrote."""

import json
import math
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

from weirgate.core.chat import Usage
from weirgate.core.days import format_day, parse_day
from weirgate.core.errors import GateError
from weirgate.core.money import MOST_MICRO, format_usd, to_micro
from weirgate.core.settings import ModelSettings
from weirgate.core.upstreams.anthropic_stream import AnthropicDecoder
from weirgate.core.upstreams.failures import reported
from weirgate.core.upstreams.openai_stream import OpenAIDecoder
from weirgate.core.upstreams.sse import EventReader
from weirgate.server.accept import wants_stream

from support import frames
from support.decoding import decode

usd = st.decimals(0, 1000, places=12)
tokens = st.integers(0, 10**7)
many = settings(max_examples=300)


def rates(input_usd, output_usd, cached_usd=None, minimum_micro=0):
    prices = {
        "input_usd_per_mtok": input_usd,
        "output_usd_per_mtok": output_usd,
        "cached_input_usd_per_mtok": cached_usd,
    }
    return ModelSettings(route=("a/b",), minimum_usd=Decimal(minimum_micro) / 10**6, **prices).rates()


@given(usd, usd, usd, st.integers(0, 10**4), tokens, tokens, tokens)
def test_the_price_is_the_exact_sum_rounded_up(
    input_usd, output_usd, cached_usd, minimum, fresh, cached, output
):
    exact = fresh * Fraction(input_usd) + cached * Fraction(cached_usd) + output * Fraction(output_usd)
    price = rates(input_usd, output_usd, cached_usd, minimum).price_micro(
        Usage(fresh + cached, output, cached)
    )
    assert price == max(minimum, math.ceil(exact))


@given(usd, usd.filter(bool), st.integers(0, 10**4), tokens, st.integers(-10, 10**10))
def test_the_fitting_output_limit_is_the_largest_that_fits(
    input_usd, output_usd, minimum, input_tokens, budget
):
    priced = rates(input_usd, output_usd, None, minimum)
    fitting = priced.output_tokens_within(budget, input_tokens)
    assert fitting == 0 or priced.estimate_micro(input_tokens, fitting) <= budget
    assert priced.estimate_micro(input_tokens, fitting + 1) > budget


@given(st.integers(0, MOST_MICRO), st.integers(0, 100_000))
def test_money_and_days_survive_being_written_and_read(micro, day):
    assert to_micro(format_usd(micro).replace(",", "")) == micro
    assert parse_day("day", format_day(day)) == day


@many
@given(st.text("0123456789.,-/$eE nNaf_٣", max_size=12))
def test_any_text_is_an_amount_or_a_day_or_a_clear_refusal(text):
    with suppress(GateError):
        assert 0 <= to_micro(text) <= MOST_MICRO
    with suppress(GateError):
        assert format_day(parse_day("day", text))[:4] == text.strip()[:4]


def split(data, places):
    places = sorted({place % (len(data) + 1) for place in places} | {0, len(data)})
    return [data[start:end] for start, end in zip(places, places[1:])]  # noqa: B905, RUF007


line = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), min_size=1)


@many
@given(
    st.lists(st.lists(line, min_size=1, max_size=3)),
    st.sampled_from(["\n", "\r", "\r\n"]),
    st.lists(st.integers(0)),
)
def test_events_come_out_as_they_went_in(events, line_end, places):
    data = "".join(
        "".join(f"data: {each}{line_end}" for each in lines) + line_end for lines in events
    ).encode()
    reader = EventReader()
    assert [event.decode() for read in split(data, places) for event in reader.feed(read)] == [
        "\n".join(lines) for lines in events
    ]


@many
@given(
    st.lists(st.sampled_from([b"data:", b" ", b"\r", b"\n", b":", b"x", b"\xff", b"\xef\xbb\xbf"])),
    st.lists(st.integers(0)),
)
def test_how_any_bytes_are_split_never_changes_the_events(parts, places):
    data, reader = b"".join(parts), EventReader()
    assert [event for read in split(data, places) for event in reader.feed(read)] == EventReader().feed(data)


ranks = st.dictionaries(
    st.sampled_from(["text/event-stream", "application/json", "application/*", "*/*", "text/*"]),
    st.sampled_from([0, 0.1, 0.5, 1]),
)


@many
@given(ranks, st.sampled_from(["", " ", "\t "]), st.sampled_from(["", ';x="a,\\";q=0"']), st.booleans())
def test_accept_ignores_spacing_case_and_quoted_parameters(ranks, space, parameter, shouted):
    header = f"{space},{space}".join(f"{name}{parameter}{space};{space}q={q}" for name, q in ranks.items())
    stream = ranks.get("text/event-stream", 0)
    json_name = next((name for name in ("application/json", "application/*", "*/*") if name in ranks), None)
    expected = stream > 0 and (stream, json_name != "application/json") > (ranks.get(json_name, 0), False)
    assert wants_stream((header.upper() if shouted else header).encode()) == expected


@many
@given(st.binary(max_size=40))
def test_no_noise_in_accept_asks_for_a_stream(noise):
    assert not wants_stream(noise)


ODD_VALUES = [None, True, -1, 1.5, 10**30, "", "x", [], [None], [{}], {}, {"text": 1, "type": []}]
SAMPLES = {
    OpenAIDecoder: b"".join(
        [
            frames.delta(
                content=[{"text": "a", "thinking": [{"text": "b"}]}],
                reasoning_details=[{"type": "reasoning.text", "text": "c"}],
            ),
            frames.tool_call("f", "{}", extra_content={"a": 1}),
            frames.finish(x_groq={"usage": {}}, timings={"cache_n": 1}, error=None),
            frames.usage(1, 2, total_tokens=3, prompt_tokens_details={"cached_tokens": 1}),
        ]
    ),
    AnthropicDecoder: b"".join(
        [
            frames.message_start(cache_creation={"ephemeral_1h_input_tokens": 1}),
            frames.thinking_block(0, "a", "b")
            + frames.text_block(1, "c")
            + frames.tool_block(2, "id", "f", "{}"),
            frames.message_end(),
        ]
    ),
}


def places_in(value):
    for name in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, name
        yield from places_in(value[name])


@settings(max_examples=600)
@given(
    st.sampled_from(list(SAMPLES)),
    st.lists(st.tuples(st.integers(0), st.sampled_from(ODD_VALUES)), max_size=3),
    st.randoms(),
)
def test_a_mangled_stream_gives_a_sound_reply_or_a_clean_failure(kind, changes, chance):
    events = [json.loads(event) for event in EventReader().feed(SAMPLES[kind])]
    for number, odd in changes:
        places = list(places_in(events))
        container, name = places[number % len(places)]
        container[name] = json.loads(json.dumps(odd))
    if not changes:
        chance.shuffle(events)
    with suppress(GateError):
        reply, _ = decode(
            kind(("reasoning_details",)) if kind is OpenAIDecoder else kind(), map(frames.event, events)
        )
        assert all(
            count is None or 0 <= count <= 10**10
            for count in (reply.usage.input_tokens, reply.usage.output_tokens)
        )


@many
@given(
    st.recursive(
        st.sampled_from(ODD_VALUES),
        lambda inner: (
            st.lists(inner)
            | st.dictionaries(st.sampled_from(["error", "message", "code", "type", "detail"]), inner)
        ),
        max_leaves=6,
    ),
    st.none() | st.integers(300, 599),
)
def test_any_error_body_becomes_an_error_of_ours(body, status):
    assert reported(body, status).status in (400, 429, 502, 504)
