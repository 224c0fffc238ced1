"""The number formats of an .xls or .xlsb workbook, and the style and value of each cell that holds a number."""

import codecs
import struct
from collections.abc import Iterable, Iterator

from prefect_queue.spreadsheets.formats.binary_records import XLS_BEGIN
from prefect_queue.spreadsheets.formats.number_formats import BUILT_IN_PERCENTAGES

_XLS_CODE_PAGE, _XLS_FORMAT, _XLS_STYLE = 0x42, 0x41E, 0xE0
_GENERAL, _IS_NAMED_STYLE = 0, 0b100
_XLS_FORMULA, _XLS_NUMBER, _XLS_RK, _XLS_SEVERAL_RK = 0x06, 0x203, 0x27E, 0xBD
_EXCEL_97 = b"\x00\x06"
_RESULT_IS_NO_NUMBER = b"\xff\xff"
_MAC_CODE_PAGES = (10_000, 32_768)
_XLSB_FORMAT, _XLSB_STYLE, _XLSB_CELL_STYLES, _XLSB_END_OF_CELL_STYLES = 44, 47, 617, 618
_XLSB_RK, _XLSB_NUMBER, _XLSB_FORMULA = 2, 5, 9
_MOST_STYLES = 65_536

XLS_NUMBERS = {_XLS_FORMULA, _XLS_NUMBER, _XLS_RK, _XLS_SEVERAL_RK}
XLSB_NUMBERS = {_XLSB_RK, _XLSB_NUMBER, _XLSB_FORMULA}


def xls_formats(records: Iterable[tuple[int, bytes]]) -> dict[int, str]:
    """The number format of each style that has its own or shows a percentage, from the workbook's first section."""
    codes: dict[int, str] = {}
    styles: list[int] = []
    is_unicode, encoding = True, "cp1252"
    for kind, body in records:
        if kind == XLS_BEGIN:
            is_unicode = body.startswith(_EXCEL_97)
        elif kind == _XLS_CODE_PAGE and not is_unicode:
            encoding = _encoding(_short(body, 0))
        elif kind == _XLS_FORMAT and is_unicode:
            length, flags = struct.unpack_from("<2xHB", body)
            width, letters = (2, "utf-16-le") if flags & 1 else (1, "latin-1")
            codes[_short(body, 0)] = body[5 : 5 + width * length].decode(letters, "replace")
        elif kind == _XLS_FORMAT:
            codes[_short(body, 0)] = body[3 : 3 + body[2]].decode(encoding, "replace")
        elif kind == _XLS_STYLE:
            # Files have the named style Percent, which no cell can point to. It would cost each a scan.
            is_unused = _short(body, 2) in BUILT_IN_PERCENTAGES and _short(body, 4) & _IS_NAMED_STYLE
            styles.append(_GENERAL if is_unused else _short(body, 2))
    return _by_style(styles, codes)


def xlsb_formats(records: Iterable[tuple[int, bytes]]) -> dict[int, str]:
    """The same, from the part that holds the styles."""
    codes: dict[int, str] = {}
    styles: list[int] = []
    for kind, body in records:
        if kind == _XLSB_FORMAT:
            number, length = struct.unpack_from("<HI", body)
            codes[number] = body[6 : 6 + 2 * length].decode("utf-16-le", "replace")
        elif kind == _XLSB_CELL_STYLES:  # The earlier ones belong to named styles.
            styles.clear()
        elif kind == _XLSB_STYLE:
            styles.append(_short(body, 2))
        elif kind == _XLSB_END_OF_CELL_STYLES:
            break
    return _by_style(styles, codes)


def xls_numbers(kind: int, body: bytes) -> Iterator[tuple[int, int, int, float]]:
    """The row, column, style and value of each number in a record. Rows and columns count from 0."""
    row, column, style = struct.unpack_from("<3H", body)
    if kind == _XLS_SEVERAL_RK:
        for offset, (style, packed) in enumerate(struct.iter_unpack("<Hi", body[4:-2])):
            yield row, column + offset, style, _unpacked(packed)
    elif kind == _XLS_RK:
        yield row, column, style, _unpacked(*struct.unpack_from("<i", body, 6))
    elif kind == _XLS_NUMBER or body[12:14] != _RESULT_IS_NO_NUMBER:
        yield row, column, style, struct.unpack_from("<d", body, 6)[0]


def xlsb_number(kind: int, body: bytes) -> tuple[int, int, float]:
    """A cell's column from 0, its style and its value."""
    column, style, value = struct.unpack_from("<IIi" if kind == _XLSB_RK else "<IId", body)
    return column, style & 0xFFFFFF, _unpacked(value) if kind == _XLSB_RK else value


def _unpacked(rk: int) -> float:
    """An RK number has 30 bits of an integer or of a float's start, a bit for which, and a bit for hundredths."""
    number: float = float(rk >> 2) if rk & 2 else struct.unpack("<d", struct.pack("<4xi", rk & ~3))[0]
    return number / 100 if rk & 1 else number


def _by_style(styles: list[int], codes: dict[int, str]) -> dict[int, str]:
    codes = BUILT_IN_PERCENTAGES | codes
    return {index: codes[number] for index, number in enumerate(styles[:_MOST_STYLES]) if number in codes}


def _short(body: bytes, at: int) -> int:
    return int.from_bytes(body[at : at + 2], "little")


def _encoding(code_page: int) -> str:
    """That of the text in an Excel 95 workbook."""
    try:
        return codecs.lookup("mac-roman" if code_page in _MAC_CODE_PAGES else f"cp{code_page}").name
    except LookupError:
        return "cp1252"
