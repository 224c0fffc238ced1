"""The few rows of an uploaded sheet that the page draws: those in question, the ends, and those left out."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from prefect_queue.console.upload.answers import offered_by
from prefect_queue.core.content import decode
from prefect_queue.core.items import NewItem
from prefect_queue.core.messages import Mention
from prefect_queue.spreadsheets import Fault, Preview, ReadOptions, Rule, SpreadsheetError
from prefect_queue.spreadsheets.formats import open_book
from prefect_queue.spreadsheets.grid import Broken, Cell
from prefect_queue.spreadsheets.names import Area, column_letters, fold
from prefect_queue.spreadsheets.options import LINES
from prefect_queue.spreadsheets.table import Column, Table
from prefect_queue.spreadsheets.values.cells import as_found

_FIRST_ROWS, _LAST_ROWS, _ROWS_AT_FAULT, _COLUMNS = 30, 10, 100, 100
_CITED_ROW = re.compile(r"(?:\brows? |![A-Z]{1,3})([0-9]{1,8})\b")
_SHARED = "share this reference"
_WORDS = re.compile(r"[^*?]*[^\W\d]{3}[^*?]*")
_CAN_BE_OVERRULED = {Rule.MARKED_TOTAL, Rule.TOTAL, Rule.REMARK, Rule.SKIP_WHERE}
Place = tuple[str, int]
"""A sheet's name and a row's number."""


class Heading(NamedTuple):
    name: str
    field: str | None = None
    """The content's field that it fills."""
    type: str | None = None
    can_be_typed: bool = False
    is_reference: bool = False


@dataclass
class Row:
    place: Place
    cells: dict[str, Any]
    """By column. For a row of an item, the values that would be queued."""
    item: NewItem | None = None
    left_out: str = ""
    is_doubtful: bool = False
    is_cited: bool = False
    faults: list[Fault] = field(default_factory=list)
    answers: list[Mention] = field(default_factory=list)
    follows_gap: bool = False


@dataclass
class Sheet:
    table: Table
    headings: list[Heading]
    first: list[Row]
    """Those that are bad, doubtful or asked about."""
    others: list[Row]
    more_columns: int


def previewed(seen: Preview) -> Sheet:
    table, reading = seen.table, seen.reading
    faults = defaultdict(list)
    for fault in reading.faults:
        faults[fault.sheet, fault.row].append(fault)
    rules = {(sheet, row): rule for sheet, row, rule in reading.left_out}
    # A doubtful row comes before a bad one, since only a click can settle it.
    asked = sorted(faults, key=lambda place: rules.get(place) is not Rule.DOUBTFUL)[:_ROWS_AT_FAULT]
    sheet = _sheet(
        table, _headings(table, seen.options, reading.settled.parsed_types()), asked, without=faults
    )
    as_lines = _line_columns(table, reading.faults) if not seen.options.lines else []
    for row in sheet.first:
        row.faults, row.is_doubtful = faults[row.place], rules.get(row.place) is Rule.DOUBTFUL
        row.answers = _answers_for(row, table, seen.options, as_lines)
    shown = {row.place: row for row in sheet.others}
    for place, row in shown.items():
        row.left_out = rules[place].reason if place in rules else ""
        if rules.get(place) in _CAN_BE_OVERRULED:
            row.answers = [seen.options.about_row("keep_rows", *place)]
    for item in reading.items:
        for line, number in enumerate(item.source_rows or [item.source_row or 0]):
            if row_of_item := shown.get((item.source_sheet or table.name, number)):
                _fill(row_of_item, item, line, sheet.headings)
    return sheet


def in_question(table: Table, options: ReadOptions | None, question: SpreadsheetError) -> Sheet:
    """The cells as they are written. Without `options`, not even the header is known."""
    cited = set(map(int, _CITED_ROW.findall(str(question))))
    asked = [(table.sheet_of(index), row) for index, row in enumerate(table.rows) if row in cited]
    asked = [place for place in asked if not table.parts or f"{place[0]}!" in str(question)]
    if options:
        sheet = _sheet(table, _headings(table, options, options.parsed_types()), asked, without=asked)
    else:
        sheet = _sheet(table, [Heading(column.name) for column in table.columns], [], also=asked)
    for row in (*sheet.first, *sheet.others):
        row.is_cited = row.place in asked
        row.left_out = "not a row of data" if row.place in table.left_out_cells else ""
    return sheet


def whole_sheet(path: Path, options: ReadOptions, question: SpreadsheetError) -> Table:
    """The sheet that a question is about, with columns named by their letters."""
    with open_book(path, options) as book:
        names = [name for name, is_visible in book.sheets.items() if is_visible]
        named = [name for name in names if name == options.sheet] or [n for n in names if n in str(question)]
        grid = book.load([*named, *names, *book.sheets, book.file][0])
    grid.crop(Area())
    columns = [Column(number, column_letters(number), cells) for number, cells in grid.columns.items()]
    return Table(grid.name, grid.all_text, None, grid.rows, columns, sheets=names)


