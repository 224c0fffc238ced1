"""The names that stand above groups of rows."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import NamedTuple

from prefect_queue.spreadsheets.grid import Cell, Grid
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.table.column_names import Header
from prefect_queue.spreadsheets.table.header import label
from prefect_queue.spreadsheets.table.kinds import filled
from prefect_queue.spreadsheets.table.model import GROUP, TOTALS, Column, Rule
from prefect_queue.spreadsheets.table.unclear_headings import unclear_headings
from prefect_queue.spreadsheets.table.words import CONTINUED, NOTE, PAGE

_MOST_TITLES = 3
_UNSURE = "<unsure>"


def group_name(cells: list[Cell]) -> str:
    """What a heading says, without its caption. Empty if it only says that the group goes on."""
    text = CONTINUED.sub("", " ".join(dict.fromkeys(filter(None, map(label, cells)))))
    return text.partition(":")[2].strip() or text.strip(":*# ")


def headings_over_headers(grid: Grid, header: Header, verdicts: Mapping[int, object]) -> list[int]:
    """Rows such as "Supplier: Alfa" in a report that gives each group the header anew, the first above it."""

    def says(index: int) -> str:
        return fold(" ".join(label(cell) for _, cell in filled(grid.row(index))))

    notes = [index for index, verdict in verdicts.items() if verdict in (Rule.REMARK, Rule.REPEATED_HEADER)]
    for top in reversed(range(header.lines.start)[-_MOST_TITLES:]):
        caption, colon, name = says(top).partition(":")
        if colon and ":" not in name and not (PAGE.match(says(top)) or NOTE.match(caption)):
            rows = [top, *(index for index in notes if says(index).startswith(f"{caption}:"))]
            below = {verdicts.get(index + header.lines.start - top) for index in rows[1:]}
            if below == {Rule.REPEATED_HEADER} and len(set(map(says, rows))) > 1:
                return rows
    return []


class Groups(NamedTuple):
    column: Column
    unsure: list[int]
    """The indexes of the rows that have no name, because the row which ended the last group may be theirs."""
    unclear_headings: list[int]
    """Those of the rows of data that may instead be such a name."""


def groups_in(grid: Grid, header: Header, verdicts: Mapping[int, object], kept: set[int]) -> Groups | None:
    """The name that each row of the grid is under, until the next name or the group's total."""
    first = min((index for index, verdict in verdicts.items() if verdict is Rule.GROUP_NAME), default=None)
    if first is None:
        return None
    place = next(place for place, cell in enumerate(grid.row(first)) if cell is not None)
    number, cells = list(grid.columns.items())[place]
    data = [index for index in range(header.start, len(grid.rows)) if index not in verdicts]
    is_free = all(cells[index] is None for index in data)
    if data and data[0] < first and not is_free:
        return None  # A stray word amid the table names no group.
    name = GROUP
    while name in {fold(name) for name, _ in header.names}:
        name += "_name"
    name = header.names[place][0] if is_free and header.titles[place] else name
    unclear = unclear_headings(grid, cells, verdicts, data) - kept
    names = _names(grid, first, verdicts, unclear)
    unsure = [index for index in data if names[index] is _UNSURE]
    column = Column(number, name, [None if each is _UNSURE else each for each in names])
    return Groups(
        column, unsure, [index - 1 for index in unsure if index - 1 in unclear and index - 1 not in verdicts]
    )


def _names(grid: Grid, first: int, verdicts: Mapping[int, object], unclear: set[int]) -> list[Cell]:
    names: list[Cell] = [None] * len(grid.rows)
    open_groups: list[str] = []
    second_lines = _second_lines(grid, verdicts)
    for index in range(first, len(grid.rows)):
        if index in second_lines:
            continue
        verdict = verdicts.get(index)
        if verdict is Rule.GROUP_NAME:
            if name := group_name(grid.row(index)):
                if open_groups == [_UNSURE] or not isinstance(verdicts.get(index - 1), Rule):
                    del open_groups[-1:]
                open_groups.append(name)
        elif verdict in TOTALS:
            if open_groups and _mentions(grid.row(index), open_groups[-1]):
                open_groups.pop()
        elif index in unclear and verdict is not Rule.REPEATED_HEADER:
            open_groups = [_UNSURE]  # No name is better than a wrong one.
        elif open_groups:
            names[index] = open_groups[-1]
    return names


def _second_lines(grid: Grid, verdicts: Mapping[int, object]) -> set[int]:
    """Such as a supplier's telephone under its name. They head no inner groups if each total passes over them."""
    headings = {index for index, verdict in verdicts.items() if verdict is Rule.GROUP_NAME}
    totals = {index for index, verdict in verdicts.items() if verdict in TOTALS}
    lines = {index for index in headings if index - 1 in headings}
    bounds = sorted((headings - lines) | totals)
    for top, end in zip_longest(bounds, bounds[1:]):
        if top + 1 in lines:
            total = grid.row(end) if end in totals else []
            name, line = group_name(grid.row(top)), group_name(grid.row(top + 1))
            if not _mentions(total, name) or _mentions(total, line):
                return set()
    return lines


def _mentions(cells: list[Cell], name: str) -> bool:
    return any(fold(name) in fold(label(cell)) for cell in cells)
