"""A table: its rows of data by column, and what became of the sheet's other rows."""

from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum
from typing import NamedTuple

from prefect_queue.spreadsheets.faults import SpreadsheetError, listed
from prefect_queue.spreadsheets.grid import Cell
from prefect_queue.spreadsheets.names import column_letters, fold
from prefect_queue.spreadsheets.options import TYPES

GROUP = "group"
"""The field for the names of groups, where their column has no header of its own."""


class Rule(StrEnum):
    """Why a row is no item. `note` ends the sentence "Left out rows 2-3", and `reason` stands beside a row."""

    note: str
    reason: str

    def __new__(cls, value: str, note: str = "", reason: str = "") -> "Rule":
        rule = str.__new__(cls, value)
        rule._value_, rule.note, rule.reason = value, note, reason
        return rule

    ABOVE_HEADER = "above_header", " above the header", "above the header"
    REPEATED_HEADER = "repeated_header", " as the header again", "the header again"
    MARKED_TOTAL = (
        "marked_total",
        " as totals that the workbook marks or sums",
        "a total that the workbook marks or sums",
    )
    TOTAL = "total", " as totals", "a total whose amounts add up"
    GROUP_NAME = "group_name", " as the names of groups", "the name of a group"
    REMARK = "remark", " as notes", "a note, with no amount, date or reference"
    HIDDEN = "hidden", " as hidden", "hidden"
    SKIP_ROWS = "skip_rows", ", as asked", "left out by its number, as asked"
    SKIP_WHERE = "skip_where", " as matching what is to be skipped", "matches what is to be skipped"
    NOTHING_TO_QUEUE = "nothing_to_queue", ", with nothing to queue", "nothing to queue"
    DUPLICATE = "duplicate", " as the same as an earlier row", "the same as an earlier row"
    DOUBTFUL = "doubtful"
    BAD = "bad"


TOTALS = (Rule.TOTAL, Rule.MARKED_TOTAL)
FILTERED = (Rule.SKIP_WHERE, Rule.HIDDEN, Rule.NOTHING_TO_QUEUE)
"""These leave out rows of data, by the user's choice."""


class Doubt(Enum):
    TOTAL = "looks like a total, but nothing proves it"
    BALANCE = "looks like a balance"
    HEADER = "could be data with odd cells, or a second line of the header"
    CONTINUATION = "could be the rest of the row above"
    HEADLESS = "continues an item whose first row is left out, and would lack its other columns"
    PARTLY_SKIPPED = (
        "shares its reference with a row that is skipped, so only part of its item would be queued"
    )
    GROUPLESS = "is below a row that may be the name of its group, and would have no group"
    TITLE = "could be the title of another table"
    SHORT = "has fewer fields than all the other rows, so its values may have slipped into other columns"
    NOTE = "is a note that may be about the rows next to it"
    RUN_TOGETHER = "seems to have several values in one cell, with the wrong separator between them"
    CUT_AMOUNT = "seems to end in an amount that a comma has cut in two"
    UNLIKE = "is unlike the rows around it"


Verdict = Rule | Doubt | None
"""None is data."""


class LeftOut(NamedTuple):
    """A row that is no item. It holds no cell's value, so it may be logged and stored."""

    sheet: str
    row: int
    rule: Rule


class NotHere(SpreadsheetError):
    """This sheet lacks the table, which another may have."""


@dataclass
class Column:
    number: int
    name: str
    cells: list[Cell]
    short_name: str = ""
    """Its name on one line of the header. References use this, so that joining lines changes none."""
    links: list[str | None] = field(default_factory=list)
    """Each cell's address; empty if none has one."""
    merged: list[range] = field(default_factory=list)
    """The indexes of the rows that share a cell, for each that is merged down several."""
    sides: dict[int, str] = field(default_factory=dict)
    """Under their indexes, the "cr" or "dr" that numbers show by their format."""
    units: dict[int, str] = field(default_factory=dict)
    """Likewise their percent signs, and their currencies in a workbook that shows several."""

    @property
    def letters(self) -> str:
        return column_letters(self.number)

    def all_of(self, index: int) -> tuple[Cell, str | None, str | None]:
        """A cell with its link and its side."""
        return self.cells[index], self.links[index] if self.links else None, self.sides.get(index)


