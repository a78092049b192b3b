"""Takes the README's two screenshots, from a real server with a scripted agent and made-up usage.

With a folder as its argument it takes every page instead: empty and full, desktop and phone, light and dark.
"""

import itertools
import random
import shutil
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from support.gateway import Gateway  # noqa: E402

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 800}}
PAGES = ("chat", "overview", "usage", "usage?by=org", "calls", "orgs", "keys", "agents", "config", "logs")
ORGS = {"Harbour Books": 250, "Millrace Labs": 1200, "Otter Support": 80}
RATES = {"fast": (0.15, 0.6), "balanced": (2, 10)}
SETTINGS = {
    "run_usd": 0.002,
    "upstreams": {"sample": {"kind": "echo"}},
    "models": {
        name: {"route": [f"sample/{name}"], "input_usd_per_mtok": rate_in, "output_usd_per_mtok": rate_out}
        for name, (rate_in, rate_out) in RATES.items()
    },
}
APP = '''
import weirgate

ANSWER = """The **upper weir** is the one to watch: it rose 31 cm overnight.

| Site | Level | Change |
|---|--:|--:|
| Upper weir | 1.42 m | +0.31 m |
| Mill pool | 0.87 m | +0.04 m |

To be told when a site passes its mark:

```python
for site in gauges.above(metres=1.5):
    notify(f"{site.name} is at {site.level} m")
```"""


@weirgate.reply
async def reply(message: str):
    await weirgate.think("Compare this morning's readings with last night's.")
    await weirgate.tool("read_gauges", {"since": "yesterday 18:00"}, {"upper": 1.42, "mill": 0.87})
    await weirgate.say(ANSWER)


@weirgate.starters
def starters():
    return [
        {"label": "Check the river", "message": "Which site rose the most overnight?"},
        {"label": "Plan the week", "message": "When should the gates be serviced?"},
    ]
'''
QUESTIONS = (
    "Draft a notice for boat owners",
    "When should the gates be serviced?",
    "Which site rose the most overnight?",
)


def add_sample_data(gateway, admin):
    chance, today = random.Random(1), int(time.time() // 86_400)
    for name, credit_usd in ORGS.items():
        org = admin.post("/v1/admin/orgs", json={"name": name, "credit_micro": credit_usd * 10**6}).json()
        client = gateway.new_key(name, name="production", daily_cap_micro=50 * 10**6)
        for model in RATES:
            client.streamed("Some words to repeat", model=model)
        # The server can't be made to spend in the past, so the days' totals are written in.
        for day in range(today - 29, today + 1):
            calls = round(
                chance.uniform(300, 600) * (1 + (day - today) / 60) * (0.5 if day % 7 in (2, 3) else 1)
            )
            row = (org["id"], day, client.key_id, "balanced", "sample", calls, calls // 200)
            gateway.sql(
                "INSERT INTO usage_days VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
                *row,
                calls * 2500,
                calls * 500,
                calls * 10_000,
            )
    admin.post("/api/agents/definitions", json={"name": "Scout", "description": "Finds and cites sources."})
    return [admin.run(question)[0]["session_id"] for question in QUESTIONS][-1]


def shoot(browser, gateway, key, places, size="desktop", theme="light"):
    """`places` maps a file to a place in the page."""
    with browser.new_context(viewport=SIZES[size], color_scheme=theme, locale="en-US") as context:
        page = context.new_page()
        page.goto(f"{gateway.url}/#key={key}" if key else gateway.url)
        for path, place in places.items():
            page.goto(f"{gateway.url}/#/{place}")
            page.wait_for_timeout(400)
            page.screenshot(path=path)


def shoot_all(browser, gateway, key, prefix, places):
    for size, theme in itertools.product(SIZES, ("light", "dark")):
        files = {f"{prefix}-{size}-{theme}-{number:02}.png": place for number, place in enumerate(places)}
        shoot(browser, gateway, key, files, size, theme)


def main(folder=None):
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        (app := Path(scratch, "app.py")).write_text(APP)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with closing(Gateway(Path(scratch), SETTINGS, "--app", app)) as gateway:
            gateway.command("org", "add", "Riverside", "--credit", "25")
            admin = gateway.client(gateway.command("key", "add", "Riverside", "--admin").stdout.strip())
            if folder:
                shoot_all(browser, gateway, None, f"{folder}/sign-in", [""])
                shoot_all(browser, gateway, admin.key, f"{folder}/empty", PAGES)
            chat = f"chat?id={add_sample_data(gateway, admin)}"
            if folder:
                shoot_all(
                    browser,
                    gateway,
                    admin.key,
                    f"{folder}/full",
                    (chat, *PAGES[1:], "orgs?name=Otter Support"),
                )
            else:
                images = ROOT / "docs/images"
                shoot(
                    browser,
                    gateway,
                    admin.key,
                    {images / "chat.png": chat, images / "dashboard.png": "overview"},
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
