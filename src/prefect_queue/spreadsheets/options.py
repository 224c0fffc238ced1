"""How to read a sheet: the one list of options that Python, the flow, the CLI and the console share."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.names import Area

TYPES = ("text", "number", "integer", "decimal", "date", "datetime", "boolean")
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class Field(NamedTuple):
    """One entry of an item's content, and the column that it comes from."""

    name: str
    column: str
    type: str | None


def _option(help_text: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": help_text})


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a sheet. Whatever is left out is found from the file, or asked for when it is ambiguous.

    Example:
        ReadOptions(reference="numero", fields={"facturaId": "numero:text", "monto": "monto:number"})
    """

    reference: str | None = _option("The column that identifies a row, or a template: {numero}-{linea}.")
    fields: list[str] | dict[str, str] = field(
        default_factory=list,
        metadata={"help": f"The content's fields; by default, every column. Types: {', '.join(TYPES)}."},
    )
    sheet: str | None = _option("The sheet's name, or its position from 1.")
    range: str | None = _option("Where the table is, header included: A5:F15, A5:F or A5.")
    header: bool = _option("Whether the table has a header. Without one, columns are named A, B, C.", True)
    encoding: str | None = _option("The encoding of a CSV file that is not UTF-8, such as cp1252.")
    separator: str | None = _option("What separates the fields of a CSV file.")
    decimal: Literal[".", ","] | None = _option("The decimal mark of numbers written as text.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = _option("The order of dates written as text.")
    hidden: Literal["include", "skip"] | None = _option("What to do with hidden and filtered-out rows.")
    priority: str | None = _option("The column that holds each item's priority.")
    deadline: str | None = _option("The column that holds each item's deadline.")
    defer_until: str | None = _option("The column that holds the time before which an item must wait.")
    skip_bad_rows: bool = _option("Add the good rows even though some are bad.", False)
    again: bool = _option("Queue rows that have no reference anew, though they were queued before.", False)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise SpreadsheetError(f"{name} must be {' or '.join(map(repr, choices))}.", name)
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise SpreadsheetError("The separator must be one character, such as ; or a tab.", "separator")
        self.area()
        self.parsed_fields()

    def area(self) -> Area | None:
        return Area.parse(self.range) if self.range else None

    def parsed_fields(self) -> list[Field]:
        if isinstance(self.fields, Mapping):
            fields = [_parse_field(name, source) for name, source in self.fields.items()]
        else:
            specs = [self.fields] if isinstance(self.fields, str) else self.fields
            fields = [
                _parse_field(*spec.split("=", 1)) if "=" in spec else _parse_field(None, spec)
                for spec in specs
            ]
        names = [entry.name for entry in fields]
        if len(set(names)) < len(names):
            raise SpreadsheetError(f"The field {max(names, key=names.count)!r} is given twice.", "fields")
        return fields

    def reference_columns(self) -> list[str]:
        return (PLACEHOLDER.findall(self.reference) or [self.reference]) if self.reference else []

    def named_columns(self) -> list[str]:
        """Every column that the table must have."""
        others = [self.priority, self.deadline, self.defer_until]
        return [*self.reference_columns(), *(f.column for f in self.parsed_fields()), *filter(None, others)]

    def to_json(self) -> dict[str, Any]:
        """The options that differ from the defaults."""
        defaults = dataclasses.asdict(ReadOptions())
        return {name: value for name, value in dataclasses.asdict(self).items() if value != defaults[name]}

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "ReadOptions":
        known = [option.name for option in dataclasses.fields(cls)]
        if unknown := values.keys() - known:
            raise SpreadsheetError(
                f"There is no option {min(unknown)!r}. The options are {', '.join(known)}."
            )
        try:
            return msgspec.convert(dict(values), cls)
        except msgspec.ValidationError as error:
            if isinstance(error.__cause__, SpreadsheetError):
                raise error.__cause__ from None
            raise SpreadsheetError(f"An option is wrong: {error}.") from None


HELP = {option.name: option.metadata["help"] for option in dataclasses.fields(ReadOptions)}
_CHOICES = {"decimal": (".", ","), "date_order": ("dmy", "mdy", "ymd"), "hidden": ("include", "skip")}


def _parse_field(name: str | None, source: str) -> Field:
    column, _, suffix = source.rpartition(":")
    kind: str | None = suffix.strip().lower()
    if not column or kind not in TYPES:  # Headers may hold a colon.
        column, kind = source, None
    name = (column if name is None else name).strip()
    if not name or not column.strip():
        raise SpreadsheetError("A field is written NAME=COLUMN or NAME=COLUMN:TYPE.", "fields")
    return Field(name, column.strip(), kind)
