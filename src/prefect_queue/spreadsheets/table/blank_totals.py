"""Finds totals in any language, above or below their rows, by their blanks and their amounts.

Such a row is blank in a column that the rows next to it fill, has no code or date that differs from theirs, and
has the sum of their amounts. Round amounts also add up by chance, so the rows with that blank are judged together:
if most of them do not add up, the column is only optional. Otherwise all of them are in doubt, which takes in a
grand total and the subtotal of a single row. Charges such as VAT share the blank, but are what a total sums.
"""

from collections.abc import Iterator
from functools import cache
from itertools import takewhile

from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.table import words
from prefect_queue.spreadsheets.table.kinds import CODE, pattern
from prefect_queue.spreadsheets.table.profile import DATE, NUMBER, Entry, Profile, Row
from prefect_queue.spreadsheets.table.sums import Sums
from prefect_queue.spreadsheets.table.totals import total_label

_UP, _DOWN = -1, 1
_MISSES_OF_AN_OPTIONAL_COLUMN = 10
"""Stopping this far behind keeps long sheets quick."""
_MOST_CHARGES = 5
"""A sum reaches past only so many rows with its own blank, so that no row is read more than a few times."""


class BlankTotals:
    """`lines` are the places of the columns that may continue a row."""

    def __init__(self, profile: Profile, sums: Sums, lines: set[int], titles: list[str]) -> None:
        self._profile, self._sums, self._lines = profile, sums, lines
        self._of_totals = {place for place, title in enumerate(titles) if "tota" in fold(title)}
        self._row = cache(profile.row)
        # A column that only totals fill has no usual kind.
        pairs = zip(profile.columns, profile.kinds, strict=True)
        self._amounts = [cells for cells, kinds in pairs if NUMBER in kinds or not kinds]

    def indexes(self) -> set[int]:
        # Even a column with no usual kind: the fullest rows may be invoices' heads, which leave it blank.
        places = range(len(self._profile.columns)) if self._amounts else ()
        return {index for place in places for index in self._totals_blank_in(place)}

    def _totals_blank_in(self, place: int) -> list[int]:
        rows: list[Row] = []
        hits = 0
        misses: set[int] = set()
        charges: set[int] = set()
        for row in self._rows_blank_in(place):
            count = max(self._rows_summed(row, place, step) for step in (_UP, _DOWN))
            if count < 2 and (summed := self._summed_with_charges(row, place)):
                count = len(summed)
                charges.update(misses.intersection(summed), (i for i in summed if i > row.index))
                misses.difference_update(summed)
            if count:
                charges.discard(row.index)
            elif row.index not in charges:
                misses.add(row.index)
            rows.append(row)
            # One equal amount is no sign either way, unless the row is a bare copy without its code or date.
            hits += count > 1 or (count == 1 and self._is_bare_copy(row, place))
            if len(misses) - hits > _MISSES_OF_AN_OPTIONAL_COLUMN:
                break
        if not hits or len(misses) > hits:
            return []
        totals = (row for row in rows if row.numbers and row.index not in charges)
        return [row.index for row in totals if self._could_sum_a_neighbour(row)]

    def _rows_blank_in(self, place: int) -> Iterator[Row]:
        """Those with an amount, apart from footers and labelled totals, which have rules of their own."""
        cells = self._profile.columns[place]
        if None not in cells:
            return
        for index in self._profile.indexes:
            if cells[index] is None and any(amounts[index] is not None for amounts in self._amounts):
                row = self._row(index)
                if row.codes or not (total_label(row) or words.FOOTER.match(row.entries[0].text)):
                    yield row

    def _rows_summed(self, row: Row, place: int, step: int) -> int:
        """How many rows it sums on one side: all that fill the column, or those of them in its group."""
        profile, cells, first = self._profile, self._profile.columns[place], row.index + step
        if first not in profile.indexes or cells[first] is None or not self._agrees(row, first):
            return 0
        run = list(takewhile(lambda index: cells[index] is not None, self._side(row, step)))
        shared = [e for e in row.entries if profile.columns[e.place][first] == e.cell]
        keys = [entry for entry in shared if entry not in row.numbers]

        def is_in_group(index: int) -> bool:
            is_parted = index != first and profile.follows_gap(max(index, index - step))
            return not is_parted and all(profile.columns[key.place][index] == key.cell for key in keys)

        group = list(takewhile(is_in_group, run))
        for indexes in [group, run] if group != run else [run]:
            agrees = all(self._agrees(row, index) for index in indexes)
            if agrees and (count := self._sums.terms(indexes, self._amounts_over(row, indexes))):
                return count
        return 0

    def _summed_with_charges(self, row: Row, place: int) -> list[int]:
        """The rows that it sums, if some of them lack a quantity or the like too, as VAT and freight do."""
        # Any line may leave its invoice's date blank, so such a blank marks no charge.
        if not (place in self._lines if self._lines else NUMBER in self._profile.kinds[place]):
            return []
        cells = self._profile.columns[place]
        for span in (span for step in (_UP, _DOWN) for span in self._spans(row, place, step)):
            full = [index for index in span if cells[index] is not None]
            if len(full) == len(span) or not (amounts := self._amounts_over(row, full)):
                continue
            # A net amount may stand between the lines and their VAT.
            nets = [i for i in span if cells[i] is None and self._rows_summed(self._row(i), place, _UP)]
            for indexes in [span, [i for i in span if i not in nets]] if nets else [span]:
                if self._sums.terms(indexes, amounts) > 1:
                    return indexes
        return []

    def _spans(self, row: Row, place: int, step: int) -> Iterator[list[int]]:
        """The rows on one side, up to each of the next rows with that blank, or to another code or date."""
        span: list[int] = []
        blanks = 0
        for index in takewhile(lambda index: self._agrees(row, index), self._side(row, step)):
            if self._profile.columns[place][index] is None:
                if (blanks := blanks + 1) > _MOST_CHARGES:
                    break
                yield span.copy()
            span.append(index)
        yield span

    def _side(self, row: Row, step: int) -> range:
        indexes = self._profile.indexes
        return range(row.index + step, indexes.stop if step == _DOWN else indexes.start - 1, step)

    def _amounts_over(self, row: Row, indexes: list[int]) -> list[Entry]:
        """Its numbers that could sum these rows: no order number that they lack, and no year that they repeat."""
        if across := self._sums_across(row, indexes):
            return [moved for place, moved in across if self._is_total_apart(row, place, moved, indexes)]
        filled, differing = [], []
        for number in row.numbers:
            cells = self._profile.columns[number.place]
            nearest = next((cells[index] for index in indexes if cells[index] is not None), None)
            if nearest is not None:
                filled.append(number)
                if nearest != number.cell:
                    differing.append(number)
        return differing or filled

    def _is_total_apart(self, row: Row, place: int, moved: Entry, indexes: list[int]) -> bool:
        """A sum in a column of its own may instead be a credit for those debits, or an invoice's own total."""
        if self._lines and place not in self._lines:
            return False
        if place in self._of_totals and moved.place not in self._of_totals:
            return True
        has_marks = [bool(each.codes or each.dates) for each in (row, *map(self._row, indexes))]
        return not (self._lines or has_marks[0]) and all(has_marks[1:])

    def _sums_across(self, row: Row, indexes: list[int]) -> list[tuple[int, Entry]]:
        """Its numbers in a column that these rows leave blank, each moved to one that it leaves blank and sums."""
        columns = self._profile.columns
        moved = (
            (number.place, number._replace(place=place))
            for number in row.numbers
            if not number.is_zero and all(columns[number.place][index] is None for index in indexes)
            for place, cells in enumerate(columns)
            if cells[row.index] is None
        )
        return [(place, number) for place, number in moved if self._sums.terms(indexes, [number])]

    def _agrees(self, row: Row, other: int) -> bool:
        """A code or a date that differs from the other row's makes this one a row in its own right."""
        columns = self._profile.columns
        return all(
            columns[entry.place][other] in (None, entry.cell) or self._is_label(row, entry, other)
            for entry in row.codes + row.dates
        )

    def _is_label(self, row: Row, entry: Entry, other: int) -> bool:
        """Such as Q1 or Jan-26 where the other row has F-1."""
        profile = self._profile
        if entry.kind == DATE or entry.place not in {profile.lead, *profile.naming} - self._lines:
            return False
        if any(name.is_own for name in row.names):
            return False  # Each supplier numbers its invoices in its own way.
        return pattern(entry.cell) != pattern(profile.columns[entry.place][other])

    def _could_sum_a_neighbour(self, row: Row) -> bool:
        return any(self._agrees(row, other) for other in self._profile.neighbours(row.index))

    def _is_bare_copy(self, row: Row, place: int) -> bool:
        """As a subtotal in SAP: the vendor of the row above, and no document or date."""
        if self._lines and any(key.place in self._lines for key in row.codes + row.names):
            return False  # An invoice may have the same line twice.
        keys = row.codes + row.names + row.dates
        lacks_code_or_date = not self._profile.kinds[place].isdisjoint({CODE, DATE})
        return lacks_code_or_date and bool(keys) and not any(key.is_own for key in keys)
