"""Finds new rows that differ in one cell from an item that has left a file which is otherwise still whole.

A save can destroy a value, as when 1/2 becomes a date, and a person can correct one. No spelling leads back
to the item then, but the rest of its row does.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import Any, NamedTuple

from prefect_queue.core.content import decode
from prefect_queue.core.items import Batch, Status
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.recognition.plain_values import PlainValues

_NOT_DONE = (Status.FAILED, Status.CANCELLED)
"""Correcting the row of such an item is the usual way to have it done."""
_KNOWN_FOR_EACH_MISSING = 5
"""A list of open items loses more rows than this, and its new rows may well be like the old."""
_LIKELY_BY_CHANCE = 0.05
_SAMPLED = 1000
_LETTERS = re.compile(r"[^\W\d_]+")

Content = dict[str, Any]
Others = tuple[str | None, tuple[str, ...]]
"""A field, or None for a reference that is no field, and a row's values in all the other fields."""


class Missing(NamedTuple):
    label: str
    content: Content


class Replacement(NamedTuple):
    position: int
    item: Missing
    others: Others


@dataclass
class ReplacedRows:
    store: Store
    queue_name: str
    reading: Reading
    batches: list[Batch]

    def doubts(self) -> list[tuple[int, str]]:
        """The position of each such item, and what to ask about it."""
        if not (self._comparable and self._fresh):
            return []
        found = self._in_whole_file() or self._in_rewritten_file()
        items = self.store.find_items(self.queue_name, {each.item.label for each in found})
        doubts = {
            position: f"differs from {item.label}, which has left the file, only in "
            f"{field or 'its reference'}, so it may run again"
            for position, item, (field, _) in found
            if item.label in items and items[item.label].status not in _NOT_DONE
        }
        return list(doubts.items())

    def _in_whole_file(self) -> list[Replacement]:
        """In a file that is sent again or grows, and so has nearly all the items of its earlier batches."""
        known = len(self._own) - len(self._fresh)
        most = max(1, known // _KNOWN_FOR_EACH_MISSING)
        with_gaps, count, has_begun = [], 0, False
        for batch in sorted(self._comparable, key=lambda batch: batch.id):
            if not known or batch.added > known + most:
                continue
            pages = self.store.iter_dispatched(self.queue_name, batch=batch.id)
            lacking = sum(label not in self._own for page in pages for label in page.labels)
            # A day's only row may be the one that is missing. Its batch has then met known rows.
            if lacking < batch.added or (has_begun and batch.existing):
                has_begun, count = True, count + lacking
                with_gaps += [batch] if lacking else []
            if count > most:
                return []
        found = self._replacements([item for batch in with_gaps for item in self._missing(batch)])
        telling = [each for each in found if sum(map(bool, each.others[1])) > 1 or self._is_rewritten(each)]
        return self._beyond_chance(telling, count * len(self._fresh))

    def _in_rewritten_file(self) -> list[Replacement]:
        """In a file of an earlier one's length, if each item that it lacks is there in other kinds of characters."""
        for batch in self._comparable:
            if len(self._own) == 1 or batch.added + batch.existing != len(self._own):
                continue
            first = self.store.list_items(self.queue_name, batch=batch.id, purged=False, limit=20)
            lacking = [item for item in first if item.label not in self._own]
            rows = {item.source_row for item in lacking}
            beside = [position for position in self._fresh if self.reading.items[position].source_row in rows]
            sample = self._replacements([Missing(i.label, i.specific_content) for i in lacking], beside)
            rewritten = {each.position for each in sample if self._is_rewritten(each)}
            if lacking and len(rewritten) == len(lacking):
                return self._replacements(list(self._missing(batch)))
        return []

    def _missing(self, batch: Batch) -> Iterator[Missing]:
        """An item that was edited comes as it was, and as it is."""
        for page in self.store.iter_dispatched(self.queue_name, batch=batch.id, with_contents=True):
            items = map(Missing, page.labels, page.contents)
            yield from (item for item in items if item.label not in self._own)

    def _replacements(self, missing: list[Missing], positions: list[int] | None = None) -> list[Replacement]:
        items: dict[Others, Missing] = {}
        for item in missing:
            items.update(dict.fromkeys(self._each_left_out(item.content), item))
        if not items:
            return []
        found = (
            Replacement(position, items[others], others)
            for position in (self._fresh if positions is None else positions)
            for others in self._each_left_out(self._content(position))
            if others in items and any(others[1])
        )
        return [each for each in found if len(set(self._changed_values(each))) > 1]

    def _each_left_out(self, content: Content) -> Iterator[Others]:
        """With a reference, only its own fields may differ."""
        values = tuple(self._plain(content.get(name), name) for name in self._fields)
        if self.reading.has_reference:
            yield None, values
        for index in self._changeable:
            yield self._fields[index], values[:index] + values[index + 1 :]

    def _changed_values(self, replacement: Replacement) -> tuple[str, str]:
        position, item, (field, _) = replacement
        if field is None:
            return item.label, str(self.reading.items[position].reference)
        return self._plain(item.content.get(field), field), self._plain(
            self._content(position).get(field), field
        )

    def _is_rewritten(self, replacement: Replacement) -> bool:
        """Whether the value has other punctuation or has lost its letters, as the next invoice's would not."""
        old, new = (
            set(re.sub(r"\d", "", _LETTERS.sub("a", text))) for text in self._changed_values(replacement)
        )
        return old != new

    def _beyond_chance(self, found: list[Replacement], pairs: int) -> list[Replacement]:
        """In a list of tickets to close, the next is like the last. The file's own rows show how often that is."""
        if not found:
            return []
        sample = range(0, len(self.reading.items), len(self.reading.items) // _SAMPLED + 1)
        alike: dict[str | None, int] = defaultdict(int)
        counts = Counter(others for each in sample for others in self._each_left_out(self._content(each)))
        for (field, _), count in counts.items():
            alike[field] += comb(count, 2)
        limit = _LIKELY_BY_CHANCE * comb(len(sample), 2)
        return [each for each in found if alike[each.others[0]] * pairs <= limit]

    def _content(self, position: int) -> Any:
        return decode(self.reading.items[position].specific_content)

    @cached_property
    def _fields(self) -> list[str]:
        return sorted({name for position in self._fresh[:_SAMPLED] for name in self._content(position)})

    @cached_property
    def _changeable(self) -> list[int]:
        """The indexes of the fields that can give a row another reference. A transform's own have no column."""
        keys = {fold(name) for name in self.reading.settled.reference_columns() or ["reference"]}
        columns = map(self.reading.field_columns.get, self._fields)
        return [
            index
            for index, column in enumerate(columns)
            if not self.reading.has_reference or column is None or fold(column) in keys
        ]

    @cached_property
    def _comparable(self) -> list[Batch]:
        """The batches whose references were made as this file's are."""
        reference = self.reading.settled.reference or None
        with_items = (batch for batch in self.batches if batch.file and batch.added)
        return [batch for batch in with_items if (batch.options.get("reference") or None) == reference]

    @cached_property
    def _own(self) -> dict[str, int]:
        return {str(item.reference): position for position, item in enumerate(self.reading.items)}

    @cached_property
    def _fresh(self) -> list[int]:
        known = self.store.find_references(self.queue_name, self._own)
        return [position for reference, position in self._own.items() if reference not in known]

    @cached_property
    def _plain(self) -> PlainValues:
        return PlainValues(self.reading.items, order=self.reading.settled.date_order)
