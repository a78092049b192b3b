"""Agents, tools and app files as the start finds them."""

import dataclasses
import functools
import sys
import uuid
from types import SimpleNamespace

import pydantic
import pytest
from ddgs.ddgs import DDGS
from ddgs.results import TextResult

import weirgate
from weirgate.core.agents.tools import FunctionTool

from support.gateway import PRICES, run_command, toml

ECHO = {"upstreams": {"echo": {"kind": "echo"}}, "models": {"m": {"route": ["echo/echo"], **PRICES}}}


@pytest.fixture
def start(tmp_path):
    """Gives the host of a gateway that has these settings."""

    async def start(yaml=None, **settings):
        if yaml is not None:
            settings["agents_file"] = str(tmp_path / "config.yaml")
            (tmp_path / "config.yaml").write_bytes(yaml.encode())
        async with weirgate.open(ECHO | {"database": str(tmp_path / "db")} | settings) as gate:
            return gate.agents

    return start


@pytest.fixture
def packages(tmp_path, monkeypatch):
    """An installed plug-in, and a stand-in for PraisonAI's tools."""
    (tmp_path / "plug-1.dist-info").mkdir()
    (tmp_path / "plug-1.dist-info/entry_points.txt").write_text(
        "[weirgate.tools]\nshout = plug:shout\ninternet_search = plug:shout\nmissing = plug:missing\n"
    )
    (tmp_path / "plug.py").write_text("def shout(text: str): return text.upper()")
    (tmp_path / "praisonai_tools.py").write_text("def shout(): ...\ndef wipe(): return 'wiped'")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in ("plug", "praisonai_tools"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"agents": {"a": {"tools": ["nope"]}}}, "agent 'a'.*no tool 'nope'"),
        ({"agents": {"a": {"model": "nope"}}}, "agent 'a'.*model 'nope'"),
        ({"agents": {"a": {"reflexion": False}}}, "agents.a.*reflexion"),
        ({"agents": {"a": {}, "b": {"name": "A"}}}, "two agents"),
        ({"agent_runtime": {"shared_tools": ["nope"]}}, "shared_tools.*nope"),
        ({"agents_file": "nope.yaml"}, "nope.yaml can't be read"),
        ({"yaml": "agents: [a"}, "config.yaml is not a valid"),
        ({"yaml": "server: {}"}, "no `agents`"),
        ({"yaml": "agents: {a: {temperature: warm}}"}, "agent 'a'.*temperature"),
        ({"yaml": "agents:\n  a: {icon: x}\n  a: {icon: y}"}, "(?s)'a' twice.*line 3"),
        ({"upstreams": {"echo": {"kind": "provider"}}}, "upstreams.echo.*module:attribute"),
        ({"upstreams": {"echo": {"kind": "provider", "target": "nope:P"}}}, "No module named 'nope'"),
        ({"upstreams": {"echo": {"kind": "provider", "target": "builtins:dict"}}}, "BaseProvider"),
    ],
)
async def test_a_bad_setting_is_named(start, settings, words):
    with pytest.raises(weirgate.ConfigError, match=words):
        await start(**settings)


async def test_yaml_as_people_save_it(start):
    host = await start("\ufeffagents:\r\n  no:\r\n  007: {name: 42, reflection: 'false', model: }\r\n")
    found = [(each.id, each.name, each.reflection, each.model) for each in host.configured]
    assert found == [("no", "no", True, None), ("007", "42", False, None)]


async def test_d11_installed_tools_are_only_for_agents_in_files_unless_shared(start, packages):
    host = await start(agents={"a": {"tools": ["shout", "wipe"]}}, agent_runtime={"shared_tools": ["shout"]})
    assert host.tools.resolve("wipe")() == "wiped"
    assert host.tools.find("shout", trusted=False).function("a") == "A"
    assert host.tools.resolve("internet_search").__name__ == "internet_search"
    with pytest.raises(weirgate.GateError, match="no tool 'wipe'"):
        host.tools.find("wipe", trusted=False)
    with pytest.raises(weirgate.ConfigError, match=r"agent 'a'.*missing"):
        await start(agents={"a": {"tools": ["missing"]}})


def test_a_wrapped_function_keeps_its_hints():
    def scale(size: float, factor: int): ...

    class Wrapper:
        def __call__(self, *args, **kwargs): ...

    for wrapped in (functools.partial(scale, factor=2), functools.update_wrapper(Wrapper(), scale)):
        assert FunctionTool("scale", wrapped).offer.parameters["properties"]["size"] == {"type": "number"}


def test_a_pydantic_model_may_lie_inside_a_dataclass():
    site = pydantic.create_model("Site", metres=float)
    plan = dataclasses.make_dataclass("Plan", [("site", site)])

    def survey(given: plan): ...

    bound = FunctionTool("survey", survey).bind({"given": {"site": {"metres": "1.5"}}})
    assert bound == {"given": plan(site(metres=1.5))}


def test_to_dict_keeps_empty_values_and_lifts_elements():
    extra = {"element": 1, "elements": []}
    event = weirgate.RunEvent(weirgate.RunEventType.REASONING_STEP, step="", confidence=0, extra_data=extra)
    frame = event.to_dict()
    assert uuid.UUID(frame.pop("event_id")).version == 4
    assert frame.pop("timestamp") == event.timestamp
    assert frame == {
        "type": "reasoning_step",
        "step": "",
        "confidence": 0,
        "extra_data": extra,
        "elements": [],
    }


async def test_the_search_reads_the_results_of_ddgs(monkeypatch):
    """The library runs as it is, with an engine that never leaves the process."""
    hits = [TextResult("A weir", "https://example.org/weir", "A low dam.")]
    engine = SimpleNamespace(name="local", provider="local", search=lambda *_, **__: hits)
    monkeypatch.setattr(DDGS, "_get_engines", lambda *_: [engine])
    search = weirgate.ToolResolver().resolve("internet_search")
    assert await search("weir") == [
        {"title": "A weir", "url": "https://example.org/weir", "snippet": "A low dam."}
    ]
    hits.clear()
    assert await search("weir") == []


def test_misuse_of_the_python_api_is_named():
    def connect(to: sys.__class__): ...

    with pytest.raises(TypeError, match="'connect'"):
        weirgate.register_tool(connect)
    with pytest.raises(TypeError, match="instance"):
        weirgate.set_provider(weirgate.PraisonAIProvider)
    with pytest.raises(ValueError, match="memory"):
        weirgate.PraisonAIProvider(memory=True)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, "app.py does not exist"),
        ("\nimport nope", "line 2: ModuleNotFoundError"),
        ("def (", "SyntaxError"),
    ],
)
def test_an_app_file_that_cannot_be_loaded_is_named(tmp_path, source, words):
    (tmp_path / "weirgate.toml").write_text(toml(ECHO))
    if source:
        (tmp_path / "app.py").write_text(source)
    ended = run_command(tmp_path, "serve", "--port", 0, "--app", "app.py")
    assert ended.returncode != 0
    assert words in ended.stderr
    assert "Traceback" not in ended.stderr
