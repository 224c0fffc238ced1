"""Adding items, and noticing when a known reference comes with different content."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from prefect_queue.core.content import decode, differing_fields, digest
from prefect_queue.core.errors import reused_request_id
from prefect_queue.core.items import AddResult, ContentChange, Event, NewItem, Priority, QueueItem
from prefect_queue.core.lifecycle import WAITING, Change, ItemRow, State
from prefect_queue.core.operations import Adding, AddItem, AddItems, CompareItems, FindItems
from prefect_queue.core.schemas import require_item_fit
from prefect_queue.core.times import NEVER
from prefect_queue.store import batches, columns, exclusive
from prefect_queue.store.answers import reads, writes
from prefect_queue.store.item_files import insert_files
from prefect_queue.store.rows import QueueRow, id_text
from prefect_queue.store.schema import ID_SPAN
from prefect_queue.store.session import Session

BY_REFERENCE = "reference IN :references AND queue_id + 0 = :queue_id"
_SCHEDULE = {"priority": "priority", "deadline": "deadline", "state_at": "defer_until"}
_MOST_RECORDED = 100
"""For each commit. More changes than that are a fault of the file, not of its rows."""


class Added(Struct):
    keys: dict[Any, int]
    """The key of each reference offered. The last item without one is under None."""
    result: AddResult


@writes
def add_item(session: Session, operation: AddItem) -> QueueItem:
    queue, item = session.enter(operation.queue), operation.item
    same = (
        "reference IS NULL" if item.reference is None else "reference = :reference AND queue_id = :queue_id"
    )
    for earlier in session.items(
        queue,
        f"{same} AND request_id IS NOT NULL AND request_id = :request_id",
        reference=item.reference,
        queue_id=queue.id,
        request_id=operation.request_id,
    ):
        if earlier.id.startswith(f"{queue.id}-") and earlier.specific_content == decode(
            item.specific_content
        ):
            return earlier  # The quick path added it, and its reply was lost.
        if item.reference is None:
            raise reused_request_id()
    added = _add_for(session, queue, operation, [item])
    if added.result.added:  # A repeat may take the quick path, which knows only this mark.
        statement = "UPDATE {items} SET request_id = :request_id WHERE id = :id"
        session.run(statement, request_id=operation.request_id, id=added.keys[item.reference])
    return describe(session.item(queue, added.keys[item.reference]), added.result)


def describe(item: QueueItem, result: AddResult) -> QueueItem:
    item.existed = bool(result.existing)
    for change in result.changes:
        item.changed, item.changed_fields, item.updated = True, tuple(change.fields), change.updated
    return item


@writes
def add_items(session: Session, operation: AddItems) -> AddResult:
    return _add_for(session, session.enter(operation.queue), operation, operation.items).result


@reads
def compare_items(session: Session, operation: CompareItems) -> AddResult:
    queue = session.queue(operation.queue)
    keys = _known_keys(session, queue, operation.items)
    known = [item for item in operation.items if item.reference in keys]
    changes = _compare(session, queue, known, keys, False) if known else []
    return AddResult(len(operation.items) - len(known), len(known), len(changes), 0, changes)


def references_with_other_content(session: Session, queue: QueueRow, items: Sequence[NewItem]) -> list[str]:
    """Those that the queue has for another item, or that these items themselves give to two."""
    keys, firsts = _known_keys(session, queue, items), dict[str, NewItem]()
    known = [item for item in items if item.reference in keys]
    clashes = [change.reference for change in _compare(session, queue, known, keys, False)] if known else []
    for item in items:
        if item.reference is not None and (first := firsts.setdefault(str(item.reference), item)) is not item:
            fields = differing_fields(decode(first.specific_content), decode(item.specific_content))
            if fields or _different_files(item, columns.new_row(first, 0)["files"]):
                clashes.append(str(item.reference))
    return list(dict.fromkeys(clashes))


@reads
def find_items(session: Session, operation: FindItems) -> list[QueueItem]:
    queue = session.queue(operation.queue)
    return session.items(queue, BY_REFERENCE, references=operation.references, queue_id=queue.id)


def _known_keys(session: Session, queue: QueueRow, items: Sequence[NewItem]) -> dict[Any, int]:
    references = [item.reference for item in items if item.reference is not None]
    statement = f"SELECT reference, id FROM {{items}} WHERE {BY_REFERENCE}"
    return dict(session.rows(statement, references=references, queue_id=queue.id))  # type: ignore[arg-type]


def _add_for(session: Session, queue: QueueRow, operation: Adding[Any], items: Sequence[NewItem]) -> Added:
    session.connection.serialize(queue.id)  # Two dispatches of one sheet would otherwise deadlock.
    added = add(session, queue, items, batch=operation.batch, update_waiting=operation.update_waiting)
    if operation.batch is not None:
        batches.count_in(session, queue, operation.batch, added.result)
    return added


def check_accepts(queue: QueueRow, items: Sequence[NewItem]) -> None:
    queue.require_not_moved()
    queue.cipher.require_key()
    if queue.settings.schema is not None:
        for item in items:
            require_item_fit(queue.settings.schema, item.specific_content, item.reference)


def add(
    session: Session,
    queue: QueueRow,
    items: Sequence[NewItem],
    *,
    batch: int | None = None,
    parent: int | None = None,
    update_waiting: bool = False,
) -> Added:
    check_accepts(queue, items)
    keys = _known_keys(session, queue, items)
    fresh, known = [], []
    for item in items:
        if item.reference in keys:
            known.append(item)
        else:
            fresh.append(item)
            if item.reference is not None:
                keys[item.reference] = 0
    if fresh:
        new_keys = session.connection.new_keys(queue.base, len(fresh))
        keys.update(zip([item.reference for item in fresh], new_keys, strict=True))
        shared = {
            "queue_id": queue.id,
            "created_at": session.now,
            "created_by": session.actor,
            "batch_id": batch,
            "parent_id": parent,
        }
        _insert(session, queue, new_keys, fresh, shared)
        if batch is not None:
            batches.widen(session, queue, batch, new_keys[0], new_keys[-1])
    changes = _compare(session, queue, known, keys, update_waiting) if known else []
    if batch is not None and changes:
        _record_differences(session, queue, batch, known, keys, changes[:_MOST_RECORDED])
    updated = sum(change.updated for change in changes)
    return Added(keys, AddResult(len(fresh), len(known), len(changes), updated, changes))


def _insert(
    session: Session, queue: QueueRow, keys: Sequence[int], items: list[NewItem], shared: dict[str, Any]
) -> None:
    values = columns.new_columns(items, session.now)
    lines = []
    if queue.settings.exclusive_by:
        lines = values["exclusive_key"] = [
            exclusive.key_of(queue, content) if state == State.READY else None
            for content, state in zip(values["content"], values["state"], strict=True)
        ]
        values["state"] = [
            int(State.BEHIND) if line else state for line, state in zip(lines, values["state"], strict=True)
        ]
    if not queue.cipher.is_plain:
        for name in values.keys() & columns.SEALED:
            values[name] = [
                queue.cipher.seal(key, name, text) for key, text in zip(keys, values[name], strict=True)
            ]
    shared = shared | {name: column[0] for name, column in values.items() if columns.is_uniform(column)}
    own = {"id": keys} | {name: column for name, column in values.items() if name not in shared}
    session.connection.insert("items", list(own), list(zip(*own.values(), strict=True)), shared)
    exclusive.advance(session.connection, {line for line in lines if line})
    if any(values["files"]):
        for key, item in zip(keys, items, strict=True):
            insert_files(session, key, list(item.files or {}), item.files or {})


def _compare(
    session: Session, queue: QueueRow, offered: list[NewItem], keys: dict[Any, int], update: bool
) -> list[ContentChange]:
    stored = {
        key: rest
        for key, *rest in session.read(
            queue, [keys[item.reference] for item in offered], "content", "dispatched", "purged", "files"
        )
    }
    changes, moved = [], _moved_schedules(session, offered, keys) if update else {}
    for item in offered:
        key = keys[item.reference]
        content, dispatched, purged, files = stored[key]
        text = str(item.specific_content, "utf-8")
        if purged:
            if dispatched and digest(decode(text)) not in dispatched.split():
                changes.append(ContentChange(str(item.reference), []))
        elif fields := _differences(text, content, dispatched) + _different_files(item, files):
            updated = update and _update_waiting(session, key, item)
            changes.append(ContentChange(str(item.reference), fields, updated))
            if updated:
                stored[key][0] = text
        elif key in moved and _update_waiting(session, key, item):
            changes.append(ContentChange(str(item.reference), moved.pop(key), True))
    return changes


def _moved_schedules(session: Session, offered: list[NewItem], keys: dict[Any, int]) -> dict[int, list[str]]:
    """What spreadsheet rows now say otherwise. A program's times are left out: they often follow the clock."""
    rows = {keys[item.reference]: item for item in offered if item.source_row}
    moved = {}
    for stored in (
        session.item_rows("id IN :keys AND state + 0 IN {WAITING}", keys=list(rows)) if rows else ()
    ):
        new = _schedule(session, stored, rows[stored.id])
        if names := [name for name in _SCHEDULE if name in new and new[name] != getattr(stored, name)]:
            moved[stored.id] = [_SCHEDULE[name] for name in names]
    return moved


