"""Finds amounts in another currency than the rest of their column, which their items would not say."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from prefect_queue.spreadsheets.grid import Cell
from prefect_queue.spreadsheets.names import fold, words_of
from prefect_queue.spreadsheets.table import Column, Table
from prefect_queue.spreadsheets.values.numbers import currency_of

_CURRENCY = words_of("currency curr ccy moneda divisa devise moeda valuta wahrung")
_PARTS_OF_HEADER = re.compile(r"[\s()\[\]_,]+")


def in_other_currency(
    table: Table, column: Column, units: Mapping[Cell, str], used: Iterable[Column]
) -> set[int]:
    """`units` has what is typed beside the column's texts. One of the `used` columns may tell the currency instead."""
    if not (units or column.currencies):
        return set()
    typed = {i: found for i, cell in enumerate(column.cells) if (found := currency_of(units.get(cell, "")))}
    if not (shown := column.currencies | typed):
        return set()
    usual, others = _usual(table, column, shown, units), [each for each in used if each is not column]

    def is_odd(index: int) -> bool:
        told = next(filter(None, (_currency_in(each, index) for each in others)), None)
        if told is None:
            return shown[index] != usual
        return index in typed and told != typed[index] and _is_exact(told) and _is_exact(typed[index])

    # Where the column has no odd amount, a row's own currency can contradict only one that is typed.
    return set(filter(is_odd, (index for index in shown if shown[index] != usual or index in typed)))


def _usual(table: Table, column: Column, shown: dict[int, str], units: Mapping[Cell, str]) -> str | None:
    most = Counter(shown.values()).most_common(1)[0][0]
    bare = len(column.cells) - column.cells.count(None) - len(shown)
    if not bare:
        return most
    in_header = next(filter(None, map(currency_of, _PARTS_OF_HEADER.split(column.name))), None)
    if known := in_header or table.only_currency:
        return most if _may_be_same(known, most) else known
    # Among bare amounts, people type their own currency's sign now and then, and a foreign one's code.
    return None if bare > len(shown) and any(map(str.isalpha, units.values())) else most


def _may_be_same(known: str, shown: str) -> bool:
    """Under "Amount USD", $ is that dollar."""
    return known == shown or (known.isalpha() and not _is_exact(shown))


def _is_exact(currency: str) -> bool:
    """Many countries write $ or ¥."""
    return currency in ("€", "£") or (len(currency) == 3 and currency.isupper() and currency.isalpha())


def _currency_in(column: Column, index: int) -> str | None:
    """A code or a sign in any column, or a name such as "dólares" in one that is headed as the currency."""
    if type(cell := column.cells[index]) is not str:
        return None
    is_named = not any(map(str.isdigit, cell)) and words_of(fold(column.name)) & _CURRENCY
    return currency_of(cell) or (cell if is_named else None)
