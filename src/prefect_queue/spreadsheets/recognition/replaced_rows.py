"""Finds new rows that stand where an item stood in an earlier version of the file, and differ from it in one cell.

A save can destroy a value, as when 1/2 becomes a date, and a person can correct one. No spelling leads back
to the item then, but the row's place does.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby
from typing import Any, NamedTuple

from prefect_queue.core.content import decode, encode
from prefect_queue.core.items import Batch, Status
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.recognition.plain_values import PlainValues

_NOT_DONE = (Status.FAILED, Status.CANCELLED)
"""Correcting the row of such an item is the usual way to have it done."""
_SAMPLED = 100
_LETTERS = re.compile(r"[^\W\d_]+")

Places = dict[int, set[int]]
"""For a row of an earlier file, the positions of the new items that may stand in it."""


class Replacement(NamedTuple):
    position: int
    label: str
    field: str | None
    """None if only the reference differs, and is no field."""
    is_rewritten: bool
    """The value has other kinds of characters, so it is not just the next invoice's."""
    like_values: int


@dataclass
class ReplacedRows:
    store: Store
    queue_name: str
    reading: Reading
    batches: list[Batch]

    def doubts(self) -> list[tuple[int, str]]:
        """The position of each such item, and what to ask about it."""
        if not self._comparable or all(self._is_known):
            return []
        searches = self._beside_known_rows() if any(self._is_known) else self._in_rewritten_file()
        found = [each for batch, places in searches for each in self._replacements(batch, places)]
        if not self._is_beyond_chance(found):
            return []
        items = self.store.find_items(self.queue_name, {each.label for each in found})
        doubts = {
            each.position: f"has taken the place of {each.label}, and differs from it only in "
            f"{each.field or 'its reference'}, so it may run again"
            for each in found
            if each.label in items and items[each.label].status not in _NOT_DONE
        }
        return list(doubts.items())

    def _beside_known_rows(self) -> Iterator[tuple[Batch, Places]]:
        """A new row's earlier place is counted from the nearest known row above it, and from that below."""
        runs_beside = defaultdict(list)
        for is_known, group in groupby(range(len(self._rows)), self._is_known.__getitem__):
            run = [] if is_known else list(group)
            for neighbour in (run[0] - 1, run[-1] + 1) if run else ():
                if 0 <= neighbour < len(self._rows):
                    runs_beside[neighbour].append(run)
        items = self.store.find_items(self.queue_name, (self._references[each] for each in runs_beside))
        places_by_batch: dict[int, Places] = defaultdict(lambda: defaultdict(set))
        for neighbour, runs in runs_beside.items():
            item = items.get(self._references[neighbour])
            if item and item.batch and item.source_row:
                shift = item.source_row - self._rows[neighbour]
                for position in (position for run in runs for position in run):
                    places_by_batch[item.batch][self._rows[position] + shift].add(position)
        # A file that grows has its rows in many batches. The later ones met rows that were known.
        so_far: Places = defaultdict(set)
        for batch in sorted(self._comparable, key=lambda batch: batch.id):
            own = places_by_batch.get(batch.id, {})
            for row, positions in own.items():
                so_far[row] |= positions
            if places := so_far if batch.existing else own:
                yield batch, places

    def _in_rewritten_file(self) -> Iterator[tuple[Batch, Places]]:
        """With no known row, only a file of the same length can be this one, saved with a column rewritten."""
        for batch in self._comparable:
            if batch.added + batch.existing != len(self._rows):
                continue
            sample = self.store.list_items(self.queue_name, batch=batch.id, purged=False, limit=_SAMPLED)
            positions = {row: position for position, row in enumerate(self._rows)}
            compared = (
                self._compare(positions[item.source_row], item.label, item.specific_content)
                if item.source_row in positions
                else None
                for item in sample
            )
            if sample and all(each and each.is_rewritten for each in compared):
                yield batch, {row: {position} for row, position in positions.items()}

    def _replacements(self, batch: Batch, places: Places) -> Iterator[Replacement]:
        """Contents are read only if an item has left one of the places."""

        def has_left(label: str, row: int | None) -> bool:
            return row in places and label not in self._own

        pages = self.store.iter_dispatched(self.queue_name, batch=batch.id)
        if not any(any(map(has_left, page.labels, page.source_rows)) for page in pages):
            return
        for page in self.store.iter_dispatched(self.queue_name, batch=batch.id, with_contents=True):
            for label, row, content in zip(page.labels, page.source_rows, page.contents, strict=True):
                if row and has_left(label, row):
                    yield from filter(None, (self._compare(each, label, content) for each in places[row]))

    def _compare(self, position: int, label: str, before: dict[str, Any]) -> Replacement | None:
        """None if more differs than one field, or than the reference if there is one."""
        now, differing, like_values = self._content(position), None, 0
        for name in before.keys() & now.keys():
            if before[name] == now[name] or self._plain(before[name], name) == self._plain(now[name], name):
                like_values += now[name] is not None
            elif differing is None and self._may_differ(name):
                differing = name
            else:
                return None
        if not like_values:
            return None
        if differing:
            old, new = before[differing], now[differing]
        elif self.reading.has_reference:
            old, new = label, self._references[position]
        else:
            return None  # `MatchingRows` knows which rows with the same values recur.
        is_rewritten = _characters(self._plain(old, differing)) != _characters(self._plain(new, differing))
        return Replacement(position, label, differing, is_rewritten, like_values)

    def _may_differ(self, field: str) -> bool:
        column = self.reading.field_columns.get(field)  # A transform's own fields have none.
        keys = self.reading.settled.reference_columns() or ["reference"]
        return not self.reading.has_reference or column is None or fold(column) in map(fold, keys)

    def _is_beyond_chance(self, found: list[Replacement]) -> bool:
        """In a list of tickets to close, the next ticket is like the last. So a row's other values must be its own."""

        def others(position: int, field: str | None) -> bytes:
            return encode([pair for pair in self._content(position).items() if pair[0] != field])

        @cache
        def counts(field: str | None) -> Counter[bytes]:
            return Counter(others(position, field) for position in range(len(self._rows)))

        has_company = len(self._rows) > 1
        telling = (each for each in found if each.like_values > 1 or (each.is_rewritten and has_company))
        return any(counts(each.field)[others(each.position, each.field)] == 1 for each in telling)

    def _content(self, position: int) -> Any:
        return decode(self.reading.items[position].specific_content)

    @cached_property
    def _comparable(self) -> list[Batch]:
        """The batches whose references were made as this file's are."""
        reference = self.reading.settled.reference or None
        with_items = (batch for batch in self.batches if batch.file and batch.added)
        return [batch for batch in with_items if (batch.options.get("reference") or None) == reference]

    @cached_property
    def _rows(self) -> list[int]:
        return [item.source_row or 0 for item in self.reading.items]

    @cached_property
    def _references(self) -> list[str]:
        return [str(item.reference) for item in self.reading.items]

    @cached_property
    def _own(self) -> set[str]:
        return set(self._references)

    @cached_property
    def _is_known(self) -> list[bool]:
        known = self.store.find_references(self.queue_name, self._references)
        return [reference in known for reference in self._references]

    @cached_property
    def _plain(self) -> PlainValues:
        return PlainValues(self.reading.items, order=self.reading.settled.date_order)


def _characters(text: str) -> set[str]:
    """Its punctuation, and whether it has letters."""
    return {character for character in _LETTERS.sub("a", text) if not character.isdigit()}
