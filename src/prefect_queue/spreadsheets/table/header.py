"""Finds the header among titles and export details, and gives every column a name of its own."""

import re
from typing import NamedTuple

from prefect_queue.spreadsheets.grid import Broken, Cell, Grid
from prefect_queue.spreadsheets.names import column_letters, fold
from prefect_queue.spreadsheets.table.kinds import (
    CODE,
    VALUE,
    WORDS,
    filled,
    is_caption,
    kind_of,
    pattern,
    usual_size,
)
from prefect_queue.spreadsheets.table.words import names_a_column
from prefect_queue.spreadsheets.values.cells import as_text
from prefect_queue.spreadsheets.values.numbers import is_number
from prefect_queue.spreadsheets.values.usual_type import names_amounts, names_codes

_ROWS_SEARCHED = 100
_CELLS_SEARCHED = 50_000
_MOST_DETAILS = 8
_ADDRESS_OR_ACCOUNT = (re.compile(r"\S+@\S+\.\w+|https?://\S+"), re.compile(r"[A-Z]{2}\d\d[\dA-Z ]{11,}"))
YEARS = {str(year) for year in range(1990, 2100)}


class _Shape(NamedTuple):
    labels: int
    values: int
    has_caption: bool

    @property
    def size(self) -> int:
        return self.labels + self.values


