"""XML Spreadsheet 2003, whose cells are typed as a workbook's are."""

import re
from array import array
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from lxml import etree

from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.formats.markup.sheet import (
    WIDEST_ROW,
    Document,
    Sheet,
    check_sheets,
    too_wide,
)
from prefect_queue.spreadsheets.formats.number_formats import (
    currency_shown,
    padding_literals,
    shows_percent,
    side_shown,
)
from prefect_queue.spreadsheets.formats.strict_dates import iso_value
from prefect_queue.spreadsheets.grid import EXACT_DIGITS, NO_RESULT, Cell, check_size
from prefect_queue.spreadsheets.names import Area, column_letters

_TRUE = ("1", "true")
# What a system marks as a number but spells like a code, such as 00123, stays text.
_NUMBER = re.compile(
    rf"[-+]?(?:0|[1-9]\d{{0,{EXACT_DIGITS - 1}}}|(?=\.\d))(?:\.\d*)?(?:[eE][-+]?\d+)?", re.ASCII
)
_R1C1 = re.compile(r'("[^"]*")|\bR(?:\[(-?\d{1,7})\]|(\d{1,7}))?C(?:\[(-?\d{1,5})\]|(\d{1,5}))?(?![\w(])')
_NAMED_NUMBERS = re.compile(r"General.*|.*Currency|Fixed|Standard|Percent|Scientific|Yes/No|True/False")
_LAST_DAY = 2_958_465


def read_xml_workbook(document: Document) -> dict[str, Sheet]:
    document.check_cells(b"<cell", b"<ss:cell")
    workbook = _Workbook(document)
    target: Any = workbook
    parser = etree.XMLParser(target=target, encoding="utf-8", resolve_entities=False, no_network=True)
    try:
        for piece in document.pieces():
            parser.feed(piece)
        parser.close()
    except SpreadsheetError:
        raise
    except (etree.XMLSyntaxError, ValueError) as error:
        where = f" at line {error.lineno:,}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise SpreadsheetError(f"{document.name} is damaged or truncated{where}; export it again.") from None
    return workbook.sheets


