"""Checks content against a queue's JSON Schema. jsonschema is slow to import, so it loads on first use."""

from functools import lru_cache
from typing import Any

from prefect_queue.core.content import decode, encode
from prefect_queue.core.errors import InvalidInput


def check_schema(schema: dict[str, Any]) -> None:
    from jsonschema import SchemaError

    try:
        _validator(encode(schema))
    except SchemaError as error:
        raise InvalidInput(f"The schema is not a valid JSON Schema: {error.message}.") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise InvalidInput(f"The schema is not a valid JSON Schema: {error}.") from None


def misfit(schema: dict[str, Any], content: dict[str, Any]) -> str | None:
    """Why the content does not fit, naming fields and rules but no values; None when it fits."""
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    try:
        error = best_match(_validator(encode(schema)).iter_errors(content))
    except (Unresolvable, RecursionError):
        return "the queue's schema has a $ref that does not resolve within the schema itself"
    except Exception as failure:  # jsonschema lets anything out, and its messages can quote the content.
        return (
            f"the queue's schema could not be applied ({type(failure).__name__}); "
            "look for a $ref to something that is not a schema, or a number too large to check"
        )
    if error is None:
        return None
    field = ".".join(map(str, error.absolute_path)) or "the content"
    if error.validator in ("required", "additionalProperties"):
        return f"{field} does not fit the queue's schema: {error.message}"
    return (
        f"{field} does not fit the queue's schema, which expects {error.validator} {error.validator_value!r}"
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


def require_fit(schema: dict[str, Any], content: dict[str, Any], reference: object) -> None:
    if reason := misfit(schema, content):
        raise InvalidInput(f"{reference}: {reason}." if reference else f"Refused: {reason}.")
