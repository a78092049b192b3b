import re
import signal
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import scenes
from playwright.sync_api import expect

from weirgate import RunEventType
from weirgate.server.markdown import render

from support import frames
from support.gateway import Gateway, eventually

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script>'
BODIES = {
    "png": ("image/png", scenes.png(8, 8)),
    "wav": ("audio/wav", scenes.silence()),
    "pdf": ("application/pdf", b"%PDF-1.4"),
    "html": ("text/html", b"<script>fetch('/ran.png')</script>"),
    "both": ("text/html", b"<script>fetch('/ran.png')</script>%PDF-1.4"),
}


@pytest.fixture
def chat(visit, gateway, client):
    visit.open(gateway.url, client.key)
    return visit


def reloaded(visit):
    """The conversation's markup, which a reload must bring back as it was."""
    messages = visit.page.locator(".messages")

    def markup():
        return re.sub(r'blob:[^"]+', "blob", messages.inner_html())

    expect(messages.locator("img:not([src]), .draft")).to_have_count(0)
    before = markup()
    visit.page.reload()
    expect(messages.locator(".reply").first).to_be_visible()
    expect(messages.locator("img:not([src]), .draft")).to_have_count(0)
    assert markup() == before


def test_the_first_run_link_leads_to_a_streamed_reply(visit, upstream, tmp_path):
    release = threading.Event()
    script = upstream.script(
        frames.text("Hello", " from"), release, frames.text(" **far**") + frames.ending()
    )
    with closing(Gateway(tmp_path, None, "--upstream", upstream.url, "--model", "m")) as server:
        visit.open(re.search(r"Web page: (\S+#key=\S+)", server.output)[1])
        expect(visit.page.locator(".balance")).to_have_text("Balance $10.00")
        assert "key" not in visit.page.url
        visit.check_accessibility()
        reply = visit.say(script.prompt, wait=False)
        expect(reply.locator(".prose")).to_have_text("Hello from")
        expect(visit.button("Stop")).to_be_visible()
        release.set()
        expect(reply.locator(".prose strong")).to_have_text("far")
        price = reply.locator(".price").inner_text()
        assert float(price[1:]) > 0
        expect(visit.page.locator(".balance")).to_have_text(f"Balance ${10 - float(price[1:]):g}")

        server.command("credit", "remove", "trial", "10")
        expect(visit.say("one more").locator(".notice strong")).to_have_text("Out of credit")
        expect(visit.page.get_by_label("Message", exact=True)).to_have_value("one more")
        expect(visit.page.locator(".balance")).to_have_text("Balance $0.00")
        reloaded(visit)


def test_all_thirty_event_types_are_shown_and_outlive_a_reload(chat, client):
    failed, cancelled = ("run_error", "team_run_error"), ("run_cancelled", "team_run_cancelled")
    scenes = ["solo", "team", *(f"ending {kind}" for kind in failed + cancelled)]
    assert {frame["type"] for scene in scenes for frame in client.run(scene)} >= set(RunEventType)
    assert len(RunEventType) == 30
    solo, team, *endings = map(chat.say, scenes)

    expect(solo.locator(".thought")).to_contain_text("Check the gauge firstNext: read it · Confidence: 80%")
    expect(solo.locator(".narration")).to_have_text("Let me look that up.")
    expect(solo.locator(".tool")).to_have_text(
        [
            re.compile(r'Done.*"site": "upper".*"metres": 1.42', re.S),
            re.compile("Failed.*lower.*is offline", re.S),
        ]
    )
    expect(solo.locator(".memory summary")).to_have_text("Memory updatePrefers metres")
    expect(solo.locator(".book")).to_contain_text("Gauge logReadings at dawn.")
    expect(solo.locator(".asked")).to_have_text("Which unit?Metres")
    expect(solo.locator(".prose p")).to_have_text(["The river is high.", "That is all."])
    expect(solo.locator("td.align-right")).to_have_text("1.42")
    expect(solo.locator(".elements code")).to_have_text("SELECT 1;")
    expect(solo.locator(".price")).to_have_text("$0.002")
    expect(team.locator(".member")).to_have_text(["ScoutFound two weirs.", "ScribeWrote the notes."])
    expect(team.locator("> .prose")).to_have_text("Both are done.")
    expect(team.locator("summary strong")).to_have_text(["Reasoning", "Delegate", "Memory update"])
    for reply, words in zip(endings, ("It broke", "It broke", "Stopped", "Stopped"), strict=True):
        expect(reply).to_have_text(re.compile(f"Partly.*{words}", re.S))

    reloaded(chat)
    expect(solo.get_by_alt_text("The weir")).to_have_js_property("naturalWidth", 240)
    solo.get_by_label("Copy the code").first.click()
    assert chat.page.evaluate("navigator.clipboard.readText()") == "level = 1.42\n\nprint(level)"
    solo.locator(".tool summary").first.click()
    chat.check_accessibility()
    chat.button("Tell me more").click()
    expect(chat.page.locator(".reply").last).to_contain_text("Here is more.")


