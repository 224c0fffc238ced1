"""Which rows of a sheet hold a status from an earlier export."""

from collections.abc import Iterator

from prefect_queue.spreadsheets.grid import Grid
from prefect_queue.spreadsheets.result_names import are_statuses, role_of


def rows_with_statuses(grid: Grid, header_row: int, column: int) -> Iterator[int]:
    """Down to the next table's header. A status that someone typed is passed over."""
    attempts = grid.columns.get(column + 1) or [None] * len(grid.rows)
    for row, status, count in zip(grid.rows, grid.columns[column], attempts, strict=True):
        if row <= header_row or status is None:
            continue
        if are_statuses([status]):
            yield row
        elif role_of(str(status)) == "status" or (isinstance(count, str) and _follows_a_gap(grid, row)):
            return


def _follows_a_gap(grid: Grid, row: int) -> bool:
    above = grid.position(row - 1)
    return above is None or all(cell is None for cell in grid.row(above))
