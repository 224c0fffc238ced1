"""The record of each dispatch."""

from collections.abc import Sequence
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from prefect_queue.core.content import decode, encode
from prefect_queue.core.errors import ItemNotFound
from prefect_queue.core.items import AddResult, Batch, ContentChange, RowsLeftOut
from prefect_queue.core.limits import MAX_BATCH_DETAILS
from prefect_queue.core.operations import GetBatch, ListBatches, MarkBatch, Milestone, StartBatch
from prefect_queue.core.times import to_datetime
from prefect_queue.store.answers import reads, writes
from prefect_queue.store.rows import QueueRow
from prefect_queue.store.session import REPORT_AGAIN, Session

_THIS_BATCH = "queue_id = :queue_id AND id = :batch"


@writes
def start_batch(session: Session, operation: StartBatch) -> Batch:
    queue = session.enter(operation.queue)
    batch = session.value(
        """INSERT INTO {batches}
            (queue_id, id, file, sheet, options, left_out, expected, created_at, created_by)
        SELECT :queue_id, coalesce(max(id), 0) + 1, :file, :sheet, :options, :left_out, :expected, :now, :actor
        FROM {batches} WHERE queue_id = :queue_id RETURNING id""",
        queue_id=queue.id,
        file=operation.file,
        sheet=operation.sheet,
        options=queue.cipher.seal(0, "options", str(operation.options, "utf-8")),  # They can quote cells.
        left_out=encode(operation.left_out).decode(),
        expected=operation.expected,
        now=session.now,
        actor=session.actor,
    )
    return find_batch(session, queue, batch)


def find_batch(session: Session, queue: QueueRow, batch: int) -> Batch:
    for found in _batches(session, queue, "AND id = :batch", batch=batch):
        return found
    raise _no_such_batch(queue, batch)


def count_in(session: Session, queue: QueueRow, batch: int, result: AddResult) -> None:
    counts = "added = added + :added, existing = existing + :existing, changed = changed + :changed"
    _update(
        session, queue, batch, counts, added=result.added, existing=result.existing, changed=result.changed
    )
    if result.changes:
        statement = f"SELECT changed FROM {{batches}} WHERE {_THIS_BATCH}"
        before = session.value(statement, queue_id=queue.id, batch=batch) - result.changed
        changes = (replace(change, fields=without_file_names(change.fields)) for change in result.changes)
        numbered = zip(range(before, MAX_BATCH_DETAILS), changes, strict=False)
        if rows := [(queue.id, batch, number, encode(change).decode()) for number, change in numbered]:
            session.connection.insert("batch_changes", ["queue_id", "batch_id", "id", "change"], rows)


def without_file_names(fields: Sequence[str]) -> list[str]:
    """For a record that is neither encrypted nor erased: a file's name may be personal data."""
    return ["a file" if name.startswith("file ") else name for name in fields]


def widen(session: Session, queue: QueueRow, batch: int, first: int, last: int) -> None:
    """Knowing its first and last key, a search for a batch reads only that stretch of the queue.

    One that was sealed too soon, its dispatcher taken for dead, is announced and exported again.
    """
    stretch = "first_item = coalesce(first_item, :first), last_item = :last"
    _update(session, queue, batch, f"{stretch}, {REPORT_AGAIN}", first=first, last=last)


def _update(session: Session, queue: QueueRow, batch: int, assignments: str, **values: int) -> None:
    statement = f"UPDATE {{batches}} SET {assignments} WHERE {_THIS_BATCH}"
    if not session.run(statement, queue_id=queue.id, batch=batch, **values):
        raise _no_such_batch(queue, batch)


def _no_such_batch(queue: QueueRow, batch: int) -> ItemNotFound:
    return ItemNotFound(f"The queue {queue.name!r} has no batch {batch}.")


def key_range(session: Session, queue: QueueRow, batch: int) -> tuple[int, int]:
    statement = (
        f"SELECT first_item, last_item FROM {{batches}} WHERE {_THIS_BATCH} AND first_item IS NOT NULL"
    )
    for first, last in session.rows(statement, queue_id=queue.id, batch=batch):
        return first, last
    return queue.base, queue.base


@writes
def mark_batch(session: Session, operation: MarkBatch) -> bool:
    queue, column = session.queue(operation.queue), f"{operation.milestone}_at"
    _update(session, queue, operation.batch, "added = added")  # Waits for a decision that is under way.
    if operation.in_review is not None and operation.in_review != _in_review(session, queue, operation.batch):
        return False
    statement = f"UPDATE {{batches}} SET {column} = :now WHERE {_THIS_BATCH} AND {column} IS NULL"
    return bool(session.run(statement, now=session.now, queue_id=queue.id, batch=operation.batch))


def _in_review(session: Session, queue: QueueRow, batch: int) -> int:
    these = "queue_id = :queue_id AND state = {IN_REVIEW} AND batch_id = :batch"
    return int(session.value(f"SELECT count(*) FROM {{items}} WHERE {these}", queue_id=queue.id, batch=batch))


@reads
def list_batches(session: Session, operation: ListBatches) -> list[Batch]:
    short = f"AND {operation.without}_at IS NULL" if operation.without else ""
    filled = "AND added > 0" if operation.with_items else ""
    queue = session.queue(operation.queue)
    return _batches(session, queue, f"{short} {filled} ORDER BY id DESC LIMIT :most", most=operation.limit)


@reads
def get_batch(session: Session, operation: GetBatch) -> Batch:
    queue = session.queue(operation.queue)
    batch = find_batch(session, queue, operation.batch)
    this = {"queue_id": queue.id, "batch": batch.id}
    left_out = session.value(f"SELECT left_out FROM {{batches}} WHERE {_THIS_BATCH}", **this)
    batch.left_out = msgspec.json.decode(left_out or "[]", type=list[RowsLeftOut])
    changes = (
        "SELECT change FROM {batch_changes} WHERE queue_id = :queue_id AND batch_id = :batch ORDER BY id"
    )
    batch.changes = [
        msgspec.json.decode(text, type=ContentChange) for (text,) in session.rows(changes, **this)
    ]
    return batch


def _batches(session: Session, queue: QueueRow, rest: str, **parameters: Any) -> list[Batch]:
    # From the last item backwards, since that is where an open one is found soonest.
    rows = session.rows(
        f"""SELECT id, file, sheet, options, created_at, created_by, added, existing, changed, expected,
            (SELECT 1 FROM {{items}} WHERE items.id BETWEEN b.first_item AND b.last_item
                AND batch_id = b.id AND state + 0 IN {{OPEN}} ORDER BY id DESC LIMIT 1),
            sealed_at, announced_at, exported_at
        FROM {{batches}} b WHERE queue_id = :queue_id {rest}""",
        queue_id=queue.id,
        **parameters,
    )
    batches = []
    for batch, file, sheet, options, created_at, actor, *progress in rows:
        added, existing, changed, expected, open_item, *times = progress
        reached = [name for name, at in zip(get_args(Milestone), times, strict=True) if at is not None]
        finished = "sealed" in reached and open_item is None
        started = (decode(queue.cipher.open(0, "options", options)), to_datetime(created_at), actor)
        counts = added, existing, changed
        batches.append(
            Batch(
                batch, queue.name, file, sheet, *started, *counts, reached, finished, expected=expected or 0
            )
        )
    return batches
