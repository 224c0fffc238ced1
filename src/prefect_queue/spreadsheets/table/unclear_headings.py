"""Rows that may be the name of a group, though no rule has proved it."""

from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from statistics import median_high

from prefect_queue.spreadsheets.grid import Cell, Grid
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.table.header import label
from prefect_queue.spreadsheets.table.kinds import CODE, VALUE, WORDS, filled, kind_of
from prefect_queue.spreadsheets.table.model import Rule
from prefect_queue.spreadsheets.table.words import BALANCE, CONTINUED, PAGE, STAMP, beside_total, sums_up

_SAMPLED = 1000


def unclear_headings(
    grid: Grid, cells: list[Cell], verdicts: Mapping[int, object], data: list[int]
) -> set[int]:
    """`cells` is the column that the headings are in, and `data` the indexes of the rows without a verdict."""
    sample = data[:_SAMPLED]
    usual_size = median_high([len(_values(grid.row(index))) for index in sample] or [0])
    data_has_words = 2 * sum(kind_of(cells[index]) == WORDS for index in sample) > len(sample)

    def is_unclear(index: int) -> bool:
        values, is_data = _values(grid.row(index)), index not in verdicts
        if len(values) == 1 or not (is_data or VALUE in map(kind_of, values[1:])):
            return not _only_ends_a_page(fold(label(values[0])))
        # A heading may have its group's opening balance or its sum beside it.
        if len(values) >= usual_size or (is_data and (data_has_words or kind_of(cells[index]) != WORDS)):
            return False
        return _is_a_name(cells[index])

    rows = (index for index in (*data, *verdicts) if cells[index] is not None)
    return set(filter(is_unclear, rows)).difference(_captioned_lines(grid, verdicts))


def odd_headings(grid: Grid, verdicts: Mapping[int, object]) -> list[int]:
    """Such as PAID among headings like "Supplier: Alfa", which is no supplier."""
    headings = [index for index, verdict in verdicts.items() if verdict is Rule.GROUP_NAME]
    if not (headings and _caption(grid.row(min(headings)))):
        return []
    plain = [i for i in headings if not _caption(grid.row(i)) and verdicts.get(i - 1) is not Rule.GROUP_NAME]
    return [index for index in plain if CONTINUED.sub("", label(_values(grid.row(index))[0]))]


def _values(row: list[Cell]) -> list[Cell]:
    return [cell for cell in row if cell is not None]


def _only_ends_a_page(text: str) -> bool:
    is_line = len(text) > 1 and not any(map(str.isalnum, text))
    return bool(is_line or PAGE.match(text) or STAMP.match(text))


def _is_a_name(cell: Cell) -> bool:
    text = fold(label(cell))
    is_label = beside_total(text) == frozenset() or BALANCE.search(text) or sums_up(text, is_thin=False)
    return kind_of(cell) not in (CODE, VALUE) and not (is_label or _only_ends_a_page(text))


def _captioned_lines(grid: Grid, verdicts: Mapping[int, object]) -> Iterator[int]:
    """Notes such as "Tel: 600111222" right below a heading, with another caption than the heading's."""
    for top in (index for index, verdict in verdicts.items() if verdict is Rule.GROUP_NAME):
        for index in takewhile(lambda below: verdicts.get(below) is Rule.REMARK, count(top + 1)):
            if _caption(grid.row(index)) not in ("", _caption(grid.row(top))):
                yield index


def _caption(row: list[Cell]) -> str:
    caption, colon, _ = fold(label(filled(row)[0][1])).partition(":")
    return caption if colon else ""
