"""The columns that an export puts beside a source's rows, and how to know them when that copy is read."""

import re
from dataclasses import replace

from prefect_queue.core.items import Status
from prefect_queue.spreadsheets.grid import Cell
from prefect_queue.spreadsheets.table import Column, Table

OUTCOME = ("status", "attempts", "error")
NOT_QUEUED, UNCLEAR = "not queued", "unclear"

_STATUSES = {*Status, NOT_QUEUED, UNCLEAR, None}
_DEFUSED = re.compile(r"'[-=+@]")
_NAME = re.compile(r"(?:queue )?(status|attempts|error|(?:other )?output)(?:\..*|_\d+)?")


def without_outcomes(table: Table) -> Table:
    """The table as it was before an export added to it, so that its rows are known again."""
    added = {column.number for column in _outcome_columns(table.columns)}
    columns = [column for column in table.columns if column.number not in added]
    if not (added and columns):
        return table
    if table.all_text:
        columns = [replace(column, cells=list(map(_as_typed, column.cells))) for column in columns]
    return replace(table, columns=columns)


def _as_typed(cell: Cell) -> Cell:
    """Without the apostrophe that keeps a CSV export's text from running as a formula."""
    return cell[1:] if type(cell) is str and _DEFUSED.match(cell) else cell


def _outcome_columns(columns: list[Column]) -> list[Column]:
    """Each run of status, attempts, error and outputs, as `export --source` writes it."""
    roles = [match[1] if (match := _NAME.fullmatch(column.name)) else "" for column in columns]
    found = []
    for start, column in enumerate(columns):
        if roles[start : start + 4] == [*OUTCOME, "output"] and _STATUSES.issuperset(
            map(_text, column.cells)
        ):
            end = start + 4
            while end < len(roles) and roles[end].endswith("output"):
                end += 1
            found += columns[start:end]
    return found


def _text(cell: object) -> str | None:
    return None if cell is None else str(cell)
