"""Keeps a file that the first release dispatched from seeming new or changed, and so from being paid again.

That release queued cells as they are written: without groups, joined headers, rounding or the usual type of
a column. It garbled a UTF-8 file for which another encoding was named, kept the noise in the times of a
Strict workbook, and made dates of amounts with a format such as 0.00 USD. In .xls, .xlsb and .ods it saw no
zero-padding format, and so queued F-0017 as 17. It also left out some unusual rows on a guess, which someone may
since have dealt with by hand.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from prefect_queue.core.content import decode, differing_fields, encode, encode_content
from prefect_queue.core.items import Batch, NewItem, Priority, QueueItem, is_of_first_release
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.field_map import map_columns
from prefect_queue.spreadsheets.formats.strict_dates import iso_value
from prefect_queue.spreadsheets.grid import Padded
from prefect_queue.spreadsheets.item_builder import ItemBuilder, Transform
from prefect_queue.spreadsheets.options import ReadOptions
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.recognition.bare_numbers import without_padding
from prefect_queue.spreadsheets.recognition.earlier_ways import spelling
from prefect_queue.spreadsheets.table import Table
from prefect_queue.spreadsheets.values.cells import as_text

_MOST_BATCHES = 20
_TIME = re.compile(r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:\.\d+)?Z?|^PT[\d.HMS]+$")
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d")

_Row = tuple[str | None, int | None]
"""An item's `source_sheet` and `source_row`."""


def batch_options(options: ReadOptions, reading: Reading) -> dict[str, Any]:
    """What a batch records. It always has `types`, which tells it from the batches of that release."""
    types = reading.settled.types if options.model else options.types  # A batch cannot keep the model itself.
    return {**spelling(reading.settled), **options.to_json(), "types": types}


def likeness(value: Any, encoding: str | None = None) -> Any:
    """A value without its type, its noise, and what reading it as `encoding` did to it."""
    if isinstance(value, dict):
        return {likeness(k, encoding): likeness(v, encoding) for k, v in value.items() if v is not None}
    if isinstance(value, list):
        return [likeness(entry, encoding) for entry in value]
    text = str(as_text(value))
    if encoding:
        with suppress(UnicodeError, LookupError):
            text = text.encode(encoding).decode("utf-8-sig")
    return _TIME.sub(lambda time: str(as_text(iso_value(time[0]))), " ".join(text.split()))


class _Unpadded(NamedTuple):
    """A row with bare numbers where its formats pad them."""

    reference: str
    item: NewItem | None
    """None if the row is bad that way, as when F-0017 and A-0017 become one reference."""


