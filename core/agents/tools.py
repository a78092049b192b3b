"""Python functions as an agent's tools, and finding them by name."""

import importlib
import inspect
import re
import typing
from collections.abc import Callable
from functools import lru_cache
from importlib.metadata import entry_points
from typing import Any, TypeVar, overload

import msgspec

from ..chat import Tool
from ..errors import invalid
from ..json import Json
from ..names import quote
from .search import make_internet_search

F = TypeVar("F", bound=Callable[..., Any])
_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_PRAISONAI_MODULES = ("praisonaiagents.tools", "praisonai_tools")


class FunctionTool:
    def __init__(self, name: str, function: Callable[..., Any], description: str | None = None) -> None:
        if not _TOOL_NAME.fullmatch(name):
            raise ValueError(f"a tool's name is 1 to 64 letters, digits, `_` or `-`, and {name!r} is not")
        self.function = function
        try:
            self._arguments = _arguments_type(function)
            schema = msgspec.json.schema(self._arguments)
        except (TypeError, NameError) as error:
            raise TypeError(
                f"the type hints of the tool {name!r} can't be written as JSON: {error}"
            ) from None
        definitions: Json = schema["$defs"]
        parameters: Json = definitions.pop(self._arguments.__name__)
        del parameters["title"]
        parameters |= {"$defs": definitions} if definitions else {}
        self.offer = Tool(name, parameters, description or inspect.getdoc(function))

    def bind(self, arguments: Json) -> Json:
        """The arguments in the function's own types. Raises `msgspec.ValidationError`."""
        typed = msgspec.structs.asdict(msgspec.convert(arguments, self._arguments, strict=False))
        return {name: typed[name] for name in arguments}


def _arguments_type(function: Callable[..., Any]) -> type[msgspec.Struct]:
    inner = inspect.unwrap(getattr(function, "func", function))  # A `partial` has no hints of its own.
    hinted = inner if inspect.isroutine(inner) else type(inner).__call__
    hints = typing.get_type_hints(hinted, include_extras=True)
    fields: list[Any] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        optional = () if parameter.default is parameter.empty else (msgspec.UNSET,)
        fields.append((name, hints.get(name, Any), *optional))
    return msgspec.defstruct("ToolArguments", fields, kw_only=True, forbid_unknown_fields=True)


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
