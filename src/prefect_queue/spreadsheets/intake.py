"""Reads a source and adds its rows to a queue as one batch."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import msgspec

from prefect_queue.core.content import decode
from prefect_queue.core.items import AddResult, ContentChange, NewItem, Status
from prefect_queue.core.messages import Mention, Message, counted
from prefect_queue.core.queue_status import DISPATCH_CLAIM
from prefect_queue.facade import Store
from prefect_queue.facade.turns import turn
from prefect_queue.spreadsheets.attachments import Folder
from prefect_queue.spreadsheets.batch_record import rows_left_out
from prefect_queue.spreadsheets.faults import BadRows, Fault, SpreadsheetError, listed, rows_at_fault
from prefect_queue.spreadsheets.formats import Source
from prefect_queue.spreadsheets.item_builder import Transform
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.options import LINES, ReadOptions
from prefect_queue.spreadsheets.preparation import Prepared, Preparer
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.recognition.earlier_items import batch_options
from prefect_queue.spreadsheets.table import FILTERED

Adder = Callable[[list[NewItem], int], AddResult]


@dataclass
class DispatchSummary:
    """What a dispatch did. `changed` counts the `existing` that differed; `updated`, those overwritten."""

    queue_name: str
    batch_id: int
    file: str
    sheet: str | None
    added: int
    existing: int
    changed: int
    updated: int
    changes: list[ContentChange] = field(repr=False)
    faults: list[Fault] = field(repr=False)
    notes: list[str] = field(repr=False)
    still_waiting: list[str] = field(repr=False, default_factory=list)
    """The references of the items that will run, though a filter now leaves their rows out."""

    @property
    def skipped(self) -> int:
        """How many bad rows `skip_bad_rows` left out."""
        return rows_at_fault(self.faults)

    def __str__(self) -> str:
        parts = [f"{self.added:,} added", f"{self.existing:,} already there"]
        if self.changed:
            parts.append(f"{self.changed:,} changed")
        if self.updated:
            parts.append(f"{self.updated:,} updated")
        if self.still_waiting:
            parts.append(f"{len(self.still_waiting):,} left out but still to run")
        if self.faults:
            parts.append(f"{counted(self.skipped, 'bad row')} skipped")
        return ", ".join(parts)

    def to_json(self) -> dict[str, Any]:
        """Everything but the values of cells."""
        plain = {"changes": msgspec.to_builtins(self.changes), "faults": list(map(str, self.faults))}
        return {**vars(self), **plain, "notes": list(map(str, self.notes)), "skipped": self.skipped}


def dispatch(
    store: Store,
    source: Source,
    queue_name: str,
    options: ReadOptions | None = None,
    *,
    transform: Transform | None = None,
    update_waiting: bool = False,
    files_root: Folder | None = None,
    uploaded: bool = False,
    add: Adder | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> DispatchSummary:
    """Add a sheet's rows to a queue. Safe to repeat: rows that are there already are only compared.

    Options that are not given are as the queue remembers them for these columns. Raises `BadRows`, having added
    nothing, unless every row is good or `skip_bad_rows` is set. An `uploaded` source may attach no files.
    `add(items, batch_id)` replaces the store's `add_queue_items`. `on_progress` gets the items done and
    their total.

    Example:
        print(dispatch(connect(), "facturas.xlsx", "facturas", ReadOptions(reference="numero")))
    """
    prepared = Preparer(store, queue_name, transform, files_root, uploaded).prepare(
        source, options or ReadOptions()
    )
    return add_prepared(
        store, queue_name, prepared, update_waiting=update_waiting, add=add, on_progress=on_progress
    )


def add_prepared(
    store: Store,
    queue_name: str,
    prepared: Prepared,
    *,
    update_waiting: bool,
    add: Adder | None,
    on_progress: Callable[[int, int], None] | None = None,
) -> DispatchSummary:
    reading, options = prepared.reading, prepared.options
    if prepared.stop:
        raise prepared.stop
    with ExitStack() as claims:
        if prepared.renumber:
            claims.enter_context(turn(store, queue_name, "grouped rows"))
            prepared.renumber()
        if reading.faults and not options.skip_bad_rows:
            raise BadRows(reading.faults)
        if update_waiting and not options.fields:
            _refuse_loss_of_fields(
                store, queue_name, reading, transformed="transform" in prepared.to_remember
            )
        claims.enter_context(store.claim(queue_name, f"{DISPATCH_CLAIM}{uuid4()}"))
        batch = store.start_batch(
            queue_name,
            file=reading.file,
            sheet=reading.sheet,
            options=batch_options(options, reading),
            left_out=rows_left_out(reading),
            expected=len(reading.items),
        )
        if add:
            result = add(reading.items, batch.id)
        else:
            result = store.add_queue_items(
                queue_name,
                reading.items,
                batch=batch.id,
                update_waiting=update_waiting,
                on_progress=(lambda done: on_progress(done, len(reading.items))) if on_progress else None,
            )
        if reading.items or any(row.rule in FILTERED for row in reading.left_out):
            for entry in prepared.similar_sets:
                store.remember_options(queue_name, entry.columns, entry.options, file=entry.file)
            store.remember_options(queue_name, prepared.columns, prepared.to_remember, file=reading.file)
        store.mark_batch(queue_name, batch.id, "sealed")
    reading.notes += _advice(result, reading.has_reference, update_waiting)
    counts = msgspec.structs.asdict(result)
    return DispatchSummary(
        queue_name,
        batch.id,
        reading.file,
        reading.sheet,
        **counts,
        faults=reading.faults,
        notes=reading.notes,
        still_waiting=prepared.still_waiting,
    )


def _refuse_loss_of_fields(store: Store, queue_name: str, reading: Reading, *, transformed: bool) -> None:
    """An update replaces the whole content, so a file of corrections that has only some columns would drop the rest."""
    present = {*reading.field_columns, *([LINES] if reading.settled.lines else [])}
    if transformed:  # It may give a field to some rows and not to others, which is no loss.
        earlier = {fold(name) for entry in store.list_remembered(queue_name) for name in entry.columns}
        if earlier.issubset(map(fold, reading.columns)):
            return
        present.update(name for item in reading.items for name in decode(item.specific_content))
    changes = store.compare_items(queue_name, reading.items).changes
    lacking = [change.reference for change in changes if not present.issuperset(change.fields)]
    for item in store.find_items(queue_name, lacking).values():
        content = item.specific_content
        lost = [name for name in content if content[name] is not None and name not in present]
        if lost and item.status is Status.NEW and not item.attempts:
            raise SpreadsheetError.saying(
                f"Nothing was added or updated, because {item.label} has {listed(lost)}, which {reading.file} lacks "
                "and an update would remove. Give the file every column, or name the fields that it should have with ",
                Mention("fields"),
                ".",
            )


def _advice(result: AddResult, has_reference: bool, update_waiting: bool) -> Iterator[str]:
    if result.existing and not has_reference:
        yield Message(
            "Without a reference, a row is known by its content, so the rows that were queued before were not added. ",
            Mention("again", True),
            " queues them all anew, for a job that repeats on purpose.",
        )
    if result.changed > result.updated and update_waiting:
        yield "Items that were ever taken or edited keep their content."
    elif result.changed > result.updated:
        yield Message(
            "Changed rows keep their earlier content. ",
            Mention("update_waiting", True),
            " applies the change to items that were never taken or edited.",
        )
