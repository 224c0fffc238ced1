"""Checks content against a queue's JSON Schema. jsonschema is slow to import, so it loads on first use."""

import math
from functools import lru_cache
from typing import Any

from msgspec import Raw

from prefect_queue.core.content import decode, encode, encode_json
from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.options import Kind


class Schema(Kind):
    """The kind of the setting: a JSON Schema, or a pydantic model to take one from."""

    expected = "a JSON Schema or a pydantic model"
    metavar = "SCHEMA"

    def check(self, value: Any) -> dict[str, Any]:
        from jsonschema import SchemaError

        try:
            schema = value.model_json_schema() if hasattr(value, "model_json_schema") else value
        except Exception:
            raise InvalidInput("that model has a field for which there is no JSON Schema.") from None
        if not isinstance(schema, dict):
            raise ValueError
        try:
            _validator(bytes(encode_json(schema, "it")))
            _check_usable(schema)
        except SchemaError as error:
            place = ".".join(map(str, error.absolute_path)) or "its top level"
            raise InvalidInput(f"it is not a valid JSON Schema. Look at {place}.") from None
        except RecursionError:
            raise InvalidInput("it is nested too deeply, or a $ref leads only to itself.") from None
        return schema

    def show(self, value: Any) -> str:
        fields = ", ".join(value.get("properties", {}))
        return f"for {fields[:150]}" if fields else "set"


def _check_usable(schema: dict[str, Any]) -> None:
    """A valid schema can still refuse every item, which its author should learn now and not from a dispatch."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012, specification_with

    specification = specification_with(schema.get("$schema", ""), default=DRAFT202012)
    root = specification.create_resource(schema)
    top = Registry().resolver_with_root(root)
    unseen, seen = [(root, top)], set[int]()
    while unseen:
        part, resolver = unseen.pop()
        if not isinstance(part.contents, dict) or id(part.contents) in seen:
            continue
        seen.add(id(part.contents))
        unseen += [(inner, resolver.in_subresource(inner)) for inner in part.subresources()]
        for target in filter(None, map(part.contents.get, ("$ref", "$dynamicRef"))):
            try:
                found = resolver.lookup(target)
            except (Unresolvable, ValueError, TypeError):
                found = None
            if not (found and isinstance(found.contents, dict | bool)):
                raise InvalidInput(f"its $ref {target[:100]!r} leads to no schema within it.")
            unseen.append((specification.create_resource(found.contents), found.resolver))
    if _refuses_every_object(schema, top):
        raise InvalidInput("no JSON object fits it, and an item's content is always one.")


def _refuses_every_object(schema: Any, resolver: Any) -> bool:
    """True only when that is certain."""
    if not isinstance(schema, dict):
        return schema is False
    target = resolver.lookup(schema["$ref"]) if "$ref" in schema else None
    if _own_keywords_refuse_objects(schema):
        return True
    if target is not None and _refuses_every_object(target.contents, target.resolver):
        return True
    if any(_refuses_every_object(part, resolver) for part in schema.get("allOf", ())):
        return True
    choices = [schema[keyword] for keyword in ("anyOf", "oneOf") if keyword in schema]
    return any(all(_refuses_every_object(part, resolver) for part in parts) for parts in choices)


def _own_keywords_refuse_objects(schema: dict[str, Any]) -> bool:
    types = schema.get("type", "object")
    if "object" not in ([types] if isinstance(types, str) else types):
        return True
    values = [schema["const"]] if "const" in schema else schema.get("enum", [{}])
    if not any(isinstance(value, dict) for value in values):
        return True
    if schema.get("not") in (True, {}, {"type": "object"}):
        return True
    required = schema["required"] if isinstance(schema.get("required"), list) else []
    fields = schema.get("properties", {})
    others = True if "patternProperties" in schema else schema.get("additionalProperties")
    forbids_a_required_field = any(fields.get(name, others) is False for name in required)
    return forbids_a_required_field or bool(
        max(len(required), schema.get("minProperties", 0)) > schema.get("maxProperties", math.inf)
    )


def require_fit(schema: dict[str, Any], content: dict[str, Any], start: str = "") -> None:
    """The error begins with `start`, and names fields and rules but no values."""
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    try:
        error = best_match(_validator(encode(schema)).iter_errors(content))
    except (Unresolvable, RecursionError):
        raise InvalidInput(
            f"{start}the queue's schema has a $ref that does not resolve within the schema itself."
        ) from None
    except Exception as failure:  # jsonschema lets anything out, and its messages can quote the content.
        raise InvalidInput(
            f"{start}the queue's schema could not be applied ({type(failure).__name__}); "
            "look for a $ref to something that is not a schema, or a number too large to check."
        ) from None
    if error is not None:
        field = ".".join(map(str, error.absolute_path)) or None
        names_fields = error.validator in ("required", "additionalProperties")
        rule = (
            f": {error.message}"
            if names_fields
            else f", which expects {error.validator} {error.validator_value!r}"
        )
        raise InvalidInput(
            f"{start}{field or 'the content'} does not fit the queue's schema{rule}.", field=field
        )


@lru_cache(maxsize=64)
def _validator(encoded_schema: bytes) -> Any:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    schema = decode(encoded_schema)
    Draft202012Validator.check_schema({"$schema": schema.get("$schema", "")})
    kind = validators.validator_for(schema, default=Draft202012Validator)
    kind.check_schema(schema)
    # With an empty registry, a $ref is never fetched from the network.
    return kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)


def require_item_fit(schema: dict[str, Any], content: Raw, reference: object) -> None:
    require_fit(schema, decode(content), f"{reference or 'Refused'}: ")
