"""Values apart from their spelling, for what a store must compare without the file that they came from."""

import hashlib
import re
from typing import Any

from prefect_queue.core.content import encode
from prefect_queue.core.matches import folded, values_in

ROW_PREFIX = "row-"
"""Starts the reference of a row that has none. Once purged, its item is known by `values_digest`."""

_IDLE = re.compile(r"^\+|\s|(?<![0-9.])0+(?=[0-9])|\.0+$|(?<=\.[1-9])0+$")
_THOUSANDS = re.compile(r"(?<=[0-9])\.(?=[0-9]{3}(?![0-9]))")
_DATE = re.compile(r"([0-9]{1,4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,4})(?![0-9])")


def values_digest(content: dict[str, Any]) -> str:
    """The same whatever the fields' names, and the values' types, case, spaces, plus signs and idle zeros."""
    return hashlib.sha256(encode(sorted(map(_loose, values_in(content))))).hexdigest()[:32]


def contradicting_fields(one: dict[str, Any], other: dict[str, Any]) -> list[str]:
    """Those that both fill, with values that no two systems would write for the same."""
    filled = (name for name in one if one[name] not in (None, "") and other.get(name) not in (None, ""))
    return [name for name in filled if one[name] != other[name] and not _may_be_same(one[name], other[name])]


def _may_be_same(one: Any, other: Any) -> bool:
    first, second = list(values_in(one)), list(values_in(other))
    return len(first) == len(second) and all(
        not _readings(a).isdisjoint(_readings(b)) for a, b in zip(first, second, strict=True)
    )


def _readings(value: Any) -> set[object]:
    """Text may have thousands separators, and a date's parts in any order."""
    if not isinstance(value, str):
        return {_loose(value)}
    if date := _DATE.match(value):
        return {tuple(sorted(int(part) % 100 for part in date.groups()))}
    return {_loose(value), _loose(_THOUSANDS.sub("", value.replace(",", ".")))}


def _loose(value: Any) -> str:
    return _IDLE.sub("", folded(str(value)).replace(",", "."))