@pytest.fixture
def media_host(chat):
    """Another origin, which notes the headers of each request."""
    seen = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen[self.path] = {name.lower() for name in self.headers}
            kind, body = BODIES[self.path.partition("?")[0].rpartition(".")[2]]
            self.send_response(200)
            self.send_header("content-type", kind)
            if "private" not in self.path:
                self.send_header("access-control-allow-origin", "*")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        chat.hosts.append(url := f"http://127.0.0.1:{server.server_port}")
        yield url, seen
        server.shutdown()


def test_media_is_inline_but_a_markdown_image_waits_for_a_click(chat, media_host):
    url, seen = media_host
    reply = chat.say(f"media {url}")
    reloaded(chat)
    expect(reply.get_by_alt_text("A photo")).to_have_js_property("naturalWidth", 8)
    for player in ("audio", "video"):
        expect(reply.locator(player)).to_have_js_property("duration", 1)
    expect(reply.get_by_role("link", name="Levels text/csv · 2.4 kB")).to_have_attribute(
        "href", f"{url}/levels.csv"
    )
    assert set(seen) == {"/shown.png", "/sound.wav", "/film.wav"}
    reply.get_by_role("button", name="A map").click()
    expect(reply.get_by_alt_text("A map")).to_have_js_property("naturalWidth", 8)
    chat.button("Preview").click()
    expect(reply.locator("iframe")).to_be_visible()
    eventually(lambda: "/survey.pdf" in seen)
    assert not {"authorization", "referer"} & set.union(*seen.values())
    chat.hosts += ["chrome-extension://", "chrome://"]  # The browser's own PDF viewer.


def test_a_pdf_element_whose_address_serves_a_web_page_runs_nothing(chat, media_host):
    url, seen = media_host
    chat.expected_error = "CORS|net::ERR_FAILED"
    chat.hosts += ["chrome-extension://", "chrome://"]
    for name in ("page.html", "private.pdf"):
        reply = chat.say(f"pdf {url}/{name}")
        reply.get_by_role("button", name="Preview").click()
        expect(reply).to_contain_text("can't be shown here")
        expect(reply.get_by_role("link")).to_have_attribute("href", f"{url}/{name}")
    reply = chat.say(f"pdf {url}/page.both")
    reply.get_by_role("button", name="Preview").click()
    frame = reply.locator("iframe").element_handle().content_frame()
    frame.wait_for_url("blob:**")
    assert frame.evaluate("document.contentType") == "application/pdf"
    assert set(seen) == {"/page.html", "/private.pdf", "/page.both"}


def test_a_block_that_costs_too_much_to_render_stays_text(chat):
    reply = chat.say(f"say **Before**\n\n{scenes.SPARSE_TABLE}", wait=False)
    expect(reply.locator(".prose strong")).to_have_text("Before")
    expect(reply.locator(".price")).to_be_visible()
    chat.page.evaluate("import('./static/markdown.js').then(module => module.allRendered())")
    expect(reply.locator(".draft")).to_contain_text("|a|a|a")


def test_stop_keeps_the_partial_reply_and_its_price(chat):
    reply = chat.say("hang", wait=False)
    expect(reply.locator(".prose strong")).to_have_text("finished")
    expect(reply.locator(".draft").last).to_have_text("An **open** one")
    chat.button("Stop").click()
    expect(reply.locator(".reply-footer")).to_have_text("$0.002Stopped")
    reloaded(chat)
    expect(chat.say("next")).to_contain_text("heard: next")


def test_stop_works_when_the_server_has_gone_silent(chat, gateway):
    reply = chat.say("hang", wait=False)
    expect(reply.locator(".prose strong")).to_have_text("finished")
    gateway.process.send_signal(signal.SIGSTOP)
    try:
        chat.page.keyboard.press("Escape")
        expect(reply.locator(".reply-footer")).to_have_text("Stopped")
        expect(chat.page.locator(".toast")).to_contain_text("can't be reached")
    finally:
        gateway.process.send_signal(signal.SIGCONT)


def test_a_reload_in_the_middle_of_a_run_shows_what_had_come(chat):
    reply = chat.say("hang", wait=False)
    expect(reply.locator(".draft").last).to_have_text("An **open** one")
    chat.page.reload()
    expect(reply).to_have_text(re.compile("An open one.*Stopped", re.S))


