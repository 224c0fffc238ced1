"""One streaming pass over an .xlsx sheet for its size, hidden rows, merges, formulas and number formats.

An XML parser would call Python for every cell and take longer than all the rest of a dispatch, so this
searches the bytes for the few things that matter.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from xml.parsers.expat import ExpatError
from zipfile import ZipFile, ZipInfo

from prefect_queue.core.limits import MAX_SHEET_CELLS, MIB
from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.formats.cell_styles import CellStyles
from prefect_queue.spreadsheets.formats.formulas import Place
from prefect_queue.spreadsheets.formats.layout import Layout
from prefect_queue.spreadsheets.formats.number_formats import BUILT_IN_PERCENTAGES
from prefect_queue.spreadsheets.formats.package import (
    STRICT,
    elements,
    member_name,
    relationships,
    small_part,
)
from prefect_queue.spreadsheets.formats.strict_dates import odd_dates
from prefect_queue.spreadsheets.formats.xlsx_formulas import FormulaScan
from prefect_queue.spreadsheets.formats.xlsx_related import hyperlinks, scan_tables
from prefect_queue.spreadsheets.grid import NO_RESULT, Broken, check_size
from prefect_queue.spreadsheets.names import Area, column_letters, column_number

_LONGEST_ROW = 32 * MIB
_TRUE = ("1", "true")

_DIMENSION = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')
_PREFIX = re.compile(rb"(</?)[\w.-]+:")
_ODD_CELL = re.compile(rb'<c(?! r=")[\s>]')
_ROW_OR_CELL = re.compile(rb"<(row|c)(\s[^<>]*?|)(/?)>")
_ATTRIBUTE = re.compile(rb"""\s(\w+)\s*=\s*["']([^"']*)["']""")
_FILLED_BEYOND = rb'<c r="(?![A-%b]\d)([A-Z]+)[^/>]*>'
_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d+)"([^>]*)>')
_HIDDEN_ROW = re.compile(rb"""<row(\s[^<>]*?hidden=["'](?:1|true)[^<>]*)(?<!/)>""")
_COLUMN = re.compile(rb"<col(\s[^<>]*)>")
_MERGE = re.compile(rb"""<mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_FORMULA = rb"<f(?:\s[^<>]*)?(?:/>|>[^<]*+</f>)\s*+"
_ANY_FORMULA = re.compile(rb"<f[\s/>]")
_NO_RESULT = re.compile(_FORMULA + rb"(?:</c>|<v\s*/>|<v></v>)")
_ZERO_RESULT = re.compile(_FORMULA + rb"<v>0</v>")
_OTHER_RESULT = re.compile(_FORMULA + rb"<v>(?!0?<)")

_STYLED_NUMBER = (
    rb'<c r="([A-Z]{1,3})(\d{1,9})"(?: t="n")? s="(%b)"(?: t="n")?>\s*+'
    + rb"(?:%b)?<v>([-+.\dEe]+)</v>" % _FORMULA
)


class XlsxPackage:
    def __init__(self, archive: ZipFile, workbook: str) -> None:
        self._archive = archive
        links = relationships(archive, workbook)
        found = elements(archive, workbook, "sheet", "calcPr")
        self._parts = {a["name"]: links[a["id"]][1] for tag, a in found if tag == "sheet" and a.get("id")}
        self._to_recalculate = any(a.get("fullCalcOnLoad") in _TRUE for _, a in found)
        styles = [part for kind, part in links.values() if kind == "styles" and member_name(archive, part)]
        self._styles = CellStyles(self._own_formats(styles[0]) if styles else {})
        with small_part(archive, workbook) as file:
            self.is_strict = f"{STRICT}spreadsheetml".encode() in file.read(4096)

    @classmethod
    def open(cls, archive: ZipFile) -> "XlsxPackage | None":
        """None for the binary format, which has nothing to scan."""
        found = [name for name in archive.namelist() if re.search(r"(^|[/\\])workbook\d*\.xml$", name, re.I)]
        return cls(archive, found[0].replace("\\", "/")) if found else None

    def declared_cells(self, name: str) -> int | None:
        """The size that the sheet claims, unless it claims none, or more than its XML could fill."""
        member = self._member(name)
        with self._archive.open(member) as file:
            dimension = _DIMENSION.search(file.read(4096))
        cells = int(dimension[2]) * column_number(dimension[1].decode()) if dimension else 0
        return cells if 0 < cells <= min(MAX_SHEET_CELLS, member.file_size // 10) else None

    def check_cells(self, name: str) -> None:
        """Counts the cells of a sheet whose start suggests that it has too many. A count is quicker than a scan."""
        member = self._member(name)
        with self._archive.open(member) as file:
            piece = file.read(MIB if member.file_size > MAX_SHEET_CELLS else 0)
            end = b"</%bc>" % b"".join(re.findall(rb"<(\w+:)worksheet", piece)[:1])
            cells = piece.count(end)
            if cells * member.file_size > 0.9 * MAX_SHEET_CELLS * MIB:
                while piece := file.read(MIB):
                    cells += piece.count(end)
                    check_size(name, cells)

    def scan(self, name: str) -> Layout:
        layout = Layout(only_currency=self._styles.only_currency)
        last_row, width = 0, 1
        # Libraries that cannot calculate store 0 for every formula, and ask Excel to do it on opening.
        calculated = not self._to_recalculate
        zeros: dict[tuple[int, int], Broken] = {}
        merges: list[bytes] = []  # Parsed last, so that too many are refused quickly.
        addresses: dict[str, str] = {}
        table_columns: dict[str, str] = {}
        with suppress(ExpatError):  # The cells can be read without their links and tables.
            related = relationships(self._archive, self._parts[name])
            addresses = {key: target for key, (kind, target) in related.items() if kind == "hyperlink"}
            tables = {target for kind, target in related.values() if kind == "table"}
            table_columns = scan_tables(self._archive, tables, layout)
        formulas = FormulaScan(layout, table_columns)
        for chunk in _addressed(self._chunks(name)):
            layout.cells += chunk.count(b"</c>")
            # Passing over the columns already seen is four times as quick as listing every cell.
            wider = set(re.findall(_FILLED_BEYOND % column_letters(min(width, 26)).encode(), chunk))
            width = max([width, *(column_number(letters[:7].decode()) for letters in wider)])
            last_row = max(last_row, _last_filled_row(chunk))
            if _ANY_FORMULA.search(chunk):
                formulas.feed(chunk)
                layout.broken.update(_formulas(chunk, _NO_RESULT))
                calculated = calculated or bool(_OTHER_RESULT.search(chunk))
                if not calculated:
                    zeros.update(_formulas(chunk, _ZERO_RESULT))
            if addresses:
                layout.linked_areas += hyperlinks(chunk, addresses)
            if self.is_strict:
                layout.corrected.update(odd_dates(chunk))
            self._scan_padding(chunk, layout)
            for place, style, number in _styled_numbers(chunk, self._styles.of_amounts):
                self._styles.note(layout, place, style, number)
            _scan_hidden(chunk, layout)
            merges += _MERGE.findall(chunk)
            layout.check(name, pending=len(zeros) + len(merges))
        layout.merged += (Area.parse(area.decode()) for area in merges)
        if not calculated:
            layout.broken.update(zeros)
        layout.is_sparse = last_row * width > min(MAX_SHEET_CELLS, 2_000_000 + 10 * layout.cells)
        return layout

    def _member(self, name: str) -> ZipInfo:
        return self._archive.getinfo(member_name(self._archive, self._parts[name]))

    def _scan_padding(self, chunk: bytes, layout: Layout) -> None:
        if padding := self._styles.padding:
            styled = rb'<c r="([A-Z]{1,3})(\d{1,9})"[^>]*? s="(%b)"[^/>]*>' % b"|".join(padding)
            for column, row, style in re.findall(styled, chunk):
                layout.note_padding(int(row), column_number(column.decode()), padding[style])

    def _chunks(self, name: str) -> Iterator[bytes]:
        """The sheet's XML without prefixes, in pieces that end between rows."""
        with self._archive.open(self._member(name)) as file:
            rest = b""
            prefixed = None
            while piece := file.read(MIB):
                rest += piece
                if prefixed is None:
                    prefixed = b":worksheet" in rest
                end = rest.rfind(b"row>") + 4 if b"row>" in rest else rest.rfind(b"/><mergeCell") + 1
                if end > 1:
                    chunk, rest = rest[:end], rest[end:]
                    yield _PREFIX.sub(rb"\1", chunk) if prefixed else chunk
                elif len(rest) > _LONGEST_ROW:
                    raise SpreadsheetError(f"A row of {name} is past the limit of {_LONGEST_ROW // MIB} MiB.")
            yield _PREFIX.sub(rb"\1", rest) if prefixed else rest

    def _own_formats(self, part: str) -> dict[bytes, str]:
        """The number format of each style that has its own, or shows a percentage."""
        codes: dict[str, str] = {}
        styles: list[str] = []
        for tag, attributes in elements(self._archive, part, "numFmt", "cellXfs", "xf"):
            if tag == "numFmt":
                codes.setdefault(attributes.get("numFmtId", ""), attributes.get("formatCode", ""))
            elif tag == "cellXfs":  # The earlier ones belong to named styles.
                styles.clear()
            else:
                styles.append(attributes.get("numFmtId", "0"))
        codes = {str(number): code for number, code in BUILT_IN_PERCENTAGES.items()} | codes
        return {b"%d" % index: codes[number] for index, number in enumerate(styles) if number in codes}


def _addressed(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Gives each cell its address as its first attribute, as Excel does. The format lets writers omit it."""
    row = column = 0

    def address(tag: re.Match[bytes]) -> bytes:
        nonlocal row, column
        attributes = dict(_ATTRIBUTE.findall(tag[2]))
        if tag[1] == b"row":
            row, column = int(attributes.pop(b"r", row + 1)), 0
            place = b"%d" % row
        else:
            letters = attributes.pop(b"r", b"").rstrip(b"0123456789").decode()
            column = column_number(letters[:7]) or column + 1
            place = b"%b%d" % (column_letters(column).encode(), row)
        others = b"".join(b' %b="%b"' % attribute for attribute in attributes.items())
        return b'<%b r="%b"%b%b>' % (tag[1], place, others, tag[3])

    for chunk in chunks:
        yield _ROW_OR_CELL.sub(address, chunk) if _ODD_CELL.search(chunk) else chunk


def _styled_numbers(chunk: bytes, styles: Collection[bytes]) -> Iterator[tuple[Place, bytes, float]]:
    """The place, style and value of each number that has one of the styles."""
    if styles:
        for column, row, style, number in re.findall(_STYLED_NUMBER % b"|".join(styles), chunk):
            yield (int(row), column_number(column.decode())), style, float(number)


def _formulas(chunk: bytes, pattern: re.Pattern[bytes]) -> Iterator[tuple[tuple[int, int], Broken]]:
    for formula in pattern.finditer(chunk):
        cell = _CELL.match(chunk, max(chunk.rfind(b"<c ", 0, formula.start()), 0))
        if cell and not (b't="str"' in cell[3] and b"<v" in formula[0]):  # That result is empty text.
            yield (int(cell[2]), column_number(cell[1].decode())), NO_RESULT


def _last_filled_row(chunk: bytes) -> int:
    end = max(chunk.rfind(b"</c>"), 0)
    cell = _CELL.match(chunk, max(chunk.rfind(b"<c ", 0, end), 0))
    return int(cell[2]) if cell else 0


def _scan_hidden(chunk: bytes, layout: Layout) -> None:
    if b"hidden=" in chunk and (b'hidden="1' in chunk or b'hidden="t' in chunk or b"hidden='" in chunk):
        for row in _HIDDEN_ROW.finditer(chunk):
            number = dict(_ATTRIBUTE.findall(row[1])).get(b"r")
            cell = None if number else _CELL.search(chunk, row.end())
            layout.hidden_rows.add(int(number or (cell[2] if cell else 0)))
        for attributes in map(dict, map(_ATTRIBUTE.findall, _COLUMN.findall(chunk))):
            if attributes.get(b"hidden", b"").decode() in _TRUE:
                layout.hidden_columns.append(range(int(attributes[b"min"]), int(attributes[b"max"]) + 1))
