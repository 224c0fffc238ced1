"""What a table's rows of data look like, and how one row compares with them."""

import re
from collections import Counter
from collections.abc import Container
from datetime import date
from statistics import median_high
from typing import NamedTuple

from prefect_queue.spreadsheets.grid import Cell, Grid
from prefect_queue.spreadsheets.table.kinds import CODE, VALUE, WORDS, filled, kind_of
from prefect_queue.spreadsheets.values.dates import is_date

_CELLS_SAMPLED = 5000
_SPACED_CODE = re.compile(r"[A-Z]{1,3} [0-9][0-9 ./-]*")


class Entry(NamedTuple):
    """A cell that holds something."""

    place: int
    cell: Cell
    kind: str | None
    fits: bool
    """Its column usually holds this kind of cell."""

    @property
    def is_date(self) -> bool:
        return isinstance(self.cell, date) or (type(self.cell) is str and is_date(self.cell))

    @property
    def is_code(self) -> bool:
        return self.kind == CODE or bool(_SPACED_CODE.fullmatch(str(self.cell)))

    @property
    def identifies(self) -> bool:
        """A code or a date in its proper place, which totals and remarks do not have."""
        return self.fits and (self.is_code or self.is_date)


class Profile:
    """The grid's rows from `start` on. `keys` are the places of the reference's columns, if it is named."""

    def __init__(self, grid: Grid, start: int, keys: list[int], ignored: Container[int]) -> None:
        self.grid = grid
        self.keys = keys
        self.naming = keys or [0]
        """The places of the columns that name a row: the reference's, or else the first."""
        self.indexes = range(start, len(grid.rows))
        self.columns = list(grid.columns.values())
        self.sizes = [len(row) - row.count(None) for row in zip(*self.columns, strict=True)]
        self.usual_size = usual_size(self.sizes[start:])
        full = [
            index for index in self.indexes if self.sizes[index] >= self.usual_size and index not in ignored
        ]
        if len(full) > 2:
            full.pop()  # The last is the likeliest not to be data.
        sample = full[: max(20, _CELLS_SAMPLED // len(self.columns))]
        self.unused = [len(sample) > 1 and all(cells[i] is None for i in sample) for cells in self.columns]
        self.usual_kinds = [_usual_kinds([cells[index] for index in sample]) for cells in self.columns]

    def entries(self, index: int) -> list[Entry]:
        found = []
        for place, cell in filled(self.grid.row(index)):
            kind, usual = kind_of(cell), self.usual_kinds[place]
            fits = kind in usual or (WORDS in usual and kind not in (VALUE, CODE))
            found.append(Entry(place, cell, kind, fits))
        return found

    def reference(self, index: int) -> Entry | None:
        """What could be the row's own reference: not a count of rows, nor the name of the group above."""
        place = self.naming[0]
        cells = self.columns[place]
        entry = next((entry for entry in self.entries(index) if entry.place == place), None)
        if entry is None or entry.is_date or entry.cell == cells[index - 1]:
            return None
        number = _whole(entry.cell)
        counts = number and number <= index - self.indexes.start and number - 1 != _whole(cells[index - 1])
        return entry if not counts and (entry.kind == VALUE or entry.is_code) else None

    def is_serial(self, index: int, place: int) -> bool:
        """Whether the cell is one of three that count up, such as 1, 2 and 3."""
        near = list(map(_whole, self.columns[place][max(index - 2, 0) : index + 3]))
        return any(n is not None and near[i : i + 3] == [n, n + 1, n + 2] for i, n in enumerate(near))

    def is_thin(self, entries: list[Entry]) -> bool:
        return len(entries) < self.usual_size

    def follows_gap(self, index: int) -> bool:
        return index > self.indexes.start and self.grid.rows[index] - self.grid.rows[index - 1] > 1


def usual_size(sizes: list[int]) -> int:
    """How many cells a full row has: the upper quartile, since notes and blanks only lower the count."""
    return median_high(sorted(sizes)[len(sizes) // 2 :])


def _whole(cell: Cell) -> int | None:
    return int(text) if (text := str(cell)).isdecimal() and len(text) < 20 else None


def _usual_kinds(cells: list[Cell]) -> set[str | None]:
    kinds = Counter(kind_of(cell) for cell in cells if cell is not None)
    # A column with no usual kind, such as one of addresses, is free text.
    return {kind for kind, count in kinds.items() if count * 4 > kinds.total()} or {WORDS}
