"""Opens a source by what it holds, since files often carry the wrong extension."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, Union

from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.formats.delimited import read_delimited
from prefect_queue.spreadsheets.formats.frames import read_frame
from prefect_queue.spreadsheets.formats.workbooks import COMPOUND_FILE, ZIP_FILE, open_workbook
from prefect_queue.spreadsheets.grid import Grid
from prefect_queue.spreadsheets.options import ReadOptions

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = Union[str, os.PathLike[str], "DataFrame"]

_ZIPPED = (".xlsx", ".xlsm", ".xlsb", ".ods")
SUFFIXES = (*_ZIPPED, ".xls", ".csv", ".tsv", ".txt")


class Book(NamedTuple):
    file: str
    sheets: dict[str, bool]
    """Each sheet's name, and whether it is visible. Empty for a source that has no sheets."""
    load: Callable[[str], Grid]


@contextmanager
def open_book(source: Source, options: ReadOptions) -> Iterator[Book]:
    if not isinstance(source, str | os.PathLike):
        yield Book("DataFrame", {}, lambda name: read_frame(source, name))
        return
    path = Path(source).expanduser()
    start = _first_bytes(path)
    if start.startswith((ZIP_FILE, COMPOUND_FILE)):
        with open_workbook(path, zipped=start.startswith(ZIP_FILE)) as workbook:
            yield Book(path.name, workbook.sheets, workbook.load)
    elif (
        start.lower().lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"<html", b"<!doctype", b"<?xml", b"<table"))
    ):
        raise SpreadsheetError(f"{path.name} is a web page or XML; open it in Excel and save it as .xlsx.")
    elif path.suffix.lower() in _ZIPPED or start.startswith(b"%PDF"):
        raise SpreadsheetError(f"{path.name} is not a workbook, or is damaged. If it is text, name it .csv.")
    else:
        yield Book(path.name, {}, lambda name: read_delimited(path, options))


def _first_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise SpreadsheetError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
        with path.open("rb") as file:
            start = file.read(512)
    except OSError as error:
        raise SpreadsheetError(f"{path} cannot be read: {error.strerror}.") from None
    if not start:
        raise SpreadsheetError(f"{path.name} is empty.")
    return start
