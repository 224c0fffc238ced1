"""Compares rows with an item that no dispatch added, and so may name its fields and write its dates otherwise."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from prefect_queue.core.content import decode
from prefect_queue.spreadsheets.names import fold, spelled_as
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.recognition.plain_values import PlainValues
from prefect_queue.spreadsheets.values.dates import ORDERS, is_date, read_date

_YEAR_FIRST = re.compile(r"\d{4}-\d\d-\d\d")
_TWO_NUMBERS = re.compile(r"\d\D+\d")


class LikeValues:
    """Finds the new rows that have an item's values, if most of their columns are fields of that item."""

    def __init__(self, reading: Reading, fresh: dict[str, int]) -> None:
        self._items, self._positions = reading.items, fresh.values()
        self._columns, self._plain = set(map(fold, reading.field_columns)), PlainValues(reading.items)
        self._in_file = {item.reference for item in reading.items}
        self._rows_by = cache(self._indexed)

    def take(self, label: str, content: dict[str, Any]) -> list[int]:
        """The positions of those rows, but for any that were taken with the same fields before."""
        fields = by_column(content, self._columns)
        names = tuple(sorted(self._columns.intersection(fields)))
        # An item whose reference the file has is another of its rows.
        if 2 * len(names) <= len(self._columns) or label in self._in_file:
            return []
        rows, keys = self._rows_by(names), {self._values(way, names) for way in date_readings(fields)}
        return [position for key in keys for position in rows.pop(key, ())]

    def _indexed(self, names: tuple[str, ...]) -> dict[tuple[str, ...], list[int]]:
        rows = defaultdict(list)
        for position in self._positions:
            fields = by_column(decode(self._items[position].specific_content), self._columns)
            for key in {self._values(way, names) for way in date_readings(fields)}:
                rows[key].append(position)
        return rows

    def _values(self, fields: dict[str, Any], names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(self._plain(fields.get(name), name) for name in names)


def date_readings(fields: dict[str, Any], order: str | None = None) -> list[dict[str, Any]]:
    """The fields as they are, and with their written dates in each order: nothing says what 03/04/2026 was."""
    dates = {name: days for name, value in fields.items() if type(value) is str and (days := _days(value))}
    orders = [order] if order in ORDERS else ORDERS
    redated = ({name: days[way] for name, days in dates.items() if way in days} for way in orders)
    return [fields, *(fields | days for days in redated if days)]


@lru_cache(maxsize=4096)
def _days(text: str) -> dict[str, str]:
    """A written date as a dispatch spells it, by each order in which it can be read."""
    if not _TWO_NUMBERS.search(text) or _YEAR_FIRST.match(text) or not is_date(text):
        return {}
    return {order: day.isoformat() for order in ORDERS if (day := read_date(text, order))}


def by_column(content: dict[str, Any], columns: Iterable[str]) -> dict[str, Any]:
    """Under folded names. UiPath's fields are arguments, so the column Invoice No. is InvoiceNo there."""
    folded = {fold(name): value for name, value in content.items()}
    return spelled_as(folded, dict.fromkeys(map(fold, columns)).keys())
