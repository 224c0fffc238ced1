"""A copy of an .xlsx or .xlsm workbook with results beside its tables.

Only sheets with results, their Excel tables and the list of styles change. Every other part is copied byte
for byte.
"""

import zlib
from pathlib import Path
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

from prefect_queue.core.messages import Mention
from prefect_queue.spreadsheets.export.result_columns import Results
from prefect_queue.spreadsheets.export.xlsx.cells import Cells
from prefect_queue.spreadsheets.export.xlsx.excel_tables import ExcelTable
from prefect_queue.spreadsheets.export.xlsx.macros import changes_for_type
from prefect_queue.spreadsheets.export.xlsx.parts import (
    Changes,
    copy_part,
    encoding_of,
    linked,
    new_archive,
    pieces_of,
    text_of,
    write_part,
)
from prefect_queue.spreadsheets.export.xlsx.placement import place_results
from prefect_queue.spreadsheets.export.xlsx.sheet_copy import Block, with_blocks
from prefect_queue.spreadsheets.export.xlsx.sheet_xml import SheetXml
from prefect_queue.spreadsheets.export.xlsx.stale_results import blanks_over_stale, may_name_results
from prefect_queue.spreadsheets.export.xlsx.styles import Styles
from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.formats import open_book
from prefect_queue.spreadsheets.formats.package import elements, member_name
from prefect_queue.spreadsheets.formats.workbooks import ZIP_FILE
from prefect_queue.spreadsheets.options import ReadOptions

_ODDITIES = (BadZipFile, ExpatError, zlib.error, EOFError, LookupError, NotImplementedError, ValueError)


def is_copyable(source: Path) -> bool:
    """Not .ods or .xlsb, which are zip files too."""
    with source.open("rb") as file:
        if file.read(len(ZIP_FILE)) != ZIP_FILE:
            return False
    with ZipFile(source) as archive:
        return bool(_workbook_part(archive))


def write_copy(path: Path, source: Path, tables: list[Results]) -> None:
    try:
        with ZipFile(source) as archive, new_archive(path) as target:
            _copy(source, archive, target, tables, path.suffix)
    except SpreadsheetError:
        raise
    except _ODDITIES:
        raise SpreadsheetError.saying(
            f"{source.name} is damaged, or written in a way that cannot be copied. Save it again in a "
            "spreadsheet program, or export to .csv or without ",
            Mention("source"),
            ".",
        ) from None


def _workbook_part(archive: ZipFile) -> str:
    """Empty if there is none."""
    named = [*linked(archive, "", "officeDocument").values(), member_name(archive, "xl/workbook.xml")]
    return next((part.replace("\\", "/") for part in named if part.lower().endswith(".xml")), "")


def _copy(source: Path, archive: ZipFile, target: ZipFile, tables: list[Results], suffix: str) -> None:
    workbook = _workbook_part(archive)
    changes = changes_for_type(archive, workbook, suffix)
    style_part = next(iter(linked(archive, workbook, "styles").values()), None)
    styles = Styles(text_of(archive, style_part) if style_part else "")
    settings = [found for _, found in elements(archive, workbook, "workbookPr")]
    cells = Cells(styles, from_1904=any(found.get("date1904") in ("1", "true") for found in settings))

    links = linked(archive, workbook, "worksheet")
    ids = {sheet["name"]: sheet.get("id", "") for _, sheet in elements(archive, workbook, "sheet")}
    parts = {name: links[link] for name, link in ids.items() if link in links}
    stale = _stale(source, archive, parts, tables)
    for sheet in dict.fromkeys([*(results.table.name for results in tables), *stale]):
        found = [results for results in tables if results.table.name == sheet]
        changes |= _changes_for_sheet(archive, parts[sheet], found, stale.get(sheet, []), cells)

    # The styles go last, since writing cells adds to them.
    for name in sorted(dict.fromkeys(archive.namelist()), key=lambda name: name == style_part):
        if name == style_part:
            changes[name] = [styles.xml]
        if name not in changes:
            with archive.open(name) as content:
                copy_part(target, name, content, archive.getinfo(name).file_size)
        elif (pieces := changes[name]) is not None:
            write_part(target, name, pieces, encoding_of(archive, name))


def _stale(
    source: Path, archive: ZipFile, parts: dict[str, str], tables: list[Results]
) -> dict[str, list[Block]]:
    """The blanks for each sheet that has results which these tables' do not replace."""
    shared = linked(archive, _workbook_part(archive), "sharedStrings").values()
    is_shared = any(may_name_results(archive, part) for part in shared)
    sheets = [name for name, part in parts.items() if is_shared or may_name_results(archive, part)]
    if not sheets:
        return {}
    stale = {}
    with open_book(source, ReadOptions()) as book:
        for sheet in sheets:
            read = [results for results in tables if results.table.name == sheet]
            if blanks := list(blanks_over_stale(book.load(sheet), read)):
                stale[sheet] = blanks
    return stale


def _changes_for_sheet(
    archive: ZipFile, part: str, found: list[Results], blanks: list[Block], cells: Cells
) -> Changes:
    changes: Changes = {}
    tables = {name: ExcelTable(text_of(archive, name)) for name in linked(archive, part, "table").values()}
    blocks = place_results(SheetXml(pieces_of(archive, part)), found, [*tables.values()], cells.styles)
    outside_tables = list(blocks)
    for name, table in tables.items():
        for block in filter(table.include, blocks):
            changes[name] = [table.xml]
            outside_tables.remove(block)
    sheet = SheetXml(pieces_of(archive, part))
    return changes | {part: with_blocks(sheet, [*blanks, *blocks], outside_tables, cells)}
