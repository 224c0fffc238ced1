"""An item's content as a form, and back. A field that was not touched keeps its very value."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from prefect_queue.core.errors import InvalidInput
from prefect_queue.service.console.rendering import json_text
from prefect_queue.service.console.visits import Visit

KINDS = {"text": "Text", "number": "Number", "boolean": "True or false", "null": "Empty", "json": "JSON"}
MOST_ROWS = 500
"""Content with more fields than this is edited as one JSON text."""

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{2}0")


@dataclass
class Row:
    name: str
    kind: str
    text: str
    new: bool = False
    removed: bool = False
    problem: str | None = None


def rows_of(content: dict[str, Any]) -> list[Row]:
    return [Row(name, *_shown(value)) for name, value in content.items()]


def _shown(value: Any) -> tuple[str, str]:
    if value is None:
        return "null", ""
    if isinstance(value, bool | int | float):
        return "boolean" if isinstance(value, bool) else "number", json_text(value)
    # A form does not carry carriage returns or NULs faithfully, so such text is shown escaped.
    if isinstance(value, str) and not re.search("[\r\0]", value):
        return "text", value
    return "json", json_text(value, 2)


def read_rows(visit: Visit, original: dict[str, Any]) -> tuple[list[Row], dict[str, Any]]:
    """The rows as they were sent, each with any problem, and the content that they make."""
    rows, content, before = [], {}, list(original.items())
    for index in range(MOST_ROWS * 2):
        if f"kind-{index}" not in visit.form:
            if index < len(before):
                raise InvalidInput("The form is incomplete. Reload it and try again.")
            break
        new = index >= len(before)
        name = visit.text(f"name-{index}").strip() if new else before[index][0]
        row = Row(name, visit.text(f"kind-{index}"), visit.text(f"value-{index}"), new)
        row.removed = f"remove-{index}" in visit.form
        if new and (row.removed or not (row.name or row.text)):
            continue
        rows.append(row)
        try:
            if new and (not name or name in content):
                raise InvalidInput("Each field needs a name of its own.")
            if not row.removed:
                untouched = not new and (row.kind, row.text) == _shown(before[index][1])
                content[name] = before[index][1] if untouched else _value(row)
        except InvalidInput as error:
            row.problem = str(error)
    return rows, content


def _value(row: Row) -> Any:
    text = row.text.strip()
    match row.kind:
        case "text":
            return row.text
        case "number":
            return parse_number(text)
        case "boolean":
            if text.lower() not in ("true", "false"):
                raise InvalidInput("Write true or false.")
            return text.lower() == "true"
        case "null":
            if text:
                raise InvalidInput("Choose a type for this value; an empty field would lose it.")
            return None
        case _:
            return parse_json(text)


def parse_number(text: str) -> int | float:
    if not _NUMBER.fullmatch(text):
        raise InvalidInput(
            "Write a number such as 1234.56, with a decimal point and no thousands separator or leading zero."
        )
    if _LIKE_THOUSANDS.fullmatch(text):
        raise InvalidInput(f"{text} can be read two ways. Write {text.replace('.', '')} or {float(text)}.")
    number: int | float = parse_json(text)
    return number


def parse_json(text: str) -> Any:
    """JSON as it was typed: what could only be stored as something else is refused."""
    try:
        return json.loads(text, parse_float=_exact, parse_constant=_exact, object_pairs_hook=_distinct)
    except InvalidInput:
        raise
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise InvalidInput(f"This is not valid JSON: {error.msg.lower()} ({where}).") from None
    except (ValueError, ArithmeticError, RecursionError):
        raise InvalidInput("This is too long a number, or is nested too deeply.") from None


def _exact(text: str) -> float:
    number = float(text)
    if not Decimal(text).is_finite() or Decimal(repr(number)) != Decimal(text):
        raise InvalidInput(f"A number cannot hold {text[:40]} exactly. Store it as text.")
    return number


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidInput(f"The field {name[:100]!r} is given twice.")
    return fields
