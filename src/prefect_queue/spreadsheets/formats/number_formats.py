"""Number formats that bear on what a cell holds."""

import re

from prefect_queue.spreadsheets.values.numbers import currency_of

BUILT_IN_PERCENTAGES = {9: "0%", 10: "0.00%"}
"""Workbooks give these by their number alone."""

_FORMAT_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[\$-[^\]]*\]|_.|([-/ ()]|(?<=000)\.(?=000[.\\-]))|(.)')
_LITERAL_OR_BRACKETS = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_SECTION = re.compile(r'(?:"[^"]*"|\\.|[^;])+')
_DIGITS = re.compile(r"[0#]|general", re.IGNORECASE)
_NO_TEXT = re.compile(r'[_*].|\[[^\]]*\]|["\\]')
_SIDE = re.compile(r".*(?:[0#]|general) *(cr|dr)\.? *", re.IGNORECASE)
_IN_BRACKETS = re.compile(r"\[\$([^\]-]+)")
_CURRENCY = re.compile(r"[A-Z]{0,3}[$€£¥₹₩₽₺₪]|\b([A-Z]{3})\b|\b(?:kr|zł|Kč|Ft|lei|Fr|Rs|Bs)\b|S/")
_NUMBER = re.compile(r"^(?:[0#]+|general) [^/:.-]*$|^[a-z]{2,3}(?:\. | ?)[0#]+(?:;|$)|#0|0\.0")


def padding_literals(code: str) -> tuple[str, ...] | None:
    """The text around each digit of a format such as 00000 or "F-"0000; None for any other format."""
    literals, has_optional = [""], False
    for quoted, escaped, plain, symbol in _FORMAT_TOKEN.findall(code[:255]):
        if symbol == ";":
            break
        if symbol == "0" or (symbol == "#" and len(literals) > 1):
            literals.append("")
            has_optional |= symbol == "#"
        elif symbol and symbol != "#":
            return None
        else:
            literals[-1] += quoted + escaped + plain
    if has_optional:  # As in a telephone's 0# ## ## ## ##, where only the zero belongs to the number.
        literals = [""] * len(literals)
    return tuple(literals) if len(literals) > 2 else None


def only_seems_a_date(code: str) -> bool:
    """Such as #,##0.00 USD, whose unquoted letters the reader of values takes for parts of a date."""
    symbols = _LITERAL_OR_BRACKETS.sub("", code[:255]).lower()
    return bool(_NUMBER.search(symbols)) and not set("bdeghmsy").isdisjoint(symbols)


def side_shown(code: str) -> str | None:
    """The "cr" or "dr" that a format puts after every number, which is all the sign that Tally's amounts have."""
    sides = set()
    for section in _SECTION.findall(code[:255]):  # Lakhs and crores each have their own.
        if _DIGITS.search(_LITERAL_OR_BRACKETS.sub("", section)):
            side = _SIDE.fullmatch(_NO_TEXT.sub("", section))
            sides.add(side[1].lower() if side else None)
    return sides.pop() if len(sides) == 1 else None


def shows_percent(code: str) -> bool:
    """A hundred times its number, which a percent sign in quotes does not."""
    return "%" in _LITERAL_OR_BRACKETS.sub("", code[:255])


def currency_shown(code: str) -> str | None:
    if found := _IN_BRACKETS.search(code[:255]):
        return currency_of(found[1]) or found[1]
    found = _CURRENCY.search(_NO_TEXT.sub("", code[:255]))
    if not found or padding_literals(code):
        return None
    return currency_of(found[1]) if found[1] else currency_of(found[0]) or found[0]
