"""Removing users' data from items: by a purge, by a queue's retention, or on a person's request."""

from collections import Counter, defaultdict
from typing import Any

from prefect_queue.core import lifecycle
from prefect_queue.core.audit import Action
from prefect_queue.core.content import decode, digest
from prefect_queue.core.lifecycle import State
from prefect_queue.core.loose_values import ROW_PREFIX, values_digest
from prefect_queue.core.operations import (
    ChangeItems,
    ConfigureQueue,
    CountChained,
    EraseItems,
    Step,
    SweepDeleted,
)
from prefect_queue.core.times import SECOND
from prefect_queue.store import columns, health, remembered
from prefect_queue.store.answers import reads, writes
from prefect_queue.store.database import Connection
from prefect_queue.store.rows import QueueRow, id_text
from prefect_queue.store.schema import ID_SPAN
from prefect_queue.store.search import in_state, next_part, where
from prefect_queue.store.session import CHUNK, Session

_READ_AT_ONCE = 50
"""Content is read in small helpings, since each can be a megabyte."""
_IDS_RECORDED = 20


def purge(session: Session, queue: QueueRow, keys: list[int], actor: str | None = None) -> int:
    """A purged item keeps digests of its content, so that a different one under its reference is noticed."""
    for start in range(0, len(keys), _READ_AT_ONCE):
        rows = session.read(queue, keys[start : start + _READ_AT_ONCE], "reference", "content", "dispatched")
        digests = {key: _digests(reference, texts) for key, reference, *texts in rows}
        _blank(session, {key: queue.cipher.seal(key, "dispatched", text) for key, text in digests.items()})
    session.run("DELETE FROM {history} WHERE item_id IN :keys", keys=keys)
    _record(session, queue, Action.PURGE, keys, actor)
    return len(keys)


def _digests(reference: str | None, texts: list[str | None]) -> str:
    contents = [decode(text) for text in texts if text]
    ways = (digest, values_digest) if (reference or "").startswith(ROW_PREFIX) else (digest,)
    return " ".join(way(content) for way in ways for content in contents)


