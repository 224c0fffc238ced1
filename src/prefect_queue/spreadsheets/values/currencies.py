"""Finds amounts in another currency than the rest of their column, which their items would not say."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from prefect_queue.spreadsheets.grid import Cell
from prefect_queue.spreadsheets.names import fold, words_of
from prefect_queue.spreadsheets.table import Column, Table
from prefect_queue.spreadsheets.values.numbers import currency_of

_CURRENCY = words_of("currency curr ccy moneda divisa devise moeda valuta wahrung")
_CODE = re.compile("[A-Z]{3}")
_WRITTEN_WITH = {
    "$": "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP UYU DOP BRL",
    "¥": "JPY CNY",
    "₹": "INR",
    "€": "",  # Their codes are read as the sign.
    "£": "",
}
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

    odd = (index for index, currency in shown.items() if currency != usual)
    return {index for index in odd if not any(_tells(each, index, shown[index]) for each in others)}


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
    """Under "Amount USD", $ is that dollar. A local sign such as kr is taken to fit any code."""
    if shown in _WRITTEN_WITH:
        return known == shown or known in _WRITTEN_WITH[shown].split()
    return known == shown or bool(_CODE.fullmatch(known) and not _CODE.fullmatch(shown))


def _tells(column: Column, index: int, shown: str) -> bool:
    """By a code or a sign in any column, or by a name such as "dólares" in one that is headed as the currency."""
    if type(cell := column.cells[index]) is not str:
        return False
    if told := currency_of(cell):
        return _may_be_same(told, shown) or _may_be_same(shown, told)
    return not any(map(str.isdigit, cell)) and bool(words_of(fold(column.name)) & _CURRENCY)
