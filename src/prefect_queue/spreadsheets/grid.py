"""A sheet's cells in one form, whatever the file: trimmed, typed, and without its empty rows and columns."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from typing import Any

from prefect_queue.core.limits import MAX_SHEET_CELLS
from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.names import Area

Cell = Any
"""None, str, bool, int, float, Decimal, date, datetime, time, timedelta or Broken."""

Block = tuple[Sequence[int], dict[int, Sequence[Cell]]]
"""Some rows: their numbers, and their cells under each column's number."""

EXACT_DIGITS = 15
EXACT_NUMBERS = 10.0**EXACT_DIGITS

# Excel's errors as it writes them into text, in English, Spanish and a few other languages.
_ERROR_TEXT = re.compile(
    r"#(N/[ADBV]|NV|#{2,}|[¡¿]?(DIV/0|REF|VALUE|VALOR|VALEUR|WERT|BEZUG|NAME|NOMBRE|NOME?|N[UÚ]M|NULL|NULO"
    r"|SPILL|DESBORDAMIENTO|CALC|ERROR)[!?])|Err:5\d\d"
)
_KEPT_AS_TEXT = re.compile(r'="([^"]*)"')  # How exports stop Excel from dropping leading zeros.
_MOST_SEEN = 20_000
_PADDING = " \t\r\n\x00\u200b\u2060\ufeff"


@dataclass(frozen=True, slots=True)
class Broken:
    """A cell whose value cannot be known."""

    problem: str
    text: str | None = None


NO_RESULT = Broken("is a formula with no stored result; open the file in a spreadsheet program and save it")


class Padded(str):
    """A number as its zero-padding format shows it."""

    number: int


@dataclass
class Grid:
    name: str
    all_text: bool = False
    """The format has no types, so numbers and dates can only be spelled out."""
    rows: list[int] = field(default_factory=list)
    columns: dict[int, list[Cell]] = field(default_factory=dict)
    """Under each column's number, one cell for each of `rows`."""
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: list[range] = field(default_factory=list)
    totals_rows: set[int] = field(default_factory=set)
    sum_rows: set[int] = field(default_factory=set)
    head_sum_rows: set[int] = field(default_factory=set)
    links: dict[tuple[int, int], str] = field(default_factory=dict)
    sides: dict[int, dict[int, str]] = field(default_factory=dict)
    units: dict[int, dict[int, str]] = field(default_factory=dict)
    only_currency: str | None = None
    """These seven are described in `formats.layout.Layout`."""
    merged_down: list[Area] = field(default_factory=list)
    """The merged cells that cover several rows."""
    encoding: str | None = None
    """For a text file, the encoding in which it was read."""
    field_counts: list[int] = field(default_factory=list)
    """For a text file, how many fields each line has, blank lines included."""
    cut_short: bool = False
    """For a text file, that its last line has no line end."""

    def extend(self, blocks: Iterable[Block]) -> None:
        seen: defaultdict[int, dict[Cell, Cell]] = defaultdict(dict)
        for numbers, cells in blocks:
            before = len(self.rows)
            self.rows += numbers
            check_size(self.name, len(self.rows) * len(self.columns.keys() | cells.keys()))
            for number, values in cells.items():
                if number not in self.columns:
                    self.columns[number] = [None] * before
                self.columns[number] += _cleaned(values, seen[number])
            for number in self.columns.keys() - cells.keys():
                self.columns[number] += [None] * len(numbers)

    def position(self, row: int) -> int | None:
        index = bisect_left(self.rows, row)
        return index if self.rows[index : index + 1] == [row] else None

    def mark(self, cells: dict[tuple[int, int], Broken]) -> None:
        """Puts broken cells where the reader of values saw blanks."""
        absent = {row for row, _ in cells}.difference(self.rows) if cells else set()
        if absent:
            self.extend([(list(absent), {})])
            self._keep(sorted(range(len(self.rows)), key=self.rows.__getitem__))
        for (row, column), broken in cells.items():
            if column not in self.columns:
                check_size(self.name, len(self.rows) * (len(self.columns) + 1))
                self.columns[column] = [None] * len(self.rows)
            self.columns[column][bisect_left(self.rows, row)] = broken

    def fill_merged(self, areas: Iterable[Area]) -> None:
        numbers = sorted(self.columns)
        filled = 0
        for area in areas:
            first = self.position(area.top)
            if first is None or area.left not in self.columns:
                continue
            value = self.columns[area.left][first]
            height = bisect_right(self.rows, area.bottom) - first
            for number in numbers[bisect_left(numbers, area.left) : bisect_right(numbers, area.right)]:
                self.columns[number][first : first + height] = [value] * height
                filled += height
            check_size(self.name, filled)
            if height > 1:
                self.merged_down.append(area)

    def crop(self, area: Area) -> None:
        """Keeps the rows and columns of the area that hold something, in order."""
        self.columns = {n: self.columns[n] for n in sorted(self.columns) if area.left <= n <= area.right}
        first, end = bisect_left(self.rows, area.top), bisect_right(self.rows, area.bottom)
        blank: Iterable[int] = range(first, end)
        for cells in self.columns.values():
            blank = [index for index in blank if cells[index] is None]
        dropped = set(blank)
        if dropped or end - first < len(self.rows):
            self._keep([index for index in range(first, end) if index not in dropped])
        self.columns = {n: cells for n, cells in self.columns.items() if any(c is not None for c in cells)}

    def row(self, index: int) -> list[Cell]:
        return [cells[index] for cells in self.columns.values()]

    def _keep(self, indexes: list[int]) -> None:
        self.rows = [self.rows[index] for index in indexes]
        for cells in self.columns.values():
            cells[:] = [cells[index] for index in indexes]


def check_size(name: str, cells: int) -> None:
    if cells > MAX_SHEET_CELLS:
        raise SpreadsheetError(
            f"{name} is past the limit of {MAX_SHEET_CELLS:,} cells. Split it into smaller files."
        )


def _cleaned(values: Sequence[Cell], seen: dict[Cell, Cell]) -> Sequence[Cell]:
    """`seen` has the column's recent texts and dates, so that each is cleaned once and kept once."""
    kinds = set(map(type, values))
    if bytes in kinds:
        values = [Broken("is an error cell", v.decode()) if type(v) is bytes else v for v in values]
    if str in kinds or date in kinds:
        if len(seen) > _MOST_SEEN:
            seen.clear()
        for value in set(values).difference(seen):
            if type(value) is str:
                seen[value] = _clean_text(value)
            elif type(value) is date:
                seen[value] = value
        values = list(map(seen.get, values, values))
    if float in kinds:
        # Longer numbers stay floats, which marks them as having lost digits.
        values = [
            int(v) if type(v) is float and v.is_integer() and abs(v) < EXACT_NUMBERS else v for v in values
        ]
    if datetime in kinds:
        values = [without_midnight(v) if type(v) is datetime else v for v in values]
    return values


def _clean_text(text: str) -> Cell:
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\u202f", " ").strip()
    text = text.strip(_PADDING)
    if text and text[0] in "#E=":
        if _ERROR_TEXT.fullmatch(text):
            return Broken("is an error cell", text)
        if quoted := _KEPT_AS_TEXT.fullmatch(text):
            text = quoted[1].strip()
    return text or None


def without_midnight(moment: datetime) -> date:
    """Spreadsheets store a date as its midnight, so the two are one value in every format."""
    return moment.date() if moment.tzinfo is None and moment.time() == time.min else moment
