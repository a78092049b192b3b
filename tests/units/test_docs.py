import re
import tomllib

import pytest

from weirgate.core.agents.settings import AgentRuntimeSettings, AgentSettings
from weirgate.core.config import load_settings
from weirgate.core.settings import Limits, ModelSettings, ServerSettings, Settings
from weirgate.core.upstreams.presets import PRESETS
from weirgate.core.upstreams.settings import UpstreamSettings
from weirgate.server.cli import commands

from support.needs import ROOT

PAGES = {path: path.read_text() for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
NOT_SETTINGS = {"config_path", "server", "limits", "upstreams", "models", "agents", "agent_runtime"}


def page(name):
    return PAGES[ROOT / "docs" / f"{name}.md"]


@pytest.mark.parametrize(
    ("name", "sections"),
    [
        ("configuration", (Settings, ServerSettings, Limits, ModelSettings)),
        ("upstreams", (UpstreamSettings,)),
        ("providers", (AgentSettings, AgentRuntimeSettings)),
    ],
)
def test_every_setting_is_documented(name, sections):
    settings = {field for section in sections for field in section.__struct_fields__} - NOT_SETTINGS
    assert {setting for setting in settings if f"`{setting}`" not in page(name)} == set()


def test_every_command_and_preset_is_documented():
    names = [
        f"{name} {inner}".strip()
        for name, each in commands.commands.items()
        for inner in getattr(each, "commands", [""])
    ]
    assert [name for name in names if f"`weirgate {name}" not in page("commands")] == []
    for name, preset in PRESETS.items():
        row = re.search(rf"^\|.*`{name}`.*`{preset.limit_field}` \|$", page("upstreams"), re.M)
        assert row and (preset.api_key_env or "") in row[0], name


def test_every_sample_of_settings_loads():
    samples = [sample for text in PAGES.values() for sample in re.findall(r"```toml\n(.*?)```", text, re.S)]
    assert sum(len(load_settings(tomllib.loads(sample)).models) for sample in samples) > 0


def test_every_link_leads_somewhere():
    for path, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            linked = (path.parent / target).resolve() if target else path
            assert linked.exists(), (path.name, target)
            headings = re.findall(r"^#+ (.*)", PAGES.get(linked, ""), re.M)
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]