def test_a_question_is_answered_by_a_button_or_by_typing(chat):
    chat.button("Open a gate ask me which").click()
    expect(chat.button("North")).to_be_visible()
    chat.check_accessibility()
    chat.button("South").click()
    expect(chat.page.locator(".messages .prose")).to_have_text("Opening South.")
    reply = chat.say("ask", wait=False)
    expect(chat.page.get_by_label("Your answer")).to_be_focused()
    chat.page.keyboard.type("the old one\n")
    expect(chat.page.get_by_label("Message", exact=True)).to_be_focused()
    expect(reply).to_have_text(re.compile(r"Which gate\?the old oneOpening the old one.\s*\$0.002"))
    reloaded(chat)


def test_the_welcome_and_the_agent_picker(chat):
    expect(chat.page.locator(".welcome strong")).to_have_text("weir")
    for label, name in (("Pilot", "Pilot"), ("Crew (team)", "Crew")):
        chat.page.get_by_label("Agent").select_option(label=label)
        expect(chat.say("hi")).to_contain_text(f"{name} heard: hi")


def test_the_profile_picker_shows_the_profile_in_force(chat):
    picker = chat.page.get_by_label("Profile", exact=True)
    expect(chat.say("profile")).to_contain_text("Profile: None")
    with chat.page.expect_response("**/profiles/select"):
        picker.select_option(label="In full")
    expect(chat.say("profile")).to_contain_text("Profile: full")
    chat.page.reload()
    expect(picker).to_have_value("full")
    chat.expected_error = "net::ERR_"
    chat.page.context.set_offline(True)
    picker.select_option(label="Brief")
    expect(chat.page.locator(".toast")).to_contain_text("can't be reached")
    expect(picker).to_have_value("full")


def test_the_session_list_pages_and_keeps_its_length_and_the_focus(visit, gateway, client):
    ids = [client.post("/sessions").json()["session_id"] for _ in range(105)]
    visit.open(gateway.url, client.key)
    links = visit.page.locator(".session-list a")
    for shown in (50, 100):
        expect(links).to_have_count(shown)
        visit.button("Show more").press("Enter")
        expect(links.nth(shown)).to_be_focused()
    assert sorted(links.evaluate_all("all => all.map(link => link.dataset.id)")) == sorted(ids)
    expect(visit.button("Show more")).to_have_count(0)
    visit.button("Rename New conversation").last.press("Enter")
    visit.submit("Rename", title="Oldest")
    expect(links.first).to_have_text("Oldest")
    expect(links.first).to_be_focused()
    expect(links).to_have_count(105)


def test_a_run_goes_on_while_another_conversation_is_open(chat):
    expect(chat.say("ask", wait=False)).to_contain_text("Which gate?")
    chat.page.get_by_role("link", name="New chat").click()
    expect(chat.page.get_by_role("heading", level=1)).to_have_text("New chat")
    chat.say("other")
    chat.page.get_by_role("link", name="ask", exact=True).click()
    chat.button("North").click()
    expect(chat.page.locator(".messages .prose")).to_have_text("Opening North.")


