"""Results of an earlier export beside rows that this one does not read. Left there, they would pass for current."""

from collections.abc import Iterator
from itertools import count, takewhile
from zipfile import ZipFile

from prefect_queue.spreadsheets.export.old_statuses import is_left_behind, rows_with_statuses
from prefect_queue.spreadsheets.export.result_columns import Results
from prefect_queue.spreadsheets.export.xlsx.cells import ColumnKind
from prefect_queue.spreadsheets.export.xlsx.parts import pieces_of
from prefect_queue.spreadsheets.export.xlsx.sheet_copy import Block
from prefect_queue.spreadsheets.grid import Grid
from prefect_queue.spreadsheets.result_names import result_runs, role_of
from prefect_queue.spreadsheets.table import Table

_IN_EVERY_HEADER = "attempts"


def may_name_results(archive: ZipFile, part: str) -> bool:
    """A glance at a part's text, which spares reading the sheets of a workbook that has no results."""
    text = ""
    for piece in pieces_of(archive, part):
        text = text[-len(_IN_EVERY_HEADER) :] + piece
        if _IN_EVERY_HEADER in text:
            return True
    return False


def blanks_over_stale(grid: Grid, read: list[Results]) -> Iterator[Block]:
    """For each run of results on the sheet that those of the tables that were `read` do not replace."""
    for first, cells in grid.columns.items():
        names = {cell for cell in set(cells) if isinstance(cell, str) and role_of(cell) == "status"}
        for index in [index for index, cell in enumerate(cells) if cell in names] if names else []:
            header = _header_at(grid, index, first)
            if not header:
                continue
            own = [each for each in read if _has_cell(each.table, grid.rows[index], first)]
            if not all(is_left_behind(each, first, header) for each in own):
                continue
            others = [each.table for each in read if each not in own]
            taken = {row for table in others if _has_column(table, first) for row in table.rows}
            if rows := [row for row in rows_with_statuses(grid, grid.rows[index], first) if row not in taken]:
                blanks = [[None] * len(rows) for _ in header]
                yield Block(first, None, rows, header, blanks, [ColumnKind()] * len(header), 0, None)


def _header_at(grid: Grid, index: int, first: int) -> list[str]:
    """The names of the run of results that starts at this cell, if one does."""
    numbers = takewhile(grid.columns.__contains__, count(first))
    names = [str(grid.columns[number][index]) for number in numbers]
    runs = result_runs(names, [()] * len(names))
    return names[: runs[0].stop] if runs and runs[0].start == 0 else []


def _has_cell(table: Table, row: int, column: int) -> bool:
    rows = [*filter(None, [table.short_names_row, table.header_row]), *table.rows]
    is_among_rows = min(rows, default=0) <= row <= max(rows, default=0)
    return is_among_rows and _has_column(table, column)


def _has_column(table: Table, column: int) -> bool:
    return any(own.number == column for own in table.columns)
