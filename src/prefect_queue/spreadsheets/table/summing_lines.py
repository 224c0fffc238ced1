"""Finds totals in any language that look just like their item's lines, by their labels and amounts.

Round amounts also add up by chance, so a label counts only if it sums the lines above it in half of the items
that have several rows, and starts none. Then every row with that label is in doubt.
"""

from collections import Counter
from collections.abc import Container, Iterator
from itertools import islice

from prefect_queue.spreadsheets.grid import Cell
from prefect_queue.spreadsheets.table.kinds import pattern
from prefect_queue.spreadsheets.table.profile import Profile, Row
from prefect_queue.spreadsheets.table.sums import Sums

_Label = tuple[int, str]
"""Its column's place, and its text with any digits."""

_ITEMS_SAMPLED = 200
_ROWS_OF_A_FOOT = 5
"""Such as a net amount, a discount, freight, VAT and the total."""


def summing_lines(profile: Profile, sums: Sums, lines: set[int], not_data: Container[int]) -> list[int]:
    """`lines` are the places of the columns that may continue a row."""
    if not lines:
        return []
    sample = list(islice(_items(profile, not_data), _ITEMS_SAMPLED))
    items = [rows for rows in sample if len(rows) > 1]
    matches, most_terms = Counter[_Label](), Counter[_Label]()
    for rows in items:
        for label, terms in _totals_of(rows, profile, sums, lines).items():
            matches[label] += 1
            most_terms[label] = max(most_terms[label], terms)
    first_lines = {(place, pattern(profile.columns[place][rows[0]])) for rows in sample for place in lines}
    # One line that equals the one above, in one item, is no sign.
    usual = {label for label, n in matches.items() if 2 * n >= len(items) and n * most_terms[label] > 1}
    return [
        index
        for place, text in usual - first_lines
        for index in profile.indexes
        if pattern(profile.columns[place][index]) == text
    ]


def _totals_of(rows: list[int], profile: Profile, sums: Sums, lines: set[int]) -> dict[_Label, int]:
    """The label of each row that sums an item's lines above it, with or without an earlier such row, and how many."""
    places = {place for place in lines if not _numbers_them(rows, profile.columns[place])}
    totals: dict[_Label, int] = {}
    found: set[int] = set()
    for position in range(max(1, len(rows) - _ROWS_OF_A_FOOT), len(rows)):
        row, above = profile.row(rows[position]), rows[:position]
        amounts = [number for number in row.numbers if number.place in places]
        for summed in [above, [index for index in above if index not in found]] if found else [above]:
            if (terms := sums.terms(summed, amounts)) and (label := _label(row, summed, sums, places)):
                found.add(row.index)
                totals[label] = terms
                break
    are_only_equal = len(rows) > 2 and set(totals.values()) == {1}  # As each month's rent is.
    return {} if are_only_equal else totals


def _numbers_them(rows: list[int], cells: list[Cell]) -> bool:
    """From 1, or in tens as SAP does."""
    return any(all(str(cells[i]) == str(n * step) for n, i in enumerate(rows, 1)) for step in (1, 10))


def _label(row: Row, summed: list[int], sums: Sums, places: set[int]) -> _Label | None:
    """A total has only words beside its sums. A journal's balancing line has an account and a side."""
    own = (entry for entry in row.entries if entry.is_own and entry.place in places)
    others = [entry for entry in own if not sums.terms(summed, [entry])]
    return (others[0].place, pattern(others[0].cell)) if len(others) == 1 and others[0].is_name else None


def _items(profile: Profile, not_data: Container[int]) -> Iterator[list[int]]:
    """The rows of each. A line repeats its item's reference, or leaves it blank."""
    keys, rows = [profile.columns[place] for place in profile.naming], list[int]()
    for index in (index for index in profile.indexes if index not in not_data):
        if rows and any(cells[index] not in (None, cells[rows[0]]) for cells in keys):
            yield rows
            rows = []
        rows.append(index)
    if rows:
        yield rows
