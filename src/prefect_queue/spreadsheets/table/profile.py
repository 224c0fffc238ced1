"""What a table's columns usually hold, and how one row compares."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from itertools import islice
from types import NoneType
from typing import NamedTuple

from prefect_queue.spreadsheets.grid import Broken, Cell, Grid
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.table.kinds import CODE, VALUE, WORDS, filled, kind_of, usual_size
from prefect_queue.spreadsheets.table.words import TOTAL_OR_BALANCE
from prefect_queue.spreadsheets.values.numbers import is_number, split_side

NUMBER, DATE = "<number>", "<date>"
FIGURES = (NUMBER, DATE, CODE, VALUE)
_CELLS_SAMPLED = 2000


class Entry(NamedTuple):
    """A cell that holds something."""

    place: int
    cell: Cell
    text: str
    """Folded, and empty unless the cell is text."""
    kind: str
    fits: bool
    """Its column usually holds this kind of cell."""
    is_name: bool
    """It is text, in a column of words."""
    is_own: bool
    """It is not just repeated from the row above."""

    @property
    def is_zero(self) -> bool:
        return self.kind == NUMBER and not str(self.cell).strip("0.,-€$ ")


@dataclass
class Row:
    index: int
    entries: list[Entry]
    is_thin: bool
    """It has fewer cells than a full row of its table."""
    follows_gap: bool
    naming: list[int]

    @cached_property
    def codes(self) -> list[Entry]:
        """What could identify the row: codes in their columns, and a number in the reference's."""
        fitting = [entry for entry in self.entries if entry.fits and not (entry.is_name or entry.is_zero)]
        numbering = [entry for entry in fitting if entry.place in self.naming and str(entry.cell).isdigit()]
        return [entry for entry in fitting if entry.kind not in (NUMBER, DATE, VALUE) or entry in numbering]

    @cached_property
    def dates(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.fits and entry.kind == DATE]

    @cached_property
    def numbers(self) -> list[Entry]:
        codes = {code.place for code in self.codes}
        return [entry for entry in self.entries if entry.kind == NUMBER and entry.place not in codes]

    @cached_property
    def names(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.is_name]

    @property
    def is_lone(self) -> bool:
        return len(self.entries) == 1

    @property
    def misfits(self) -> int:
        return sum(not entry.fits for entry in self.entries)

    @property
    def says_total_or_balance(self) -> bool:
        return any(TOTAL_OR_BALANCE.search(entry.text) for entry in self.entries)