def _record_differences(
    session: Session,
    queue: QueueRow,
    batch: int,
    items: list[NewItem],
    keys: dict[Any, int],
    changes: list[ContentChange],
) -> None:
    """In the items' history, which is encrypted and erased with them. A file that is sent daily is noted once."""
    fields = {change.reference: change.fields for change in changes if not change.updated}
    offered = {keys[item.reference]: item for item in items if item.reference in fields}
    latest = "SELECT detail FROM {history} WHERE item_id = :id AND event = :event ORDER BY id DESC LIMIT 1"
    entries = []
    for row in session.item_rows("id IN :keys AND purged = 0 ORDER BY id {for_update}", keys=list(offered)):
        contents = {
            "queued": session.read_one(row.id, "content"),
            "offered": offered[row.id].specific_content,
        }
        values = {
            side: {
                name: value for name, value in decode(content).items() if name in fields[str(row.reference)]
            }
            for side, content in contents.items()
        }
        earlier = queue.cipher.open(
            row.id, "detail", session.value(latest, id=row.id, event=Event.DIFFERED.value)
        )
        if any(values.values()) and decode(earlier or "{}").get("offered") != values["offered"]:
            entries.append(Change(row, Event.DIFFERED, {}, {"batch": batch, **values}))
    session.write(entries)


