"""Pairs rows with items that differ from them in one cell, and judges that difference."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import ROUND_HALF_UP, Decimal
from functools import cached_property
from math import comb
from typing import Any, NamedTuple

from prefect_queue.core.content import decode
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.options import LINES
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.recognition.plain_values import PlainValues

_LIKELY_BY_CHANCE = 0.05
_SAMPLED = 1000
_FEWEST_FIELDS = 3
_WORD = re.compile(r"[^\W\d_]+\.?")
_AMOUNT = re.compile(r"-?[0-9]{1,15}(?:\.[0-9]{1,10})?")
_DAY = re.compile(r"(?:19|20)[0-9]{2}[-.][0-9]{1,2}-[0-9]{1,2}(?:[t ][0-9:]+)?")
_PERIOD = re.compile(rf"(?:19|20)[0-9]{{2}}[-.](?:0?[1-9]|1[0-2])|{_DAY.pattern}")
_PERIOD_IF_JOINED = re.compile(r"20[0-9]{2}(?:(?:0[1-9]|1[0-2])(?:[0-3][0-9])?|[-.][0-9]{2})")
"""As a whole reference, 202603 and 2026-17 are invoices. As a part of one, they are a month and a week."""

Content = dict[str, Any]
Others = tuple[str | None, tuple[str, ...]]
"""A field, or None for a reference that is no field, and a row's values in all the other fields."""


class Earlier(NamedTuple):
    label: str
    content: Content


class Value(NamedTuple):
    written: str
    plain: str


class Pair(NamedTuple):
    position: int
    label: str
    others: Others
    old: Value
    new: Value

    @property
    def field(self) -> str | None:
        return self.others[0]

    @property
    def is_rewritten(self) -> bool:
        """As a save would: rounded, or in other kinds of characters. The next invoice's value would not be."""
        old, new = self.old.plain, self.new.plain
        if self.is_other_period:
            return False
        if _differ_in_accents(self.old.written, self.new.written):
            return True
        if _AMOUNT.fullmatch(old) and _AMOUNT.fullmatch(new):
            short, long = map(Decimal, sorted((old, new), key=len))
            return long.quantize(short, ROUND_HALF_UP) == short
        return characters(self.old.written) != characters(self.new.written)

    @property
    def is_other_period(self) -> bool:
        """As in a schedule that has each contract's next due date. A date that has lost its time is none."""
        old, new = self.old.plain, self.new.plain
        return bool(_PERIOD.fullmatch(old) and _PERIOD.fullmatch(new)) and characters(old) == characters(new)

    @property
    def like_values(self) -> int:
        return sum(map(bool, self.others[1]))

    @property
    def shares_a_date(self) -> bool:
        return any(map(_DAY.fullmatch, self.others[1]))


def _differ_in_accents(one: str, other: str) -> bool:
    return one.isascii() != other.isascii() and fold(one) == fold(other)


def characters(text: str) -> frozenset[str]:
    """Its punctuation, and whether it has words."""
    return frozenset(character for character in _WORD.sub("a", text) if not character.isdigit())


class OneCellApart:
    """Compares the fields that both sides have. With a reference, only its own fields may differ."""

    def __init__(self, reading: Reading, items: list[Earlier]) -> None:
        self._reading, self._plain = reading, PlainValues(reading.items, order=reading.settled.date_order)
        theirs = {fold(name) for item in items[:_SAMPLED] for name in item.content}
        own = {name for item in reading.items[:_SAMPLED] for name in decode(item.specific_content)}
        shared = sorted(name for name in own if fold(name) in theirs)
        # A transform's own fields may quote the cell that differs, so the columns decide if there are enough.
        of_columns = [name for name in shared if name in reading.field_columns or name == LINES]
        self._fields = of_columns if len(of_columns) >= _FEWEST_FIELDS else shared
        self._changeable = [index for index, name in enumerate(self._fields) if self._may_differ(name)]
        self._items = {
            others: (item.label, value) for item in items for others, value in self._each_left_out(*item)
        }

    def pairs(self, positions: Iterable[int]) -> Iterator[Pair]:
        for position in positions:
            for others, new in self._of_row(position):
                if others in self._items and any(others[1]):
                    label, old = self._items[others]
                    if old.plain != new.plain or _differ_in_accents(old.written, new.written):
                        yield Pair(position, label, others, old, new)

    def beyond_chance(self, pairs: list[Pair], compared: int) -> list[Pair]:
        """In a list of tickets to close, the next is like the last. The file's own rows show how often that is."""
        if not pairs:
            return []
        alike = Counter[str | None]()
        for (field, _), count in Counter(others for row in self._sample for others, _ in row).items():
            alike[field] += comb(count, 2)
        limit = _LIKELY_BY_CHANCE * comb(len(self._sample), 2)
        return [pair for pair in pairs if alike[pair.field] * compared <= limit]

    def is_number(self, pair: Pair) -> bool:
        """Whether the cell is of a column that names rows. A period, such as Q1, is shared by many."""
        is_joined = len(self._reading.settled.reference_columns()) > 1
        is_period = is_joined and all(_PERIOD_IF_JOINED.fullmatch(v.plain) for v in (pair.old, pair.new))
        return not (pair.is_other_period or is_period) and pair.field in self._naming_fields

    @cached_property
    def _naming_fields(self) -> set[str | None]:
        distinct = {(field, value.plain) for row in self._sample for (field, _), value in row}
        counts = Counter(field for field, _ in distinct)
        return {field for field, count in counts.items() if 2 * count > len(self._sample)}

    @cached_property
    def _sample(self) -> list[list[tuple[Others, Value]]]:
        count = len(self._reading.items)
        return [list(self._of_row(position)) for position in range(0, count, count // _SAMPLED + 1)]

    def _of_row(self, position: int) -> Iterator[tuple[Others, Value]]:
        item = self._reading.items[position]
        return self._each_left_out(str(item.reference), decode(item.specific_content))

    def _each_left_out(self, reference: str, content: Content) -> Iterator[tuple[Others, Value]]:
        """The other values, with the one that is left out."""
        if not all(name in content for name in self._fields):
            folded = {fold(name): value for name, value in content.items()}
            content = {name: folded.get(fold(name)) for name in self._fields}
        values = tuple(self._text(content[name], name) for name in self._fields)
        if self._reading.has_reference:
            yield (None, values), Value(reference, self._plain(reference))
        for index in self._changeable:
            name = self._fields[index]
            yield (name, values[:index] + values[index + 1 :]), Value(str(content[name]), values[index])

    def _text(self, value: Any, field: str) -> str:
        """The order of lines does not count."""
        if isinstance(value, list):
            return str(sorted(self._plain(line, field) for line in value))
        return self._plain(value, field)

    def _may_differ(self, field: str) -> bool:
        column = self._reading.field_columns.get(field)  # A transform's own fields have none.
        keys = map(fold, self._reading.settled.reference_columns() or ["reference"])
        return not self._reading.has_reference or column is None or fold(column) in keys
