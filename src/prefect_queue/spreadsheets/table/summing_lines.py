"""Finds totals in any language that look just like their item's last line, by their amounts alone.

Round amounts also add up by chance, so the items are judged together: if most of those with several lines
do not end in their sum, none does. Otherwise an item of one line and its copy is in doubt too.
"""

from collections.abc import Container, Iterator

from prefect_queue.spreadsheets.table.profile import Profile, Row
from prefect_queue.spreadsheets.table.sums import Sums

_MISSES_OF_PLAIN_LINES = 10
"""Stopping this far behind keeps long sheets quick."""


def summing_lines(profile: Profile, sums: Sums, lines: set[int], not_data: Container[int]) -> list[int]:
    """`lines` are the places of the columns that may continue a row."""
    found: list[int] = []
    hits = misses = 0
    for *above, last in _items(profile, not_data) if lines else ():
        if not above:
            continue
        if terms := _lines_summed(profile.row(last), above, sums, lines):
            found.append(last)
            hits += terms > 1
        else:
            misses += len(above) > 1
        if misses - hits > _MISSES_OF_PLAIN_LINES:
            break
    return found if hits and hits >= misses else []


def _lines_summed(row: Row, above: list[int], sums: Sums, lines: set[int]) -> int:
    """A total has only a label beside its sums. A journal's balancing line has an account and a side."""
    terms = sums.terms(above, [number for number in row.numbers if number.place in lines])
    own = (entry for entry in row.entries if entry.is_own and entry.place in lines)
    return terms if terms and sum(not sums.terms(above, [entry]) for entry in own) < 2 else 0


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
