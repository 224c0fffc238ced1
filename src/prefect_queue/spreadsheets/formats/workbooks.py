"""Workbooks as grids: values from the cell reader, and from a scan what that cannot see."""

import os
import pickle
import struct
import subprocess
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, cast
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

import psutil

from prefect_queue.core.limits import MAX_SHEET_CELLS, MIB
from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.formats import cell_reader
from prefect_queue.spreadsheets.formats.binary_scan import scan_xls, scan_xlsb
from prefect_queue.spreadsheets.formats.layout import Layout
from prefect_queue.spreadsheets.formats.ods_scan import scan_ods
from prefect_queue.spreadsheets.formats.package import check_unpacked_size, needs_repack, repack
from prefect_queue.spreadsheets.formats.xlsx_scan import XlsxPackage
from prefect_queue.spreadsheets.grid import Block, Grid
from prefect_queue.spreadsheets.names import Area

ZIP_FILE = b"PK\x03\x04"
COMPOUND_FILE = b"\xd0\xcf\x11\xe0"

_READER_MEMORY = 800 * MIB
_MEMORY_PER_CELL = 250
_DAMAGE = (
    *(BadZipFile, ExpatError, zlib.error, struct.error),
    *(EOFError, LookupError, OverflowError, RuntimeError, ValueError, OSError),
)


class Workbook:
    def __init__(self, path: Path, stack: ExitStack, *, zipped: bool) -> None:
        """`stack` closes what this opens."""
        self._name = path.name
        self._path = path.absolute()
        self._stack = stack
        self._archive = archive = self._open_archive() if zipped else None
        self._cells = _likely_cells(archive) if archive else 0
        self._reader = stack.enter_context(_start_reader())
        stack.callback(_stop_reader, self._reader)
        self._send(self._path, _READER_MEMORY + _MEMORY_PER_CELL * self._cells)
        self._is_ods = archive is not None and "content.xml" in archive.namelist()
        self._package = XlsxPackage.open(archive) if archive and not self._is_ods else None
        visible, every_sheet = self._receive()[1]
        self.sheets: dict[str, bool] = visible
        self._every_sheet: list[str] = every_sheet

    def load(self, name: str) -> Grid:
        with _reporting_damage(self._name):
            layout = self._request_and_scan(name)
        grid = Grid(name)
        grid.extend(self._blocks(layout))
        layout.apply(grid)
        return grid

    def _open_archive(self) -> ZipFile:
        archive = self._stack.enter_context(ZipFile(self._path))
        if any(m.flag_bits & 1 or m.filename == "encrypted-package" for m in archive.infolist()):
            raise _protected(self._name)
        check_unpacked_size(archive, self._path)
        if needs_repack(archive, self._path):
            self._path = self._repacked(archive)
            return self._stack.enter_context(ZipFile(self._path))
        return archive

    def _repacked(self, archive: ZipFile) -> Path:
        folder = self._stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        return repack(archive, Path(folder, self._name))

    def _request_and_scan(self, name: str) -> Layout:
        """A sheet is read while it is scanned, unless only the scan can tell that its size is safe."""
        archive, package = self._archive, self._package
        if archive and self._is_ods:
            layout = scan_ods(archive, name)
            self._request(name, layout.cells)
            return layout
        if not (archive and package):
            self._request(name, 0)
            position = self._every_sheet.index(name)
            return scan_xlsb(archive, name, position) if archive else scan_xls(self._path, name, position)
        if declared := package.declared_cells(name):
            self._request(name, declared)
            return package.scan(name)
        package.check_cells(name)
        layout = package.scan(name)
        sparse_path = None
        if layout.is_sparse:  # openpyxl reads these, and it does not know Strict OOXML.
            sparse_path = self._repacked(archive) if package.is_strict else self._path
        self._request(name, layout.cells, sparse_path)
        return layout

    def _request(self, name: str, cells: int, sparse_path: Path | None = None) -> None:
        with_merged = not (self._package or self._is_ods)
        memory = _READER_MEMORY + _MEMORY_PER_CELL * max(cells, self._cells)
        self._send(name, memory, sparse_path, with_merged, MAX_SHEET_CELLS)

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
            workbook = Workbook(path, stack, zipped=zipped)
        yield workbook


def _start_reader() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", cell_reader.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        # openpyxl loads NumPy, whose threads take memory.
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
    )


def _stop_reader(reader: "subprocess.Popen[bytes]") -> None:
    # A venv's python.exe only launches the real one, which would hold the workbook a moment longer.
    if sys.platform == "win32" and reader.poll() is None:
        with suppress(psutil.Error):
            for child in psutil.Process(reader.pid).children():
                child.kill()
                child.wait()
    reader.kill()


def _likely_cells(archive: ZipFile) -> int:
    """A guess from the size, by which an honest large workbook gets more memory. Zero past the limit."""
    cells = sum(m.file_size // (15 if m.filename.endswith(".bin") else 100) for m in archive.infolist())
    return cells if cells <= MAX_SHEET_CELLS else 0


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
