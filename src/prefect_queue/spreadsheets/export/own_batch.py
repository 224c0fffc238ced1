"""Reads a source with the options of its own batch, which need not be the latest."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from prefect_queue.core.content import encode
from prefect_queue.core.items import Batch, QueueItem
from prefect_queue.core.messages import Mention
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.export.bare_items import BareItems
from prefect_queue.spreadsheets.export.like_rows import renumber_like_rows
from prefect_queue.spreadsheets.export.source_rows import SourceRows, read_rows
from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.formats import open_book
from prefect_queue.spreadsheets.options import EVERY_SHEET, ReadOptions
from prefect_queue.spreadsheets.recognition.numbered_items import NumberedItems
from prefect_queue.spreadsheets.recognition.stopped_repeats import stopped_repeats
from prefect_queue.spreadsheets.references import digest_of, is_from_content
from prefect_queue.spreadsheets.remembered import contradicted
from prefect_queue.spreadsheets.table import Table

_ROWS_LOOKED_UP = 20
_SKIPPED_LOOKED_UP = 500
_MOST_WAYS = 10


@dataclass
class _Way:
    """Options, and the batches that were read with them."""

    options: dict[str, Any]
    batches: set[int] = field(default_factory=set)
    is_own: bool = False
    """One of them read a file and a sheet of these names."""


class _Score(NamedTuple):
    """How well a way suits a table. The first that differs decides."""

    was_asked_for: bool
    rows_that_it_read: int
    rows_with_items: int


class _Reading(NamedTuple):
    rows: SourceRows
    way: _Way
    queued: NumberedItems
    score: _Score
    since: int
    """The earliest batch of the items that were looked up."""

    @property
    def is_likely(self) -> bool:
        return self.way.is_own or bool(self.score.rows_with_items)

    @property
    def may_be_other_period(self) -> bool:
        """Next month's file has last month's rows before it is dispatched. Only its name tells."""
        has_period = self.score.rows_with_items and self.rows.options.has_period()
        was_repeated = self.score.rows_that_it_read and self.way.options.get("again")
        return not self.way.is_own and bool(has_period or was_repeated)


def read_as_dispatched(
    store: Store,
    queue_name: str,
    source: Path,
    batches: list[Batch],
    given: ReadOptions | None,
    batch_id: int | None,
) -> list[SourceRows]:
    """Each table that was dispatched, the latest first. What is `given` overrides a batch's options.

    Its batches are those of a file of that name, or failing them any. Where they read a table in several
    ways, `batch_id` decides, or else the latest way whose batches read the most of its rows.
    """
    if batch_id is not None and batch_id > max((batch.id for batch in batches), default=0):
        raise SpreadsheetError(f"The queue {queue_name!r} has no batch {batch_id}.", "batch")
    files = sorted((batch for batch in batches if batch.file), key=lambda batch: batch.id != batch_id)
    if not (files or given):
        problem = "No file was dispatched to this queue, so name the rows' column with "
        raise SpreadsheetError.saying(problem, Mention("reference"), ".")
    overrides = {name: value for name, value in given.to_json().items() if value != []} if given else {}
    # Someone who names the fields has said all about the rows.
    ways = [] if "fields" in overrides else _ways(files, overrides, source)
    own_ways = [way for way in ways if way.is_own]
    other_ways = [way for way in ways if not way.is_own][:_MOST_WAYS]
    given_ways = [_Way(overrides)] if given else []
    if batch_id is None:
        own = [batch for batch in batches if batch.file == source.name]
    else:
        own = [batch for batch in batches if batch.id == batch_id]
    of_own = NumberedItems(store, queue_name, own)
    bare = BareItems(store, queue_name, batches)
    readings: list[_Reading] = []
    tried, errors = [], []
    for group in (own_ways, other_ways, given_ways):
        for way in group:
            try:
                options = replace(ReadOptions.from_json(way.options), model=given and given.model)
                its_batches = [batch for batch in files if batch.id in way.batches]
                queued = NumberedItems(store, queue_name, its_batches, prefers_repeats=True)
                rows = _rows(of_own, bare, source, options)
                versions = [*_respelled(of_own, bare, source, options, rows.whole, overrides), rows]
                its_readings = [_reading(queued, each, way, batch_id) for each in versions]
            except SpreadsheetError as error:
                errors.append(error)
                continue
            tried += its_readings
            readings = _best([*readings, *its_readings])
        if any(reading.score.rows_with_items for reading in readings):
            break
    if not readings:
        raise errors[0]
    _refuse_several_results(source, readings, tried)
    if batch_id is None and "reference" not in overrides and any(each.may_be_other_period for each in tried):
        raise SpreadsheetError.saying(
            f"No file named {source.name} was dispatched with these rows, which each period queues anew. "
            "If it is a copy of one that was, say which dispatch you mean with ",
            Mention("batch"),
            ".",
        )
    likely = [reading for reading in readings if reading.is_likely] or readings
    queued = _preferred_items(
        store, queue_name, batches, dispatched_name(source, batches, batch_id), batch_id
    )
    for reading in likely:
        reading.rows.note_typed_fields(batches)
        renumber_like_rows(queued, reading.rows)
        reading.rows.first_batch = _first_batch(source, reading.rows.whole, batches, batch_id)
    return [reading.rows for reading in likely]


def _refuse_several_results(source: Path, readings: list[_Reading], tried: list[_Reading]) -> None:
    for reading, other in product(readings, tried):
        if not reading.score.was_asked_for and (item := _row_queued_since(reading, other)):
            raise SpreadsheetError.saying(
                f"Batch {item.batch} queued a row of {source.name} under another kind of reference, as "
                f"{item.label}, so the file has several results. Say which dispatch you mean with ",
                Mention("batch"),
                ".",
            )


def _first_batch(source: Path, table: Table, batches: list[Batch], batch_id: int | None) -> int:
    """The first batch of a stopped dispatch with `again`. 0 if there is none, or an earlier one is asked for."""
    sheet = table.name if table.in_workbook and not table.parts else None
    first = min(stopped_repeats(batches, source.name, sheet), default=0)
    return first if batch_id is None or batch_id >= first else 0


def dispatched_name(source: Path, batches: list[Batch], batch_id: int | None) -> str:
    """A source whose batch is named may be a copy of that batch's file."""
    return next((batch.file for batch in batches if batch.id == batch_id and batch.file), source.name)