class EarlierItems:
    def __init__(self, store: Store, queue_name: str, reading: Reading, batches: list[Batch]) -> None:
        self._store, self._queue_name, self._reading = store, queue_name, reading
        self._old = {batch.id: batch for batch in batches if is_of_first_release(batch)}
        self._later = {batch.id for batch in batches} - self._old.keys()
        self._known = store.find_items(queue_name, (str(item.reference) for item in reading.items))

    def restore(self, table: Table, options: ReadOptions, transform: Transform | None) -> None:
        """Gives each row of the reading the form that it has in the queue, or asks about it."""
        if self._reading.is_reshaped and not options.lines:  # That release made no item with lines.
            self._restore_as_written(table, options, transform)
        if unpadded := _unpadded(table, options, transform):
            self._restore_unpadded(unpadded, options)
        self._ask(dict(self._left_out_before()), options)
        self._restore_misread(unpadded, options)
        if not (options.fields or options.priority or options.deadline or options.defer_until):
            self._keep_schedules()

    def _keep_schedules(self) -> None:
        """That release passed over some columns of priorities and times. They are content, so it shows a change."""
        for item in self._reading.items:
            known = self._known.get(str(item.reference))
            if known and known.batch in self._old and known.specific_content == decode(item.specific_content):
                item.priority, item.deadline, item.defer_until = Priority.NORMAL, None, None

    def _restore_unpadded(self, unpadded: dict[_Row, _Unpadded], options: ReadOptions) -> None:
        """Item 17 may have been F-0017 or A-0017, so only the rest of a row can show that it is that item."""
        reading, store, doubts = self._reading, self._store, []
        rows = enumerate((item.source_sheet, item.source_row) for item in reading.items)
        forms = {position: unpadded[row] for position, row in rows if row in unpadded}
        uses = Counter(form.reference for form in forms.values())
        found = store.find_items(self._queue_name, uses)
        queued = {reference: item for reference, item in found.items() if item.batch not in self._later}
        offered = [
            f.item for f in forms.values() if f.item and f.reference in queued and uses[f.reference] == 1
        ]
        changed = {change.reference for change in store.compare_items(self._queue_name, offered).changes}
        unchanged = {item.reference for item in offered} - changed
        for position, form in forms.items():
            item, stored = reading.items[position], queued.get(form.reference)
            is_renamed = item.reference != form.reference
            if stored is None or (is_renamed and item.reference in self._known):
                continue
            # A reference that is made of the content is proof by itself. A purged item may have no digest.
            if is_renamed and reading.has_reference and (stored.purged or form.reference not in unchanged):
                doubts.append((position, f"may be in the queue already, as {stored.label}"))
                continue
            item.reference, self._known[form.reference] = form.reference, stored
            if form.item and form.reference in unchanged:
                item.specific_content = form.item.specific_content
        reading.ask(doubts, options)

    def _restore_as_written(self, table: Table, options: ReadOptions, transform: Transform | None) -> None:
        written = as_texts = _builder_as_written(table, options, transform).items()
        if table.all_text:  # One row that the release read, and that is now left out, kept a column as text.
            as_texts = _builder_as_written(replace(table, all_text=False), options, transform).items()
        forms = {item.reference: (item, as_texts.get(index, item)) for index, item in written.items()}
        for item in self._reading.items:
            known = self._known.get(str(item.reference))
            if known is None or known.batch in self._later or item.reference not in forms:
                continue
            first, _, current = contents = [
                decode(i.specific_content) for i in (*forms[item.reference], item)
            ]
            stored = known.specific_content
            if differing_fields(stored, current):
                shared = first.keys() & stored.keys()
                same = {
                    name: stored[name]
                    for name in shared
                    if any(c.get(name) == stored[name] for c in contents)
                }
                item.specific_content = encode_content(first | same)

    def _left_out_before(self) -> Iterator[tuple[int, str]]:
        """Each unusual row that the queue lacks, though it has a row beside it from this very file."""
        reading, items = self._reading, self._reading.items
        same_file = {b.id for b in self._old.values() if (b.file, b.sheet) == (reading.file, reading.sheet)}

        def is_queued_from_there(item: NewItem) -> bool:
            known = self._known.get(str(item.reference))
            return known is not None and known.batch in same_file and known.source_row == item.source_row

        for position in reading.unusual:
            near = items[max(position - 1, 0) : position + 2]
            if items[position].reference not in self._known and any(map(is_queued_from_there, near)):
                yield items[position].source_row or 0, "was not queued when this file was dispatched before"

    def _restore_misread(self, unpadded: dict[_Row, _Unpadded], options: ReadOptions) -> None:
        """A misread row may be in the queue under another reference."""
        reading, fresh, unmatched = self._reading, defaultdict(list), []
        for item in reading.items:
            content = decode(item.specific_content)
            if (known := self._known.get(str(item.reference))) is None:
                fresh[self._identity(item.reference, content)].append(item)
            elif known.batch in self._old and _is_misread(known, content, self._old[known.batch]):
                item.specific_content = encode_content(known.specific_content)
        for batch in self._likely_batches() if fresh else ():
            for stored in self._store.iter_items(self._queue_name, batch=batch.id):
                if stored.reference in self._known:
                    continue
                identity = self._identity(
                    stored.reference, stored.specific_content, batch.options.get("encoding")
                )
                if twins := fresh.get(identity):
                    item = twins.pop(0)
                    item.reference = stored.reference
                    if not reading.has_reference or _is_misread(stored, decode(item.specific_content), batch):
                        item.specific_content = encode_content(stored.specific_content)
                elif batch.file == reading.file and self._has_same_size(batch):
                    unmatched.append(stored)
        left = {item.source_row: item for twins in fresh.values() for item in twins}
        for row, item in left.items():  # A number without its padding is no difference.
            if (form := unpadded.get((item.source_sheet, row))) and form.item:
                left[row] = form.item
        self._ask(dict(_doubts(reading, left, unmatched)), options)

    def _identity(self, reference: object, content: Any, encoding: str | None = None) -> bytes:
        if self._reading.has_reference:
            return encode(likeness(reference, encoding))
        return encode(sorted(likeness(content, encoding).items()))

    def _has_same_size(self, batch: Batch) -> bool:
        return batch.added + batch.existing == len(self._reading.items)

    def _likely_batches(self) -> list[Batch]:
        """Those that may have read these rows, in which they may have come out otherwise."""

        def signs(batch: Batch) -> int:
            is_garbled = batch.options.get("encoding") not in (None, self._reading.settled.encoding)
            return (batch.file == self._reading.file) + self._has_same_size(batch) + is_garbled

        return sorted(filter(signs, self._old.values()), key=signs, reverse=True)[:_MOST_BATCHES]

    def _ask(self, doubts: dict[int, str], options: ReadOptions) -> None:
        rows = enumerate(item.source_row or 0 for item in self._reading.items)
        self._reading.ask([(position, doubts[row]) for position, row in rows if row in doubts], options)