def find_header(grid: Grid, named: list[str]) -> int | None:
    """The header's index among the grid's rows; None if the table seems to have none."""
    depth = min(len(grid.rows), _ROWS_SEARCHED, max(10, _CELLS_SEARCHED // len(grid.columns)))
    rows = [grid.row(index) for index in range(depth)]
    shapes = [_shape(row) for row in rows]
    likeliest = _above_its_series(_by_shape(grid.rows, rows, shapes), rows, shapes)
    if likeliest is not None:
        likeliest = _unless_data(likeliest, rows, shapes)
    if likeliest is not None and _holds_addresses(rows[likeliest : likeliest + 2]):
        likeliest = None
    wanted = set(map(fold, named))
    if not wanted:
        return likeliest
    hits = [len(wanted.intersection(map(fold, name_columns(grid, row).values()))) for row in rows]
    most = max(hits, default=0)
    if not most:
        return likeliest
    # Another row is preferred only if it has all the named columns, and the likeliest does not.
    if likeliest is not None and (hits[likeliest] == most or most < len(wanted)):
        return likeliest
    return max(range(depth), key=lambda index: (hits[index], shapes[index].labels))


def name_columns(grid: Grid, header: list[Cell]) -> dict[int, str]:
    """A blank header becomes the column's letters, and a repeated one gets a number: monto, monto_2."""
    labels = [label(cell) for cell in header]
    taken = set(labels)
    names: dict[int, str] = {}
    seen: set[str] = set()
    counts: dict[str, int] = {}
    for number, text in zip(grid.columns, labels, strict=True):
        name = stem = text or column_letters(number)
        if text in seen or not text:
            while name in taken:
                counts[stem] = counts.get(stem, 1) + 1
                name = f"{stem}_{counts[stem]}"
        seen.add(text)
        taken.add(name)
        names[number] = name
    return names


def label(cell: Cell) -> str:
    text = None if cell is None else as_text(cell)
    return "" if text is None or isinstance(text, Broken) else " ".join(text.split())


def _holds_addresses(rows: list[list[Cell]]) -> bool:
    """An e-mail address or an IBAN above another is data, though all the rest of its row is words."""
    return any(
        all(kind.fullmatch(str(cell)) for cell in cells)
        for cells in zip(*rows, strict=True)
        for kind in _ADDRESS_OR_ACCOUNT
    )


def _shape(row: list[Cell]) -> _Shape:
    cells = [cell for _, cell in filled(row)]
    values = sum(kind_of(cell) == VALUE for cell in cells)
    return _Shape(len(cells) - values, values, any(map(is_caption, cells)))


def _by_shape(numbers: list[int], rows: list[list[Cell]], shapes: list[_Shape]) -> int | None:
    width = usual_size([shape.size for shape in shapes])
    # Data begins, at the latest, with two full rows that hold values. Export details come in captioned pairs.
    full = [s.values and s.size > max(2, width * 0.7) and not s.has_caption for s in shapes]
    data = next((index for index in range(len(shapes)) if all(full[index : index + 2])), len(shapes))
    fewest = max(width / 2, min(width, 2))
    wordy = [i for i in range(data) if not shapes[i].values and shapes[i].size >= fewest]
    if not wordy:
        if (first := _with_values(rows, shapes, width)) is not None:
            return first
        parted = (i for i in range(1, min(len(rows), _MOST_DETAILS)) if numbers[i] - numbers[i - 1] > 1)
        return next((i for i in parted if shapes[i].labels >= width), None)
    header = max(wordy, key=lambda index: (shapes[index].size, not shapes[index].has_caption))
    # Details as wide as the table are parted from its header by an empty row.
    with_figures = (i for i in range(header + 1, len(rows)) if {VALUE, CODE} & set(map(kind_of, rows[i])))
    worded = next(with_figures, 0) - 1
    is_parted = worded > header and numbers[worded] - numbers[worded - 1] > 1
    if is_parted and shapes[worded].size == shapes[header].size:
        return worded
    below = shapes[header + 1 :]
    # Details hold codes, such as a tax id, more often than headers do.
    if CODE in map(kind_of, rows[header]):
        last = next((i for i in range(header, len(rows) - 1) if shapes[i + 1].values), header)
        if shapes[last].size == shapes[header].size and set(map(kind_of, rows[last])) <= {WORDS, None}:
            return last
    if 2 * sum(shape.values > 0 for shape in below) < len(below):
        # Among rows of words alone, a header with a blank in it is not the fullest row but the first.
        least = min(width // 2 + 1, shapes[header].size)
        rivals = [i for i in wordy if i < header and shapes[i].size >= least and not shapes[i].has_caption]
        joined = [i for i in rivals if numbers[i + 1] == numbers[i] + 1 and shapes[i + 1].size > 2]
        first = joined[0] if joined else header
        # Pairs of words right above it could as well be the table's first rows as export details.
        unsure = any(i < first and numbers[first] - numbers[i] == first - i for i in rivals)
        return None if unsure and worded < header else first
    if header and below:
        before, after = (list(map(kind_of, rows[index])) for index in (header - 1, header + 1))
        if before == after and (CODE in after or header > _MOST_DETAILS):
            return _with_values(rows, shapes, width)  # It is a row of data with a word for a value.
        if header - 1 in wordy and numbers[header - 1] + 1 == numbers[header]:
            is_data = _is_only_wider(rows[header], rows[header - 1], rows[header + 1 :])
            return header - 1 if is_data else header
    return header


def _unless_data(header: int, rows: list[list[Cell]], shapes: list[_Shape]) -> int | None:
    """A comment under no title makes a row of data fuller than the header above it, so fullness needs checking."""
    cells, size = filled(rows[header]), shapes[header].size
    rivals = [
        index
        for index, shape in enumerate(shapes[:header])
        if size > shape.size > max(1, size / 2) and not (shape.values or shape.has_caption)
    ]
    # Over figures, a row of words is told from the data without this.
    is_over_figures = any(shape.values for shape in shapes[header + 1 : header + 3])
    if not rivals or is_over_figures or any(_is_title(cell) for _, cell in cells if kind_of(cell) == WORDS):
        return header
    titled = [i for i in rivals if 2 * sum(_is_title(cell) for _, cell in filled(rows[i])) > shapes[i].size]
    # In any language, a title is not also a value of its column, and a code over no rows is no title.
    others = [row for row in rows[rivals[0] + 1 :] if row != rows[header]]
    recurs = any(row[place] == cell for row in others for place, cell in cells)
    is_like_data = recurs or (header == len(rows) - 1 and CODE in map(kind_of, rows[header]))
    if titled and is_like_data:
        return titled[0]
    return None if titled or is_like_data else header


def _is_only_wider(row: list[Cell], above: list[Cell], below: list[list[Cell]]) -> bool:
    """Whether the row above heads all the usual columns, and no worse. Then this may be data with a comment."""
    usual = {p for p, cells in enumerate(zip(*below, strict=True)) if 2 * cells.count(None) <= len(cells)}
    is_whole = len(usual) > 1 and usual <= dict(filled(above)).keys() and not any(map(is_caption, above))
    return is_whole and sum(_is_title(above[p]) - _is_title(row[p]) for p in usual) >= 0


def _is_title(cell: Cell) -> bool:
    text = label(cell)
    return names_a_column(fold(text)) or names_amounts(text) or names_codes(text)


def _above_its_series(header: int | None, rows: list[list[Cell]], shapes: list[_Shape]) -> int | None:
    """A row with F-2 between F-1 and F-3 is data, however full it is, and the header is above them all."""
    if header is None:
        return None
    for place, cell in enumerate(rows[header]):
        if kind_of(cell) == CODE:
            alike = [pattern(row[place]) == pattern(cell) for row in rows[: header + 2]]
            top = next((index for index in range(header, 0, -1) if not alike[index - 1]), 0)
            if any(alike[index] and rows[index][place] != cell for index in range(top, len(alike))):
                fits = top and not shapes[top - 1].values and 2 * shapes[top - 1].size >= shapes[header].size
                return top - 1 if fits else None
    return header


def _with_values(rows: list[list[Cell]], shapes: list[_Shape], width: int) -> int | None:
    """The first full row, if it is a header even though it holds numbers or dates."""
    first = next((i for i, s in enumerate(shapes) if 2 * s.size > width and not s.has_caption), 0)
    labels, below = shapes[first].labels, shapes[first + 1 :]
    if below and any(_is_same_figure(a, b) for a, b in zip(rows[first], rows[first + 1], strict=True)):
        return None
    years = all(str(cell) in YEARS for cell in rows[first] if kind_of(cell) == VALUE)
    wordier = below and labels > max(shapes[first].values, *(shape.labels for shape in below))
    return first if labels and (years or wordier) else None


def _is_same_figure(cell: Cell, below: Cell) -> bool:
    """Whether a would-be name is a number over a number, or a date over a date, as only data is."""
    is_figure = kind_of(cell) == kind_of(below) == VALUE and str(cell) not in YEARS
    return is_figure and is_number(str(cell)) == is_number(str(below))