def _preferred_items(
    store: Store, queue_name: str, batches: list[Batch], file: str, batch_id: int | None
) -> NumberedItems:
    """In the order in which `RowResults` prefers them."""
    so_far = [batch for batch in batches if batch_id is None or batch.id <= batch_id]
    own = [batch for batch in so_far if batch.file == file]
    first_run = set() if any(batch.is_repeat for batch in own) else {batch.id for batch in own}
    foremost = sorted(so_far, key=lambda batch: (batch.file == file, batch.id), reverse=True)
    return NumberedItems(store, queue_name, foremost, prefers_repeats=True, first_run=first_run)


def _ways(batches: list[Batch], overrides: dict[str, Any], source: Path) -> list[_Way]:
    with open_book(source, ReadOptions()) as book:
        sheets = set(book.sheets)
    ways: dict[bytes, _Way] = {}
    for batch in batches:
        options = {name: value for name, value in batch.options.items() if name != "skip_bad_rows"}
        is_there = batch.sheet in sheets or not sheets or options.get("sheet") == EVERY_SHEET
        if options.get("sheet") != EVERY_SHEET:
            options.pop("sheet", None)
            if batch.sheet in sheets:
                options["sheet"] = batch.sheet
        options |= overrides
        way = ways.setdefault(encode(sorted(options.items())), _Way(options))
        way.batches.add(batch.id)
        way.is_own |= is_there and batch.file == source.name
    return list(ways.values())