class _Workbook:
    """The parser's target."""

    def __init__(self, document: Document) -> None:
        self.sheets: dict[str, Sheet] = {}
        self._document = document
        self._sheet = Sheet(document.encoding, all_text=False)
        self._total_cells = 0
        self._style = ""
        self._formats: dict[str, str] = {}
        self._column_styles: dict[int, str] = {}
        self._row_style: str | None = None
        self._row = self._last_row = self._column = self._last_column = 0
        self._cells: list[Cell] = []
        self._cell: dict[str, str] = {}
        self._type = ""
        self._value: Cell = None
        self._text: list[str] = []
        self._in_text = self._in_comment = False

    def doctype(self, *_: object) -> None:
        raise SpreadsheetError(
            f"{self._document.name} has a DOCTYPE, which no spreadsheet needs; it is not read, for safety."
        )

    def start(self, tag: str, given: Mapping[str, str]) -> None:
        tag = _local(tag)
        attributes = {_local(name): value for name, value in given.items()} if given else {}
        if tag == "Cell":
            self._take_columns(attributes, "MergeAcross")
            self._cell, self._value = attributes, NO_RESULT if attributes.get("Formula") else None
        elif (tag == "Data" and not self._in_comment) or tag == "Visible":
            self._type, self._text, self._in_text = attributes.get("Type", ""), [], True
        elif tag == "Row":
            self._start_row(attributes)
        elif tag == "Column":
            self._start_column(attributes)
        elif tag == "Comment":
            self._in_comment = True
        elif tag == "Style":
            self._style = attributes.get("ID", "")
            self._formats[self._style] = self._formats.get(attributes.get("Parent", ""), "")
        elif tag == "NumberFormat":
            self._formats[self._style] = attributes.get("Format", "")
        elif tag == "Worksheet":
            check_sheets(self._document.name, len(self.sheets) + 1)
            name = attributes.get("Name") or "Sheet"
            while name in self.sheets:
                name += f" {len(self.sheets) + 1}"
            self._sheet = self.sheets[name] = Sheet(self._document.encoding, all_text=False)
            self._last_row = self._last_column = 0
            self._column_styles = {}

    def data(self, text: str) -> None:
        if self._in_text:
            self._text.append(text)

    def end(self, tag: str) -> None:
        tag = _local(tag)
        if tag == "Data" and self._in_text:
            self._value, self._in_text = _typed("".join(self._text), self._type), False
        elif tag == "Cell":
            self._end_cell()
        elif tag == "Row":
            self._count(len(self._cells))
            self._sheet.layout.check(self._document.name)
            if self._cells:
                self._sheet.rows.append((self._row, self._cells))
            self._cells = []
        elif tag == "Comment":
            self._in_comment = False
        elif tag == "Visible":
            self._sheet.visible, self._in_text = "Hidden" not in "".join(self._text), False

    def close(self) -> None:
        """lxml asks for this."""

    def _count(self, cells: int) -> None:
        """Every sheet is held at once, so the limit is for all of them."""
        self._total_cells += cells
        check_size(self._document.name, self._total_cells)

    def _start_row(self, attributes: dict[str, str]) -> None:
        self._row, self._last_row = _stretch(attributes, "Span", self._last_row)
        self._last_column, self._row_style = 0, attributes.get("StyleID")
        if attributes.get("Hidden") in _TRUE:
            self._sheet.layout.hidden_rows.add(self._row)

    def _start_column(self, attributes: dict[str, str]) -> None:
        self._take_columns(attributes, "Span")
        columns = range(self._column, self._last_column + 1)
        self._count(len(columns))
        self._column_styles |= dict.fromkeys(columns, attributes.get("StyleID", ""))
        if attributes.get("Hidden") in _TRUE:
            self._sheet.layout.hidden_columns.append(columns)

    def _take_columns(self, attributes: dict[str, str], more: str) -> None:
        self._column, self._last_column = _stretch(attributes, more, self._last_column)
        if self._last_column > WIDEST_ROW:
            raise too_wide(self._document.name)

    def _end_cell(self) -> None:
        value, row, column, layout = self._value, self._row, self._column, self._sheet.layout
        if value is None:
            return
        if type(value) is float:
            style = self._cell.get("StyleID") or self._row_style or self._column_styles.get(column, "")
            value = self._formatted(value, self._formats.get(style, ""))
        if len(self._cells) < column - 1:
            self._cells += [None] * (column - 1 - len(self._cells))
        self._cells.append(value)
        if not self._cell:
            return
        down = int(self._cell.get("MergeDown", 0))
        if down > 0 or self._last_column > column:
            layout.merged.append(Area(row, column, row + max(down, 0), self._last_column))
        if (address := self._cell.get("HRef")) and not address.startswith("#"):
            layout.links[row, column] = address
        if formula := self._cell.get("Formula"):
            layout.note_formula(_as_a1(formula.removeprefix("="), row, column), row, column)

    def _formatted(self, number: float, code: str) -> Cell:
        padding, side, is_date = _meaning(code)
        if side:
            self._sheet.layout.sides.setdefault(self._column, {})[self._row] = side
        if unit := _unit(code):
            self._sheet.layout.units.setdefault(self._column, {})[self._row] = unit
        if padding:
            self._sheet.layout.padded.setdefault((self._column, padding), array("q")).append(self._row)
        elif is_date and 0 <= number <= _LAST_DAY:
            from openpyxl.utils.datetime import from_excel

            return from_excel(number, timedelta="[h" in code)
        return number


@lru_cache(maxsize=1000)
def _local(name: str) -> str:
    return name.rpartition("}")[2]


@lru_cache(maxsize=1000)
def _unit(code: str) -> str | None:
    return "%" if code == "Percent" or shows_percent(code) else currency_shown(code)


@lru_cache(maxsize=1000)
def _meaning(code: str) -> tuple[tuple[str, ...] | None, str | None, bool]:
    """A number format's padding, its Cr or Dr, and whether it shows a date or a time."""
    if side := side_shown(code):
        return padding_literals(code), side, False
    if not code or _NAMED_NUMBERS.fullmatch(code):
        return None, None, False
    from openpyxl.styles.numbers import is_date_format

    return padding_literals(code), None, is_date_format(code[:255])


def _stretch(attributes: dict[str, str], more: str, previous: int) -> tuple[int, int]:
    """The first and last row or column of an element. It follows the previous one, unless it has an index."""
    first = int(attributes.get("Index", previous + 1))
    if not previous < first < 2**31:
        raise ValueError
    return first, first + max(int(attributes.get(more, 0)), 0)


def _typed(text: str, kind: str) -> Cell:
    if kind == "String" or not (plain := text.strip()):
        return text
    if kind == "Number" and _NUMBER.fullmatch(plain):
        return float(plain)
    if kind == "DateTime":
        return iso_value(plain)
    if kind == "Boolean":
        return {"1": True, "true": True, "0": False, "false": False}.get(plain.lower(), text)
    return plain.encode() if kind == "Error" else text  # A grid takes bytes for an error.


def _as_a1(formula: str, row: int, column: int) -> str:
    def address(match: re.Match[str]) -> str:
        text, down, fixed_row, right, fixed_column = match.groups()
        letters = column_letters(max(int(fixed_column or column + int(right or 0)), 0))
        return text or f"{letters}{fixed_row or row + int(down or 0)}"

    return _R1C1.sub(address, formula)
