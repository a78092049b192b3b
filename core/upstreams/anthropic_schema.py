"""Rewrites a JSON Schema into the subset that Anthropic's structured output takes."""

from typing import Any, cast

from ..json import Json, encode

_AS_THEY_ARE = ("type", "enum", "const", "required", "title", "description", "default", "$ref")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


def narrow(schema: Any) -> Any:
    """Objects are closed, and bounds that it can't enforce move into the description."""
    if not isinstance(schema, dict):
        return {} if schema is True else schema
    narrowed: Json = {}
    described: Json = {}
    for word, value in cast(Json, schema).items():
        if word in ("properties", "$defs", "definitions") and isinstance(value, dict):
            narrowed[word] = {name: narrow(each) for name, each in cast(Json, value).items()}
        elif word in ("anyOf", "oneOf", "allOf") and isinstance(value, list):
            narrowed["anyOf" if word == "oneOf" else word] = [narrow(each) for each in cast(list[Any], value)]
        elif word == "items":
            narrowed[word] = narrow(value)
        elif (
            word in _AS_THEY_ARE
            or (word, value) in (("minItems", 0), ("minItems", 1))
            or (word == "format" and value in _FORMATS)
        ):
            narrowed[word] = value
        elif word != "$schema" and (word, value) != ("additionalProperties", False):
            described[word] = value
    if narrowed.get("type") == "object" or "properties" in narrowed:
        narrowed["additionalProperties"] = False
    if described:
        narrowed["description"] = f"{narrowed.get('description', '')}\n\n{encode(described).decode()}".strip()
    return narrowed
