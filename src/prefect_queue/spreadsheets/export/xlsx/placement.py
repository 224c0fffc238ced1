"""Where results go on a sheet: over those of an earlier write-back, or else where they cover nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count

from prefect_queue.core.messages import Mention
from prefect_queue.spreadsheets.export.result_columns import Result, Results
from prefect_queue.spreadsheets.export.xlsx.excel_tables import ExcelTable
from prefect_queue.spreadsheets.export.xlsx.markup import opening
from prefect_queue.spreadsheets.export.xlsx.sheet_copy import Block, area_of
from prefect_queue.spreadsheets.export.xlsx.sheet_xml import SheetXml, each_cell, is_filled, style_of
from prefect_queue.spreadsheets.export.xlsx.styles import HEADING, Styles
from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.names import Area
from prefect_queue.spreadsheets.outcomes import earlier_results

_LAST_COLUMN = 16_384


@dataclass
class _Beside:
    """What lies to the right of one table."""

    results: Results
    taken: set[int] = field(default_factory=set)
    header_style: int = 0

    def __post_init__(self) -> None:
        table = self.results.table
        self.rows = {*table.rows, *filter(None, [table.header_row, table.short_names_row])}
        self.last = table.columns[-1].number
        self.taken.update(column.number for column in table.columns)

    def see_row(self, number: int, cells: str) -> None:
        for column, cell in each_cell(cells):
            if column > self.last and is_filled(cell):
                self.taken.add(column)
            elif column == self.last and number == self.results.table.header_row:
                self.header_style = style_of(cell)

    def see_areas(self, areas: list[Area], bottom: int) -> None:
        top, bottom = min(self.rows, default=0), max([bottom, *self.rows])
        spans = {(area.left, area.right) for area in areas if area.top <= bottom and area.bottom >= top}
        for left, right in spans:
            self.taken.update(range(left, min(right, _LAST_COLUMN) + 1))

    def room_after(self, column: int) -> int:
        return min([_LAST_COLUMN + 1, *(taken for taken in self.taken if taken > column)]) - column - 1

    def free_column(self, width: int) -> int:
        first = next(n for n in count(self.last + 1) if self.taken.isdisjoint(range(n, n + width)))
        if first + width - 1 > _LAST_COLUMN:
            problem = f"{self.results.table.name} has no free columns on its right; export without "
            raise SpreadsheetError.saying(problem, Mention("source"), ".")
        return first


def place_results(
    sheet: SheetXml, tables: list[Results], excel_tables: list[ExcelTable], styles: Styles
) -> list[Block]:
    # Of two tables side by side, the one on the right must get the columns next to it.
    sides = sorted((_Beside(_with_outdated(each, tables)) for each in tables), key=lambda side: -side.last)
    for number, _, cells, _ in sheet.rows():
        for side in sides:
            is_header = number == side.results.table.header_row
            if is_header or (number in side.rows and not sheet.ends_before(cells, side.last + 1)):
                side.see_row(number, cells)
    areas = [area_of(tag[0]) for tag in opening("mergeCell").finditer(sheet.tail)]
    areas += (table.area for table in excel_tables)
    blocks: list[Block] = []
    for side in sides:
        own = [table.area for table in excel_tables if table.area.top == side.results.table.header_row]
        side.see_areas(areas, max((area.bottom for area in own), default=0))
        # An Excel table gives its header a look by itself.
        style = side.header_style or (0 if own else styles.number(HEADING))
        for block in _blocks(side, style):
            blocks.append(block)
            for other in sides:  # Two tables may lie side by side.
                if not other.rows.isdisjoint(side.rows):
                    other.taken.update(range(block.first, block.last + 1))
    return blocks


def _with_outdated(results: Results, tables: list[Results]) -> Results:
    """With a blank result for each row that would otherwise keep an old one."""
    if not results.outdated:
        return results
    own = dict(zip(results.table.rows, results.rows, strict=True))
    numbers = {column.number for column in results.table.columns}
    stacked = (other.table.rows for other in tables if other.table.columns[0].number in numbers)
    rows = sorted(results.outdated.difference(*stacked).union(own))
    table = replace(results.table, rows=rows)
    return replace(results, table=table, rows=[own.get(row, Result()) for row in rows])


def _blocks(side: _Beside, header_style: int) -> Iterator[Block]:
    results, table = side.results, side.results.table
    names = [column.name for column in table.columns]
    for run in earlier_results(table, results.options) or [[]]:
        if run:
            first = run[0].number
            others = [column.name for column in table.columns if not first <= column.number <= run[-1].number]
            columns = results.over([column.name for column in run], others, side.room_after(run[-1].number))
        else:
            columns = results.beside(names)
            first = side.free_column(len(columns.header))
        names += columns.header
        yield Block(first, table.header_row, table.rows, *columns, header_style, table.short_names_row)