def _differences(offered: str, content: str, dispatched: str | None) -> list[str]:
    """What the operator corrected it to is no change, and nor is what the sheet said before."""
    if offered in (content, dispatched) or not differing_fields(decode(content), decode(offered)):
        return []
    return differing_fields(decode(dispatched or content), decode(offered))


def _different_files(offered: NewItem, stored: str | None) -> list[str]:
    if not offered.files:
        return []
    known, files = decode(stored or "{}"), decode(columns.new_row(offered, 0)["files"])
    return [
        f"file {name}" for name, file in files.items() if known.get(name, {}).get("sha256") != file["sha256"]
    ]


def _update_waiting(session: Session, key: int, offered: NewItem) -> bool:
    untouched = """id = :id AND taken_at IS NULL AND dispatched IS NULL AND approval IS NULL
        AND NOT EXISTS (
            SELECT 1 FROM {history} WHERE item_id = :id AND (attempt IS NOT NULL OR event = :attached))"""
    # Locked first, to see the history as it is by then.
    session.locked(session.entered[key // ID_SPAN], id_text(key))
    for item in session.item_rows(untouched, id=key, attached=Event.ATTACHED.value):
        if item.state in WAITING:
            content = session.read_one(key, "content")
            detail = {"before": {"specific_content": decode(content)}}
            values = {"content": str(offered.specific_content, "utf-8"), **_schedule(session, item, offered)}
            if offered.files is not None:  # One left from before would pass for part of the new content.
                session.run("DELETE FROM {files} WHERE item_id = :id", id=key)
                insert_files(session, key, list(offered.files), offered.files)
                values["files"] = columns.new_row(offered, session.now)["files"]
            session.write([Change(item, Event.UPDATED, values, detail)])
            return True
    return False


def _schedule(session: Session, item: ItemRow, offered: NewItem) -> dict[str, Any]:
    """The columns for what is offered of a schedule. An operator's choice of priority or time stands."""

    def was(event: Event) -> bool:
        chosen = "SELECT 1 FROM {history} WHERE item_id = :id AND event = :event"
        return bool(session.value(chosen, id=item.id, event=event.value))

    new = columns.new_row(offered, session.now)
    would_undo_a_retry = new["deadline"] < session.now and item.deadline == NEVER and was(Event.RETRIED)
    names = [] if offered.deadline is None or would_undo_a_retry else ["deadline"]
    is_moved = item.state_at != new["state_at"] and max(item.state_at, new["state_at"]) > session.now
    if offered.defer_until is not None and is_moved and not was(Event.RESCHEDULED):
        names += ["state", "state_at"]
    if (
        offered.priority != Priority.NORMAL
        and item.priority != new["priority"]
        and not was(Event.REPRIORITIZED)
    ):
        names.append("priority")
    return {name: new[name] for name in names}