@dataclass
class Table:
    name: str
    all_text: bool
    header_row: int | None
    rows: list[int]
    columns: list[Column]
    groups: Column | None = None
    """For each row, the name above its group."""
    filtered: "Table | None" = None
    """The rows of data that the user's choice leaves out, with only the columns of their reference."""
    doubts: dict[int, str] = field(default_factory=dict)
    """Under their indexes, the rows that cannot be trusted as a whole, and why."""
    unusual: list[int] = field(default_factory=list)
    """The indexes of rows of data that have something of a total or a remark."""
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    encoding: str | None = None
    only_currency: str | None = None
    in_workbook: bool = False
    parts: list["Table"] = field(default_factory=list)
    """Where several sheets were joined, each row's own table."""
    short_names_row: int | None = None
    """The header's line that gives the short names. `header_row` is its last."""
    left_out_cells: dict[tuple[str, int], dict[str, Cell]] = field(default_factory=dict)
    """What the first rows that were left out hold, under their sheet and number and each column's name."""
    sheets: list[str] = field(default_factory=list)
    """All the visible sheets of its workbook."""
    hidden_rows: set[int] = field(default_factory=set)
    """The numbers of the rows that its sheet hides."""

    def column(self, name: str) -> Column:
        if self.groups and fold(name) == fold(self.groups.name):
            return self.groups
        names = [(column.name, column.short_name) for column in self.columns]
        return self.columns[place_of(name, names, self.name)]

    def with_groups(self) -> list[Column]:
        """The columns, and the names of the groups in the place of theirs or in front."""
        if self.groups is None:
            return self.columns
        by_name = {column.name: column for column in self.columns}
        first = {} if self.groups.name in by_name else {self.groups.name: self.groups}
        return list((first | by_name | {self.groups.name: self.groups}).values())

    def differing(self, indexes: list[int]) -> list[str]:
        """The names of the columns in which these rows are not all alike."""
        return [column.name for column in self.with_groups() if len(set(map(column.all_of, indexes))) > 1]

    def sheet_of(self, index: int) -> str:
        return self.parts[index].name if self.parts else self.name

    def cell_of(self, index: int, column: Column | None) -> str:
        """A cell's address on its own sheet, or only the row's number."""
        if column and self.parts:
            own = self.parts[index].with_groups()
            column = next((other for other in own if fold(other.name) == fold(column.name)), None)
        return f"{column.letters if column else ''}{self.rows[index]}"


def place_of(name: str, names: list[tuple[str, str]], sheet: str) -> int:
    """Which column is meant, given each one's name and short name."""
    full = [pair[0] for pair in names]
    for spellings in (full, [pair[1] for pair in names]):
        if name in spellings:
            return spellings.index(name)
        places = [place for place, other in enumerate(spellings) if fold(other) == fold(name)]
        if len(places) > 1:
            alike = listed([full[place] for place in places])
            raise SpreadsheetError(f"{name!r} could be any of the columns {alike}; spell it exactly.")
        if places:
            return places[0]
    mistyped = fold(name.rpartition(":")[0]) in map(fold, full)
    hint = f" A field's type is one of {', '.join(TYPES)}." if mistyped else ""
    raise NotHere(f"{sheet} has no column {name!r}. Its columns are {listed(full, 50)}.{hint}", "fields")


def joined(tables: list[Table]) -> Table:
    """The tables of several sheets as one. A column that a sheet lacks is blank there."""
    if len(tables) == 1:
        return tables[0]
    whole = replace(
        tables[0], rows=[], doubts={}, unusual=[], left_out=[], notes=[], parts=[], left_out_cells={}
    )
    for table in tables:
        before = len(whole.rows)
        whole.rows += table.rows
        whole.parts += [table] * len(table.rows)
        whole.doubts |= {before + index: doubt for index, doubt in table.doubts.items()}
        whole.left_out += table.left_out
        whole.notes += table.notes
        whole.left_out_cells |= table.left_out_cells
    by_name = [{fold(column.name): column for column in table.columns} for table in tables]
    for table, columns in zip(tables, by_name, strict=True):
        if len(columns) < len(table.columns):
            raise SpreadsheetError(f"{table.name} has columns whose names differ only in case or accents.")
    names = dict.fromkeys(name for columns in by_name for name in columns)
    whole.columns = [_stacked(tables, [columns.get(name) for columns in by_name]) for name in names]
    whole.columns = [replace(column, number=number) for number, column in enumerate(whole.columns, 1)]
    filtered = [table.filtered for table in tables if table.filtered]
    whole.filtered = joined(filtered) if filtered else None
    groups = [table.groups for table in tables]
    whole.groups = _stacked(tables, groups) if any(groups) else None
    return whole


def _stacked(tables: list[Table], columns: list[Column | None]) -> Column:
    whole = replace(next(filter(None, columns)), cells=[], links=[], merged=[], sides={}, units={})
    has_links = any(column and column.links for column in columns)
    for table, column in zip(tables, columns, strict=True):
        blanks, before = [None] * len(table.rows), len(whole.cells)
        if column:
            whole.merged += [range(before + rows.start, before + rows.stop) for rows in column.merged]
            whole.sides |= {before + index: side for index, side in column.sides.items()}
            whole.units |= {before + index: shown for index, shown in column.units.items()}
        whole.cells += column.cells if column else blanks
        if has_links:
            whole.links += column.links if column and column.links else blanks
    return whole
