"""The fields of our own export, with the types that they had in the queue.

A .csv export quotes every text and nothing else, so "123" is not 123. A spreadsheet that saves it again drops
those quotes, and may respell its numbers and dates.
"""

import csv
import os
import re
from collections.abc import Iterator
from pathlib import Path

from prefect_queue.core.messages import Mention, Message
from prefect_queue.spreadsheets.faults import either
from prefect_queue.spreadsheets.formats import Source
from prefect_queue.spreadsheets.grid import EXACT_DIGITS, Broken, Cell
from prefect_queue.spreadsheets.table import Column, Table
from prefect_queue.spreadsheets.values.cells import TRUTH, as_found
from prefect_queue.spreadsheets.values.columns import ColumnReader
from prefect_queue.spreadsheets.values.dates import is_date
from prefect_queue.spreadsheets.values.numbers import is_quantity

_BOOLEANS = {"True": True, "False": False}
_WHOLE = re.compile(r"-?[0-9]+")
_OWN_NUMBER = re.compile(rf"-?(?:0|[1-9][0-9]{{0,{EXACT_DIGITS - 1}}})(?:\.0|\.[0-9]*[1-9])?")
_OWN_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:T.+)?")
_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


class ExportedValues:
    def __init__(self, source: Source, table: Table) -> None:
        self._table = table
        self._bare = _bare_fields(source) if table.all_text else []
        self.is_resaved = table.all_text and not self._bare

    def read(self, reader: ColumnReader, column: Column, kind: str | None) -> list[Cell]:
        if kind != "any" or not self._table.all_text:
            return _as_kind(reader, column, kind)
        if self.is_resaved:
            return [_unquoted(cell) if _is_own_form(cell) else as_found(cell) for cell in column.cells]
        return [
            _unquoted(cell) if type(cell) is str and self._bare[row - 1][column.number - 1] else cell
            for row, cell in zip(self._table.rows, column.cells, strict=True)
        ]

    def doubts(self, column: Column, kind: str | None) -> Iterator[tuple[int, Message]]:
        """The index of each cell that may be a text or a respelled value, and what to ask about it."""
        for index, cell in enumerate(column.cells if self.is_resaved and kind == "any" else ()):
            if type(cell) is str and not _is_own_form(cell) and (other := _other_kind(cell)):
                answers = either("types", [f"{column.name}=text"], [f"{column.name}={other}"])
                problem = f"has a value in {column.name} that may be text, or respelled since the export"
                yield index, Message(problem, "; say which with ", answers)


def _bare_fields(source: Source) -> list[bytes]:
    """For each row, which of its fields have no quotes. Empty unless the file is quoted as an export is."""
    if not isinstance(source, str | os.PathLike):
        return []
    try:
        with Path(source).expanduser().open(encoding="utf-8-sig", newline="") as file:
            # This reader takes every bare field for a number, and refuses one that is not.
            lines = (line.replace("True", "1").replace("False", "0") for line in file)
            rows = csv.reader(lines, quoting=csv.QUOTE_NONNUMERIC, strict=True, skipinitialspace=True)
            bare = [bytes(not isinstance(field, str) for field in row) for row in rows]
    except (ValueError, csv.Error):
        return []
    return bare if any(map(any, bare)) else []  # Some programs quote everything, even the attempts.


def _is_own_form(cell: Cell) -> bool:
    """Whether it is a number or a boolean as an export writes one, and as no spreadsheet writes another."""
    if type(cell) is not str:
        return False
    return cell in _BOOLEANS or bool(_OWN_NUMBER.fullmatch(cell) and not _LIKE_THOUSANDS.fullmatch(cell))


def _unquoted(text: str) -> Cell:
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    return int(text) if _WHOLE.fullmatch(text) else float(text)


def _other_kind(text: str) -> str | None:
    if text.lower() in TRUTH:
        return "boolean"
    if is_quantity(text):
        return "number"
    return "moment" if not _OWN_DATE.fullmatch(text) and is_date(text) else None


def _as_kind(reader: ColumnReader, column: Column, kind: str | None) -> list[Cell]:
    """Our export writes numbers with a point, so another item's text, such as 12,50, proves nothing of them."""
    values = list(reader.read(column, kind))
    as_text = Mention("types", [f"{column.name}=text"])
    problem = Message("may be a decimal, but would be read as thousands; keep it as it is with ", as_text)
    for index, (cell, value) in enumerate(zip(column.cells, values, strict=True)):
        if type(cell) is str and _LIKE_THOUSANDS.fullmatch(cell) and value == int(cell.replace(".", "")):
            values[index] = Broken(problem, cell)
    return values
