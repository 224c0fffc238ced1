"""Finds the style of each number in an OpenDocument sheet, and notes what its format makes of it."""

import re

from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.formats.cell_styles import CellStyles
from prefect_queue.spreadsheets.formats.layout import MAX_MARKS, Layout
from prefect_queue.spreadsheets.formats.number_formats import padding_literals
from prefect_queue.spreadsheets.formats.ods_styles import OdsFormats

_MOST_COLUMNS = 16_384
_LONGEST_TEXT = 255
_NUMBERS = ("float", "currency", "percentage")
_GROUPS_AFTER_ZERO = re.compile(r"\(?0[\d ()./-]+")


class OdsNumbers:
    def __init__(self, formats: OdsFormats, layout: Layout, name: str) -> None:
        self._styles, self._lossy = CellStyles(formats.codes), formats.lossy
        self._layout, self._name = layout, name
        layout.only_currency = self._styles.only_currency
        self.is_needed = bool(self._styles.all or self._lossy)
        self.needs_text = bool(self._lossy)
        self._column_styles: dict[int, str] = {}
        self._row_style: str | None = None
        self._repeats = 0
        self._awaiting_text: list[tuple[range, int]] = []
        self._shown = ""

    def start(self, tag: str, attributes: dict[str, str], rows: range, columns: range) -> None:
        """A cell without a style has its row's, or else its column's."""
        if tag == "table-row":
            self._row_style = attributes.get("default-cell-style-name")
        elif tag == "table-column":
            if self._matters(style := attributes.get("default-cell-style-name", "")):
                last = min(columns.stop - 1, _MOST_COLUMNS)
                self._column_styles.update(dict.fromkeys(range(max(columns.start, 1), last + 1), style))
        elif tag in ("table-cell", "covered-table-cell") and attributes.get("value-type") in _NUMBERS:
            own = attributes.get("style-name") or self._row_style
            for column in columns if rows else ():
                if self._matters(style := own or self._column_styles.get(column, "")):
                    self._count_repeats(len(rows) - (column == columns.start))
                    self._note(style, rows, column, float(attributes.get("value", 0)))
        elif tag == "p":  # The cell's own text comes after that of its comment.
            self._shown = ""

    def text(self, text: str) -> None:
        if self._awaiting_text:
            self._shown = (self._shown + text)[:_LONGEST_TEXT]

    def end(self, tag: str) -> None:
        """Where the format has lost its leading zero, the text that the cell shows still has it."""
        if not (self._awaiting_text and tag.endswith("table-cell")):
            return
        shown = self._shown.strip()
        digits = sum(map(str.isdigit, shown)) if _GROUPS_AFTER_ZERO.fullmatch(shown) else 0
        if literals := padding_literals("0" * digits):
            for rows, column in self._awaiting_text:
                for row in rows:
                    self._layout.note_padding(row, column, literals)
        self._awaiting_text, self._shown = [], ""

    def _matters(self, style: str) -> bool:
        return style in self._styles.all or style in self._lossy

    def _note(self, style: str, rows: range, column: int, number: float) -> None:
        if style in self._lossy and abs(number) >= 1:  # The zero of 0.00 or 0.50 is no padding.
            self._awaiting_text.append((rows, column))
        for row in rows:
            self._styles.note(self._layout, (row, column), style, number)

    def _count_repeats(self, cells: int) -> None:
        """A few bytes can repeat a cell millions of times, and each takes memory here."""
        self._repeats += cells
        if self._repeats > MAX_MARKS:
            raise SpreadsheetError(
                f"{self._name} is past the limit of {MAX_MARKS:,} repeats of cells whose format adds "
                "zeros, Cr, Dr, a percent sign or one of several currencies."
            )
