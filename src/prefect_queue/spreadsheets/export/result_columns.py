"""The columns that go beside a table: what they are called, and what each row has in them."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, count
from typing import Any, NamedTuple

from prefect_queue.spreadsheets.export.records import Fields, all_but, column_of
from prefect_queue.spreadsheets.export.xlsx.cells import DECIMALS, STATUSES, ColumnKind, are_decimals
from prefect_queue.spreadsheets.export.xlsx.styles import SECONDS
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.options import ReadOptions
from prefect_queue.spreadsheets.result_names import DURATION, OUTCOME, role_of
from prefect_queue.spreadsheets.table import Table

_OUTPUT, _OTHER_OUTPUT = "output", "other output"
_KINDS = {"status": STATUSES, DURATION: ColumnKind(SECONDS)}
_LONGEST_NAME = 240  # An Excel table allows 255 characters.


class Result(NamedTuple):
    """What one row is told."""

    status: str | None = None
    attempts: int | None = None
    error: str | None = None
    duration: float | None = None
    output: dict[str, Any] | None = None


class Columns(NamedTuple):
    header: list[str]
    values: list[list[Any]]
    kinds: list[ColumnKind]


@dataclass
class Results:
    """A table of the source, how it was read, and a result for each of its rows."""

    table: Table
    options: ReadOptions
    rows: list[Result]
    has_reference: bool
    outdated: set[int]
    """The sheet's other rows that have a result from an earlier export."""

    def beside(self, taken: Iterable[str]) -> Columns:
        """New columns, whose names are not among those `taken`."""
        return self._columns([*OUTCOME, DURATION, *(self._outputs() or [_OUTPUT])], taken)

    def over(self, earlier: list[str], taken: Iterable[str], room: int) -> Columns:
        """The columns of an earlier write-back, and up to `room` more. They stay put, for formulas' sake."""
        outputs = {_heading(key): key for key in self._outputs()}
        names = [name.removeprefix("queue ") for name in earlier]
        keys = [outputs.get(name, name if "." in name else role_of(name)) for name in names]
        new = [key for key in outputs.values() if key not in keys]
        if new and _OUTPUT in keys and _OUTPUT not in outputs:  # It only kept the place.
            keys[keys.index(_OUTPUT)] = new.pop(0)
        if len(new) > room:
            keys += new[:room]
            keys[max(place for place, key in enumerate(keys) if key != DURATION)] = _OTHER_OUTPUT
        else:
            has_room_for_duration = DURATION not in keys and len(new) < room
            keys += [*new, DURATION] if has_room_for_duration else new
        return self._columns(keys, taken)

    def _outputs(self) -> list[str]:
        fields = Fields(_OTHER_OUTPUT)
        for row in self.rows:
            if row.output:
                fields.include(row.output)
        return fields.names()

    def _columns(self, keys: list[str], taken: Iterable[str]) -> Columns:
        nothing: dict[str, Any] = {}
        outputs = [row.output or nothing for row in self.rows]

        def values(key: str) -> list[Any]:
            if key in (*OUTCOME, DURATION):
                return [getattr(row, key) for row in self.rows]
            return all_but(outputs, keys) if key == _OTHER_OUTPUT else column_of(outputs, key)

        columns = list(map(values, keys))
        kinds = [
            DECIMALS if key not in OUTCOME and are_decimals(key, column) else _KINDS.get(key, ColumnKind())
            for key, column in zip(keys, columns, strict=True)
        ]
        return Columns(_unique(map(_heading, keys), taken), columns, kinds)


def _heading(key: str) -> str:
    """On one line and not too long, as an Excel table needs it."""
    return " ".join("".join(c if c.isprintable() else " " for c in key[:_LONGEST_NAME]).split())


def _unique(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """Excel refuses a table with two columns of one name, whatever their case."""
    used, header = set(map(fold, taken)), []
    for name in names:
        choices = chain([name, f"queue {name}"], (f"queue {name}_{number}" for number in count(2)))
        header.append(next(choice for choice in choices if fold(choice) not in used))
        used.add(fold(header[-1]))
    return header
