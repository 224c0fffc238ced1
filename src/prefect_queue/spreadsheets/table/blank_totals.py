"""Finds totals in any language, above or below their rows, by their blanks and their amounts.

Such a row is blank in a column that the rows next to it fill, has no code or date that differs from theirs, and
has the sum of their amounts. Round amounts also add up by chance, so the rows with that blank are judged together:
if most of them do not add up, the column is only optional. Otherwise all of them are in doubt, which takes in a
grand total and the subtotal of a single row.
"""

from collections.abc import Iterator
from functools import cache
from itertools import takewhile

from prefect_queue.spreadsheets.table import words
from prefect_queue.spreadsheets.table.kinds import CODE
from prefect_queue.spreadsheets.table.profile import DATE, NUMBER, Profile, Row
from prefect_queue.spreadsheets.table.sums import Sums
from prefect_queue.spreadsheets.table.totals import total_label

_UP, _DOWN = -1, 1
_MISSES_OF_AN_OPTIONAL_COLUMN = 10
"""Stopping this far behind keeps long sheets quick."""


class BlankTotals:
    def __init__(self, profile: Profile, sums: Sums) -> None:
        self._profile, self._sums = profile, sums
        self._row = cache(profile.row)
        self._amounts = [
            c for c, kinds in zip(profile.columns, profile.kinds, strict=True) if NUMBER in kinds
        ]

    def indexes(self) -> set[int]:
        places = (place for place, kinds in enumerate(self._profile.kinds) if kinds and self._amounts)
        return {index for place in places for index in self._totals_blank_in(place)}

    def _totals_blank_in(self, place: int) -> list[int]:
        rows: list[Row] = []
        hits = misses = 0
        for row in self._rows_blank_in(place):
            rows.append(row)
            count = max(self._rows_summed(row, place, step) for step in (_UP, _DOWN))
            # One equal amount is no sign either way, unless the row is a bare copy without its code or date.
            hits += count > 1 or (count == 1 and self._is_bare_copy(row, place))
            misses += count == 0
            if misses - hits > _MISSES_OF_AN_OPTIONAL_COLUMN:
                break
        if not hits or misses > hits:
            return []
        return [row.index for row in rows if row.numbers and self._could_sum_a_neighbour(row)]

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
        side = range(first, profile.indexes.stop if step == _DOWN else profile.indexes.start - 1, step)
        run = list(takewhile(lambda index: cells[index] is not None, side))
        shared = [e for e in row.entries if profile.columns[e.place][first] == e.cell]
        keys = [entry for entry in shared if entry not in row.numbers]

        def is_in_group(index: int) -> bool:
            is_parted = index != first and profile.follows_gap(max(index, index - step))
            return not is_parted and all(profile.columns[key.place][index] == key.cell for key in keys)

        # A number that it repeats, such as a year or an account, is not its amount.
        amounts = [number for number in row.numbers if number not in shared] or row.numbers
        group = list(takewhile(is_in_group, run))
        for indexes in [group, run] if group != run else [run]:
            if all(self._agrees(row, i) for i in indexes) and (count := self._sums.terms(indexes, amounts)):
                return count
        return 0

    def _agrees(self, row: Row, other: int) -> bool:
        """A code or a date that differs from the other row's makes this one a row in its own right."""
        columns = self._profile.columns
        return all(columns[entry.place][other] in (None, entry.cell) for entry in row.codes + row.dates)

    def _could_sum_a_neighbour(self, row: Row) -> bool:
        return any(self._agrees(row, other) for other in self._profile.neighbours(row.index))

    def _is_bare_copy(self, row: Row, place: int) -> bool:
        """As a subtotal in SAP: the vendor of the row above, and no document or date."""
        keys = row.codes + row.names + row.dates
        lacks_code_or_date = not self._profile.kinds[place].isdisjoint({CODE, DATE})
        return lacks_code_or_date and bool(keys) and not any(key.is_own for key in keys)
