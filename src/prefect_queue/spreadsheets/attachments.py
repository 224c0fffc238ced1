"""The files that a column names or links to. A sheet comes from outside, so it may reach only below one folder."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.files import FileData, checked_files, file_name
from prefect_queue.core.limits import MAX_FILE_BYTES, MIB
from prefect_queue.core.messages import Mention, Message
from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.formats import Source
from prefect_queue.spreadsheets.grid import Broken, Cell
from prefect_queue.spreadsheets.table import Column

Folder = str | os.PathLike[str]
MISSING = "names a file that does not exist"

_FILE_URL = re.compile(r"file:(?://(?:localhost)?(?=/))?(?:/(?=[a-z]:|\\\\))?", re.IGNORECASE)
_OTHER_URL = re.compile(r"[a-z][a-z+.-]+:", re.IGNORECASE)
_OUTSIDE = Message(
    "names a file outside the folder that may be read, which is the workbook's own or ", Mention("files_root")
)


def named_files(column: Column, source: Source, root: Folder | None) -> list[Cell]:
    """For each row: a path, `Broken`, or None for a blank cell. A cell's link counts before its text."""
    folders = [_absolute(root)] if root else []
    if isinstance(source, str | os.PathLike):
        folders.append(_absolute(source).parent)
    if not folders or not folders[0].is_dir():
        raise SpreadsheetError.saying(Mention("files_root"), " must be the folder that holds the files.")
    links = column.links or [None] * len(column.cells)
    return [
        cell if not link and (cell is None or type(cell) is Broken) else _file_of(cell, link, folders)
        for cell, link in zip(column.cells, links, strict=True)
    ]


def _absolute(path: Folder) -> Path:
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def _file_of(cell: Cell, link: str | None, folders: list[Path]) -> Path | Broken:
    found = _find(str(cell), link, folders)
    if link and cell is not None and isinstance(found, Path):
        # A cell that is copied and typed over keeps its old link. Its text may leave out the folder.
        named = _find(str(cell), None, [*folders, found.parent])
        if isinstance(named, Path) and not named.samefile(found):
            return Broken("names one file but links to another; correct its text or its link", str(cell))
    return found


def _find(text: str, link: str | None, folders: list[Path]) -> Path | Broken:
    written = link or text
    name = _FILE_URL.sub("", written, count=1) if (is_url := _FILE_URL.match(written)) else written
    if _OTHER_URL.match(name):
        return Broken("is an address, and only files on disk are attached", written)
    name = (unquote(name) if link or is_url else name).replace("\\", "/")
    root, real_root = folders[0], folders[0].resolve()
    # Judged as text first: on Windows, merely looking at another machine's path signs in to it.
    paths = [Path(os.path.normpath(folder / name)) for folder in folders]
    paths = [path for path in paths if path.is_relative_to(root) or path.is_relative_to(real_root)]
    if not paths or (PureWindowsPath(name).drive and not Path(name).drive):
        return Broken(_OUTSIDE, written)
    try:
        path = next((path for path in paths if path.exists()), paths[0])
        real = path.resolve()
        if not real.is_relative_to(real_root):
            return Broken(_OUTSIDE, written)
        if any(part.startswith(".") for part in real.relative_to(real_root).parts):
            return Broken("names a hidden file", written)
        if not real.is_file():
            return Broken("names something that is not a file" if real.exists() else MISSING, written)
        if real.stat().st_size > MAX_FILE_BYTES:
            return Broken(f"names a file of over {MAX_FILE_BYTES // MIB} MiB", written)
        real.open("rb").close()
        file_name(real.name)
    except InvalidInput:
        return Broken("names a file whose name is too long or has a control character", written)
    except (OSError, ValueError, RuntimeError):
        return Broken("names a file that cannot be read", written)
    return real


def by_name(paths: Iterable[Cell]) -> dict[str, FileData]:
    """The files of one item's rows. Namesakes from different folders are numbered."""
    files: dict[str, Path] = {}
    for path in dict.fromkeys(filter(None, paths)):
        files[path.name if path.name not in files else f"{path.stem} ({len(files) + 1}){path.suffix}"] = path
    return checked_files(files)