def test_a_session_is_renamed_and_deleted_by_keyboard_alone(chat, client):
    page = chat.page

    def tab_to(name):
        for _ in range(20):
            page.keyboard.press("Shift+Tab")
            if page.evaluate("document.activeElement.ariaLabel") == name:
                return page.keyboard.press("Enter")
        pytest.fail(f"{name} can't be reached")

    expect(page.get_by_label("Message", exact=True)).to_be_focused()
    page.keyboard.type("first words\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("first words")
    tab_to("Rename first words")
    page.keyboard.type("Better\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("Better")
    tab_to("Delete Better")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("New chat")
    assert client.get("/sessions").json()["sessions"] == []


@pytest.mark.parametrize(
    ("limits", "words"), [({"credit_micro": 0}, "Out of credit"), ({"max_streams": 0}, "A limit was reached")]
)
def test_a_refusal_says_why_and_keeps_what_was_typed(visit, gateway, limits, words):
    visit.expected_error = "status of (402|429)"
    visit.open(gateway.url, gateway.new_org(**limits).key)
    visit.say("my words", wait=False)
    expect(visit.page.locator(".composer").get_by_role("alert")).to_contain_text(words)
    expect(visit.page.locator(".said")).to_have_count(0)
    visit.page.reload()
    expect(visit.page.get_by_label("Message", exact=True)).to_have_value("my words")


def test_a_lost_connection_says_so_and_keeps_what_was_typed(visit, upstream, tmp_path):
    visit.expected_error = "net::ERR_"
    script = upstream.script(frames.text("Half"), threading.Event())
    with closing(Gateway(tmp_path, None, "--upstream", upstream.url, "--model", "m")) as server:
        visit.open(re.search(r"Web page: (\S+)", server.output)[1])
        reply = visit.say(script.prompt, wait=False)
        expect(reply).to_contain_text("Half")
        server.kill()
        expect(reply).to_contain_text("HalfConnection lost")
        expect(visit.page.get_by_label("Message", exact=True)).to_have_value(script.prompt)
        visit.button("Send").click()
        expect(visit.page.locator(".composer")).to_contain_text("Connection lost")
        expect(visit.page.get_by_label("Message", exact=True)).to_have_value(script.prompt)


def test_markup_stays_text_everywhere_in_a_conversation(chat):
    page = chat.page
    reply = chat.say(f"markup {MARKUP}")
    reloaded(chat)
    for part in (
        ".thought p",
        ".tool pre >> nth=1",
        ".book p",
        ".asked span",
        ".prose p >> nth=0",
        ".notice p",
    ):
        expect(reply.locator(part)).to_have_text(MARKUP)
    expect(page.get_by_role("heading", level=1)).to_contain_text("markup <img src=x")
    expect(reply.locator("img")).to_have_js_property("complete", True)
    active = "body script, iframe, [onerror], [src='x'], [href^='javascript' i], [src^='javascript' i]"
    expect(page.locator(active)).to_have_count(0)
    assert page.evaluate("window.ran") is None


def test_the_policy_refuses_markup_even_from_the_page_itself(chat):
    chat.expected_error = "TrustedHTML"
    with pytest.raises(Exception, match="TrustedHTML"):
        chat.page.evaluate("markup => { document.body.innerHTML = markup }", MARKUP)


def test_a_reply_of_20000_tokens_is_whole_and_each_block_is_rendered_once(chat):
    sent = []
    chat.page.on("request", lambda r: r.url.endswith("/markdown") and sent.extend(r.post_data_json["blocks"]))
    expect(chat.page.locator(".welcome strong")).to_be_visible()
    sent.clear()
    reply = chat.say("paced prose 100")
    text = scenes.long_text("prose")
    assert len(scenes.tokens(text)) >= 20_000
    assert "".join(sent).split() == text.split()
    expect(reply.locator(".code")).to_have_count(text.count("```python"))
    expect(reply.locator(".price")).to_be_in_viewport()


def test_a_session_of_1000_messages_opens_at_its_end_and_pages_back(chat, client):
    for number in range(500):
        client.run(f"say number {number}", session_id="long")
    chat.go("chat?id=long")
    said = chat.page.locator(".said")
    expect(said.last).to_have_text("say number 499")
    expect(said.last).to_be_in_viewport()
    expect(said).to_have_count(15)
    chat.page.locator(".scroller").evaluate("part => { part.scrollTop = 0 }")
    expect(said).to_have_text([f"say number {number}" for number in range(470, 500)])
    expect(said.nth(15)).to_be_in_viewport()


DOCUMENTS = [
    "# Title\n\nOne\ntwo\n\n\n\n> quoted\n\n---\n\nEnd",
    "Before\n```\na\n\nb\n```\nAfter\n\n~~~\n```\n\nc\n~~~\n",
    "````md\n```\n\ninner\n```\n````\n\n```not a fence```\n\nplain",
    "1. first\n\n   ```\n   a\n\n   b\n   ```\n\n   more\n\nOut",
    "See [the log][1].\n\n[1]: https://example.com/log",
    "\n\n    indented\n\n    code\n\nText\r\n\r\n```\r\na\r\n\r\nb\r\n```\r\nlast",
]


STREAM_BY_LETTER = """async text => {
    const {Prose} = await import("./static/prose.js");
    const prose = new Prose();
    document.body.append(prose.node);
    prose.node.id = "streamed";
    for (let end = 0; end <= text.length; end++) prose.show(text.slice(0, end), end === text.length);
    await (await import("./static/markdown.js")).allRendered();
}"""


def test_text_that_comes_a_letter_at_a_time_renders_as_it_would_whole(chat):
    def outline(holder):
        parts = holder.locator("p, pre, h1, li, a, hr")
        return parts.evaluate_all(
            "all => all.map(part => [part.localName, part.matches('li') || part.textContent.trim()])"
        )

    expect(chat.button("Send")).to_be_visible()
    whole = chat.page.context.new_page()
    for text in DOCUMENTS:
        chat.page.evaluate(STREAM_BY_LETTER, text)
        whole.set_content(render([text])[0])
        assert outline(chat.page.locator("#streamed").last) == outline(whole), text
