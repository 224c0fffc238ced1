"""Python source for a spreadsheet's columns. A file's own text enters it only through `_literal`."""

import re
import unicodedata
from collections.abc import Iterator
from keyword import iskeyword
from typing import Any, NamedTuple

from pydantic import BaseModel

from prefect_queue.spreadsheets.field_map import Mapped
from prefect_queue.spreadsheets.grid import Broken
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.options import LINES, ReadOptions
from prefect_queue.spreadsheets.values.usual_type import names_amounts

# Each type of cell, with its annotation and a made-up value. Whole amounts may have cents in the next file.
_TYPES: dict[str, tuple[str, object]] = {
    "text": ("str", "text"),
    "link": ("str", "https://example.com"),
    "number": ("Decimal", 1),
    "decimal": ("Decimal", "1"),
    "integer": ("int", 1),
    "boolean": ("bool", True),
    "date": ("datetime.date", "2026-01-31"),
    "moment": ("datetime.date", "2026-01-31"),
    "datetime": ("datetime.datetime", "2026-01-31T09:00:00"),
    "any": ("Any", "text"),
}
_IMPORTS = {
    "datetime": "import datetime",
    "Decimal": "from decimal import Decimal",
    "Any": "from typing import Any",
}
_TAKEN = {*dir(BaseModel), *_IMPORTS, "str", "int", "bool", "list", "Line", "Config"}
_LONGEST_NAME = 60
_ISO_MOMENT = re.compile(r"[12]\d{3}-[01]\d-[0-3]\d(T.+)?")


class _Field(NamedTuple):
    name: str
    column: str
    kind: str
    has_blanks: bool
    is_line: bool
    is_chosen: bool
    """The user gave its type."""


def source_parts(mapped: Mapped, options: ReadOptions) -> dict[str, str]:
    """What the starter's files leave open. `options` are those that hold for every file."""
    fields = list(_fields(mapped, options))
    own, lines = [f for f in fields if not f.is_line], [f for f in fields if f.is_line]
    used = {_TYPES[field.kind][0].partition(".")[0] for field in fields}
    imports = "\n".join(line for name, line in _IMPORTS.items() if name in used)
    models = [_model("Row", own)]
    example = _example(own)
    if lines:
        models = [_model("Line", lines), f"{models[0]}\n    {LINES}: list[Line]"]
        example[LINES] = [_example(lines)]
    given = {name: value for name, value in options.to_json().items() if name not in ("types", "fields")}
    given |= {"lines": [field.name for field in lines]} if lines else {}
    # Only a number that is named here may lose its leading zeros. One that was guessed makes a dispatch ask.
    if numbers := {f.column: f.kind for f in fields if f.kind == "number" and f.is_chosen}:
        given["types"] = numbers
    columns = _entries({field.name: f"{field.column}:{field.kind}" for field in fields}, indent=8)
    arguments = [f"    {name}={_literal(value)}," for name, value in given.items()]
    return {
        "imports": imports and f"{imports}\n\n",
        "models": "\n\n\n".join(models),
        "options": "\n".join([*arguments, "    fields={", columns, "    },"]),
        "example": _entries(example, indent=4),
        "first_field": own[0].name if own else LINES,
    }


def _fields(mapped: Mapped, options: ReadOptions) -> Iterator[_Field]:
    named = {field.name: field.type for field in options.parsed_fields()}
    typed = set(map(fold, options.parsed_types()))
    taken = {LINES} if mapped.line_fields else set()
    for key, column in mapped.field_columns.items():
        values = [value for value in mapped.content[key] if type(value) is not Broken]
        kind = named.get(key) or mapped.reader.types.get(column.name, "text")
        is_chosen = bool(named.get(key) or typed & {fold(key), fold(column.name)})
        if kind == "any" and not is_chosen:
            kind = _closest_type(column.name, values)
        if kind == "moment" and any("T" in str(value) for value in values):
            kind = "datetime"
        is_line = key in mapped.line_fields
        has_blanks = not values or None in values
        name = _identifier(key if key in named else key.lower(), taken)
        yield _Field(name, column.name, kind, has_blanks, is_line, is_chosen)


def _closest_type(header: str, values: list[Any]) -> str:
    """For a column that the reader lets hold anything, as it does those of a reference."""
    present = [value for value in values if value is not None]
    if present and all(type(value) is str and _ISO_MOMENT.fullmatch(value) for value in present):
        return "moment"
    if present and names_amounts(header) and all(type(value) in (int, float) for value in present):
        return "number"
    return "text"  # Codes, which may gain a letter or a leading zero.


def _identifier(text: str, taken: set[str]) -> str:
    """A field's name. No two differ only by case or underscores, which a model's reader ignores."""
    if not (text.isascii() and text.isidentifier()):
        # Accents go from Latin letters only. Python itself reads a name in the form NFKC.
        text = "".join(fold(c) if fold(c).isascii() and c.isalpha() else c for c in text.lower())
        text = unicodedata.normalize("NFKC", text)
    words = "".join(c if f"a{c}".isidentifier() else " " for c in text).replace("_", " ").split()
    name = "_".join(words)[:_LONGEST_NAME].rstrip("_")
    if not name.isidentifier() or name.startswith("model_"):
        name = f"column_{name}".rstrip("_")
    unique, number = f"{name}_" if iskeyword(name) or name in _TAKEN else name, 1
    while (plain := re.sub(r"[\W_]", "", fold(unique))) in taken:
        number += 1
        unique = f"{name}_{number}"
    taken.add(plain)
    return unique


def _model(name: str, fields: list[_Field]) -> str:
    lines = [f"    {f.name}: {_TYPES[f.kind][0]}{' | None' if f.has_blanks else ''}" for f in fields]
    return "\n".join([f"class {name}(BaseModel):", *lines])


def _example(fields: list[_Field]) -> dict[str, Any]:
    return {field.name: _TYPES[field.kind][1] for field in fields}


def _entries(values: dict[str, Any], indent: int) -> str:
    return "\n".join(f"{' ' * indent}{_literal(key)}: {_literal(value)}," for key, value in values.items())


def _literal(value: object) -> str:
    """`repr`, with the double quotes that formatters prefer."""
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_literal(key)}: {_literal(entry)}' for key, entry in value.items())}}}"
    if isinstance(value, str):
        text = repr(str(value))
        return text if '"' in value else f'"{text[1:-1]}"'
    return repr(value)
