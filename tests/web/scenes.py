"""The events that `stage.py` plays."""

import base64
import io
import struct
import wave
import zlib

from weirgate import BaseProvider, RunEvent, RunEventType


def png(width, height, colour=lambda x, y: (15, 118, 110)):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + bytes(v for x in range(width) for v in colour(x, y)) for y in range(height))
    head = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", head)
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


def silence():
    with wave.open(sound := io.BytesIO(), "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(b"\x80" * 8000)
    return sound.getvalue()


def inline(kind, data):
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def event(kind, **fields):
    return RunEvent(RunEventType(kind), **fields)


def element(kind, **fields):
    return BaseProvider.message_element_event({"type": kind, **fields})


def tokens(text, **fields):
    return [event("run_content", token=text[at : at + 4], **fields) for at in range(0, len(text), 4)]


def solo(_):
    picture = png(240, 120, lambda x, y: (15 + x // 2, 118 + y // 2, 110 + x // 3))
    source = {"name": "Gauge log", "content": "Readings at dawn."}
    return [
        event("run_started"),
        event("reasoning_started"),
        event("reasoning_step", step="Check the gauge first", confidence=0.8, next_action="read it"),
        event("reasoning_completed"),
        event("llm_content", content="Let me look that up."),
        event("tool_call_started", name="read_gauge", args={"site": "upper"}, tool_call_id="1"),
        event("tool_call_started", name="read_gauge", args={"site": "lower"}, tool_call_id="2"),
        event("tool_call_completed", name="read_gauge", error="The gauge is offline", tool_call_id="2"),
        event("tool_call_completed", name="read_gauge", result={"metres": 1.42}, tool_call_id="1"),
        event("memory_update_started"),
        event("updating_memory", content="Prefers metres"),
        event("memory_update_completed"),
        event("references", query="river level", references=[source], time_ms=12),
        event("run_paused", extra_data={"question": "Which unit?"}),
        event("run_continued", extra_data={"answer": "Metres"}),
        *tokens("A first draft.\n\nSoon gone."),
        event("run_content", extra_data={"type": "edit", "text": "The river is **high**."}),
        event("run_content", content="\n| Site | Level |\n|---|--:|\n| Upper | 1.42 |\n"),
        *tokens("\n```python\nlevel = 1.42\n\nprint(level)\n```\nThat is all."),
        element("image", url=inline("image/png", picture), alt="The weir"),
        element("code", content="SELECT 1;", language="sql"),
        event(
            "run_content",
            extra_data={"type": "actions", "buttons": [{"name": "more", "label": "Tell me more"}]},
        ),
        event("run_completed"),
    ]


def team(_):
    return [
        event("team_run_started"),
        event("team_reasoning_started"),
        event("team_reasoning_step", step="Split the work"),
        event("team_reasoning_completed"),
        event("team_tool_call_started", name="delegate", args={"to": "Scout"}, tool_call_id="1"),
        event("team_tool_call_completed", name="delegate", result="accepted", tool_call_id="1"),
        event("run_content", token="Found ", agent_name="Scout"),
        event("run_content", token="Wrote ", agent_name="Scribe"),
        event("run_content", token="two weirs.", agent_name="Scout"),
        event("run_content", token="the notes.", agent_name="Scribe"),
        event("team_memory_update_started", content="The team's notes"),
        event("team_memory_update_completed"),
        event("team_run_content", token="Both are done."),
        event("team_run_completed"),
    ]


def media(host):
    return [
        *tokens(f"![A map]({host}/held.png?secret=1)"),
        element("image", url=f"{host}/shown.png", alt="A photo"),
        element("audio", url=f"{host}/sound.wav", name="The water"),
        element("video", url=f"{host}/film.wav", name="The fall"),
        element("pdf", url=f"{host}/survey.pdf"),
        element("file", url=f"{host}/levels.csv", name="Levels", size=2400, mimeType="text/csv"),
    ]


def markup(text):
    drawing = inline("image/svg+xml", b'<svg xmlns="http://www.w3.org/2000/svg" onload="top.ran=1"/>')
    script = "javascript:window.ran=1"
    return [
        event("reasoning_step", step=text, action=text, agent_name=text),
        event("tool_call_started", name=text, args={text: text}),
        event("tool_call_completed", name=text, result=text),
        event("references", query=text, references=[{"name": text, "content": text, "url": script}]),
        event("run_paused", extra_data={"question": text, "options": [text]}),
        *tokens(f"{text}\n\n[link]({script}) ![image]({script})\n\n```{text}\n{text}\n```"),
        *(element(kind, url=script, name=text) for kind in ("image", "pdf", "file", "video")),
        *(element(kind, url=drawing, name=text, alt=text) for kind in ("image", "pdf")),
        element("file", url=f'/"{text}', name=text),
        element("code", content=text, language=text),
        event("run_content", extra_data={"type": "actions", "buttons": [{"name": "x", "label": text}]}),
        event("run_error", error=text),
    ]


SPARSE_TABLE = "|a" * 250 + "\n" + "|-" * 250 + "\n" + "a\n" * 250
"""1,500 characters that stand for 62,750 cells."""
LONG_UNITS = {
    "prose": "## Part {0}\n\nThe **river** rose by `{0}` mm, and the keeper wrote it down in the log before"
    " breakfast.\n\n- one gate\n- two gates\n\n```python\nlevel = {0}\n\nprint(level)\n```\n\n",
    "paragraph": "word{0} ",
    "code": "level_{0} = read_gauge({0})\n",
}


def long_text(shape):
    """About 80,000 characters, which `tokens` cuts into 20,000 or a few more."""
    text, number = "```python\n" if shape == "code" else "", 0
    while len(text) < 80_000:
        text += LONG_UNITS[shape].format(number := number + 1)
    return text


SCENES = {
    "solo": solo,
    "team": team,
    "media": media,
    "markup": markup,
    "pdf": lambda url: [element("pdf", url=url)],
    "say": lambda text: tokens(text),
    "ending": lambda kind: [*tokens("Partly"), event(kind, error="It broke")],
    "long": lambda shape: tokens(long_text(shape)),
}
