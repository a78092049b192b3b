"""The helper process behind `checks.py`: a line of jobs in, the first fault or null out."""

import signal
import sys
from functools import lru_cache
from typing import Any, cast

import jsonschema_rs
import msgspec

_MOST_BACKTRACKS = 100_000
_MOST_MEMORY_BYTES = 2**31
_MOST_FAULT_CHARACTERS = 600
_Line = tuple[float, int, list[tuple[str, msgspec.Raw, str | None]]]


def _pointer(path: list[str | int]) -> str:
    return "#" + "".join(f"/{step}" for step in path)


def _vet_shape(schema: object, most_levels: int) -> None:
    level = [schema]
    for _ in range(most_levels + 1):
        below: list[object] = []
        containers = [node for node in level if type(node) in (dict, list)]
        if not containers:
            return
        for node in cast(list[dict[str, object] | list[object]], containers):
            if isinstance(node, list):
                below += node
                continue
            below += node.values()
            # The library refuses every other outside address, but has these built in.
            if any("//json-schema.org/" in str(node.get(word))[:32] for word in ("$ref", "$dynamicRef")):
                raise ValueError("a `$ref` leaves the document")
        level = below
    raise ValueError(f"it has more than {most_levels} levels")


@lru_cache(maxsize=128)
def _validator(schema_json: bytes, most_levels: int) -> jsonschema_rs.Validator:
    schema: Any = msgspec.json.decode(schema_json)
    _vet_shape(schema, most_levels)
    # The linear-time engine refuses the look-aheads that Zod writes.
    patterns = jsonschema_rs.FancyRegexOptions(backtrack_limit=_MOST_BACKTRACKS)
    return jsonschema_rs.validator_for(schema, offline=True, validate_formats=False, pattern_options=patterns)


def _fault(schema_json: bytes, text: str | None, most_levels: int) -> str | None:
    try:
        validator = _validator(schema_json, most_levels)
    except jsonschema_rs.ValidationError as error:
        return f"is not a usable JSON Schema at {_pointer(error.instance_path)}: {error.message}"
    except (ValueError, RecursionError) as error:
        return f"is not a usable JSON Schema: {error}"
    if text is None:
        return None
    try:
        validator.validate(msgspec.json.decode(text))
    except jsonschema_rs.ValidationError as error:
        keyword = error.schema_path[-1] if error.schema_path else "false"
        return f"does not match the schema's `{keyword}` at {_pointer(error.schema_path)}."
    except (ValueError, RecursionError):
        return "is not valid JSON."
    return None


def _answer(line: bytes) -> str | None:
    seconds, most_levels, jobs = msgspec.json.decode(line, type=_Line)
    if sys.platform != "win32":  # In case the server dies before it can stop an endless check.
        signal.alarm(int(seconds) + 2)
    try:
        for what, schema, text in jobs:
            if fault := _fault(bytes(schema), text, most_levels):
                return f"{what} {fault}"[:_MOST_FAULT_CHARACTERS]
        return None
    finally:
        if sys.platform != "win32":
            signal.alarm(0)


def main() -> None:
    # A signal to the whole process group must not fail the calls that are still finishing.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY_BYTES, _MOST_MEMORY_BYTES))
    print("ready", flush=True)
    for line in sys.stdin.buffer:
        sys.stdout.buffer.write(msgspec.json.encode(_answer(line)) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
