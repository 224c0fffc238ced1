"""The OpenAPI document, made from the operations' own types."""

import inspect
from typing import Any

import msgspec

from prefect_queue.core.access import Role
from prefect_queue.core.filters import Selection
from prefect_queue.core.limits import MAX_REQUEST_BYTES, MIB
from prefect_queue.core.operations import OPERATIONS, Operation
from prefect_queue.core.options import options_of
from prefect_queue.core.settings import QueueSettings
from prefect_queue.store.refusals import STATUSES, Refusal

Json = dict[str, Any]

_DESCRIPTION = """\
Every operation is a POST of a JSON object. Give each call a new random `request_id`, and the same one
when you repeat it after a 503 or a lost reply: it then counts once. A moment is a time with its zone,
or a number of seconds from now."""


def openapi_document() -> Json:
    kinds = list(OPERATIONS.values())
    (refusal, _, *schemas), components = msgspec.json.schema_components(
        [Refusal, QueueSettings, *kinds, *(kind.result_type() for kind in kinds)],
        ref_template="#/components/schemas/{name}",
    )
    _describe_settings(components)
    errors = _error_responses(refusal)
    links = {code: {"$ref": f"#/components/responses/{code}"} for code in errors}
    paths = {
        f"/v1/{kind.route_name()}": {"post": _describe(kind, request, result, links)}
        for kind, request, result in zip(kinds, schemas[: len(kinds)], schemas[len(kinds) :], strict=True)
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "prefect-queue", "version": "1", "description": _DESCRIPTION},
        "security": [{"token": []}],
        "paths": paths | _monitoring_paths(links),
        "components": {
            "schemas": components,
            "responses": errors,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(kind: type[Operation[Any]], request: Json, result: Json, errors: Json) -> Json:
    roles = [role.value for role in Role if role in kind.roles]
    return {
        "operationId": kind.route_name(),
        "description": f"{inspect.getdoc(kind)}\n\nRoles: {', '.join(roles)}.",
        "x-roles": roles,
        "requestBody": {"required": bool(_required_fields(kind)), **_content(request)},
        "responses": {"200": {"description": "Done, and on disk.", **_content(result)}, **errors},
    }


def _required_fields(kind: type[Operation[Any]]) -> list[str]:
    return [field.name for field in msgspec.structs.fields(kind) if field.required]


def _describe_settings(components: Json) -> None:
    """Requests carry settings as a plain mapping, so that one left out differs from one at its default."""
    for declaring in (QueueSettings, Selection):
        for name, option in options_of(declaring).items():
            components[declaring.__name__]["properties"][name]["description"] = option.help
    for name in ("CreateQueue", "ConfigureQueue"):
        components[name]["properties"]["settings"] = {"$ref": "#/components/schemas/QueueSettings"}


def _error_responses(refusal: Json) -> Json:
    meanings = {413: f"InvalidInput: the body is larger than {MAX_REQUEST_BYTES // MIB} MiB"}
    for code in STATUSES.values():
        meanings[code] = " or ".join(kind.__name__ for kind in STATUSES if STATUSES[kind] == code)
    return {str(code): {"description": meanings[code], **_content(refusal)} for code in sorted(meanings)}


def _monitoring_paths(errors: Json) -> Json:
    health = {"type": "object", "properties": {"status": {"const": "ok"}}, "required": ["status"]}
    metrics = _content({"type": "string"}, "text/plain")
    return {
        "/health": {
            "get": {
                "operationId": "health",
                "description": "Whether this instance can read and write its database.",
                "security": [],
                "responses": {"200": {"description": "It can.", **_content(health)}, "503": errors["503"]},
            }
        },
        "/metrics": {
            "get": {
                "operationId": "metrics",
                "description": "Prometheus metrics for the queues that the token covers.",
                "responses": {"200": {"description": "The metrics.", **metrics}}
                | {code: errors[code] for code in ("401", "500", "503")},
            }
        },
    }


def _content(schema: Json, media_type: str = "application/json") -> Json:
    return {"content": {media_type: {"schema": schema}}}
