"""The records of .xls and .xlsb files, each a kind, a length and a body, as [MS-XLS] and [MS-XLSB] describe."""

import re
import struct
from collections.abc import Iterator
from functools import cache
from typing import IO

from prefect_queue.core.limits import MIB

XLS_BEGIN, _XLS_END = 0x809, 0x0A
_XLS_CELLS = rb"[\xfd\xbd\xbe\x06]\x00|[\x01\x03\x04\x05\x7e]\x02"
_XLS_CELLS_BUT_NUMBERS = rb"[\xfd\xbe]\x00|[\x01\x04\x05]\x02"
_XLSB_CELLS = rb"[\x01-\x0b]"
_XLSB_CELLS_BUT_NUMBERS = rb"[\x01\x03\x04\x06-\x08\x0a\x0b]"
_XLSB_HEAD = re.compile(rb"([\x80-\xff]?[\x00-\x7f])([\x80-\xff]{0,3}[\x00-\x7f])")


@cache
def _run_of(kinds: bytes, length: bytes) -> re.Pattern[bytes]:
    """Matches a run of short records of these kinds, to pass over cells without a call to Python for each."""
    bodies = b"|".join(length % size + b".{%d}" % size for size in range(8, 128))
    return re.compile(b"(?:(?:%b)(?:%b))*+" % (kinds, bodies), re.DOTALL)


def xls_records(stream: bytes, at: int, *, with_numbers: bool = False) -> Iterator[tuple[int, bytes]]:
    """The records of the section that starts there, without most cells."""
    cells = _run_of(_XLS_CELLS_BUT_NUMBERS if with_numbers else _XLS_CELLS, rb"\x%02x\x00")
    depth = 0  # A chart is a section within its sheet's, and has cells of its own.
    while (run := cells.match(stream, at)) and run.end() + 4 <= len(stream):
        kind, length = struct.unpack_from("<HH", stream, run.end())
        at = run.end() + 4 + length
        depth += (kind == XLS_BEGIN) - (kind == _XLS_END)
        if kind == _XLS_END and depth <= 0:
            return
        if depth <= 1:
            yield kind, stream[at - length : at]


def xlsb_records(file: IO[bytes], *, with_numbers: bool = False) -> Iterator[tuple[int, bytes]]:
    """A part's records, without most cells."""
    cells = _run_of(_XLSB_CELLS_BUT_NUMBERS if with_numbers else _XLSB_CELLS, rb"\x%02x")
    data, at = b"", 0
    while more := file.read(max(MIB, len(data) - at)):
        data, at = data[at:] + more, 0
        while (run := cells.match(data, at)) and (head := _XLSB_HEAD.match(data, at := run.end())):
            end = head.end() + _seven_bit(head[2])
            if end > len(data):
                break
            yield _seven_bit(head[1]), data[head.end() : end]
            at = end


def _seven_bit(digits: bytes) -> int:
    return digits[0] if len(digits) == 1 else (digits[0] & 127) + (_seven_bit(digits[1:]) << 7)
