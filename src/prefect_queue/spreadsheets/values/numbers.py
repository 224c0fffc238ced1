"""Numbers as people and ERP exports spell them."""

import re
import unicodedata
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

from prefect_queue.spreadsheets.grid import EXACT_DIGITS, Cell

MARKS = (".", ",")
_LONGEST = 80
_SPELLINGS = {"US$": "USD", "EUR": "€", "GBP": "£"}
_OTHERS_PER_SLIP = 3
PLAIN = re.compile(r"-?(?:[1-9][0-9]{0,10}|0)(?:[.,](?:[0-9]{1,2}|[0-9]{4}))?")
"""The commonest spelling, whose mark cannot be a thousands separator. It needs no settling."""

_SHAPE = re.compile(
    r"(?P<before>[^\d.,]*)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)(?P<exponent>[eE][-+]?\d{1,3})?(?P<after>\D*)",
    re.ASCII,
)
_SIGNS = {("", ""): "", ("+", ""): "", ("-", ""): "-", ("", "-"): "-", ("(", ")"): "-"}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019", "--'")
_IDENTIFIER = re.compile(rf"-?0\d|\+[\d ]+$|\d+[eE]\d+$|-?\d{{{EXACT_DIGITS + 1},}}$|\(\d{{2,3}}\)\s*\d")
_ACCOUNTING_ZERO = re.compile(r"[$€£] *-|- *[$€£]")
_SIDE = re.compile(r"(.*[^a-z\s]) ?(cr|dr|db)\.?|(cr|dr|db)\.? (.+)", re.IGNORECASE)
_THREE_DIGITS_LAST = re.compile(r"[.,]\d{3}[^\d%]*$")
_UNMARKED_THOUSAND = re.compile(r"\d[^\d.,]?\d{3}[.,]")
_NUMBERS = (int, float, Decimal)
_ROUNDED = re.compile(r"\d(?:[.,](\d+))?[Ee]\+(0?\d\d)")


def _body(mark: str, group: str) -> re.Pattern[str]:
    # Groups of three, or the groups of two that India puts before the last three.
    whole = rf"[1-9]\d{{0,2}}(?P<gap>[{group}' ])(?:(?:\d{{3}}(?P=gap))*|(?:\d\d(?P=gap))*)\d{{3}}"
    return re.compile(rf"(?P<whole>\d*|{whole})(?:[{mark}](?P<fraction>\d+))?")


_BODIES = {".": _body(".", ","), ",": _body(",", ".")}


def read_number(text: str, mark: str) -> Decimal | None:
    """The number that the text spells when `mark` is the decimal mark, if any."""
    shape, sign, unit = _parts(text)
    if not (shape and (body := _BODIES[mark].fullmatch(shape["digits"]))):
        return None
    whole = body["whole"].replace(body["gap"], "") if body["gap"] else body["whole"]
    exponent = int((shape["exponent"] or "e0")[1:]) - (2 if unit == "%" else 0)
    return Decimal(f"{sign}{whole or 0}.{body['fraction'] or ''}e{exponent}") if abs(exponent) < 200 else None


def unit_of(text: str) -> str:
    """The currency or percent sign beside a number; empty if there is none."""
    return _parts(text)[2]


def currency_of(text: str) -> str | None:
    """In one spelling, if the text is a currency's code or sign. A bare $ is not USD, since it may be pesos."""
    is_currency = 0 < len(text) < 5 and text != "%" and unit_of(f"1 {text}") == text
    return _SPELLINGS.get(text, text) if is_currency else None


def is_number(text: str) -> bool:
    return _parts(text)[0] is not None and any(read_number(text, mark) is not None for mark in MARKS)


def is_quantity(text: str) -> bool:
    """Whether the text would be taken for a number by someone who was not told that it is one."""
    return bool(PLAIN.fullmatch(text)) or (is_number(text) and not is_identifier(text) and "%" not in text)


def split_side(text: str) -> tuple[str, str]:
    """An amount without its CR or DR, and "cr", "dr" or nothing."""
    match = _SIDE.fullmatch(text) if len(text) <= _LONGEST else None
    if match is None:
        return text, ""
    return match[1] or match[4], "cr" if (match[2] or match[3]).lower() == "cr" else "dr"


def is_identifier(text: str) -> bool:
    """Whether reading this as a number would lose something: leading zeros, a phone's plus, digits."""
    return _IDENTIFIER.match(text) is not None


