"""Whether a column is one of amounts or of dates, so that any other cell in it is odd."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import date
from decimal import Decimal

from prefect_queue.spreadsheets.grid import Broken, Cell, Padded
from prefect_queue.spreadsheets.names import fold, words_of
from prefect_queue.spreadsheets.values.dates import is_date
from prefect_queue.spreadsheets.values.numbers import is_quantity, split_side

_SAMPLE = 200
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SERIAL = re.compile(r"(?:3[6-9]|4\d|5[0-4])\d{3}(?:[.,]\d+)?")
_WITH_PLUS = re.compile(r"\+[1-9]\d{0,8}")
_DOTTED = re.compile(r"[0-9.]+")
_CODE = re.compile(r"\S*\d\S*|.*[^\W\d].*\d")
_AMOUNTS = words_of(
    "amount amt importe monto total subtotal price precio cost coste costo net neto gross bruto tax iva vat "
    "debit credit debe haber balance saldo qty quantity cantidad unidades salary salario montant betrag"
)
_PERIODS = words_of("year ano ejercicio month mes week semana day dia period periodo")
_NEVER_AMOUNTS = words_of("id code codigo cod type tipo date fecha center centre centro")
_CODES = _NEVER_AMOUNTS | words_of(
    "n no nr num numero number ref reference referencia zip postal postcode cp phone tel telefono account "
    "cuenta sku nif cif dni iban invoice factura order pedido version"
)
_WORTH = words_of("value valor sum suma fee charge eur usd gbp")
"""Alone these may head anything, but "Invoice value" heads no codes."""
_SURELY_CODES = words_of("id code codigo cod sku version")
_ACCOUNTS = words_of("account cuenta subcuenta konto gl center centre centro")
_PAID_ON_ACCOUNT = words_of("on a en to from por payable receivable")
_CODES_ALONE = words_of("account cuenta konto ref reference referencia period periodo")
_DOCUMENTS = words_of("invoice factura order pedido document documento")
_NUMBER_OF = words_of("n no nr num number numero")
_IN_NAMES_OF_CODES = _CODES_ALONE | _DOCUMENTS | _NUMBER_OF | words_of("contable de")


def usual_type(name: str, cells: list[Cell]) -> tuple[str, set[Cell]] | None:
    """The type, number or date, and the cells that lack it. None for other columns, such as those of codes."""
    sample = [cell for cell in cells[:: len(cells) // _SAMPLE + 1] if cell is not None]
    if len(sample) > _SAMPLE / 4 and 5 * sum(_is_number(c) or _is_date(c) for c in sample) < len(sample):
        return None
    # Python holds True and 1 to be one key.
    counts = Counter(str(cell).upper() if type(cell) is bool else cell for cell in cells)
    counts = Counter({cell: n for cell, n in counts.items() if cell is not None and type(cell) is not Broken})
    numbers = set(filter(_is_number, counts))
    if names_amounts(name) or any(type(number) is str and number[0] == "-" for number in numbers):
        # Here +20 is money coming in. Elsewhere it may be a country's dialling code.
        numbers.update(cell for cell in counts if type(cell) is str and _WITH_PLUS.fullmatch(cell))
    others = counts.keys() - numbers

    def share(kind: set[Cell]) -> float:
        return sum(map(counts.__getitem__, kind)) / (counts.total() or 1)

    dates = set(filter(_is_date, others))
    are_serials = numbers and dates and all(map(is_serial, numbers)) and not names_amounts(name)
    if numbers and not are_serials and _are_amounts(name, numbers, others, share(numbers)):
        return "number", others
    return ("date", counts.keys() - dates) if are_serials or share(dates) > 1 / 2 else None


def names_amounts(name: str) -> bool:
    return bool(_words(name) & _AMOUNTS) and not _words(name) & _NEVER_AMOUNTS


def names_codes(name: str) -> bool:
    words = _words(name)
    is_worth = words & _WORTH and not words & _NEVER_AMOUNTS
    return bool(words & _CODES) and not (is_worth or names_amounts(name))


def names_only_codes(name: str, texts: Iterable[str]) -> bool:
    """Unlike "Invoice" or "On account", which may head amounts too."""
    words = _words(name)
    is_account = words & _ACCOUNTS and not words & (_PAID_ON_ACCOUNT | _WORTH)
    is_account = is_account and all(map(_DOTTED.fullmatch, texts))
    is_code = bool(words & _SURELY_CODES or is_account) and not names_amounts(name)
    is_numbered = words & _DOCUMENTS and words & _NUMBER_OF
    return is_code or (words <= _IN_NAMES_OF_CODES and bool(words & _CODES_ALONE or is_numbered))


def names_period(name: str) -> bool:
    return bool(_words(name) & _PERIODS) and not names_amounts(name)


def could_be_amount(name: str, cell: Cell) -> bool:
    """Any number, unless its column's name says that it is a code or a period."""
    return _is_number(cell) and not (names_codes(name) or (names_period(name) and str(cell).isdigit()))


def _are_amounts(name: str, numbers: set[Cell], others: set[Cell], share: float) -> bool:
    if names_codes(name) or Padded in map(type, others):
        return False
    if names_amounts(name):
        return share >= 1 / 3
    if not all(str(number).isdigit() for number in numbers):
        return share >= 1 / 2
    return share > 1 / 2 and not any(type(cell) is str and _CODE.fullmatch(cell) for cell in others)


def _words(name: str) -> frozenset[str]:
    return words_of(fold(_CAMEL_HUMP.sub(" ", name)))


def _is_number(cell: Cell) -> bool:
    if type(cell) is str:
        return is_quantity(cell) or is_quantity(split_side(cell)[0])
    return type(cell) in (int, float, Decimal)


def is_serial(cell: Cell) -> bool:
    """What a date of 1998 to 2050 shows when it has lost its format."""
    return bool(_SERIAL.fullmatch(str(cell)))


def _is_date(cell: Cell) -> bool:
    return is_date(cell) if type(cell) is str else isinstance(cell, date)
