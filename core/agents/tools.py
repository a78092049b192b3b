"""Python functions as an agent's tools, and finding them by name."""

import importlib
import inspect
import re
from collections.abc import Callable
from functools import lru_cache
from importlib.metadata import entry_points
from typing import Any, TypeVar, overload

from ..chat import Tool
from ..errors import invalid
from ..names import quote
from .search import make_internet_search
from .tool_arguments import describe_arguments

F = TypeVar("F", bound=Callable[..., Any])
_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_PRAISONAI_MODULES = ("praisonaiagents.tools", "praisonai_tools")


class FunctionTool:
    def __init__(self, name: str, function: Callable[..., Any], description: str | None = None) -> None:
        if not _TOOL_NAME.fullmatch(name):
            raise ValueError(f"a tool's name is 1 to 64 letters, digits, `_` or `-`, and {name!r} is not")
        self.function = function
        try:
            parameters, self.bind = describe_arguments(function)
        except (TypeError, NameError) as error:
            raise TypeError(
                f"the type hints of the tool {name!r} can't be written as JSON: {error}"
            ) from None
        self.offer = Tool(name, parameters, description or inspect.getdoc(function))


_registered: dict[str, FunctionTool] = {}


@overload
def register_tool(function: F, /) -> F: ...
@overload
def register_tool(*, name: str | None = None, description: str | None = None) -> Callable[[F], F]: ...
def register_tool(function: Any = None, /, *, name: str | None = None, description: str | None = None) -> Any:
    """The type hints give its schema, and the docstring its description."""

    def register(function: F) -> F:
        tool = FunctionTool(name or function.__name__, function, description)
        _registered[tool.offer.name] = tool
        return function

    return register(function) if function else register


@lru_cache(maxsize=1024)
def _installed(name: str) -> FunctionTool | None:
    for entry in entry_points(group="weirgate.tools", name=name):
        return FunctionTool(name, entry.load())
    for module in _PRAISONAI_MODULES:
        try:
            found = getattr(importlib.import_module(module), name, None)
        except ImportError:
            continue
        if callable(found) and not inspect.isclass(found):
            return FunctionTool(name, found)
    return None


class ToolResolver:
    """First match: the app's own tools, built-ins, the entry points `weirgate.tools`, then PraisonAI's."""

    def __init__(self, search_url: str | None = None, shared: tuple[str, ...] = ()) -> None:
        self._built_in = {
            "internet_search": FunctionTool("internet_search", make_internet_search(search_url))
        }
        self._shared = shared

    def available(self) -> list[str]:
        """What an agent that is made over HTTP may name. Installed packages may hold dangerous tools."""
        return sorted({*_registered, *self._built_in, *self._shared})

    def find(self, name: str, trusted: bool = True) -> FunctionTool:
        tool = _registered.get(name) or self._built_in.get(name)
        if not tool and (trusted or name in self._shared):
            tool = _installed(name)
        if not tool:
            raise invalid(
                f"There is no tool {quote(name)}. These are available: {', '.join(self.available())}."
            )
        return tool

    def resolve(self, name: str) -> Callable[..., Any]:
        return self.find(name).function
