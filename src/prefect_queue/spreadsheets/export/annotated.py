"""A copy of the user's own file with each row's result beside it."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect_queue.spreadsheets.export.old_statuses import is_left_behind, is_old_status
from prefect_queue.spreadsheets.export.result_columns import Results
from prefect_queue.spreadsheets.export.text_files import write_csv
from prefect_queue.spreadsheets.export.xlsx.cells import ColumnKind
from prefect_queue.spreadsheets.export.xlsx.new_workbook import new_workbook
from prefect_queue.spreadsheets.export.xlsx.workbook_copy import is_copyable, write_copy
from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.grid import EXACT_DIGITS, Broken, Cell
from prefect_queue.spreadsheets.outcomes import earlier_results, without_outcomes
from prefect_queue.spreadsheets.result_names import AS_QUEUED, result_runs, role_of
from prefect_queue.spreadsheets.table import Column
from prefect_queue.spreadsheets.values.cells import as_found
from prefect_queue.spreadsheets.values.columns import ColumnReader

_ROWS_PER_PAGE = 2000


def write_annotated(path: Path, source: Path, tables: list[Results]) -> None:
    keeps_formatting = path.suffix != ".csv" and is_copyable(source)
    if path.suffix == ".xlsm" and not (keeps_formatting and source.suffix.lower() == ".xlsm"):
        raise SpreadsheetError(f"{source.name} is not an .xlsm workbook, so name the copy .xlsx.")
    if keeps_formatting:
        write_copy(path, source, tables)
    elif path.suffix == ".csv":
        write_csv(path, *_stacked([_plain(results, as_written=True)[:2] for results in tables]))
    else:
        with new_workbook(path) as book:
            for results in tables:
                header, columns, kinds = _plain(results, as_written=False)
                title, count = "Results" if len(tables) == 1 else results.table.name, len(results.rows)
                starts = range(0, count, _ROWS_PER_PAGE)
                pages = ([values[start : start + _ROWS_PER_PAGE] for values in columns] for start in starts)
                book.add_table(title, header, pages, count, kinds)


def _stacked(tables: list[tuple[list[str], list[list[Any]]]]) -> tuple[list[str], list[list[list[Any]]]]:
    """The tables of several sheets under one header, with the results last. What one lacks is blank."""
    names = dict.fromkeys(name for header, _ in tables for name in header)
    header = sorted(names, key=lambda name: bool(role_of(name))) if len(tables) > 1 else list(names)
    by_name = [(dict(zip(own, columns, strict=True)), [None] * len(columns[0])) for own, columns in tables]
    return header, [[columns.get(name, blanks) for name in header] for columns, blanks in by_name]


def _plain(results: Results, *, as_written: bool) -> tuple[list[str], list[list[Any]], dict[int, ColumnKind]]:
    """The header and columns of the table and its results, which replace those of an earlier write-back."""
    table, options = results.table, results.options
    keys = {table.column(name).number for name in options.reference_columns()}
    if earlier_results(table, options):
        table = without_outcomes(table)
    reader = ColumnReader(table, options)
    # Without a reference a row is known by its own cells under their short names, so the copy must keep to those.
    shown = table.with_groups() if results.has_reference else table.columns
    names = [column.name if results.has_reference else column.short_name for column in shown]
    if table.groups and not results.has_reference:
        shown, names = [*shown, table.groups], [*names, table.groups.name + AS_QUEUED]
    columns = [_values(reader, column, as_written, is_key=column.number in keys) for column in shown]
    _empty_stale(results, shown, columns)
    added = results.beside(names)
    kinds = {place: kind for place, kind in enumerate(added.kinds, len(names)) if kind != ColumnKind()}
    return [*names, *added.header], [*columns, *added.values], kinds


def _empty_stale(results: Results, shown: list[Column], columns: list[list[Cell]]) -> None:
    """Old results that the new ones do not replace would pass for current."""
    names = [column.name for column in shown]
    for run in result_runs(names, [()] * len(names)):
        statuses = shown[run.start]
        if is_left_behind(results, statuses.number, names[run.start : run.stop]):
            for place in run:
                rows = zip(statuses.cells, columns[place], strict=True)
                columns[place] = [None if is_old_status(status) else cell for status, cell in rows]


def _values(reader: ColumnReader, column: Column, as_written: bool, *, is_key: bool) -> list[Cell]:
    values = None
    if not as_written:
        with suppress(SpreadsheetError):  # An ambiguous column is copied as it is written.
            values = reader.plain(column) if is_key else reader.read(column, None)
    return [_shown(value) for value in values or map(as_found, column.cells)]


def _shown(value: Cell) -> Cell:
    """A cell with no known value is no blank, or the copy's row could be queued without it."""
    if type(value) is float:
        return float(f"{value:.{EXACT_DIGITS}g}")  # As the spreadsheet shows it.
    return (value.text or "#N/A") if isinstance(value, Broken) else value
