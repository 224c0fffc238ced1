"""Workbooks as grids: values from the cell reader, and from a scan what that cannot see."""

import os
import pickle
import subprocess
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

from prefect_queue.core.limits import MAX_SHEET_CELLS, MIB
from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.formats import cell_reader
from prefect_queue.spreadsheets.formats.layout import Layout
from prefect_queue.spreadsheets.formats.ods_scan import scan_ods
from prefect_queue.spreadsheets.formats.xlsx_scan import XlsxPackage
from prefect_queue.spreadsheets.grid import Block, Grid
from prefect_queue.spreadsheets.names import Area

ZIP_FILE = b"PK\x03\x04"
COMPOUND_FILE = b"\xd0\xcf\x11\xe0"

MAX_UNPACKED_BYTES = 2048 * MIB
_MAX_PACKING = 200  # Sheets pack 5 to 50 times; only filler packs better.
_READER_MEMORY = 800 * MIB
_MEMORY_PER_CELL = 250
_DAMAGE = (BadZipFile, ExpatError, zlib.error, EOFError, KeyError, NotImplementedError, ValueError, OSError)


class Workbook:
    def __init__(self, path: Path, archive: ZipFile | None, reader: "subprocess.Popen[bytes]") -> None:
        self._name = path.name
        self._archive = archive
        self._reader = reader
        self._cells = _likely_cells(archive) if archive else 0
        self._send(path.absolute(), _READER_MEMORY + _MEMORY_PER_CELL * self._cells)
        members = archive.namelist() if archive else []
        self._is_ods = "content.xml" in members
        self._package = XlsxPackage.open(archive) if archive and not self._is_ods else None
        self.sheets: dict[str, bool] = self._receive()[1]

    def load(self, name: str) -> Grid:
        with _reporting_damage(self._name):
            layout = Layout()
            # A sheet that declares a plausible size is read while it is scanned. Any other must wait.
            declared = self._package and self._package.declared_cells(name)
            if declared:
                self._request(name, declared, sparse=False)
            if self._package:
                layout = self._package.scan(name)
            elif self._archive and self._is_ods:
                layout = scan_ods(self._archive, name)
        if not declared:
            self._request(name, layout.cells, sparse=layout.is_sparse)
        grid = Grid(name)
        grid.extend(self._blocks(layout))
        layout.apply(grid)
        return grid

    def _request(self, name: str, cells: int, *, sparse: bool) -> None:
        with_merged = not (self._package or self._is_ods)
        memory = _READER_MEMORY + _MEMORY_PER_CELL * max(cells, self._cells)
        self._send(name, memory, sparse, with_merged, MAX_SHEET_CELLS)

    def _blocks(self, layout: Layout) -> Iterator[Block]:
        while (reply := self._receive())[0] == "block":
            yield reply[1]
        for (top, left), (bottom, right) in reply[1]:
            layout.merged.append(Area(top + 1, left + 1, bottom + 1, right + 1))

    def _send(self, *request: object) -> None:
        with suppress(OSError):  # The next reply says why the reader has gone.
            os.write(cast(IO[bytes], self._reader.stdin).fileno(), pickle.dumps(request))

    def _receive(self) -> tuple[str, Any]:
        try:
            kind, value = pickle.load(cast(IO[bytes], self._reader.stdout))
        except (EOFError, pickle.UnpicklingError):
            kind, value = "failed", "MemoryError"
        if kind != "failed":
            return kind, value
        if value == "PasswordError":
            raise _protected(self._name)
        if value == "MemoryError":
            raise SpreadsheetError(
                f"{self._name} is damaged, or too large to read: a sheet's limit is {MAX_SHEET_CELLS:,} "
                "cells, counted out to the farthest one that holds a value."
            )
        if value in ("ImportError", "ModuleNotFoundError"):
            raise SpreadsheetError(f"{sys.executable} cannot import python-calamine, which reads workbooks.")
        raise _damaged(self._name)


@contextmanager
def open_workbook(path: Path, *, zipped: bool) -> Iterator[Workbook]:
    with ExitStack() as stack:
        with _reporting_damage(path.name):
            archive = stack.enter_context(ZipFile(path)) if zipped else None
            if archive:
                _check_archive(archive, path)
        reader = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-P", cell_reader.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={
                    **os.environ,
                    "OPENBLAS_NUM_THREADS": "1",
                },  # openpyxl loads NumPy, whose threads take memory.
            )
        )
        stack.callback(reader.kill)
        with _reporting_damage(path.name):
            workbook = Workbook(path, archive, reader)
        yield workbook


def _likely_cells(archive: ZipFile) -> int:
    """A guess from the size, by which an honest large workbook gets more memory. Zero past the limit."""
    cells = sum(m.file_size // (15 if m.filename.endswith(".bin") else 100) for m in archive.infolist())
    return cells if cells <= MAX_SHEET_CELLS else 0


def _check_archive(archive: ZipFile, path: Path) -> None:
    if (
        any(member.flag_bits & 1 for member in archive.infolist())
        or "encrypted-package" in archive.namelist()
    ):
        raise _protected(path.name)
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > min(MAX_UNPACKED_BYTES, 100 * MIB + _MAX_PACKING * path.stat().st_size):
        raise SpreadsheetError(
            f"{path.name} unpacks to {unpacked // MIB:,} MiB, past the limit of 2 GiB or "
            f"{_MAX_PACKING} times its own size."
        )


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except SpreadsheetError:
        raise
    except _DAMAGE:
        raise _damaged(name) from None


def _damaged(name: str) -> SpreadsheetError:
    return SpreadsheetError(f"{name} is damaged, truncated or not a workbook; save or download it again.")


def _protected(name: str) -> SpreadsheetError:
    return SpreadsheetError(f"{name} is protected by a password; save a copy without one.")
