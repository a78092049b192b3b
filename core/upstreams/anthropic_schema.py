"""Rewrites a JSON Schema into the subset that Anthropic's structured output takes."""

from typing import Any, cast

from ..json import Json, encode
from .options import not_taken

_ANNOTATIONS = ("title", "description", "$defs", "definitions")
_AS_THEY_ARE = ("type", "required", "title", "description", "default", "$ref")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


def narrow(schema: Any) -> Any:
    """Objects are closed, and rules that it can't enforce move into the description."""
    if not isinstance(schema, dict):
        return {} if schema is True else schema
    words = cast(Json, schema)
    narrowed: Json = {}
    described: Json = {}
    # It takes a choice only with nothing but annotations beside it, so one of the two is described.
    choice = None if "properties" in words else next((w for w in ("anyOf", "oneOf") if w in words), None)
    for word, value in words.items():
        if word == choice and isinstance(value, list):
            narrowed["anyOf"] = [narrow(each) for each in cast(list[Any], value)]
        elif word == "$schema" or (word == "additionalProperties" and value is False):
            continue
        elif choice and word not in _ANNOTATIONS:
            described[word] = value
        elif word in ("properties", "$defs", "definitions") and isinstance(value, dict):
            narrowed[word] = {name: narrow(each) for name, each in cast(Json, value).items()}
        elif word == "allOf" and isinstance(value, list):
            narrowed[word] = [narrow(each) for each in cast(list[Any], value)]
        elif word == "items":
            narrowed[word] = narrow(value)
        elif _is_taken(word, value):
            narrowed[word] = value
        else:
            described[word] = value
    kind: Any = narrowed.get("type")
    if kind == "object" or (isinstance(kind, list) and "object" in kind) or "properties" in narrowed:
        if not narrowed.get("properties") and described.keys() & {
            "additionalProperties",
            "patternProperties",
        }:
            raise not_taken("a schema with an object of free keys, which it would always leave empty")
        narrowed["additionalProperties"] = False
    if described:
        narrowed["description"] = f"{narrowed.get('description', '')}\n\n{encode(described).decode()}".strip()
    return narrowed


def _is_taken(word: str, value: Any) -> bool:
    match word:
        case "enum" if isinstance(value, list):
            return all(_is_taken("const", each) for each in cast(list[Any], value))
        case "const":
            return not isinstance(value, dict | list)
        case "minItems":
            return value in (0, 1)
        case "format":
            return value in _FORMATS
        case _:
            return word in _AS_THEY_ARE
