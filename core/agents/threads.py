"""Runs a user's blocking function off the event loop."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


def in_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    """A thread of its own: one that hangs must neither fill a pool nor keep the process from exiting."""
    done = Future[T]()

    def run() -> None:
        if done.set_running_or_notify_cancel():
            try:
                done.set_result(function())
            except (SystemExit, StopIteration) as error:
                done.set_exception(RuntimeError(f"the function raised {type(error).__name__}"))
            except BaseException as error:
                done.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return asyncio.wrap_future(done)


async def call_either(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function that may be async or blocking."""
    bound = partial(function, *args, **kwargs)
    result = bound() if inspect.iscoroutinefunction(function) else await in_thread(bound)
    return await result if inspect.isawaitable(result) else result
