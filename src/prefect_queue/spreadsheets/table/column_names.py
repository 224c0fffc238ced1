"""The lines of a sheet's header, and the names that they give to the columns."""

from collections import Counter
from typing import NamedTuple

from prefect_queue.core.messages import Mention, Part
from prefect_queue.spreadsheets.faults import SpreadsheetError, listed, row_list
from prefect_queue.spreadsheets.grid import Cell, Grid
from prefect_queue.spreadsheets.names import Area, column_letters, fold
from prefect_queue.spreadsheets.options import ReadOptions
from prefect_queue.spreadsheets.table.header import YEARS, find_header, label, name_columns
from prefect_queue.spreadsheets.table.kinds import CODE, VALUE, filled, is_caption, kind_of
from prefect_queue.spreadsheets.table.model import NotHere
from prefect_queue.spreadsheets.table.words import beside_total


class Header(NamedTuple):
    lines: range
    """Its indexes among the grid's rows."""
    titles: list[str]
    """What it says over each column, which may be nothing."""
    names: list[tuple[str, str]]
    """Each column's name and short name."""
    main_line: int = 0
    """The index of the line that gives the short names."""

    @property
    def start(self) -> int:
        return self.lines.stop


def read_header(grid: Grid, options: ReadOptions, *, is_first: bool = False) -> Header:
    """Crops the grid to the range, and finds its header."""
    grid.crop(options.area() or Area())
    if not grid.rows:
        raise NotHere(f"{grid.name} is empty{f' in {options.range}' if options.range else ''}.")
    if not options.header:
        return Header(range(0), [""] * len(grid.columns), [(column_letters(n),) * 2 for n in grid.columns])
    corner = (options.range or "").partition(":")[0]
    range_names_row = any(map(str.isdigit, corner))
    found = 0 if is_first or range_names_row else find_header(grid, options.named_columns())
    if found is None:
        raise no_header(grid)
    lines = _lines(grid, found, options.header_rows)
    titles = _titles([grid.row(index) for index in lines])
    names, short_names = name_columns(grid, titles), name_columns(grid, grid.row(found))
    return Header(lines, titles, list(zip(names.values(), short_names.values(), strict=True)), found)


def no_header(grid: Grid) -> NotHere:
    return NotHere.saying(
        f"{grid.name} seems to have no header. Read it with ",
        Mention("header", False),
        ", or say where the header is with ",
        Mention("range"),
        f". {what_is_hidden(grid, grid.rows)}".strip(),
    )


def what_is_hidden(grid: Grid, rows: list[int]) -> str:
    rows = [row for row in rows if row in grid.hidden_rows]
    letters = [column_letters(n) for n in grid.columns if any(n in span for span in grid.hidden_columns)]
    parts = [row_list(rows)] if rows else []
    if letters:
        parts.append(f"column{'s' if len(letters) > 1 else ''} {listed(letters)}")
    return f"{grid.name} hides {' and '.join(parts)}." if parts else ""


def _lines(grid: Grid, found: int, count: int | None) -> range:
    top, end = found, found + 1
    if count is None:  # The line above is joined only where it tells repeated names apart.
        if _can_be_above(grid, found - 1):
            upper, lower = grid.row(found - 1), grid.row(found)
            if _repeated(_titles([lower])) and not _repeated(_titles([upper, lower])):
                top -= 1
        return range(top, end)
    while end - top < count:
        can_go_down = end < len(grid.rows) and _is_wordy(grid.row(end))
        values_follow = not all(map(_is_wordy, map(grid.row, range(len(grid.rows))[end : end + count])))
        if _can_be_above(grid, top - 1) and not (can_go_down and values_follow):
            top -= 1
        elif can_go_down:
            end += 1
        else:
            problem = f"The header of {grid.name}, at row {grid.rows[found]}, does not have {count} lines."
            raise NotHere.saying(problem, " Correct ", Mention("header_rows"), ".")
    return range(top, end)


def _can_be_above(grid: Grid, index: int) -> bool:
    """A title is one cell in the first column, and export details have captions."""
    if index < 0 or grid.rows[index] + 1 != grid.rows[index + 1]:
        return False
    row = grid.row(index)
    return _is_wordy(row) and filled(row)[-1][0] > 0 and not any(map(is_caption, row))


def _is_wordy(row: list[Cell]) -> bool:
    return all(kind_of(cell) not in (VALUE, CODE) or str(cell) in YEARS for cell in row)


def _titles(lines: list[list[Cell]]) -> list[str]:
    """A name over a run of repeated names holds for the whole run, though it is written once."""
    labels = [list(map(label, line)) for line in lines]
    repeated = _repeated(labels[-1])
    for line in labels[:-1]:
        for place in range(1, len(line)):
            if not line[place] and labels[-1][place] in repeated:
                line[place] = line[place - 1]
    return [" ".join(dict.fromkeys(filter(None, parts))) for parts in zip(*labels, strict=True)]


def _repeated(titles: list[str]) -> set[str]:
    return {title for title, count in Counter(titles).items() if title and count > 1}


def refuse_tables_side_by_side(grid: Grid, header: Header) -> None:
    """Beyond an empty column, a second table has the same header again, or another number of rows.

    With no such column, the whole header has to repeat.
    """
    numbers, titles = list(grid.columns), header.titles
    for place in range(2, len(numbers)):
        repeats = len(titles) % place == 0 and titles[place:] == titles[:-place] and len(set(titles)) > 1
        if numbers[place] - numbers[place - 1] == 1 and not repeats:
            continue
        is_same = titles[0] == titles[place] != "" and titles[:place] == titles[place : 2 * place]
        if is_same or (len(titles) > place + 1 and all(titles) and _end_apart(grid, header.start, place)):
            first = Area(grid.rows[header.lines.start], numbers[0], right=numbers[place - 1])
            raise another_table(grid, f"column {column_letters(numbers[place])}", first)


def _end_apart(grid: Grid, start: int, place: int) -> bool:
    """Whether full rows go on at one side of this place after those at the other have ended."""
    columns = [cells[start:] for cells in grid.columns.values()]
    sides = (zip(*side, strict=True) for side in (columns[:place], columns[place:]))
    short, long = sorted(([row for row in side if row.count(None) < len(row)] for side in sides), key=len)
    is_unbroken = all(None not in cells[: len(short)] for cells in columns)
    rest = (row for row in long[len(short) :] if None not in row)
    return bool(short) and is_unbroken and any(beside_total(fold(str(row[0]))) is None for row in rest)


def another_table(grid: Grid, where: str, first: Area, *otherwise: Part) -> SpreadsheetError:
    problem = (
        f"Another table seems to start at {where} of {grid.name}. Say where the one to read is: the first is "
    )
    return SpreadsheetError.saying(problem, Mention("range", str(first)), ".", *otherwise)