def _builder_as_written(table: Table, options: ReadOptions, transform: Transform | None) -> ItemBuilder:
    def attempt(content: dict[str, Any]) -> Mapping[str, Any] | None:
        with suppress(LookupError, TypeError):  # A transform may be written for today's content only.
            return transform(content) if transform else content
        return None

    return ItemBuilder(table, map_columns(table, options, as_written=True), attempt)


def _unpadded(table: Table, options: ReadOptions, transform: Transform | None) -> dict[_Row, _Unpadded]:
    """Each row that has a padded number."""
    if (bare := without_padding(table)) is None:
        return {}
    padded = [column.cells for column in table.columns if Padded in map(type, column.cells)]
    builder = _builder_as_written(bare, options, transform)
    items = builder.items()
    return {
        (table.sheet_of(index) if table.parts else None, row): _Unpadded(reference, items.get(index))
        for index, (row, reference) in enumerate(zip(table.rows, builder.mapped.references, strict=True))
        if isinstance(reference, str) and any(type(cells[index]) is Padded for cells in padded)
    }


def _is_misread(item: QueueItem, content: dict[str, Any], batch: Batch) -> bool:
    """Values that differ only in type are a real change."""
    stored = item.specific_content
    before, now = (sorted(type(value).__name__ for value in each.values()) for each in (stored, content))
    if stored == content or before != now:
        return False
    return likeness(content) in (likeness(stored), likeness(stored, batch.options.get("encoding")))


def _doubts(
    reading: Reading, fresh: dict[int | None, NewItem], unmatched: list[QueueItem]
) -> Iterator[tuple[int, str]]:
    """A new row in the very place of an item that was since purged or edited, or that differs in one field."""
    for stored in unmatched:
        row = stored.source_row or 0
        if row not in fresh or stored.source_sheet != reading.sheet:
            continue
        content = decode(fresh[row].specific_content)
        before, now = likeness(stored.specific_content), likeness(content)
        misdated = {likeness(name) for name in content if _became_date(content[name], stored, name)}
        if reading.has_reference and not misdated:
            continue
        differences = sum(before.get(name) != value for name, value in now.items() if name not in misdated)
        if stored.purged or stored.version != "0" or differences <= 1 < len(now):
            del fresh[row]
            yield row, f"may be in the queue already, as {stored.label}"


def _became_date(value: Any, stored: QueueItem, name: str) -> bool:
    return type(value) in (int, float) and bool(_DATE_OR_TIME.match(str(stored.specific_content.get(name))))
