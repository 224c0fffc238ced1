"""Chooses the sheets to read."""

import re
from collections.abc import Iterator

from prefect_queue.core.messages import Mention, Message
from prefect_queue.spreadsheets.faults import SpreadsheetError, listed
from prefect_queue.spreadsheets.formats import Book
from prefect_queue.spreadsheets.grid import Grid
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.options import EVERY_SHEET, ReadOptions
from prefect_queue.spreadsheets.table.body import table_in
from prefect_queue.spreadsheets.table.column_names import read_header
from prefect_queue.spreadsheets.table.model import NotHere, Table, joined

_NOTES_SHEET = re.compile(r"not[ae]s?|read ?me|leeme|instruc\w+|info\w*n|info|portada|cover|ayuda|help|about")


def find_table(book: Book, options: ReadOptions) -> Table:
    return joined(find_tables(book, options))


def find_tables(book: Book, options: ReadOptions) -> list[Table]:
    """One table, or with `sheet="*"` one for each visible sheet that has it."""
    if not book.sheets:
        return [table_in(book.load(book.file), options, is_frame=book.file == "DataFrame")]
    if options.sheet in (None, EVERY_SHEET):
        tables = _unnamed(book, options)
    else:
        tables = [table_in(book.load(_sheet_named(book, str(options.sheet))), options)]
    visible = [name for name, shown in book.sheets.items() if shown]
    for table in tables:
        table.in_workbook, table.sheets = True, visible
    return tables


def _unnamed(book: Book, options: ReadOptions) -> list[Table]:
    visible = [name for name, shown in book.sheets.items() if shown] or list(book.sheets)
    unseen = iter(sorted(visible, key=_is_for_notes))
    choose = Message(
        f"The workbook has the sheets {listed(visible)}; choose one with ", Mention("sheet"), "."
    )
    first = _first_table(book, unseen, options)
    if isinstance(first, NotHere):
        message = Message(first.message, " ", choose) if len(visible) > 1 else first.message
        raise SpreadsheetError(message, first.option)
    alike = (grid for grid in map(book.load, unseen) if _continues(grid, first, options))
    if options.sheet == EVERY_SHEET:
        tables = [first, *(table_in(grid, options) for grid in alike)]
        read = [table.name for table in tables]
        others = [name for name in visible if name not in read]
        _check_every_sheet(read, others, options)
        rest = f" The table is not on {listed(others)}." if others else ""
        first.notes.insert(0, f"Read the sheet{'s' if len(read) > 1 else ''} {listed(read)}.{rest}")
        return tables
    if second := next(alike, None):
        raise SpreadsheetError.saying(
            f"The sheets {first.name} and {second.name} have the same header. Read one, as with ",
            Mention("sheet", first.name),
            ", or all that have it with ",
            Mention("sheet", EVERY_SHEET),
            ".",
        )
    if len(visible) > 1:
        first.notes.insert(0, Message(f"Read the sheet {first.name}. ", choose))
    return [first]


def _check_every_sheet(read: list[str], others: list[str], options: ReadOptions) -> None:
    """Refuses what `sheet="*"` leaves unclear, given the sheets that have the table and those that do not."""
    answered = [*options.answered_rows("keep_rows"), *options.answered_rows("skip_rows")]
    if len(read) > 1 and any(sheet is None for sheet, _ in answered):
        raise SpreadsheetError(
            f"Several sheets are read, so give each row with its sheet, as in {read[0]}!5."
        )
    # A sheet that no other is like may only sum up the rest.
    if len(read) == 1 and not options.named_columns() and not all(map(_is_for_notes, others)):
        raise SpreadsheetError.saying(
            f"The table of {listed(read)} is not on {listed(others)}. Name a column of the table that you "
            "mean, as with ",
            Mention("types"),
            ", or choose one ",
            Mention("sheet"),
            ".",
        )


def _is_for_notes(name: str) -> bool:
    return bool(_NOTES_SHEET.fullmatch(fold(name)))


def _first_table(book: Book, names: Iterator[str], options: ReadOptions) -> Table | NotHere:
    passed: list[Table | NotHere] = []
    for name in names:
        try:
            table = table_in(book.load(name), options)
        except NotHere as error:
            passed.append(error)
            continue
        # A sheet that has the named columns is the one even when it has no rows today.
        if options.named_columns() or options.range or not _is_prose(table):
            return table
        passed.append(table)
    return next((outcome for outcome in passed if isinstance(outcome, Table) or outcome.option), passed[0])


def _continues(grid: Grid, table: Table, options: ReadOptions) -> bool:
    """Whether a sheet has rows under the table's header, give or take a third, or with more columns."""
    try:
        header = read_header(grid, options)
    except NotHere:
        return False
    ours = {fold(c.name) for c in table.columns if c.name != c.letters or not options.header}
    titled = zip(header.names, header.titles, strict=True)
    theirs = {fold(name) for (name, _), title in titled if title or not options.header}
    is_alike = 3 * len(ours & theirs) >= 2 * max(len(ours), len(theirs))
    return header.start < len(grid.rows) and (is_alike or (len(ours) > 2 and ours <= theirs))


def _sheet_named(book: Book, wanted: str) -> str:
    names = list(book.sheets)
    positions = {str(position): name for position, name in enumerate(names, 1)}
    found = {**positions, **{fold(name): name for name in reversed(names)}}.get(fold(wanted))
    if found is None:
        raise SpreadsheetError(f"{book.file} has no sheet {wanted!r}. It has {listed(names, 30)}.", "sheet")
    return wanted if wanted in names else found


def _is_prose(table: Table) -> bool:
    if len(table.columns) > 1:
        return not table.rows and len(table.columns) == 2
    lines = [table.columns[0].name, *map(str, table.columns[0].cells[:50])]
    return len(table.rows) < 2 or any(len(line.split()) > 4 for line in lines)
