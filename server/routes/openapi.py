"""`/openapi.json`, made from the route table and the types that the routes really decode."""

from typing import Any

import msgspec

from ...core.json import Json
from ...core.version import VERSION
from .route import PLACEHOLDER, Route

_NEEDS = {"admin": "Needs an admin key.", "metrics": "Needs a metrics or admin key."}


def describe(routes: list[Route]) -> Json:
    routes = [route for route in routes if route.summary]
    kinds = {kind: None for r in routes for kind in (r.body, r.query, r.reply, r.errors.kind) if kind}
    found, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(kinds, found, strict=True))
    paths: dict[str, Json] = {}
    for route in routes:
        path = PLACEHOLDER.sub(r"{\1}", route.path)
        paths.setdefault(path, {})[route.method.lower()] = _operation(route, schemas, components)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Weirgate", "version": VERSION},
        "servers": [{"url": "./"}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schemas: dict[Any, Json], components: Json) -> Json:
    def as_json(kind: Any) -> Json:
        return {"application/json": {"schema": schemas[kind]}} if kind else {}

    text = {"type": "string"}
    parameters: list[Json] = [
        *(
            {"name": n, "in": "path", "required": True, "schema": text}
            for n, _ in PLACEHOLDER.findall(route.path)
        ),
        *({"name": name, "in": "header", "schema": text} for name in route.headers),
    ]
    if route.query:
        fields = components[schemas[route.query]["$ref"].rpartition("/")[2]]["properties"]
        parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
    content: Json = as_json(route.reply) | ({route.other_reply: Json()} if route.other_reply else {})
    operation: Json = {
        "summary": route.summary,
        "parameters": parameters,
        "security": [] if route.access == "open" else [{"key": []}],
        "responses": {
            str(route.status): {"description": "Success.", "content": content},
            "default": {"description": "An error.", "content": as_json(route.errors.kind)},
        },
    }
    if route.also_answers:
        operation["responses"][str(route.also_answers)] = {"description": "Success, with no body."}
    if route.access in _NEEDS:
        operation["description"] = _NEEDS[route.access]
    if route.body:
        operation["requestBody"] = {"required": True, "content": as_json(route.body)}
    return operation
