"""A chat app made of callbacks, with no model.

Run it with `weirgate serve --app examples/reply_callback.py`.
"""

import weirgate


@weirgate.welcome
async def greet():
    await weirgate.say("Send some words, and I will count them.")


@weirgate.starters
def starters():
    return [{"label": "Try a line", "message": "Still waters run deep"}]


@weirgate.profiles
def profiles():
    return [{"name": "Words", "default": True}, {"name": "Letters"}]


@weirgate.reply
async def count(message):
    await weirgate.think("Counting")
    if message.profile == "Letters":
        await weirgate.say(f"{sum(map(str.isalpha, message.text))} letters.")
    else:
        await weirgate.say(f"{len(message.text.split())} words.")
    await weirgate.action_buttons([{"name": "rate", "label": "Rate this"}])


@weirgate.button("rate")
async def rate():
    answer = await weirgate.ask("Was the count right?", ["Yes", "No"])
    return "Good." if answer == "Yes" else "Sorry about that."


@weirgate.cancel
async def stopped():
    await weirgate.say("Stopped.")
