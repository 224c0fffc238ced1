"""Finds amounts in another currency than the rest of their column, which their items would not say."""

from collections import Counter
from collections.abc import Mapping

from prefect_queue.spreadsheets.formats.number_formats import one_spelling
from prefect_queue.spreadsheets.grid import Cell
from prefect_queue.spreadsheets.names import fold, words_of
from prefect_queue.spreadsheets.table import Column, Table
from prefect_queue.spreadsheets.values.numbers import unit_of

_CURRENCY = words_of("currency curr ccy moneda divisa devise moeda valuta wahrung")


def in_other_currency(table: Table, column: Column, units: Mapping[Cell, str]) -> set[int]:
    """`units` has what is typed beside the column's texts. Another column may tell the currency instead."""
    if not (units or column.currencies) or any(words_of(fold(c.name)) & _CURRENCY for c in table.columns):
        return set()
    typed = {i: units[cell] for i, cell in enumerate(column.cells) if units.get(cell, "%") != "%"}
    shown = column.currencies | {index: one_spelling(unit) for index, unit in typed.items()}
    if not shown:
        return set()
    usual = Counter(shown.values()).most_common(1)[0][0]
    if 2 * len(shown) < len(column.cells) - column.cells.count(None):
        # Among bare amounts, people type their own currency's sign now and then, and a foreign one's code.
        is_foreign = usual in map(one_spelling, filter(str.isalpha, typed.values()))
        is_in_header = usual in map(
            one_spelling, column.name.upper().replace("(", " ").replace(")", " ").split()
        )
        usual = table.only_currency or ("" if is_foreign and not is_in_header else usual)
    others = (index for index, currency in shown.items() if currency != usual)
    return {index for index in others if not any(_is_currency(each.cells[index]) for each in table.columns)}


def _is_currency(cell: Cell) -> bool:
    return type(cell) is str and unit_of(f"1 {cell}") == cell
