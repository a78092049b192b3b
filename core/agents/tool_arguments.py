"""A function's parameters as a JSON Schema, and a model's arguments in those parameters' types."""

import inspect
import sys
import typing
from collections.abc import Callable
from inspect import Parameter
from typing import Any

import msgspec

from ..json import Json, encode

Bind = Callable[[Json], Json]
"""Raises `msgspec.ValidationError`."""


def describe_arguments(function: Callable[..., Any]) -> tuple[Json, Bind]:
    inner = inspect.unwrap(getattr(function, "func", function))  # A `partial` has no hints of its own.
    hinted = inner if inspect.isroutine(inner) else type(inner).__call__
    hints = typing.get_type_hints(hinted, include_extras=True)
    parameters = [
        parameter.replace(annotation=hints.get(name, Any), kind=Parameter.KEYWORD_ONLY)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    ]
    if any(_is_pydantic(each.annotation) or _is_pydantic(each.default) for each in parameters):
        return _by_pydantic(parameters)
    try:
        return _by_msgspec(parameters)
    except TypeError:
        if "pydantic" not in sys.modules:
            raise
        return _by_pydantic(parameters)  # A model may lie in a field of a dataclass.


def _is_pydantic(hint: object) -> bool:
    """A model, a `Field`, or a type that has one inside."""
    return (
        hasattr(hint, "__get_pydantic_core_schema__")
        or hasattr(hint, "__pydantic_validator__")
        or type(hint).__module__.startswith("pydantic.")
        or any(map(_is_pydantic, typing.get_args(hint)))
    )


def _by_msgspec(parameters: list[Parameter]) -> tuple[Json, Bind]:
    fields: list[Any] = [
        (each.name, each.annotation, *(() if each.default is each.empty else (msgspec.UNSET,)))
        for each in parameters
    ]
    kind = msgspec.defstruct("ToolArguments", fields, kw_only=True, forbid_unknown_fields=True)
    definitions: Json = msgspec.json.schema(kind)["$defs"]
    schema: Json = definitions.pop(kind.__name__)
    del schema["title"]

    def bind(arguments: Json) -> Json:
        typed = msgspec.structs.asdict(msgspec.convert(arguments, kind, strict=False))
        return {name: typed[name] for name in arguments}

    return schema | ({"$defs": definitions} if definitions else {}), bind


def _by_pydantic(parameters: list[Parameter]) -> tuple[Json, Bind]:
    import pydantic  # Not a dependency: the app that wrote these hints has it.

    def collect(**arguments: Any) -> Json:
        return arguments

    # Pydantic validates a function's arguments by calling it, so it gets a stand-in.
    vars(collect)["__signature__"] = inspect.Signature(parameters)
    collect.__annotations__ = {each.name: each.annotation for each in parameters}
    try:
        adapter = pydantic.TypeAdapter[Json](typing.cast(Any, collect))
        schema = adapter.json_schema()
    except pydantic.PydanticUserError as error:
        raise TypeError(error.message) from None

    def bind(arguments: Json) -> Json:
        try:
            return adapter.validate_json(encode(arguments))
        except pydantic.ValidationError as error:
            faults = (f"{each['msg']} - at `{'.'.join(map(str, each['loc']))}`" for each in error.errors())
            raise msgspec.ValidationError("; ".join(faults)) from None

    return schema, bind
