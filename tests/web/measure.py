"""Times the page in Chromium: a reply of 20,000 tokens, and opening a session of 1,000 messages."""

import shutil
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.gateway import Gateway

RUNS = 3
# From now until the reply is priced and fully rendered.
WATCH_REPLY = """() => { window.watched = new Promise(resolve => {
    const [tasks, gaps, start] = [[], [], performance.now()];
    const observer = new PerformanceObserver(all => all.getEntries().forEach(t => tasks.push(t.duration)));
    observer.observe({type: "longtask"});
    let last = start;
    requestAnimationFrame(function tick() {
        gaps.push(performance.now() - last);
        last = performance.now();
        const done = document.querySelector(".messages .price") && !document.querySelector(".draft");
        if (!done) requestAnimationFrame(tick);
        else setTimeout(() => resolve({tasks, gaps, seconds: (last - start) / 1000}), 200);
    });
})}"""
# From the start of the navigation until the frame after the messages are in the page.
WATCH_OPENING = """window.opened = new Promise(resolve => requestAnimationFrame(function tick() {
    if (document.querySelector(".messages .price")) setTimeout(() => resolve(performance.now()));
    else requestAnimationFrame(tick);
}))"""


def time_reply(browser, address, message):
    with browser.new_page() as page:
        page.goto(address)
        page.get_by_label("Message", exact=True).fill(message)
        page.evaluate(WATCH_REPLY)
        page.keyboard.press("Enter")
        return page.evaluate("watched")


def time_opening(browser, gateway, key):
    """With an empty cache."""
    with browser.new_page() as page:
        page.add_init_script(f"sessionStorage['weirgate.key:/'] = '{key}'; {WATCH_OPENING}")
        page.goto(f"{gateway.url}/#/chat?id=long")
        return page.evaluate("opened")


def main():
    stage = Path(__file__).with_name("stage.py")
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Gateway(Path(folder), None, "--app", stage)) as gateway,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        client = gateway.new_org()
        for message in ("paced prose 10", "paced code 10", "paced paragraph 10", "long prose"):
            runs = [time_reply(browser, f"{gateway.url}/#key={client.key}", message) for _ in range(RUNS)]
            tasks, gaps = ([ms for run in runs for ms in run[name]] for name in ("tasks", "gaps"))
            print(
                f"{message}: {statistics.median(run['seconds'] for run in runs):.1f} s a run;",
                f"{len(tasks)} long tasks in {RUNS} runs, the longest {max(tasks, default=0):.0f} ms;",
                f"frame gap p99 {sorted(gaps)[len(gaps) * 99 // 100]:.0f} ms, at most {max(gaps):.0f} ms",
            )
        for _ in range(500):
            client.run("solo", session_id="long")
        times = [time_opening(browser, gateway, client.key) for _ in range(RUNS)]
        print(f"1,000 messages: median {statistics.median(times):.0f} ms, at most {max(times):.0f} ms")


if __name__ == "__main__":
    main()