def has_lost_digits(text: str) -> bool:
    """Whether this is how Excel or pandas saves a number that is too long for it, as 1.23E+17."""
    match = _ROUNDED.fullmatch(text)
    return match is not None and int(match[2]) >= 11 and len(match[1] or "") < int(match[2])


def unproven_decimals(numbers: dict[str, Decimal]) -> str | None:
    """A text such as 25.000 that was read as 25 only because of others such as 12.50, which may be slips.

    They may be if they are far fewer, or beside a last zero, since a program that pads one number pads all.
    """
    threes = [text for text in numbers if _THREE_DIGITS_LAST.search(text)]
    if not threes or any(read_number(text, mark) is None for text in threes for mark in MARKS):
        return None
    few = (sum(map(_has_mark, numbers)) - len(threes)) * _OTHERS_PER_SLIP <= len(threes)
    return next((t for t in threes if abs(numbers[t]) < 1000 and (few or numbers[t] * 100 % 1 == 0)), None)


def shrunk_thousands(cells: list[Cell], spelled: dict[str, Any]) -> set[float]:
    """The true numbers that a spreadsheet may have made from text by the wrong mark: 1.25 of 1.250, 2 of 2.000.

    It leaves the amounts with cents as text, so the others' decimals are three, unless they end in zeros.
    """
    typed = {text for text, value in spelled.items() if type(value) in _NUMBERS and _has_mark(text)}
    if not typed or any(map(_UNMARKED_THOUSAND.search, typed)):  # Such a file had no 1.250 either.
        return set()
    numbers = [cell for cell in cells if type(cell) in _NUMBERS and cell]
    fractions = [number for number in numbers if type(number) is float]
    suspects = fractions or numbers
    if not all(1 <= abs(n) < 1000 and round(n, 3) == n for n in suspects):
        return set()
    if all(round(n, 2) == n for n in suspects) and len(suspects) >= sum(cell in typed for cell in cells):
        return set()  # These are the column's usual amounts, and a few others were pasted as text.
    return {number for number in numbers if 1 <= abs(number) < 1000}


def _has_mark(text: str) -> bool:
    return "." in text or "," in text


def _parts(text: str) -> tuple[re.Match[str] | None, str, str]:
    """The digits, sign and unit of what could be a number."""
    if len(text) > _LONGEST:
        return None, "", ""
    if not text.isascii():
        # Full-width forms are digits; superscripts and fractions, which NFKC would also make digits, are not.
        text = "".join(
            c if unicodedata.category(c) == "No" else unicodedata.normalize("NFKC", c) for c in text
        )
        text = text.translate(_TYPOGRAPHY)
    shape = _SHAPE.fullmatch(text.replace("-", "0") if _ACCOUNTING_ZERO.fullmatch(text) else text)
    affixes = shape and _affixes(shape["before"], shape["after"])
    return (shape, *affixes) if affixes else (None, "", "")


@lru_cache(maxsize=1000)
def _affixes(before: str, after: str) -> tuple[str, str] | None:
    """The sign and the unit, if the text around the digits is nothing else."""
    units = [unit for side in (before, after) if (unit := side.strip("+-() "))]
    signs = [side.replace(side.strip("+-() "), "").replace(" ", "") for side in (before, after)]
    sign = _SIGNS.get((signs[0], signs[1]))
    if sign is None or len(units) > 1 or (units and not _is_unit(units[0], before)):
        return None
    return sign, "".join(units)


def _is_unit(unit: str, before: str) -> bool:
    if unit == "%":
        return unit not in before
    # "EUR-100" and "ARS100" are more often codes than amounts.
    is_code = unit.isalpha() and (len(unit) != 3 or (unit in before and f"{unit} " not in before))
    return not is_code and unit in _currencies()


@cache
def _currencies() -> frozenset[str]:
    from babel import Locale
    from babel.core import get_global

    in_use = {
        code
        for history in get_global("territory_currencies").values()
        for code, _, end, tender in history
        if end is None and tender
    }
    symbols = {
        symbol
        for locale in ("en", "es", "es_MX", "es_PE", "pt_BR")
        for symbol in Locale.parse(locale).currency_symbols.values()
        if not symbol.isalpha()
    }
    return frozenset(in_use | symbols)
