"""Values apart from their spelling, for what a store must compare without the file that they came from."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection
from decimal import Decimal
from itertools import repeat
from typing import Any

from prefect_queue.core.content import encode
from prefect_queue.core.matches import folded, values_in
from prefect_queue.core.sensitive import field_key

ROW_PREFIX = "row-"
"""Starts the reference of a row that has none. Once purged, its item is known by `values_digest`."""

_IDLE = re.compile(r"^\+|\s|(?<![0-9.])0+(?=[0-9])|\.0+$|(?<=\.[1-9])0+$")
_SPACING = re.compile(r"[\s_]")
_THOUSANDS = re.compile(r"(?<=[0-9])\.(?=[0-9]{3}(?![0-9]))")
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE = re.compile(
    r"([0-9]{1,4})[-/. ]([0-9]{1,2}|[^\W\d]{3,10})[-/. ]([0-9]{1,4})(?:[T ][0-9]{1,2}:[0-9]{2}.*)?"
)

Fields = dict[str, Any]


def values_digest(content: Fields) -> str:
    """The same whatever the fields' names, and the values' types, case, spaces, plus signs and idle zeros."""
    return hashlib.sha256(encode(sorted(map(_loose, values_in(content))))).hexdigest()[:32]


def contradicting_fields(one: Fields, other: Fields, corrected: Collection[str] = ()) -> list[str]:
    """Those with values that no two systems would write for the same.

    One system may leave blank what the other fills, but not a field that someone has `corrected`.
    """
    if one == other:
        return []
    keys = _keys(corrected, other, one)
    own, others = ({keys[name]: value for name, value in each.items()} for each in (one, other))
    names = {key: name for name, key in keys.items()}
    strict = {keys[name] for name in corrected}
    differing = [key for key in names if not _may_be_same(own.get(key), others.get(key), key in strict)]
    # A debit here and a credit there are two documents.
    only_own = [key for key in own if _is_amount(own[key]) and not others.get(key)]
    only_others = [key for key in others if _is_amount(others[key]) and not own.get(key)]
    is_crossed = any(key in own and key in others for key in (*only_own, *only_others))
    crossed = only_own + only_others if only_own and only_others and is_crossed else []
    return [names[key] for key in differing or crossed]


def _keys(*sides: Collection[str]) -> dict[str, str]:
    """What pairs each name with the other side's: its letters, and its symbols where only those tell VAT from VAT %."""
    counts = (Counter(map(field_key, side)) for side in sides)
    shared = {key for side in counts for key, count in side.items() if count > 1}
    return {
        name: _SPACING.sub("", folded(name)) if field_key(name) in shared else field_key(name)
        for side in sides
        for name in side
    }


def _is_amount(value: Any) -> bool:
    return any(isinstance(reading, Decimal) and reading for reading in _readings(value))


def _may_be_same(one: Any, other: Any, strictly: bool) -> bool:
    if blanks := (one in (None, "")) + (other in (None, "")):
        return blanks == 2 or not strictly
    if isinstance(one, dict) and isinstance(other, dict):
        return not contradicting_fields(one, other, [*one, *other] if strictly else ())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_may_be_same, one, other, repeat(strictly)))
    return one == other or bool(_days(one) & _days(other) or _readings(one) & _readings(other))


def _days(value: Any) -> set[tuple[int, int, int]]:
    """Each year, month and day that a date can mean. Other systems write months by their English names."""
    if not (found := _DATE.fullmatch(str(value))):
        return set()
    first, middle, last = found.groups()
    if not middle.isdecimal() and middle[:3].lower() not in _MONTHS:
        return set()
    month = int(middle) if middle.isdecimal() else _MONTHS.index(middle[:3].lower()) + 1
    year, day = map(int, (first, last) if len(first) == 4 else (last, first))
    may_be_swapped = len(first) < 4 and middle.isdecimal()
    ways = [(month, day), (day, month)] if may_be_swapped else [(month, day)]
    return {(year % 100, month, day) for month, day in ways if 1 <= month <= 12 and 1 <= day <= 31}


def _readings(value: Any) -> set[object]:
    """Text may have thousands separators, and a float noise past the 15 digits that a spreadsheet keeps."""
    texts = {_loose(value)}
    if isinstance(value, float):
        texts.add(_loose(float(f"{value:.15g}")))
    if isinstance(value, str):
        texts.add(_loose(_THOUSANDS.sub("", value.replace(",", "."))))
    return {Decimal(text) if _NUMBER.fullmatch(text) else text for text in texts}


def _loose(value: Any) -> str:
    return _IDLE.sub("", folded(str(value)).replace(",", "."))
