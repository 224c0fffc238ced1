"""Whether a row's amount is the sum of other rows."""

import math
import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import time, timedelta
from itertools import product

from prefect_queue.spreadsheets.grid import Cell
from prefect_queue.spreadsheets.table.profile import NUMBER, Entry, Profile, Row
from prefect_queue.spreadsheets.values.numbers import MARKS, read_number, split_side

_PLAIN = {mark: re.compile(rf"-?[0-9]{{1,15}}(?:[{mark}][0-9]+)?") for mark in MARKS}
_DURATION = re.compile(r"(\d{1,6})(?::|h ?)(\d\d?)(?::(\d\d)|m|min)?")
_UNIT = re.compile(r"^[^\W\d]{1,3}(?:\.? |\.|(?=[\d.,]+[.,]\d\d$))|(?<=\d) ?[^\W\d]+\.?$")
"""Letters beside a number, as in "Rs. 12", "R12.00" or "12 kr", but not in the code "R12"."""
_CENTS_OF_ROUNDING = (0, 1, -1, 2, -2, 3, -3)


@dataclass
class _Running:
    """One column's sum so far."""

    index: int
    total: float = 0
    rows: int = 0
    starts: dict[int, int] = field(default_factory=lambda: {0: 0})
    """The sum in cents wherever a group could have begun, and the number of rows before that."""


class Sums:
    """Must be asked from the top down. `not_data` grows as the rows are judged."""

    def __init__(self, profile: Profile, not_data: Container[int]) -> None:
        self._profile, self._not_data = profile, not_data
        self._running: dict[tuple[int, str | None], _Running] = {}
        self._by_code: dict[tuple[int, int, str], dict[Cell, float]] = {}

    def adds_up(self, index: int, entries: list[Entry], *, least: int = 1) -> bool:
        """Whether the largest entry sums at least so many rows, since the top, a gap or a row that is no data.

        Only the largest counts, because small numbers such as quantities add up by chance.
        """
        entry = max(entries, key=_magnitude, default=None)
        return entry is not None and any(self._matches(index, entry, mark, least) for mark in _marks(entry))

    def counts(self, index: int, entries: list[Entry]) -> bool:
        """Whether the only number is that of the rows above."""
        return len(entries) == 1 and self._matches(index, entries[0], None, 1)

    def adds_up_below(self, index: int, entries: list[Entry], totals: Container[int]) -> bool:
        below = [other for other in self._profile.indexes if other > index and other not in totals]
        return self._is_sum_of(below, entries)

    def adds_up_its_like(self, row: Row, *, least: int) -> bool:
        """Whether an amount sums at least so many rows above that have its name, such as a currency."""
        columns, above = self._profile.columns, range(self._profile.indexes.start, row.index)
        like = [
            index
            for index in (above if row.names else ())
            if index not in self._not_data and all(columns[e.place][index] == e.cell for e in row.names)
        ]
        return len(like) >= least and self._is_sum_of(like, row.numbers)

    def adds_up_its_code(self, row: Row, totals: Container[int]) -> bool:
        """Whether the largest amount sums the rows that share a code with it, wherever they are."""
        entry, columns = max(row.numbers, key=_magnitude), self._profile.columns
        for code, mark in product(row.codes, _marks(entry)):
            if not (amount := _amount(entry.cell, mark)):
                continue
            if (key := (code.place, entry.place, mark)) not in self._by_code:
                sums = self._by_code[key] = defaultdict(float)
                wanted = {columns[code.place][index] for index in self._profile.indexes if index in totals}
                for index in self._profile.indexes:
                    if (cell := columns[code.place][index]) in wanted and index not in totals:
                        sums[cell] += _amount(columns[entry.place][index], mark)
            if math.isclose(amount, self._by_code[key][code.cell], abs_tol=0.011):
                return True
        return False

    def terms(self, indexes: list[int], entries: list[Entry]) -> int:
        """How many of these rows have an amount, at least 1, if the largest entry is their sum. Otherwise 0."""
        entry = max(entries, key=_magnitude, default=None)
        if entry is None:
            return 0
        cells = [self._profile.columns[entry.place][index] for index in indexes]
        if entry.is_zero:
            # Read with the wrong decimal mark, any amounts come to nothing.
            marks = [mark for mark in MARKS if any(_amount(cell, mark) for cell in cells)] or MARKS
            adds_up = any(abs(sum(_amount(cell, mark) for cell in cells)) < 0.011 for mark in marks)
        else:
            adds_up = self._is_sum_of(indexes, [entry])
        return max(1, sum(any(_amount(cell, mark) for mark in MARKS) for cell in cells)) if adds_up else 0

    def _is_sum_of(self, indexes: list[int], entries: list[Entry]) -> bool:
        for entry in entries:
            cells = self._profile.columns[entry.place]
            for mark in _marks(entry):
                amount, terms = _amount(entry.cell, mark), (_amount(cells[i], mark) for i in indexes)
                if amount and math.isclose(amount, sum(terms), abs_tol=0.011):
                    return True
        return False

    def _matches(self, index: int, entry: Entry, mark: str | None, least: int) -> bool:
        """With no `mark`, each row counts as one."""
        profile, cells = self._profile, self._profile.columns[entry.place]
        running = self._running.setdefault((entry.place, mark), _Running(profile.indexes.start))
        for other in range(running.index, index):
            if other in self._not_data or profile.follows_gap(other):
                running.starts.setdefault(round(running.total * 100), running.rows)
            if other not in self._not_data:
                running.total += _amount(cells[other], mark) if mark else 1
                running.rows += 1
        running.index = index
        amount = _amount(entry.cell, mark or ".")
        if not amount and not (entry.is_zero and least == 1):
            return False
        start = round((running.total - amount) * 100)
        # Rounding explains a cent for every two rows.
        return any(
            running.rows - running.starts.get(start + off, running.rows) >= max(least, 2 * abs(off))
            for off in _CENTS_OF_ROUNDING
        )


def measures(row: Row) -> list[Entry]:
    """Durations, and amounts in a unit such as kr. They are no numbers, but they have totals."""
    if row.numbers:
        return []
    others = [entry for entry in row.entries if entry.kind != NUMBER]
    return [entry for entry in others if any(_amount(entry.cell, mark) for mark in MARKS)]


def _magnitude(entry: Entry) -> float:
    return abs(_amount(entry.cell, ".") or _amount(entry.cell, ","))


def _marks(entry: Entry) -> tuple[str, ...]:
    return MARKS if type(entry.cell) is str else MARKS[:1]


def _amount(cell: Cell, mark: str) -> float:
    """A duration's amount is its minutes."""
    if type(cell) is timedelta:
        return cell.total_seconds() / 60
    if type(cell) in (str, time):
        if _PLAIN[mark].fullmatch(text := str(cell)):
            return float(text.replace(",", "."))
        if duration := _DURATION.fullmatch(text):
            return 60 * int(duration[1]) + int(duration[2]) + int(duration[3] or 0) / 60
        number, side = split_side(text)
        amount = read_number(number, mark) or read_number(_UNIT.sub("", number, count=1), mark)
        cell = float(amount or 0) * (-1 if side == "cr" else 1)
    return cell if type(cell) in (int, float) and abs(cell) < 1e18 else 0
