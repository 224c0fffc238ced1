"""Values apart from their spelling, for what a store must compare without the file that they came from."""

import hashlib
import re
from decimal import Decimal
from typing import Any

from prefect_queue.core.content import encode
from prefect_queue.core.matches import folded, values_in
from prefect_queue.core.sensitive import field_key

ROW_PREFIX = "row-"
"""Starts the reference of a row that has none. Once purged, its item is known by `values_digest`."""

_IDLE = re.compile(r"^\+|\s|(?<![0-9.])0+(?=[0-9])|\.0+$|(?<=\.[1-9])0+$")
_THOUSANDS = re.compile(r"(?<=[0-9])\.(?=[0-9]{3}(?![0-9]))")
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_MONTHS = {
    name: number
    for number, name in enumerate(
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"], 1
    )
}
_DATE = re.compile(
    r"([0-9]{1,4})[-/. ]([0-9]{1,2}|[^\W\d]{3,10})[-/. ]([0-9]{1,4})(?:[T ][0-9]{1,2}:[0-9]{2}.*)?"
)


def values_digest(content: dict[str, Any]) -> str:
    """The same whatever the fields' names, and the values' types, case, spaces, plus signs and idle zeros."""
    return hashlib.sha256(encode(sorted(map(_loose, values_in(content))))).hexdigest()[:32]


def contradicting_fields(one: dict[str, Any], other: dict[str, Any]) -> list[str]:
    """Those that both fill, with values that no two systems would write for the same."""
    if one == other:
        return []
    by_key = {field_key(name): value for name, value in other.items()}
    pairs = {name: (value, other.get(name, by_key.get(field_key(name)))) for name, value in one.items()}
    filled = {name: pair for name, pair in pairs.items() if None not in pair and "" not in pair}
    differing = [
        name for name, (own, others) in filled.items() if own != others and not _may_be_same(own, others)
    ]
    # One system may leave out what the other fills. But a debit here and a credit there are two documents.
    shared = {name: pair for name, pair in pairs.items() if field_key(name) in by_key}
    only_own = [name for name, (own, others) in shared.items() if _is_amount(own) and not others]
    only_others = [name for name, (own, others) in shared.items() if _is_amount(others) and not own]
    return differing or (only_own + only_others if only_own and only_others else [])


def _is_amount(value: Any) -> bool:
    return any(isinstance(reading, Decimal) and reading for reading in _readings(value))


def _may_be_same(one: Any, other: Any) -> bool:
    first, second = list(values_in(one)), list(values_in(other))
    return len(first) == len(second) and all(map(_is_respelling, first, second))


def _is_respelling(one: Any, other: Any) -> bool:
    return not (_days(one).isdisjoint(_days(other)) and _readings(one).isdisjoint(_readings(other)))


def _days(value: Any) -> set[tuple[int, ...]]:
    """Each year, month and day that a date can mean. Other systems write months by their English names."""
    if not (found := _DATE.fullmatch(str(value))):
        return set()
    first, middle, last = found.groups()
    month = int(middle) if middle.isdecimal() else _MONTHS.get(middle[:3].lower(), 0)
    if len(first) == 4:
        ways = [(int(first), month, int(last))]
    else:
        ways = [
            (int(last), month, int(first)),
            *([(int(last), int(first), month)] if middle.isdecimal() else []),
        ]
    return {(year % 100, month, day) for year, month, day in ways if 1 <= month <= 12 and 1 <= day <= 31}


def _readings(value: Any) -> set[object]:
    """Text may have thousands separators."""
    texts = {_loose(value)}
    if isinstance(value, str):
        texts.add(_loose(_THOUSANDS.sub("", value.replace(",", "."))))
    return {Decimal(text) if _NUMBER.fullmatch(text) else text for text in texts}


def _loose(value: Any) -> str:
    return _IDLE.sub("", folded(str(value)).replace(",", "."))
