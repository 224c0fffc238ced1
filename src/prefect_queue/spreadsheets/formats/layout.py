"""What a scan learns of a sheet besides its values."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO
from xml.parsers import expat

from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.formats.formulas import LinkParts, Place, last_row_summed, link_parts
from prefect_queue.spreadsheets.grid import Broken, Cell, Grid, Padded, check_size
from prefect_queue.spreadsheets.names import Area

MAX_MARKS = 3_000_000
_MOST_TOTALS_IN_A_ROW = 4


@dataclass
class Layout:
    """Rows and columns count from 1. `apply` hands on to the grid what the table's rules need."""

    cells: int = 0
    is_sparse: bool = False
    """Its cells lie so far apart that the rectangle around them must not be built."""
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: list[range] = field(default_factory=list)
    merged: list[Area] = field(default_factory=list)
    broken: dict[tuple[int, int], Broken] = field(default_factory=dict)
    corrected: dict[Place, Cell] = field(default_factory=dict)
    """The right values of cells that the reader of values gets wrong."""
    padded: dict[tuple[int, tuple[str, ...]], "array[int]"] = field(default_factory=dict)
    """The rows that have a zero-padding format, under their column and the text around its digits."""
    sides: dict[int, dict[int, str]] = field(default_factory=dict)
    """By column and row, the "cr" or "dr" that a number's format shows."""
    units: dict[int, dict[int, str]] = field(default_factory=dict)
    """Likewise its percent sign or its currency, the latter at least in a workbook that shows several."""
    only_currency: str | None = None
    """In a workbook whose formats show just one."""
    totals_rows: set[int] = field(default_factory=set)
    """The rows that the workbook marks as the totals of an Excel table."""
    sums: set[Place] = field(default_factory=set)
    """The cells with a formula that sums cells above in its own column. See `sum_rows`."""
    head_sums: set[Place] = field(default_factory=set)
    """Those that sum cells below. Their rows are the grid's `head_sum_rows`."""
    links: dict[Place, str] = field(default_factory=dict)
    """The address that a cell links to, by row and column, as the file has it: a URL or a path, perhaps
    relative and percent-encoded. `apply` adds those of the next two. Links within the workbook are left out."""
    linked_areas: list[tuple[Area, str]] = field(default_factory=list)
    link_formulas: dict[Place, LinkParts] = field(default_factory=dict)

    @property
    def sum_rows(self) -> set[int]:
        """The rows with a formula that sums rows above in its own column, and nothing else.

        That is SUM, SUBTOTAL, AGGREGATE or an addition such as C5+C9. A running balance does not count, nor
        does a row's own sum across, nor a formula that is filled down a column.
        """
        return _rows_unless_filled_down(self.sums)

    def note_formula(self, formula: str, row: int, column: int) -> bool:
        """Records a formula in A1 notation if it is a sum or a link, and says whether it was."""
        if parts := link_parts(formula):
            self.link_formulas[row, column] = parts
        elif last := last_row_summed(formula, row, column):
            (self.sums if last < row else self.head_sums).add((row, column))
        else:
            return False
        return True

    def note_padding(self, row: int, column: int, literals: tuple[str, ...]) -> None:
        self.padded.setdefault((column, literals), array("q")).append(row)

    def check(self, name: str, *, pending: int = 0) -> None:
        """Refuses a sheet as soon as its scan passes a limit. `pending` more cells may turn out broken."""
        check_size(name, self.cells)
        marks = (
            self.broken,
            self.merged,
            self.hidden_rows,
            self.sums,
            self.head_sums,
            self.links,
            self.link_formulas,
        )
        if pending + sum(map(len, marks)) + len(self.linked_areas) > MAX_MARKS:
            raise SpreadsheetError(
                f"{name} is past the limit of {MAX_MARKS:,} merged areas, hidden rows, links, sums "
                "and cells without a result."
            )

    def apply(self, grid: Grid) -> None:
        self._complete_links(grid)
        for (row, column), value in self.corrected.items():
            if (index := grid.position(row)) is not None and column in grid.columns:
                grid.columns[column][index] = value
        for (column, literals), rows in self.padded.items():
            cells = grid.columns.get(column)
            if not cells:
                continue
            for row in rows:
                index = grid.position(row)
                if index is not None and type(cells[index]) is int and cells[index] >= 0:
                    cells[index] = _pad(cells[index], literals)
        grid.mark(self.broken)
        grid.fill_merged(self.merged)
        grid.hidden_rows, grid.hidden_columns = self.hidden_rows, self.hidden_columns
        grid.totals_rows, grid.sum_rows, grid.links = self.totals_rows, self.sum_rows, self.links
        grid.head_sum_rows = _rows_unless_filled_down(self.head_sums)
        grid.sides, grid.units = self.sides, self.units
        grid.only_currency = self.only_currency

    def _complete_links(self, grid: Grid) -> None:
        covered = 0
        for area, address in self.linked_areas:
            rows = grid.rows[bisect_left(grid.rows, area.top) : bisect_right(grid.rows, area.bottom)]
            columns = [column for column in grid.columns if area.left <= column <= area.right]
            covered += len(rows) * len(columns)
            self.check(grid.name, pending=covered - len(self.links))
            self.links.update({(row, column): address for row in rows for column in columns})
        for place, parts in self.link_formulas.items():
            values = [part if isinstance(part, str) else _value_at(grid, *part) for part in parts]
            if all(type(value) in (str, int) for value in values):
                address = "".join(map(str, values))
                if address and not address.startswith("#"):
                    self.links[place] = address


def _value_at(grid: Grid, row: int, column: int) -> object:
    index = grid.position(row)
    return grid.columns[column][index] if index is not None and column in grid.columns else None


def _pad(number: int, literals: tuple[str, ...]) -> Padded:
    places = len(literals) - 1
    digits = str(number).zfill(places)
    spare = len(digits) - places
    shown = [digits[: spare + 1], *digits[spare + 1 :], ""]
    padded = Padded("".join(literal + digit for literal, digit in zip(literals, shown, strict=True)).strip())
    padded.number = number
    return padded


def _refuse_entity(*_: object) -> None:
    raise expat.ExpatError


def walk_xml(
    file: IO[bytes],
    visit: Callable[[str, dict[str, str]], None],
    on_text: Callable[[str], None] | None = None,
    on_end: Callable[[str], None] | None = None,
) -> None:
    """Calls `visit` with each element's name and attributes, without their prefixes. Builds no tree."""
    parser = expat.ParserCreate()
    parser.EntityDeclHandler = _refuse_entity
    parser.StartElementHandler = lambda tag, attributes: visit(
        tag.rpartition(":")[2], {name.rpartition(":")[2]: value for name, value in attributes.items()}
    )
    if on_text:
        parser.CharacterDataHandler = on_text
    if on_end:
        parser.EndElementHandler = lambda tag: on_end(tag.rpartition(":")[2])
    while chunk := file.read(1 << 22):
        parser.Parse(chunk)
    parser.Parse(b"", True)


def _rows_unless_filled_down(sums: set[Place]) -> set[int]:
    steps = range(_MOST_TOTALS_IN_A_ROW + 1)
    filled_down = {
        (row + step, column)
        for row, column in sums
        if all((row + step, column) in sums for step in steps)
        for step in steps
    }
    return {row for row, _ in sums - filled_down}