@writes
def erase_items(session: Session, operation: EraseItems) -> Step:
    queue = session.enter(operation.queue)
    items, cursor = next_part(session, queue, operation)
    families = _families(session, [item.id for item in items], to_change=True)
    busy = {
        families[item.id]
        for item in session.item_rows("id IN :keys", keys=list(families))
        if item.state == State.HELD
    }
    # A whole family waits for its busy member, so that the same selection finds it again.
    by_queue = defaultdict(list)
    for key, eldest in families.items():
        if eldest not in busy:
            by_queue[key // ID_SPAN].append(key)
    for keys in by_queue.values():
        _erase(session, session.entered[keys[0] // ID_SPAN], keys)
    skipped = sum(families[item.id] in busy for item in items)
    return Step(sum(map(len, by_queue.values())), skipped, cursor)


@reads
def count_chained(session: Session, operation: CountChained) -> dict[str, int]:
    condition, parameters = where(session, session.queue(operation.queue), operation.selection)
    chosen = [key for (key,) in session.rows(f"SELECT id FROM {{items}} WHERE {condition}", **parameters)]
    chained = Counter(key // ID_SPAN for key in _families(session, chosen, to_change=False).keys() - chosen)
    return {queue.name: chained[queue.id] for queue in session.queues() if queue.id in chained}


def _families(session: Session, keys: list[int], *, to_change: bool) -> dict[int, int]:
    """These items and all that were chained from them, each with the first of these that it comes from."""
    parents: dict[int, int] = {}
    members = set(keys)
    while children := session.rows("SELECT id, parent_id FROM {items} WHERE parent_id IN :keys", keys=keys):
        # The rows of a deleted queue are on their way out.
        live = session.rows(
            "SELECT id, name FROM {queues} WHERE id IN :keys AND name IS NOT NULL",
            keys=list({key // ID_SPAN for key, _ in children}),
        )
        names = {row[0]: row[1] for row in live}
        parents |= {key: parent for key, parent in children if key // ID_SPAN in names}
        keys = [key for key, _ in children if key in parents and key not in members]
        members.update(keys)
        for name in names.values():
            session.require_cover(name)
            if to_change:
                session.enter(name)
        if to_change:  # Before their own children are looked for, so that they add no more.
            session.rows("SELECT id FROM {items} WHERE id IN :keys {for_update}", keys=keys)
    eldest: dict[int, int] = {}
    for key in sorted(members):
        first = key
        while first in parents:
            first = eldest.get(first, parents[first])
        eldest[key] = first
    return eldest


def _erase(session: Session, queue: QueueRow, keys: list[int]) -> None:
    """Unlike a purge, it keeps who did what and when, keeps no digest, and needs no key."""
    session.write(lifecycle.erase(item, session.now) for item in session.item_rows("id IN :keys", keys=keys))
    _blank(session, dict.fromkeys(keys))
    session.run("UPDATE {history} SET detail = NULL WHERE item_id IN :keys", keys=keys)
    if not queue.cipher.missing:
        remembered.erase_unused_rules(session, queue)
    _record(session, queue, Action.ERASE, keys)


def _blank(session: Session, digests: dict[int, str | None]) -> None:
    statement = f"UPDATE {{items}} SET {columns.PURGE} WHERE id = :id"
    session.connection.run_many(statement, [{"id": key, "digests": text} for key, text in digests.items()])
    session.run("DELETE FROM {files} WHERE item_id IN :keys", keys=list(digests))


def _record(
    session: Session, queue: QueueRow, action: Action, keys: list[int], actor: str | None = None
) -> None:
    if keys:
        session.connection.note_erasure()
        session.audit(
            action, queue.name, actor=actor, items=len(keys), ids=list(map(id_text, keys[:_IDS_RECORDED]))
        )
        if queue.health and queue.health.error_item in keys:
            health.change(session, queue, lambda state: state.without_error())


def is_last_step(operation: object, result: Any) -> bool:
    """Whether it ends a job that removes data. Its caller must not hear of success while copies are left."""
    match operation:
        case EraseItems() | ChangeItems(action="purge"):
            return result.next is None
        case ConfigureQueue(settings=settings) if not settings or "encrypted" in settings:
            return not result.is_sealing
    return isinstance(operation, SweepDeleted) and result is True


def queues_past_retention(connection: Connection, _: None) -> list[str]:
    due = "SELECT name FROM {queues} WHERE purge_due <= {now} AND name IS NOT NULL"
    return [name for (name,) in connection.alone(due, {}, write=False)]


def apply_retention(session: Session, queue_name: str) -> bool:
    """Purges the next part of what has come of age. True when there is more.

    `purged_through` spares each call a walk over all that earlier ones purged.
    """
    queue = session.enter(queue_name)
    [(through,)] = session.rows(
        "SELECT purged_through FROM {queues} WHERE id = :id {for_update}", id=queue.id
    )
    if queue.settings.retention is None:
        return False
    age = round(queue.settings.retention * SECOND)
    unpurged = [
        row
        for state in (State.SUCCESSFUL, State.CANCELLED)
        for row in session.rows(
            f"""SELECT state_at, id FROM {{items}} WHERE {in_state(state)} AND state_at >= :through AND purged = 0
            ORDER BY state_at LIMIT {CHUNK + 1} {{for_update}}""",
            queue_id=queue.id,
            through=through,
        )
    ]
    unpurged.sort(key=tuple)
    old = [key for at, key in unpurged[:CHUNK] if at <= session.now - age]
    purge(session, queue, old, actor="retention")
    # A commit that began a moment ago may still end an item at an earlier time than now.
    oldest = unpurged[len(old)][0] if unpurged[len(old) :] else session.now
    rest = max(min(age // 100, 60 * SECOND), session.connection.micros_between_scrubs() if old else 0)
    due = session.now if len(old) == CHUNK else max(oldest + age, session.now + rest)
    statement = "UPDATE {queues} SET purged_through = :through, purge_due = :due WHERE id = :id"
    session.run(statement, through=min(oldest, session.now - 60 * SECOND), due=due, id=queue.id)
    return len(old) == CHUNK


def restart_retention(session: Session, queue: QueueRow) -> None:
    """After `retention` has changed, or items that ended long ago have come in."""
    due = None if queue.settings.retention is None else 0
    session.run(
        "UPDATE {queues} SET purged_through = 0, purge_due = :due WHERE id = :id", due=due, id=queue.id
    )
