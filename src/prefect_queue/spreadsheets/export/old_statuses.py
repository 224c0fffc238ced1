"""Which rows hold results from an earlier export, and when a new copy must empty them."""

from collections.abc import Iterator

from prefect_queue.spreadsheets.export.result_columns import Results
from prefect_queue.spreadsheets.grid import Cell, Grid
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.outcomes import earlier_results
from prefect_queue.spreadsheets.result_names import are_statuses, role_of


def is_old_status(cell: Cell) -> bool:
    """Any other was typed, and its row keeps its cells."""
    return cell is not None and are_statuses([cell])


def is_left_behind(results: Results, first: int, header: list[str]) -> bool:
    """Once someone has typed a status among them, a table's current results go into new columns."""
    options = results.options
    is_replaced = any(run[0].number == first for run in earlier_results(results.table, options))
    is_named = not set(map(fold, options.named_columns())).isdisjoint(map(fold, header))
    # Without a reference, those cells have become part of what a row is known by.
    return results.has_reference and not (is_replaced or is_named)


def rows_with_statuses(grid: Grid, header_row: int, column: int) -> Iterator[int]:
    """Down to the next table's header. A status that someone typed is passed over."""
    attempts = grid.columns.get(column + 1) or [None] * len(grid.rows)
    for row, status, count in zip(grid.rows, grid.columns[column], attempts, strict=True):
        if row <= header_row or status is None:
            continue
        if is_old_status(status):
            yield row
        elif role_of(str(status)) == "status" or (isinstance(count, str) and _follows_a_gap(grid, row)):
            return


def _follows_a_gap(grid: Grid, row: int) -> bool:
    above = grid.position(row - 1)
    return above is None or all(cell is None for cell in grid.row(above))
