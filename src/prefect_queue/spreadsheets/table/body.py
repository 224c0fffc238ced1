"""Tells the rows of data below a header from the totals, notes and headings among them."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from statistics import median_high

from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.grid import Broken, Cell, Grid
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.table.kinds import CODE, VALUE, WORDS, filled, is_caption, kind_of
from prefect_queue.spreadsheets.values.numbers import MARKS, is_number, read_number

TOTALS, NOTES, HEADINGS, DOUBTFUL = "totals", "notes", "headings or units", "doubtful"

_CELLS_SAMPLED = 5000
_WORD = r"(?:sub-? ?)?tota(?:l|les|ls|is|le|ux)|sum|sumas?|soma|summe|gesamt(?:summe)?"
_TOTAL = re.compile(
    rf"\W*(?:(?:grand?|importe|monto|suma|net) )?(?:{_WORD})"
    r"(?: (?:general(?:es)?|geral|final|global|a pagar|y sigue|amount|due))?\W*",
    re.IGNORECASE,
)
_TOTAL_OF = re.compile(rf"(?:^|[\s*])(?:{_WORD})(?:[\s:*(]|$)", re.IGNORECASE)


@dataclass
class Body:
    """The grid's rows from `start` on. `keys` are the places of the reference's columns, if it is named."""

    grid: Grid
    start: int
    header: list[Cell] | None
    keys: list[int]
    bounded: bool
    """The user said where the table ends, so only what is surely a total is left out."""
    _sums: dict[tuple[int, str], list[float]] = field(default_factory=dict)

    def set_aside(self) -> dict[int, str]:
        """The index of each row that is not data, and what it is instead."""
        found: dict[int, str] = {}
        end = len(self.grid.rows)
        suspects = self._suspects()
        since = self.start
        for index in suspects:
            row = self.grid.row(index)
            if row == self.header:
                found[index] = HEADINGS
            elif verdict := self._as_total(index, row, since, found):
                found[index] = verdict
                since = index + 1
        if self.bounded:
            return {index: kind for index, kind in found.items() if kind != DOUBTFUL}
        for index in range(end - 1, self.start, -1):
            if index not in found:
                if not self._is_note(index, found):
                    break
                found[index] = NOTES
        for index in suspects:
            if index not in found and self._is_heading(index):
                found[index] = HEADINGS
        return found

    @cached_property
    def _columns(self) -> list[list[Cell]]:
        return list(self.grid.columns.values())

    @cached_property
    def _sizes(self) -> list[int]:
        return [len(row) - row.count(None) for row in zip(*self._columns, strict=True)]

    @cached_property
    def _usual_size(self) -> int:
        sizes = sorted(self._sizes[self.start :])
        return median_high(sizes[len(sizes) // 2 :])

    @cached_property
    def _usual_kinds(self) -> list[set[str | None]]:
        """For each column, the kinds of cell that its full rows usually have."""
        full = [i for i in range(self.start, len(self._sizes)) if self._sizes[i] >= self._usual_size]
        sample = full[: max(20, _CELLS_SAMPLED // len(self._columns))]
        counts = [Counter(kind_of(cells[index]) for index in sample) for cells in self._columns]
        # A column that is mostly free text, such as addresses, takes any words.
        return [
            {kind for kind, times in count.items() if times * 5 > len(sample)} or {WORDS} for count in counts
        ]

    def _suspects(self) -> list[int]:
        """Rows worth a close look: data rows are many, and mostly full."""
        end = len(self.grid.rows)
        if self.start >= end:
            return []
        rows, sizes, usual = self.grid.rows, self._sizes, self._usual_size
        leads = [self._columns[place] for place in {0, *self.keys}]
        found = {self.start, *range(max(self.start, end - 3), end)}
        found.update(i for i in range(self.start + 1, end) if rows[i] - rows[i - 1] > 1)
        for cells in leads:
            title = cells[self.start - 1] if self.header else None
            found.update(i for i in range(self.start, end) if cells[i] is None or cells[i] == title)
        found.update(i for i in range(self.start, end) if 2 * sizes[i] <= usual)
        for cells in self._columns:
            thin = cells[self.start :] if any(cells is lead for lead in leads) else None
            texts = {c for c in thin or (cells[i] for i in self._thin) if type(c) is str}
            if (
                "tota" in (joined := "\n".join(texts).lower())
                or "sum" in joined
                or "soma" in joined
                or "gesamt" in joined
            ):
                labels = set(filter(_TOTAL_OF.search, texts))
                found.update(
                    i for i in range(self.start, end) if type(cells[i]) is str and cells[i] in labels
                )
        if len(self._columns) > 1:  # A heading merged across the table.
            first, second = self._columns[:2]
            found.update(i for i in range(self.start, end) if first[i] is second[i] and type(first[i]) is str)
        return sorted(found)

    @cached_property
    def _thin(self) -> list[int]:
        return [i for i in range(self.start, len(self._sizes)) if self._sizes[i] < self._usual_size]

    def _as_total(self, index: int, row: list[Cell], since: int, found: dict[int, str]) -> str | None:
        labels = [p for p, cell in enumerate(row) if type(cell) is str and _TOTAL_OF.search(cell)]
        if not labels and index < len(self.grid.rows) - 3:
            return None
        cells = filled(row)
        # A total has no dates, codes or names of its own, though it may name a currency.
        bare = all(p in labels or _is_amount(cell) or _is_unit(cell) for p, cell in cells)
        thin = len(cells) < self._usual_size
        keyed = bool(self.keys) and all(row[p] is not None and p not in labels for p in self.keys)
        if not labels:
            unlabelled = thin and not keyed and all(_is_amount(cell) for _, cell in cells)
            return TOTALS if unlabelled and self._adds_up(index, since, found, least=2) else None
        if (
            keyed
        ):  # It has a reference, so "Total" is a supplier or a kind of payment, unless that is a count.
            return TOTALS if bare and thin and self._adds_up(index, since, found, least=2) else None
        in_key = any(place in self.keys for place in labels)
        plain = any(_TOTAL.fullmatch(row[place]) for place in labels)
        if (in_key and plain) or (bare and thin):
            return TOTALS
        leading = in_key or cells[0][0] in labels
        if (thin or (bare and leading)) and self._adds_up(index, since, found, least=1 if bare else 2):
            return TOTALS
        if leading and plain and WORDS not in self._usual_kinds[labels[0]]:
            return TOTALS
        last = index == len(self.grid.rows) - 1
        return DOUBTFUL if leading and ((bare and (plain or last)) or (thin and plain)) else None

    def _adds_up(self, index: int, since: int, found: dict[int, str], *, least: int) -> bool:
        """Whether a number in the row is the sum of its column since the last total, or since the top."""
        for place, cells in enumerate(self._columns):
            for mark in MARKS if type(cells[index]) is str else MARKS[:1]:
                if not (amount := _amount(cells[index], mark)):
                    continue
                if (place, mark) not in self._sums:
                    self._sums[place, mark] = [0, *accumulate(_amount(cell, mark) for cell in cells)]
                sums = self._sums[place, mark]
                candidates = [sums[index] - sums[since]] if index - since >= least else []
                if since > self.start and index >= len(cells) - 3:
                    subtotals = sum(_amount(cells[other], mark) for other in found)
                    candidates.append(sums[index] - sums[self.start] - subtotals)
                if any(abs(amount - candidate) < 0.011 for candidate in candidates):
                    return True
        return False

    def _is_note(self, index: int, found: dict[int, str]) -> bool:
        """Whether a row at the bottom is a remark. An incomplete row of data must not pass for one."""
        cells = filled(self.grid.row(index))
        if is_caption(cells[0][1]) and len(cells) <= max(2, self._usual_size - 1):
            return True
        if len(cells) >= self._usual_size or len(cells) > max(2, self._usual_size / 2):
            return False
        if all(cell == 0 for _, cell in cells):  # Formulas filled down past the data.
            return True
        kinds = [(kind_of(cell), self._usual_kinds[place]) for place, cell in cells]
        fitting = {kind for kind, usual in kinds if kind in usual}
        if fitting - {WORDS, VALUE} or (kinds[0][0] == CODE and cells[0][0] in self.keys):
            return False
        above = range(max(self.start + 1, index - 10), index + 1)
        detached = any(
            self.grid.rows[i] - self.grid.rows[i - 1] > 1 or i - 1 in found
            for i in above[-self._tail(index) :]
        )
        if VALUE in fitting:
            return detached and kinds[0][0] == WORDS and WORDS not in kinds[0][1]
        return (
            detached
            or any(kind not in usual for kind, usual in kinds)
            or (len(cells) == 1 and self._ends_in_notes(index, found))
        )

    def _tail(self, index: int) -> int:
        """How many thin rows end at this one."""
        count = 1
        while count < 10 and index - count > self.start and self._sizes[index - count] < self._usual_size:
            count += 1
        return count

    def _ends_in_notes(self, index: int, found: dict[int, str]) -> bool:
        """A few words alone could be an incomplete row, unless they are prose or lead into notes."""
        text = str(filled(self.grid.row(index))[0][1])
        return found.get(index + 1) == NOTES or len(text.split()) > 4 or ":" in text or text[0] in "*#"

    def _is_heading(self, index: int) -> bool:
        """Whether a row is only words, where its columns hold something else: units, or a section's name."""
        row = self.grid.row(index)
        if any(cell is not None and type(cell) is not str for cell in row):
            return False
        kinds = [(kind_of(cell), self._usual_kinds[place]) for place, cell in filled(row)]
        if any(kind in (VALUE, CODE) for kind, _ in kinds):
            return False
        after_gap = index > self.start and self.grid.rows[index] - self.grid.rows[index - 1] > 1
        over_values = [usual for _, usual in kinds if usual == {VALUE}]
        if after_gap and len(kinds) > 1 and over_values and index + 1 < len(self.grid.rows):
            if self.header and [fold(str(c)) for c in row] == [fold(str(c)) for c in self.header]:
                return True
            raise SpreadsheetError(
                f"Another table seems to start at row {self.grid.rows[index]} of {self.grid.name}. "
                "Say where the one to read is with --range, such as --range A1:F20.",
                "range",
            )
        alone = len(kinds) == 1 and self._usual_size > 1
        return (alone or index == self.start) and all(
            WORDS not in usual and kind not in usual and usual & {VALUE, CODE} for kind, usual in kinds
        )


def _is_amount(cell: Cell) -> bool:
    return type(cell) in (int, float, Broken) or (type(cell) is str and is_number(cell))


def _is_unit(cell: Cell) -> bool:
    return type(cell) is str and len(cell) <= 3 and kind_of(cell) == WORDS


def _amount(cell: Cell, mark: str) -> float:
    if type(cell) is str:
        return float(read_number(cell, mark) or 0)
    return cell if type(cell) in (int, float) and abs(cell) < 1e18 else 0
