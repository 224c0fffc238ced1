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
    "S/": "PEN",
    "€": "",  # Their codes are read as the sign.
    "£": "",
}
_PARTS_OF_HEADER = re.compile(r"[A-Z]{1,2}\$|[^\W\d_]+|\S")
_IN_ANY_CASE = {"eur": "€", "euro": "€", "euros": "€", "usd": "USD", "gbp": "£"}
"""Other codes, such as ALL and TOP, are words in lower case."""


def in_other_currency(
    table: Table, column: Column, units: Mapping[Cell, str], used: Iterable[Column]
) -> set[int]:
    """`units` has what is typed beside the column's texts. One of the `used` columns may tell the currency instead."""
    formatted = {index: unit for index, unit in column.units.items() if unit != "%"}
    if not (units or formatted):
        return set()
    typed = {i: found for i, cell in enumerate(column.cells) if (found := currency_of(units.get(cell, "")))}
    if not (shown := formatted | typed):
        return set()
    in_header = next(filter(None, map(_named, _PARTS_OF_HEADER.findall(column.name))), None)
    bare = len(column.cells) - column.cells.count(None) - len(shown)
    usual = Counter(shown.values()).most_common(1)[0][0]
    if bare and (known := in_header or table.only_currency):
        usual = usual if _may_be_same(known, usual) else known
    elif bare >= len(shown) and any(map(str.isalpha, units.values())):
        usual = ""  # People type their own currency's sign now and then, and a foreign one's code.
    odd = {index for index, currency in shown.items() if currency != usual}
    others = [each for each in used if each is not column]
    if bare and not in_header:  # Else these may be converted amounts, beside their original currency.
        currencies = [each.cells for each in others if _is_headed_as_currency(each)]
        odd |= {index for index in typed for cells in currencies if _named(str(cells[index]))}
    return {index for index in odd if not any(_tells(each, index, shown[index]) for each in others)}


def _named(text: str) -> str | None:
    return _IN_ANY_CASE.get(text.lower()) or currency_of(text)


def _may_be_same(known: str, shown: str) -> bool:
    """Under "Amount USD", $ is that dollar. A local sign such as kr is taken to fit any code."""
    if shown in _WRITTEN_WITH:
        return known == shown or known in _WRITTEN_WITH[shown].split()
    if known == shown or not _CODE.fullmatch(known) or _CODE.fullmatch(shown):
        return known == shown
    from babel.numbers import get_currency_symbol

    return currency_of(shown) is None or shown == get_currency_symbol(known, "en")


def _tells(column: Column, index: int, shown: str) -> bool:
    """By a code or a sign in any column, or by a name such as "dólares" in one that is headed as the currency."""
    if type(cell := column.cells[index]) is not str:
        return False
    if told := _named(cell):
        return _may_be_same(told, shown) or _may_be_same(shown, told)
    return not any(map(str.isdigit, cell)) and _is_headed_as_currency(column)


def _is_headed_as_currency(column: Column) -> bool:
    return not words_of(fold(column.name)).isdisjoint(_CURRENCY)
