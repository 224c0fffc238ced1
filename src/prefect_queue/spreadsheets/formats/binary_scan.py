"""Finds what calamine does not report of an .xls or .xlsb sheet: hidden rows and columns, and number formats.

xlrd could tell for .xls, but only by reading every cell a second time, in Python. This looks at numbers only
in a workbook that has a format that bears on them.
"""

import struct
from pathlib import Path
from zipfile import ZipFile

from prefect_queue.spreadsheets.formats.binary_numbers import (
    XLS_NUMBERS,
    XLSB_NUMBERS,
    xls_formats,
    xls_numbers,
    xlsb_formats,
    xlsb_number,
)
from prefect_queue.spreadsheets.formats.binary_records import xls_records, xlsb_records
from prefect_queue.spreadsheets.formats.cell_styles import CellStyles
from prefect_queue.spreadsheets.formats.layout import Layout
from prefect_queue.spreadsheets.formats.package import member_name, relationships, small_part
from prefect_queue.spreadsheets.grid import check_size

_XLS_COLUMNS, _XLS_SHEET, _XLS_ROW = 0x7D, 0x85, 0x208
_XLSB_ROW, _XLSB_COLUMNS, _XLSB_SHEET, _XLSB_END_OF_CELLS = 0, 60, 156, 146
_XLSB_BOOK = "xl/workbook.bin"


def scan_xls(path: Path, name: str, position: int) -> Layout:
    """`position` counts every sheet from 0, charts included."""
    import olefile

    with path.open("rb") as file:
        compound = olefile.OleFileIO(file)
        stream = compound.openstream("Workbook" if compound.exists("Workbook") else "Book").read()
    sheet = [body for kind, body in xls_records(stream, 0) if kind == _XLS_SHEET][position]
    styles = CellStyles(xls_formats(xls_records(stream, 0)))
    layout = Layout(only_currency=styles.only_currency)
    for kind, body in xls_records(stream, int.from_bytes(sheet[:4], "little"), with_numbers=bool(styles.all)):
        if kind == _XLS_ROW:
            row, flags = struct.unpack_from("<H10xB", body)
            if flags & 0x20:
                layout.hidden_rows.add(row + 1)
        elif kind == _XLS_COLUMNS:
            first, last, flags = struct.unpack_from("<HH4xB", body)
            if flags & 1:
                layout.hidden_columns.append(range(first + 1, last + 2))
        elif styles.all and kind in XLS_NUMBERS:
            for row, column, style, number in xls_numbers(kind, body):
                if style in styles.all:
                    styles.note(layout, (row + 1, column + 1), style, number)
                    layout.cells += 1
                    check_size(name, layout.cells)
    return layout


def scan_xlsb(archive: ZipFile, name: str, position: int) -> Layout:
    with small_part(archive, _XLSB_BOOK) as file:
        sheet = [body for kind, body in xlsb_records(file) if kind == _XLSB_SHEET][position]
    link = sheet[12 : 12 + 2 * int.from_bytes(sheet[8:12], "little")].decode("utf-16-le")
    links = relationships(archive, _XLSB_BOOK)
    styles = _xlsb_styles(archive, links)
    layout, row = Layout(only_currency=styles.only_currency), 0
    with archive.open(member_name(archive, links[link][1])) as file:
        for kind, body in xlsb_records(file, with_numbers=bool(styles.all)):
            if kind == _XLSB_ROW:
                row, flags = struct.unpack_from("<I7xB", body)
                if flags & 0x10:
                    layout.hidden_rows.add(row + 1)
                    layout.check(name)
            elif kind == _XLSB_COLUMNS and len(layout.hidden_columns) < 16_384:
                first, last, flags = struct.unpack_from("<II8xB", body)
                if flags & 1:
                    layout.hidden_columns.append(range(first + 1, last + 2))
            elif styles.all and kind in XLSB_NUMBERS:
                column, style, number = xlsb_number(kind, body)
                if style in styles.all:
                    styles.note(layout, (row + 1, column + 1), style, number)
                    layout.cells += 1
                    check_size(name, layout.cells)
            elif kind == _XLSB_END_OF_CELLS:
                break
    return layout


def _xlsb_styles(archive: ZipFile, links: dict[str, tuple[str, str]]) -> CellStyles[int]:
    for kind, part in links.values():
        if kind == "styles" and member_name(archive, part):
            with small_part(archive, part) as file:
                return CellStyles(xlsb_formats(xlsb_records(file)))
    return CellStyles({})
