"""A provider for the browser tests. The first word of a message names the scene that it plays."""

import asyncio

from scenes import SCENES, event, long_text, tokens

import weirgate


class Stage(weirgate.BaseProvider):
    async def list_agents(self):
        return [{"name": "Keeper"}, {"name": "Pilot"}]

    async def list_teams(self):
        return [{"name": "Crew"}]

    async def run(self, message, *, session_id=None, agent_name=None, **kwargs):
        scene, _, rest = message.partition(" ")
        if scene in SCENES:
            for each in SCENES[scene](rest):
                yield each
        elif scene == "paced":
            shape, tokens_between_pauses = rest.split()
            for number, each in enumerate(tokens(long_text(shape))):
                yield each
                if number % int(tokens_between_pauses) == 0:
                    await asyncio.sleep(0.005)
        elif scene == "hang":
            yield event("run_content", token="A **finished** block.\n\nAn **open** one")
            await asyncio.Event().wait()
        elif scene == "ask":
            gate = await weirgate.ask("Which gate?", ["North", "South"])
            yield event("run_content", content=f"Opening {gate}.")
        elif scene == "profile":
            yield event("run_content", content=f"Profile: {weirgate.current_run().profile}")
        else:
            yield event("run_content", content=f"{agent_name} heard: {message}")


@weirgate.welcome
async def welcome():
    await weirgate.say("Welcome to the **weir**.")


@weirgate.starters
def starters():
    return [
        {"label": "Say hello", "message": "Hello there"},
        {"label": "Open a gate", "message": "ask me which"},
    ]


@weirgate.profiles
def profiles():
    return [{"name": "Brief"}, {"name": "In full", "id": "full"}]


@weirgate.button("more")
async def more():
    await weirgate.say("Here is more.")


weirgate.set_provider(Stage())
