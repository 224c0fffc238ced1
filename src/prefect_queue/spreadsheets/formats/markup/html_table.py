"""One table of a web page, with its cells in their columns and the tables within it laid out as rows."""

from collections.abc import Callable
from dataclasses import dataclass, field

from prefect_queue.spreadsheets.grid import Cell


@dataclass(slots=True)
class Extras:
    """What few cells have."""

    width: int = 1
    height: int = 1
    hidden: bool = False
    link: str | None = None
    formula: str | None = None
    is_from_above: bool = False


@dataclass(slots=True)
class Row:
    cells: list[Cell] = field(default_factory=list)
    hidden: bool = False
    extras: dict[int, Extras] = field(default_factory=dict)
    """Under each cell's index."""

    @property
    def texts(self) -> list[str]:
        return [cell for cell in self.cells if cell]


_BLANK = Row()


class HtmlTable:
    def __init__(self, check_width: Callable[[int, int], None]) -> None:
        """`check_width` is told of a row's width, and of how many cells it has just gained."""
        self.rows: list[Row] = []
        self.row: Row | None = None
        self._check_width = check_width
        self._footer: list[Row] = []
        self._in_footer = False
        self._from_above: dict[int, tuple[Cell, Extras, int]] = {}
        """Under its index, each cell that spans rows, and the number of the last that it covers."""
        self._row_number = 0
        self._has_text = False
        """Whether the open row has any besides what spans down into it."""
        self._inner: list[tuple[int, list[Row]]] = []
        """The tables within the open row, each with the index of its cell."""

    def start_row(self, *, hidden: bool) -> Row:
        self.end_row()
        self._row_number += 1
        if self._from_above:
            self._from_above = {
                i: span for i, span in self._from_above.items() if span[2] >= self._row_number
            }
        self.row, self._has_text = Row(hidden=hidden), False
        return self.row

    def start_cell(self, row: Row) -> None:
        while self._from_above and len(row.cells) in self._from_above:
            self._carry_down(row)

    def add_cell(self, row: Row, text: str | None, extras: Extras | None) -> None:
        index = len(row.cells)
        row.cells.append(text)
        self._has_text |= bool(text)
        if extras:
            row.extras[index] = extras
            row.cells += [None] * (extras.width - 1)
            self._check_width(len(row.cells), 0)
            if extras.height > 1:
                self._from_above[index] = text, extras, self._row_number + extras.height - 1

    def add_inner(self, row: Row, rows: list[Row]) -> None:
        """Takes the rows of a table that lies within the open cell."""
        if filled := [inner for inner in rows if any(inner.cells)]:
            self._inner.append((len(row.cells), filled))

    def end_row(self) -> None:
        row, self.row = self.row, None
        if row is None:
            return
        if self._from_above:
            for index in sorted(self._from_above):
                if index >= len(row.cells):
                    row.cells += [None] * (index - len(row.cells))
                    self._carry_down(row)
        self._check_width(len(row.cells), len(row.cells) or 1)
        rows = self._footer if self._in_footer else self.rows
        rows += self._laid_out(row) if self._inner else [row if self._has_text else _BLANK]

    def start_section(self, *, footer: bool) -> None:
        """No cell spans two sections. A footer is shown last, wherever it is written."""
        self.end_row()
        self._from_above.clear()
        self._in_footer = footer

    def finish(self) -> list[Row]:
        self.end_row()
        return self.rows + self._footer

    def _carry_down(self, row: Row) -> None:
        index = len(row.cells)
        text, extras, _ = self._from_above[index]
        row.extras[index] = Extras(extras.width, link=extras.link, is_from_above=True)
        row.cells += [text, *[None] * (extras.width - 1)]

    def _laid_out(self, row: Row) -> list[Row]:
        """A table of one row, beside other cells, is its cell's text. Any other is a table in its own right."""
        inner, self._inner = self._inner, []
        alone = len({index for index, _ in inner} | {i for i, cell in enumerate(row.cells) if cell}) == 1
        below: list[Row] = []
        for index, rows in inner:
            if len(rows) > 1 or (alone and len(rows[0].texts) > 1):
                below += rows
                continue
            row.cells[index] = " ".join(filter(None, [row.cells[index], *rows[0].texts]))
            if link := next((extras.link for extras in rows[0].extras.values() if extras.link), None):
                row.extras.setdefault(index, Extras()).link = link
        return [row, *below] if any(row.cells) else below
