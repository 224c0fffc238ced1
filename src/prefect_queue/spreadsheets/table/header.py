"""Finds the header among titles and export details, and gives every column a name of its own."""

from statistics import median_high
from typing import NamedTuple

from prefect_queue.spreadsheets.grid import Broken, Cell, Grid
from prefect_queue.spreadsheets.names import column_letters, fold
from prefect_queue.spreadsheets.table.kinds import VALUE, filled, is_caption, kind_of
from prefect_queue.spreadsheets.values.cells import as_text

_ROWS_SEARCHED = 100
_CELLS_SEARCHED = 50_000
_YEARS = {str(year) for year in range(1990, 2100)}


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
    likeliest = _by_shape(grid, rows, shapes)
    wanted = set(map(fold, named))
    hits = [
        len(wanted.intersection(map(fold, name_columns(grid, row).values()))) if wanted else 0 for row in rows
    ]
    if not any(hits) or (likeliest is not None and hits[likeliest] == max(hits)):
        return likeliest
    if likeliest is not None and max(hits) < len(wanted):
        return likeliest
    return max(range(depth), key=lambda index: (hits[index], shapes[index].labels))


def name_columns(grid: Grid, header: list[Cell]) -> dict[int, str]:
    """A blank header becomes the column's letters, and a repeated one gets a number: monto, monto_2."""
    labels = [label(cell) for cell in header]
    taken = set(labels)
    names: dict[int, str] = {}
    used: dict[str, int] = {}
    for number, text in zip(grid.columns, labels, strict=True):
        name = stem = text or column_letters(number)
        if stem in used or (not text and stem in taken):
            while name in taken:
                used[stem] = used.get(stem, 1) + 1
                name = f"{stem}_{used[stem]}"
        used.setdefault(stem, 1)
        taken.add(name)
        names[number] = name
    return names


def label(cell: Cell) -> str:
    text = None if cell is None else as_text(cell)
    return "" if text is None or isinstance(text, Broken) else " ".join(text.split())


def _shape(row: list[Cell]) -> _Shape:
    cells = [cell for _, cell in filled(row)]
    values = sum(kind_of(cell) == VALUE for cell in cells)
    return _Shape(len(cells) - values, values, any(map(is_caption, cells)))


def _by_shape(grid: Grid, rows: list[list[Cell]], shapes: list[_Shape]) -> int | None:
    sizes = sorted(shape.size for shape in shapes)
    width = median_high(sizes[len(sizes) // 2 :])
    # Data begins, at the latest, at a full row with a value in it. Export details come in captioned pairs.
    data = next(
        (i for i, s in enumerate(shapes) if s.values and s.size > max(2, width * 0.7) and not s.has_caption),
        len(shapes),
    )
    wordy = [
        i for i in range(data) if not shapes[i].values and shapes[i].size >= max(width / 2, min(width, 2))
    ]
    if wordy:
        header = max(wordy, key=lambda index: (shapes[index].size, not shapes[index].has_caption))
        if not any(shape.values for shape in shapes[header + 1 : header + 3]):
            # Among rows of words alone, a header with a blank in it is not the fullest row but the first.
            while header - 1 in wordy and grid.rows[header - 1] == grid.rows[header] - 1:
                if shapes[header - 1].has_caption or 2 * shapes[header - 1].size <= shapes[header].size:
                    break
                header -= 1
        above = shapes[header - 1] if header and grid.rows[header - 1] == grid.rows[header] - 1 else None
        below = shapes[header + 1 : header + 2]
        # A row of words in the middle of a narrow table is a row with a word for a value.
        if not (above and header > 4 and [above] == below):
            return header
    first = next((i for i, s in enumerate(shapes) if 2 * s.size > width and not s.has_caption), 0)
    periods = all(str(cell) in _YEARS for cell in rows[first] if kind_of(cell) == VALUE)
    wordier = first + 1 < len(shapes) and shapes[first].labels > max(
        shapes[first].values, *(s.labels for s in shapes[first + 1 :])
    )
    return first if shapes[first].labels and (periods or wordier) else None
