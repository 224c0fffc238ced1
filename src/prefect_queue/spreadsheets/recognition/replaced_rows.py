"""Finds new rows that differ in one cell from an item that has left a file which is otherwise still whole.

A save can destroy a value, as when 1/2 becomes a date, and a person can correct a reference. No spelling leads
back to the item then, but the rest of its row does.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations, pairwise

from prefect_queue.core.items import Batch, Status
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.recognition.one_cell_apart import Earlier, OneCellApart, Pair, characters
from prefect_queue.spreadsheets.table import Rule

_NOT_DONE = (Status.FAILED, Status.CANCELLED)
"""Correcting the row of such an item is the usual way to have it done."""
_KNOWN_FOR_EACH_MISSING = 5
"""A list of open items loses more rows than this, and its new rows may well be like the old."""
_LONGEST_GROWN = 5000
"""To compare every longer file with the one before would slow each dispatch of new rows."""
_RECENT_FILES = 10
_FEW = 3
_SAMPLED = 100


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
        pairs = self._in_list_with_dates() + (self._in_whole_file() or self._in_rewritten_file())
        items = self.store.find_items(self.queue_name, {pair.label for pair in pairs})
        doubts = {
            pair.position: f"differs from {pair.label}, which has left the file, only in "
            f"{pair.field or 'its reference'}, so it may run again"
            for pair in pairs
            if pair.label in items and items[pair.label].status not in _NOT_DONE
        }
        return list(doubts.items())

    def _in_whole_file(self) -> list[Pair]:
        """In a file that is sent again or grows, and so has nearly all the items of its earlier batches."""
        if not (missing := list(self._missing(self._batches_with_gaps()))):
            return []
        compared = OneCellApart(self.reading, missing)
        # Whoever does without a reference has chosen that a changed row is a new one.
        has_reference = self.reading.has_reference

        def is_doubtful(pair: Pair) -> bool:
            if pair.is_rewritten:
                return True
            is_corrected = has_reference and pair.like_values > 1 and compared.is_number(pair)
            # With no date to tell them apart, a list's next open item may be just like the last.
            return is_corrected and (pair.shares_a_date or not self._is_list_of_open_items)

        pairs = list(filter(is_doubtful, compared.pairs(self._fresh)))
        return compared.beyond_chance(pairs, len(missing) * len(self._fresh))

    @cached_property
    def _is_list_of_open_items(self) -> bool:
        """Whether most of the last files kept some of the rows of the one before, and lost others."""
        recent = self._comparable[:_RECENT_FILES]
        if any(map(self._has_skipped_rows, recent)):
            return False  # What they lost may be corrected rows that were skipped, and are still there.
        steps = list(pairwise(recent))
        turnovers = sum(0 < later.existing < earlier.added + earlier.existing for later, earlier in steps)
        if turnovers < 2 or 2 * turnovers <= len(steps):
            return False
        # Several files that each grow look the same. But each has met all the rows of an earlier one, and
        # has lost next to nothing of its own batches.
        gaps = ((self._missing_labels(batch), batch) for batch in recent)
        is_one_file = not any(a.existing == b.added + b.existing > _FEW for a, b in combinations(recent, 2))
        lost = [
            label for labels, batch in gaps if is_one_file or len(labels) < batch.added for label in labels
        ]
        items = self.store.find_items(self.queue_name, _sample_of(lost)).values()
        return sum(item.status not in _NOT_DONE for item in items) > _FEW

    def _has_skipped_rows(self, batch: Batch) -> bool:
        left_out = self.store.get_batch(self.queue_name, batch.id).left_out
        return any(rows.rule in (Rule.SKIP_ROWS, Rule.DOUBTFUL) for rows in left_out)

    def _batches_with_gaps(self) -> list[Batch]:
        """From the newest back, for as long as the file lacks few of their items."""
        known = len(self._own) - len(self._fresh)
        known += len(self.store.find_references(self.queue_name, self.reading.filtered))
        most = max(1, known // _KNOWN_FOR_EACH_MISSING)
        found: list[Batch] = []
        # All of a day's few rows may be missing. Then an older batch is still there, or a later one met them.
        absent: list[Batch] = []
        count = met = 0
        for batch in self._comparable:
            if not known or batch.added > known + most:
                continue
            lacking = len(self._missing_labels(batch))
            if lacking == batch.added:
                absent += [batch] if lacking <= most else []
                continue
            count += lacking
            if count > most:
                break
            found += [*absent, batch] if lacking else absent
            absent, met = [], batch.existing
        return found + [batch for batch in absent if batch.added <= met]

    def _in_list_with_dates(self) -> list[Pair]:
        """A list of open items loses many rows. Only one with the same date and two more values can be told."""
        if not self.reading.has_reference or len(self._fresh) == len(self._own):
            return []
        totals = accumulate(batch.added for batch in self._comparable)
        recent = [
            batch for batch, total in zip(self._comparable, totals, strict=True) if total <= _LONGEST_GROWN
        ]
        if not (missing := list(self._missing(recent))):
            return []
        compared = OneCellApart(self.reading, missing)
        pairs = [p for p in compared.pairs(self._fresh) if p.shares_a_date and p.like_values > 2]
        return compared.beyond_chance(
            list(filter(compared.is_number, pairs)), len(missing) * len(self._fresh)
        )

    def _in_rewritten_file(self) -> list[Pair]:
        """In a file that may be an earlier one, if most of the items that it lacks are there, rewritten."""
        batches = self._batches_of_earlier_file()
        sample = _sample_of([label for batch in batches for label in self._missing_labels(batch)])
        if not sample or self._has_references_like(sample):
            return []
        items = self.store.find_items(self.queue_name, sample).values()
        sampled = [Earlier(item.label, item.specific_content) for item in items if not item.purged]
        if 2 * len(self._rewritten(sampled)) <= len(sampled):
            return []
        return self._rewritten(list(self._missing(batches)))

    def _rewritten(self, items: list[Earlier]) -> list[Pair]:
        return [pair for pair in OneCellApart(self.reading, items).pairs(self._fresh) if pair.is_rewritten]

    def _batches_of_earlier_file(self) -> list[Batch]:
        """The latest of a fitting length, and those before it that had added the rows which it found known."""
        rows, batches = len(self._own), list[Batch]()
        lengths = range(max(2, rows // 2 if rows <= _LONGEST_GROWN else rows), rows + 1)
        for batch in self._comparable:
            if batches and sum(each.added for each in batches[1:]) >= batches[0].existing:
                break
            if batches or batch.added + batch.existing in lengths:
                batches.append(batch)
        return batches

    def _has_references_like(self, labels: list[str]) -> bool:
        """A quick way out for next month's file. Only a rounded amount can hide in the same characters."""
        if len(self.reading.settled.reference_columns()) != 1:
            return False
        step = len(self._fresh) // _SAMPLED + 1
        fresh = (str(self.reading.items[position].reference) for position in self._fresh[::step])
        return set(map(characters, labels)) == set(map(characters, fresh))

    def _missing_labels(self, batch: Batch) -> list[str]:
        pages = self.store.iter_dispatched(self.queue_name, batch=batch.id)
        return [label for page in pages for label in page.labels if not self._has(label)]

    def _missing(self, batches: list[Batch]) -> Iterator[Earlier]:
        """An item that was edited comes as it was, and as it is."""
        for batch in batches:
            for page in self.store.iter_dispatched(self.queue_name, batch=batch.id, with_contents=True):
                items = map(Earlier, page.labels, page.contents)
                yield from (item for item in items if not self._has(item.label))

    def _has(self, label: str) -> bool:
        return label in self._own or label in self.reading.filtered

    @cached_property
    def _comparable(self) -> list[Batch]:
        """The batches whose references were made as this file's are, newest first."""
        way = _way_of(self.reading.settled.reference)
        with_items = (batch for batch in self.batches if batch.file and batch.added)
        return [batch for batch in with_items if _way_of(batch.options.get("reference")) == way]

    @cached_property
    def _own(self) -> dict[str, int]:
        return {str(item.reference): position for position, item in enumerate(self.reading.items)}

    @cached_property
    def _fresh(self) -> list[int]:
        known = self.store.find_references(self.queue_name, self._own)
        return [position for reference, position in self._own.items() if reference not in known]


def _sample_of(labels: list[str]) -> list[str]:
    return labels[:: len(labels) // _SAMPLED + 1]


def _way_of(reference: object) -> str:
    """The same for numero and {numero}."""
    return fold(str(reference or "")).strip("{}")