class Profile:
    """The grid's rows from `start` on. `keys` are the places of the reference's columns, if it is named."""

    def __init__(self, grid: Grid, start: int, keys: list[int]) -> None:
        self.grid = grid
        self.indexes = range(start, len(grid.rows))
        self.columns = list(grid.columns.values())
        types = [set(map(type, islice(cells, start, None))) for cells in self.columns]
        self.with_text = [cells for cells, found in zip(self.columns, types, strict=True) if str in found]
        with_blanks = [
            cells
            for cells, found in zip(self.columns, types, strict=True)
            if NoneType in found or None in cells[:start]
        ]
        width = len(self.columns)
        if with_blanks:
            self.sizes = [width - row.count(None) for row in zip(*with_blanks, strict=True)]
        else:
            self.sizes = [width] * len(grid.rows)
        self.usual_size = usual_size(self.sizes[start:])
        self.last_full = next(i for i in reversed(self.indexes) if self.sizes[i] >= self.usual_size)
        sample = self._sample()
        self.kinds = [_usual_kinds([cells[index] for index in sample]) for cells in self.columns]
        """Each column's usual kinds; none for a column that the data leaves empty."""
        counts = [sum(cells[index] is not None for index in sample) for cells in self.columns]
        self.lead = next(place for place, count in enumerate(counts) if 3 * count >= 2 * max(counts))
        """The place of the first column that is mostly filled."""
        self.keys = keys
        self.naming = keys or [self.lead]
        """The places of the columns that name a row: the reference's, or else the lead."""
        self.has_figures = any(
            WORDS not in kinds and 3 * count >= len(sample)
            for kinds, count in zip(self.kinds, counts, strict=True)
        )

    def row(self, index: int) -> Row:
        entries = []
        for place, cell in filled(self.grid.row(index)):
            kind, usual = _kind(cell), self.kinds[place]
            is_name = WORDS in usual and (kind not in FIGURES or (kind == CODE and CODE not in usual))
            # A is the code of the section that holds A1 and A2.
            below = self.columns[place][index + 1] if index + 1 in self.indexes else None
            is_stem = CODE in usual and kind == WORDS and type(below) is str and below.startswith(cell)
            is_stem = is_stem and not TOTAL_OR_BALANCE.search(str(cell))
            is_own = index == self.indexes.start or cell != self.columns[place][index - 1]
            text = fold(cell) if type(cell) is str else ""
            fits = is_name or is_stem or kind in usual
            entries.append(Entry(place, cell, text, kind, fits, is_name, is_own))
        return Row(index, entries, len(entries) < self.usual_size, self.follows_gap(index), self.naming)

    def neighbours(self, index: int) -> list[int]:
        return [other for other in (index - 1, index + 1) if other in self.indexes]

    def is_repeated(self, index: int, entry: Entry) -> bool:
        """Whether the row above or the row below has the same, as each row of a statement has its account."""
        return any(self.columns[entry.place][other] == entry.cell for other in self.neighbours(index))

    def lacks_code_or_date(self, index: int) -> bool:
        """Whether a thin row has none where the row above has one."""
        if self.sizes[index] >= self.usual_size or index == self.indexes.start:
            return False
        return any(
            cells[index] is None and cells[index - 1] is not None and kinds & {CODE, DATE}
            for cells, kinds in zip(self.columns, self.kinds, strict=True)
        )

    def follows_gap(self, index: int) -> bool:
        return index > self.indexes.start and self.grid.rows[index] - self.grid.rows[index - 1] > 1

    def shape(self, index: int) -> list[str | None]:
        return [None if cell is None else _kind(cell) for cell in self.grid.row(index)]

    def _sample(self) -> list[int]:
        """Rows that are surely data: nearly full, not the last, and not words alone among rows with figures."""
        full = (index for index in self.indexes if self.sizes[index] > self.usual_size / 2)
        sample = list(islice(full, max(20, _CELLS_SAMPLED // len(self.columns))))
        figures = [i for i in sample if {NUMBER, DATE, CODE}.intersection(self.shape(i))]
        sample = figures if 2 * len(figures) >= len(sample) else sample
        fullest = [index for index in sample if self.sizes[index] >= self.usual_size]
        sample = fullest if 2 * len(fullest) >= len(sample) else sample
        return sample[:-1] if len(sample) > 1 and sample[-1] == self.indexes[-1] else sample


def _kind(cell: Cell) -> str:
    if type(cell) is str:
        return _kind_of_text(cell) if len(cell) < 100 else WORDS
    if isinstance(cell, date):
        return DATE
    if type(cell) is Broken or is_number(str(cell)):
        return NUMBER
    return CODE if isinstance(cell, str) else VALUE


@lru_cache(maxsize=4096)
def _kind_of_text(text: str) -> str:
    kind = str(kind_of(text))
    if kind != WORDS and is_number(split_side(text)[0]):
        return NUMBER
    return DATE if kind == VALUE and any(map(str.isdigit, text)) else kind


def _usual_kinds(cells: list[Cell]) -> set[str]:
    kinds = Counter(_kind(cell) for cell in cells if cell is not None)
    # A column with no usual kind, such as one of addresses, is free text.
    usual = {kind for kind, count in kinds.items() if count * 4 > kinds.total()}
    return {WORDS} if kinds and not usual else usual
