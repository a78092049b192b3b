"""Agents that an app brings along, such as PraisonAI's: any object with `achat` or `chat`."""

import copy
from typing import Any

from .context import current_run_context
from .threads import call_either, in_thread


async def ask_object(agent: Any, message: str) -> Any:
    if hasattr(agent, "chat_history"):
        agent = await _copy_for_session(agent)
    if hasattr(agent, "achat"):
        return await agent.achat(message, stream=False)
    return await call_either(agent.chat, message)


async def _copy_for_session(agent: Any) -> Any:
    """One object serves every user, so each run gets a copy that knows only its own session."""
    # PraisonAI keeps the history in an inner object, which a shallow copy would share with the original.
    clone = getattr(agent, "clone_for_channel", None)
    own: Any = await in_thread(clone) if clone else copy.copy(agent)
    context = current_run_context.get()
    earlier = await context.history() if context else []
    own.chat_history = [{"role": each.role, "content": each.text} for each in earlier]
    return own
