"""A web page as one sheet, as in Excel: its tables one below another, and a row for each line between them.

Every cell stays text. What `00123` or `1.234` means is for the rules of values to say.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from lxml import etree

from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.formats.markup.html_table import Extras, HtmlTable, Row
from prefect_queue.spreadsheets.formats.markup.sheet import WIDEST_ROW, Document, Sheet, too_wide
from prefect_queue.spreadsheets.grid import check_size
from prefect_queue.spreadsheets.names import Area
from prefect_queue.spreadsheets.values.numbers import MARKS, read_number

_UNSEEN = frozenset(
    {"script", "style", "title", "xml", "template", "noscript", "noframes", "option", "comment"}
)
"""The last is where LibreOffice puts the note on a cell."""
_LINES = frozenset({"br", "p", "div", "li", "hr", "caption", "h1", "h2", "h3", "h4", "h5", "h6"})
_SECTIONS = frozenset({"thead", "tbody", "tfoot"})
_STRUCK = frozenset({"del", "s", "strike"})
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
"""So that the mark of a footnote is no digit of an amount."""
_DEEPEST = 100
_LINE_END = "\0"  # The parser never gives one.
_SPACES = re.compile(r"[ \t\r\n\f]+")
_NOT_SHOWN = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_FOR_PRINT = re.compile(r"@media\s+print\s*\{(?:[^{}]*+\{[^{}]*+\})*+", re.IGNORECASE)
_CLASS_SELECTED = re.compile(r"\.([\w-]++)\s*+(?:,|$)")
_NUMBER = re.compile(r"\s*(\d{1,7})")
_SIGNS = re.compile(r"(?<![\d.,][eE])[-+\u2212\u2013()]")
_CELL_TAGS = (b"<td", b"<th")
_PAGE_END = re.compile(rb"</html\s*>", re.IGNORECASE)
_LONGEST_PAGE_END = 64
_CLOSING_TAGS = (b"</tr", b"</table", b"</body", b"</html")


def read_web_page(document: Document) -> Sheet | None:
    """None if it has no table."""
    document.check_cells(*_CELL_TAGS)
    document.check_cells(b"<tr")
    page = _Page(document.name)
    target: Any = page
    parser = etree.HTMLParser(target=target, encoding="utf-8", no_network=True, huge_tree=True)
    before = last = held = b""
    for piece in document.pieces():
        # The parser in lxml's Windows wheels would stop at the first </html>, and lose the later pages.
        text = _PAGE_END.sub(b"", held + piece)
        parser.feed(text[:-_LONGEST_PAGE_END])
        held = text[-_LONGEST_PAGE_END:]
        before, last = last, piece
    if not last:
        return None
    parser.feed(held)
    parser.close()
    ending = (before + last).lower()
    # The parser closes whatever is open, and so would pass off the start of an amount as all of it.
    if max(map(ending.rfind, _CELL_TAGS)) > max(map(ending.rfind, _CLOSING_TAGS)):
        raise SpreadsheetError(f"{document.name} stops in the middle of a row; download it again.")
    return _as_sheet(page.rows, document) if page.has_table else None


class _Page:
    """The parser's target. Tags are often left open, so a cell also ends where the next one starts."""

    def __init__(self, name: str) -> None:
        self.rows: list[Row] = []
        self.has_table = False
        self._name = name
        self._cells = 0
        self._table: HtmlTable | None = None
        self._outer: list[tuple[HtmlTable | None, list[str], bool, Extras | None]] = []
        """For each open table, the four values below as they were around it."""
        self._text: list[str] = []
        self._in_cell = False
        self._has_values = False
        """Whether the open cell is a td. A header's checkbox only selects the rows."""
        self._extras: Extras | None = None
        self._depth = 0
        self._unseen_from = self._hidden_from = 0
        """The depth of the open element whose text is not content, or is hidden. 0 if there is none."""
        self._unseen: list[str] = []
        self._hiding_classes: set[str] = set()
        self._cell_depth = 0
        self._hidden_text: list[str] = []
        """What the open cell hides, such as a key to sort by. It counts only if the cell shows nothing."""
        self._struck_text: list[str] = []
        """What it strikes out, such as an earlier price. That counts only if it shows nothing else."""
        self._struck_from = self._raised_from = 0
        """The depth of the element within the open cell that strikes out or raises its text, or 0."""
        self._ticks: list[str] = []
        """The states of the open cell's checkboxes, which count only if it shows no text."""
        self._stated = ""
        """The number behind the open cell's text, as LibreOffice and Excel write it."""
        self._is_from_excel = False
        """Excel hides the part of a cell's text that does not fit its column."""

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._depth += 1
        if self._unseen_from:
            return
        hidden = bool(attributes) and self._is_hidden(attributes)
        if tag == "td" or tag == "th":
            self._start_cell(attributes, hidden)
            self._has_values = tag == "td"
        elif tag == "tr":
            self._end_text()
            self._open_table().start_row(hidden=hidden or self._hidden_from > 0)
        elif tag in _UNSEEN and "selected" not in attributes:
            self._unseen_from = self._depth
        else:
            if hidden and not self._hidden_from:
                self._hidden_from = self._depth
            self._start_other(tag, attributes)

    def end(self, tag: str) -> None:
        if self._unseen_from:
            if self._depth == self._unseen_from:
                self._unseen_from = 0
                self._hiding_classes.update(_hiding_classes("".join(self._unseen)) if tag == "style" else ())
                self._unseen.clear()
        elif tag == "td" or tag == "th":
            self._end_text()
        elif tag == "tr" and self._table:
            self._end_text()
            self._table.end_row()
        elif tag == "table" and self._outer:
            self._end_table()
        elif tag in _SECTIONS and self._table:
            self._end_text()
            self._table.start_section(footer=False)
        elif tag in _LINES:
            self._text.append(_LINE_END)
        if self._depth == self._hidden_from:
            self._hidden_from = 0
        if self._depth == self._struck_from:
            self._struck_from = 0
        if self._depth == self._raised_from:
            self._raised_from = 0
        self._depth -= 1

    def data(self, text: str) -> None:
        if self._unseen_from:
            self._unseen.append(text)
        elif self._hidden_from > self._cell_depth and self._in_cell and not self._is_from_excel:
            self._hidden_text.append(text)
        elif self._struck_from and self._in_cell:
            self._struck_text.append(text)
        else:
            self._text.append(text.translate(_RAISED) if self._raised_from else text)

    def close(self) -> None:
        while self._outer:
            self._end_table()
        self._end_text()

    def _is_hidden(self, attributes: Mapping[str, str]) -> bool:
        if self._hiding_classes and not self._hiding_classes.isdisjoint(attributes.get("class", "").split()):
            return True
        return "hidden" in attributes or bool(_NOT_SHOWN.search(attributes.get("style", "")))

    def _start_cell(self, attributes: Mapping[str, str], hidden: bool) -> None:
        if self._in_cell or self._text:
            self._end_text()
        table = self._open_table()
        table.start_cell(table.row or table.start_row(hidden=self._hidden_from > 0))
        self._in_cell = self.has_table = True
        self._cell_depth, self._struck_from, self._raised_from = self._depth, 0, 0
        self._stated = attributes.get("sdval") or attributes.get("x:num") or ""
        if hidden or "colspan" in attributes or "rowspan" in attributes or "x:fmla" in attributes:
            width, height = _span(attributes.get("colspan")), _span(attributes.get("rowspan"))
            # A height of 0 reaches the end of the table. Browsers stop a width at 1,000.
            self._extras = Extras(
                min(width or 1, 1000), height or 2**31, hidden, None, attributes.get("x:fmla")
            )

    def _start_other(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag in _STRUCK or "line-through" in attributes.get("style", ""):
            self._struck_from = self._struck_from or self._depth
        if tag == "table":
            self._start_table()
        elif tag == "sup":
            self._raised_from = self._raised_from or self._depth
        elif tag in _LINES:
            self._text.append(_LINE_END)
        elif tag in _SECTIONS and self._table:
            self._end_text()
            self._table.start_section(footer=tag == "tfoot")
        elif tag == "input" and attributes.get("type", "text").lower() in ("text", "number", "date"):
            self._text.append(attributes.get("value", ""))
        elif tag == "input" and attributes["type"].lower() == "checkbox" and self._has_values:
            self._ticks.append("true" if "checked" in attributes else "false")
        elif tag == "meta":
            self._is_from_excel |= attributes.get("content", "").startswith(
                ("Excel.Sheet", "Microsoft Excel")
            )
        elif tag == "a" and self._in_cell:
            address = attributes.get("href", "").strip()
            if address and not address.lower().startswith(("#", "javascript:")):
                self._extras = self._extras or Extras()
                self._extras.link = self._extras.link or address

    def _open_table(self) -> HtmlTable:
        return self._table or self._start_table()

    def _start_table(self) -> HtmlTable:
        if not self._in_cell:
            self._end_text()
            if self._table:  # As in a browser, a table between rows ends the one that was left open.
                self._end_table()
        if len(self._outer) > _DEEPEST:
            raise SpreadsheetError(f"{self._name} has tables within tables over {_DEEPEST} deep.")
        self._outer.append((self._table, self._text, self._in_cell, self._extras))
        self._table, self._text, self._in_cell, self._extras = HtmlTable(self._check_width), [], False, None
        return self._table

    def _end_table(self) -> None:
        self._end_text()
        rows = self._open_table().finish()
        self._table, self._text, self._in_cell, self._extras = self._outer.pop()
        if self._table and self._table.row:
            self._table.add_inner(self._table.row, rows)
        else:
            self.rows += rows

    def _end_text(self) -> None:
        """Ends the open cell. Text outside any cell becomes rows."""
        text = "".join(self._text)
        self._text.clear()
        if self._ticks or self._struck_text or self._hidden_text:
            for spare in (self._struck_text, self._ticks, self._hidden_text):
                text = text if text.replace(_LINE_END, "").strip() else "".join(spare)
                spare.clear()
        if not text.isprintable() or "  " in text:
            lines = (line.strip() for line in _SPACES.sub(" ", text).split(_LINE_END))
            text = "\n".join(filter(None, lines))
        text = text.strip()
        if self._in_cell and self._table and self._table.row:
            text = _with_sign_of(self._stated, text) if self._stated else text
            self._table.add_cell(self._table.row, text or None, self._extras)
            self._in_cell, self._extras, self._stated, self._has_values = False, None, "", False
        elif text:
            self._check_width(1, text.count("\n") + 1)
            rows = [Row([line]) for line in text.split("\n")]
            (self._table.rows if self._table else self.rows).extend(rows)

    def _check_width(self, width: int, added: int) -> None:
        if width > WIDEST_ROW:
            raise too_wide(self._name)
        self._cells += added
        check_size(self._name, self._cells)


def _with_sign_of(stated: str, text: str) -> str:
    """A cell's format may show a negative number only by its colour."""
    is_negative = stated.startswith("-")
    if not is_negative and not _SIGNS.search(text):
        return text
    shown = next(filter(None, (read_number(text, mark) for mark in MARKS)), None)
    if not shown or not float(shown) or (float(shown) < 0) == is_negative:
        return text
    return ("-" if is_negative else "") + _SIGNS.sub("", text).strip()


def _hiding_classes(style_sheet: str) -> Iterator[str]:
    for rule in _FOR_PRINT.sub("", style_sheet).split("}"):
        selectors, _, declarations = rule.rpartition("{")
        if _NOT_SHOWN.search(declarations):
            yield from _CLASS_SELECTED.findall(selectors)


def _span(text: str | None) -> int:
    number = _NUMBER.match(text or "")
    return int(number[1]) if number else 1


def _as_sheet(rows: list[Row], document: Document) -> Sheet:
    sheet = Sheet(document.encoding, all_text=True)
    layout = sheet.layout
    hidden_columns = set()
    # Under its index, the place in `layout.merged` of a column's last merged cell.
    latest: dict[int, int] = {}
    for number, row in enumerate(rows, 1):
        if not any(row.cells):
            continue
        sheet.rows.append((number, row.cells))
        layout.cells += len(row.cells)
        if row.hidden:
            layout.hidden_rows.add(number)
        for index, extras in row.extras.items():
            above = layout.merged[latest[index]] if extras.is_from_above and index in latest else None
            if above and above.bottom == sheet.rows[-2][0] and row.cells[index]:
                layout.merged[latest[index]] = above._replace(bottom=number)
            elif row.cells[index] and (extras.width > 1 or extras.height > 1):
                latest[index] = len(layout.merged)
                layout.merged.append(Area(number, index + 1, number, index + extras.width))
            if extras.hidden:
                hidden_columns.add(range(index + 1, index + extras.width + 1))
            if extras.link:
                layout.links[number, index + 1] = extras.link
            if extras.formula:
                layout.note_formula(extras.formula.removeprefix("="), number, index + 1)
    layout.hidden_columns += hidden_columns
    layout.check(document.name)
    return sheet
