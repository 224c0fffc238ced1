"""Finds amounts whose other currency only their format shows, so that their items would not."""

from collections import Counter
from collections.abc import Iterable, Iterator

from prefect_queue.spreadsheets.grid import Cell, Grid
from prefect_queue.spreadsheets.names import fold, words_of
from prefect_queue.spreadsheets.values.numbers import unit_of

_CURRENCY = words_of("currency curr ccy moneda divisa devise moeda valuta wahrung")


def in_other_currency(grid: Grid, names: Iterable[str], number: int, data: list[int]) -> Iterator[int]:
    """The rows that differ from most in the column of that number, unless another column tells the currency."""
    by_row = grid.currencies.get(number)
    if not by_row or any(words_of(fold(name)) & _CURRENCY for name in names):
        return
    shown = {index: by_row[grid.rows[index]] for index in data if grid.rows[index] in by_row}
    for usual, _ in Counter(shown.values()).most_common(1):
        others = (index for index, currency in shown.items() if currency != usual)
        yield from (index for index in others if not any(map(_is_currency, grid.row(index))))


def _is_currency(cell: Cell) -> bool:
    return type(cell) is str and unit_of(f"1 {cell}") == cell
