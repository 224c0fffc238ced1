"""Finds totals in any language that look just like their item's lines, by their labels and amounts.

Round amounts also add up by chance, so a label counts only if it sums the lines above it in half of the items
that have several rows. Then every row with that label is in doubt.
"""

from collections import Counter
from collections.abc import Container, Iterator
from itertools import islice

from prefect_queue.spreadsheets.table.kinds import pattern
from prefect_queue.spreadsheets.table.profile import Entry, Profile, Row
from prefect_queue.spreadsheets.table.sums import Sums

_ITEMS_SAMPLED = 200
_ROWS_OF_A_FOOT = 5
"""Such as a net amount, a discount, freight, VAT and the total."""


def summing_lines(profile: Profile, sums: Sums, lines: set[int], not_data: Container[int]) -> list[int]:
    """`lines` are the places of the columns that may continue a row."""
    if not lines:
        return []
    items = list(islice((rows for rows in _items(profile, not_data) if len(rows) > 1), _ITEMS_SAMPLED))
    matches, most_terms = Counter[tuple[int, str]](), Counter[tuple[int, str]]()
    for rows in items:
        for label, terms in _totals_of(rows, profile, sums, lines):
            key = label.place, pattern(label.cell)
            matches[key] += 1
            most_terms[key] = max(most_terms[key], terms)
    # One line that equals the one above, in one item, is no sign.
    labels = [
        key for key, count in matches.items() if 2 * count >= len(items) and count * most_terms[key] > 1
    ]
    return [
        index
        for place, label in labels
        for index in profile.indexes
        if pattern(profile.columns[place][index]) == label
    ]


def _totals_of(rows: list[int], profile: Profile, sums: Sums, lines: set[int]) -> Iterator[tuple[Entry, int]]:
    """The label of each row that sums an item's lines above it, with or without an earlier such row, and how many."""
    found: set[int] = set()
    for position in range(max(1, len(rows) - _ROWS_OF_A_FOOT), len(rows)):
        row, above = profile.row(rows[position]), rows[:position]
        amounts = [number for number in row.numbers if number.place in lines]
        for summed in (above, [index for index in above if index not in found]):
            if (terms := sums.terms(summed, amounts)) and (label := _label(row, summed, sums, lines)):
                found.add(row.index)
                yield label, terms
                break


def _label(row: Row, summed: list[int], sums: Sums, lines: set[int]) -> Entry | None:
    """A total has only words beside its sums. A journal's balancing line has an account and a side."""
    own = (entry for entry in row.entries if entry.is_own and entry.place in lines)
    others = [entry for entry in own if not sums.terms(summed, [entry])]
    return others[0] if len(others) == 1 and others[0].is_name else None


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