def _sheet(
    table: Table,
    headings: list[Heading],
    first: list[Place],
    *,
    also: Iterable[Place] = (),
    without: Container[Place] = (),
) -> Sheet:
    """Below the rows `first` come the others in order: the ends, those left out, and `also`."""
    indexes = {(table.sheet_of(index), row): index for index, row in enumerate(table.rows)}
    sheets = list(dict.fromkeys(name for name, _ in (*indexes, *table.left_out_cells)))
    places = sorted(
        (place for place in (*indexes, *table.left_out_cells) if place not in without),
        key=lambda place: (sheets.index(place[0]), place[1]),
    )
    wanted = {*places[:_FIRST_ROWS], *places[-_LAST_ROWS:], *table.left_out_cells, *also}
    columns = table.with_groups()[:_COLUMNS]
    names = {column.name for column in columns}

    def row(place: Place) -> Row:
        if place in indexes:
            return Row(place, {column.name: _written(column.cells[indexes[place]]) for column in columns})
        cells = {name: _written(cell) for name, cell in table.left_out_cells.get(place, {}).items()}
        # A group's name or total may stand in a column that holds no data, and so is not drawn.
        aside = [cell for name, cell in cells.items() if name not in names and cell is not None]
        if aside and cells.get(columns[0].name) is None:
            cells[columns[0].name] = aside[0]
        return Row(place, cells)

    others = []
    for position, place in enumerate(places):
        if place in wanted:
            others.append(row(place))
            others[-1].follows_gap = position > 0 and places[position - 1] not in wanted
    return Sheet(table, headings[:_COLUMNS], list(map(row, first)), others, len(headings[_COLUMNS:]))


def _written(cell: Cell) -> Any:
    value = cell if type(cell) is Broken else as_found(cell)
    return (value.text or "") if type(value) is Broken else value


def _headings(table: Table, options: ReadOptions, types: Mapping[str, str]) -> list[Heading]:
    fields = {fold(entry.column): entry for entry in options.parsed_fields()}
    keys = set(map(fold, options.reference_columns() or ["reference"] * (options.reference is None)))
    lines = set(map(fold, options.line_columns()))
    headings = []
    for column in table.with_groups():
        names = [fold(column.name), fold(column.short_name)]
        entry = next((fields[name] for name in names if name in fields), None)
        own_name = column.name if not fields or names[0] in lines else None
        name, fixed = (entry.name, entry.type) if entry else (own_name, None)
        kind = fixed or types.get(column.name)
        headings.append(
            Heading(column.name, name, kind, bool(name) and not fixed, not keys.isdisjoint(names))
        )
    return headings


def _fill(row: Row, item: NewItem, line: int, headings: list[Heading]) -> None:
    content = decode(item.specific_content)
    # A row that only heads its item is no line, and then the lines are shown as they are written.
    if item.source_rows and len(item.source_rows) == len(content[LINES]):
        content |= content[LINES][line]
    row.item = item
    row.cells |= {heading.name: content[heading.field] for heading in headings if heading.field in content}


def _answers_for(row: Row, table: Table, options: ReadOptions, as_lines: list[str]) -> list[Mention]:
    """Those of the row's faults, with the values that a message cannot give since they are cells."""
    answers = [answer for fault in row.faults for answer in offered_by(fault.problem)]
    named = {answer.option for fault in row.faults for answer in fault.answers}
    filled = {name: cell for name, cell in row.cells.items() if cell is not None}
    if "lines" in named and options.reference:
        answers.append(Mention("lines", [*options.lines, *(n for n in filled if n not in options.lines)]))
    elif as_lines and any(_SHARED in fault.problem for fault in row.faults):
        answers.append(Mention("lines", as_lines))
    if "skip_where" in named:
        for name, cell in filled.items():
            # Only words that no other row has, such as "Opening balance", and never a regular supplier's name.
            is_label = isinstance(cell, str) and _WORDS.fullmatch(cell) and len(cell) < 80 and "=" not in name
            if is_label and table.column(name).cells.count(cell) == 1:
                answers.append(Mention("skip_where", [f"{name}={cell}"]))
                break
    # Without one of its lines, an item would be queued for the wrong amount.
    if "skip_rows" not in named and not options.lines:
        answers.insert(0, options.about_row("skip_rows", *row.place))
    return answers


def _line_columns(table: Table, faults: list[Fault]) -> list[str]:
    """Those in which the rows of one reference differ, as the lines of an invoice do."""
    references = {(fault.sheet, fault.row): fault.reference for fault in faults if _SHARED in fault.problem}
    sharing = defaultdict(list)
    for index, row in enumerate(table.rows if references else ()):
        if reference := references.get((table.sheet_of(index), row)):
            sharing[reference].append(index)
    differing = {name for indexes in sharing.values() for name in table.differing(indexes)}
    return [column.name for column in table.columns if column.name in differing]
