"""Results of an earlier export beside rows that this one does not read. Left there, they would pass for current."""

from collections.abc import Iterator
from itertools import count, takewhile
from zipfile import ZipFile

from prefect_queue.spreadsheets.export.xlsx.cells import ColumnKind
from prefect_queue.spreadsheets.export.xlsx.parts import pieces_of
from prefect_queue.spreadsheets.export.xlsx.sheet_copy import Block
from prefect_queue.spreadsheets.grid import Grid
from prefect_queue.spreadsheets.result_names import are_statuses, result_runs, role_of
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


def blanks_over_stale(grid: Grid, read: list[Table]) -> Iterator[Block]:
    """For each run of results on the sheet that is in none of the tables that were `read`."""
    for first, cells in grid.columns.items():
        names = {cell for cell in set(cells) if isinstance(cell, str) and role_of(cell) == "status"}
        for index in [index for index, cell in enumerate(cells) if cell in names] if names else []:
            header = _header_at(grid, index, first)
            if not header or any(_has_cell(table, grid.rows[index], first) for table in read):
                continue
            # They end where the column holds something else, such as another table's header.
            below = takewhile(
                lambda pair: are_statuses(pair[1:]),
                zip(grid.rows[index + 1 :], cells[index + 1 :], strict=True),
            )
            if rows := [row for row, status in below if status]:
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
    return is_among_rows and any(own.number == column for own in table.columns)
