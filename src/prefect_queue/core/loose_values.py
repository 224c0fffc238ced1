"""Values apart from their spelling, for what a store must compare without the file that they came from."""

import hashlib
import re
from collections import Counter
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
_YEAR_FIRST = re.compile(r"[0-9]{4}.[0-9]")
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
    first, second = (_DATE.fullmatch(str(value)) for value in (one, other))
    if first and second and _YEAR_FIRST.match(first[0]) and _YEAR_FIRST.match(second[0]):
        return list(map(int, first.groups())) == list(map(int, second.groups()))
    if first and second:  # In any order, and perhaps with a month's name, which is not compared.
        fewer, more = sorted((_numbers(first), _numbers(second)), key=Counter.total)
        return fewer <= more
    return not _readings(one).isdisjoint(_readings(other))


def _numbers(date: re.Match[str]) -> Counter[int]:
    return Counter(int(part) % 100 for part in date.groups() if part.isdecimal())


def _readings(value: Any) -> set[object]:
    """Text may have thousands separators."""
    texts = {_loose(value)}
    if isinstance(value, str):
        texts.add(_loose(_THOUSANDS.sub("", value.replace(",", "."))))
    return {Decimal(text) if _NUMBER.fullmatch(text) else text for text in texts}


def _loose(value: Any) -> str:
    return _IDLE.sub("", folded(str(value)).replace(",", "."))