def _rows(queued: NumberedItems, bare: BareItems, source: Path, options: ReadOptions) -> SourceRows:
    """Rows are skipped by their numbers, so once they are sorted anew, that may skip some that were queued."""
    rows = bare.restore(read_rows(source, options))
    if options.skip_rows:
        with suppress(SpreadsheetError):
            every = bare.restore(read_rows(source, replace(options, skip_rows=[])))
            skipped = {each for _, each in every.references()} - {each for _, each in rows.references()}
            sample = sorted(skipped)[:: len(skipped) // _SKIPPED_LOOKED_UP + 1]
            if queued.find(sample):
                return every
    return rows


def _respelled(
    queued: NumberedItems,
    bare: BareItems,
    source: Path,
    options: ReadOptions,
    table: Table,
    given: dict[str, Any],
) -> Iterator[SourceRows]:
    """The rows without a spelling that they contradict, as when the file was saved in another country."""
    spellings = contradicted(table, options.parsed_types(), options.decimal, options.date_order)
    if wrong := set(spellings) - given.keys():
        without: dict[str, Any] = dict.fromkeys(wrong)
        with suppress(SpreadsheetError):
            if not (rows := _rows(queued, bare, source, replace(options, **without))).problem:
                yield rows


def _reading(queued: NumberedItems, rows: SourceRows, way: _Way, batch_id: int | None) -> _Reading:
    references = [reference for _, reference in rows.references()]
    sample = references[:: len(references) // _ROWS_LOOKED_UP + 1]
    known = queued.find(sample)
    items = [known[each] for each in sample if each in known]
    read = sum(item.batch in way.batches or _was_read_again(item, rows, queued.batches) for item in items)
    score = _Score(batch_id in way.batches, read, len(items))
    return _Reading(rows, way, queued, score, min((item.batch or 0 for item in items), default=0))


def _was_read_again(item: QueueItem, rows: SourceRows, batches: list[Batch]) -> bool:
    """A dispatch that corrects an option, such as the order of dates, adds nothing but says what the rows mean."""
    return not rows.problem and any(
        batch.existing and batch.file == item.source_file and batch.id > (item.batch or 0)
        for batch in batches
    )


def _row_queued_since(reading: _Reading, other: _Reading) -> QueueItem | None:
    """A later item of one of these rows, under the reference that the other way gives it.

    Last month's items are long successful, and suit more rows once this month's dispatch leaves one out.
    """
    later = {batch for batch in other.way.batches if batch > reading.since}
    is_rival = any(_overlap(*pair) for pair in product(reading.rows.tables, other.rows.tables))
    if other is reading or not (later and is_rival):
        return None
    own = dict(_by_place(reading.rows))
    renamed = (each for place, each in _by_place(other.rows) if not _is_alike(each, own.get(place, each)))
    return next((item for item in other.queued.find(renamed).values() if item.batch in later), None)


def _by_place(rows: SourceRows) -> Iterator[tuple[tuple[str, int], str]]:
    return (((rows.whole.sheet_of(i), rows.whole.rows[i]), reference) for i, reference in rows.references())


def _is_alike(one: str, other: str) -> bool:
    """A way that skips some of several like rows numbers the rest otherwise."""
    return one == other or (is_from_content(one) and digest_of(one) == digest_of(other))


def _best(readings: list[_Reading]) -> list[_Reading]:
    """One reading of each table, in the order given."""
    chosen: dict[int, _Reading] = {}
    for place, reading in sorted(enumerate(readings), key=lambda entry: entry[1].score, reverse=True):
        taken = [table for other in chosen.values() for table in other.rows.tables]
        lost = {table.name for table in reading.rows.tables if any(_overlap(table, t) for t in taken)}
        if len(lost) < len(reading.rows.tables):
            chosen[place] = reading._replace(rows=replace(reading.rows, passed_over=frozenset(lost)))
    return [chosen[place] for place in sorted(chosen)]


def _overlap(first: Table, second: Table) -> bool:
    """Whether they are two readings of one table."""
    return (
        first.name == second.name
        and not {first.header_row or 0, *first.rows}.isdisjoint([second.header_row or -1, *second.rows])
        and not {c.number for c in first.columns}.isdisjoint(c.number for c in second.columns)
    )
