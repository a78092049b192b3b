"""An app as one would write it for aiui, but for the import."""

import asyncio
import contextlib
import time
from pathlib import Path

import weirgate as aiui


def note(session_id, what):
    with Path(f"notes-{session_id}").open("a") as notes:
        print(what, file=notes)


async def senders(message):
    await aiui.think("Hm")
    await message.tool("add", {"a": 1}, 2)
    await aiui.say("One")
    await aiui.say("Two")
    await aiui.stream("!")
    await aiui.image("https://example.org/a.png", "A")
    await aiui.video("/b.mp4")
    await aiui.audio("/c.mp3")
    await aiui.file("/d.zip", "D")
    await aiui.action_buttons([{"name": "more", "label": "More"}])


async def messages(_):
    gone = await aiui.Message("Working").send()
    streamed = await aiui.Message(streaming=True).send()
    for word in ("Hel", "lo"):
        await streamed.stream_token(word)
    await streamed.add_image("/a.png").add_code("1 + 1", "python").add_pdf("/b.pdf").send()
    edited = await aiui.Message("Drafty").send()
    await edited.update("Final")
    await gone.remove()


async def question(_):
    answer = await aiui.prompt("Which?", ["Tea", "Coffee"])
    return f"{answer.choice} it is"


async def unanswered(_):
    return repr(await aiui.ask("Anyone?", timeout=0.05))


async def fail(_):
    await aiui.say("So far")
    raise ValueError("hunter2")


async def silent(_):
    await asyncio.sleep(3600)


async def stubborn(_):
    give_up_at = time.monotonic() + 30
    while time.monotonic() < give_up_at:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(3600)


async def endless(message):
    try:
        while True:
            await aiui.stream_token(".")
            await asyncio.sleep(0.02)
    finally:
        note(message.session_id, "stopped")


async def who(message):
    return f"{message.agent_name}/{message.profile}/{message}"


@aiui.on("reply")
async def on_message(message):
    return await globals()[message.content](message)


@aiui.welcome
async def on_welcome():
    await aiui.say("Hi")
    await aiui.stream_token("!")
    await aiui.think("Hm")
    await aiui.tool("look", result=1)
    await aiui.image("/a.png", "A")
    await aiui.action_buttons([{"name": "more", "label": "More"}])


@aiui.button("more")
def on_more(label: str):
    return f"{type(label).__name__} {label}"


@aiui.cancel
async def on_cancel():
    await aiui.say("Stopped.")


@aiui.resume
def on_resume(session):
    note(session["id"], f"resumed with {len(session['messages'])}")


@aiui.goodbye
async def on_goodbye(session):
    note(session["id"], "goodbye")


@aiui.on("profile_select")
def on_profile(profile_id):
    note("profiles", profile_id)


@aiui.starters
async def starters():
    return [{"label": "Who", "message": "who"}]


@aiui.profiles
def profiles():
    return [{"name": "Plain", "default": True}, {"id": "p2", "name": "Fancy"}]
