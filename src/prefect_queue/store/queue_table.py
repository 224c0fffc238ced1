"""Queues themselves, and their named leases."""

from msgspec.structs import asdict, replace

from prefect_queue.core.audit import Action
from prefect_queue.core.content import decode, encode
from prefect_queue.core.errors import NotAllowed
from prefect_queue.core.operations import (
    ConfigureQueue,
    CreateQueue,
    DeleteQueue,
    GetQueue,
    KeepClaim,
    ListClaims,
    ListQueues,
    PauseQueue,
    ResumeQueue,
    SweepDeleted,
)
from prefect_queue.core.queues import Claim, Queue, require_protection
from prefect_queue.core.settings import QueueSettings
from prefect_queue.core.times import NEVER, SECOND, optional_datetime, to_datetime, to_micros
from prefect_queue.store.answers import reads, writes, writes_repeatably
from prefect_queue.store.encryption import seal_next_part, start_sealing
from prefect_queue.store.erasure import restart_retention
from prefect_queue.store.rows import QUEUE_COLUMNS, QueueRow
from prefect_queue.store.session import CHUNK, Session
from prefect_queue.store.upkeep import IS_HELD, sort_next_part


@writes
def create_queue(session: Session, operation: CreateQueue) -> Queue:
    settings = QueueSettings().changed(operation.settings)
    created = session.run(
        "INSERT INTO {queues} (name, settings, created_at) VALUES (:name, :settings, :now) ON CONFLICT DO NOTHING",
        name=operation.queue,
        settings=encode(settings).decode(),
        now=session.now,
    )
    queue = session.queue(operation.queue)
    if created:
        queue = _follow_settings(session, queue, QueueSettings(), Action.CREATE)
    else:
        require_protection(queue.name, queue.settings, settings)
    return replace(queue.public(session.now), existed=not created)


@reads
def get_queue(session: Session, operation: GetQueue) -> Queue:
    return session.queue(operation.queue).public(session.now)


@reads
def list_queues(session: Session, operation: ListQueues) -> list[Queue]:
    return [queue.public(session.now) for queue in sorted(session.queues(), key=lambda queue: queue.name)]


@writes
def configure_queue(session: Session, operation: ConfigureQueue) -> Queue:
    """Each call also rewrites the next part of the items, for as long as the queue `is_sorting` or `is_sealing`."""
    rewrites = (
        operation.settings.keys() & {"exclusive_by", "encrypted"}
        or session.queue(operation.queue).sealed_through
    )
    session.enter(operation.queue, alone=bool(rewrites))
    queue = session.queue(operation.queue, lock=True)
    before, settings = queue.settings, queue.settings.changed(operation.settings)
    start = queue.sealed_through or queue.base
    if settings != before:
        queue = _follow_settings(session, session.revise(queue, settings=settings), before, Action.CONFIGURE)
    elif rewrites or queue.sorted_through:
        queue = _rewrite_next_part(session, queue)
    passed = "SELECT count(*) FROM {items} WHERE id > :low AND id <= :high"
    sealed = session.value(passed, low=start, high=queue.sealed_through) if queue.sealed_through else 0
    return replace(queue.public(session.now), sealed_items=sealed)


def must_take_over_encryption(queue: QueueRow, source: QueueRow) -> bool:
    """A performer that lacks the key took its item before `source` was encrypted, and its work must be saved."""
    return source.settings.encrypted and not (queue.settings.encrypted or source.cipher.missing)


def take_over_protection(session: Session, queue: QueueRow, source: QueueRow) -> QueueRow:
    """Gives a queue that was entered the sensitive fields and the encryption of one that chains items to it."""
    fields, encrypts = source.settings.sensitive or [], must_take_over_encryption(queue, source)
    if not encrypts and set(fields) <= set(queue.settings.sensitive or ()):
        return queue
    session.enter(queue.name, alone=encrypts)
    queue = session.queue(queue.name, lock=True)
    settings = replace(
        queue.settings,
        sensitive=list(dict.fromkeys([*(queue.settings.sensitive or ()), *fields])) or None,
        encrypted=queue.settings.encrypted or encrypts,
    )
    revised = session.revise(queue, settings=settings)
    return _follow_settings(session, revised, queue.settings, Action.CONFIGURE)


def _follow_settings(session: Session, queue: QueueRow, before: QueueSettings, action: Action) -> QueueRow:
    changes = {
        name: [old, new]
        for name, old in asdict(before).items()
        if (new := getattr(queue.settings, name)) != old
    }
    # A schema can list values.
    session.audit(
        action, queue.name, settings=changes | ({"schema": "changed"} if "schema" in changes else {})
    )
    if queue.health and "pause_after_failures" in changes and not queue.settings.pause_after_failures:
        queue = session.revise(queue, health=None)
    if queue.health and "sensitive" in changes:
        queue = session.revise(queue, health=queue.health.without_error())
    if "retention" in changes:
        restart_retention(session, queue)
    if "encrypted" in changes:
        queue = start_sealing(session, queue)
    if "exclusive_by" in changes:
        queue = session.revise(queue, sorted_through=queue.base)
    return _rewrite_next_part(session, queue) if changes.keys() & {"encrypted", "exclusive_by"} else queue


def _rewrite_next_part(session: Session, queue: QueueRow) -> QueueRow:
    if queue.sorted_through:  # First, since no item starts until it is done.
        queue = sort_next_part(session, queue)
    return seal_next_part(session, queue) if queue.sealed_through and not queue.sorted_through else queue


@writes
def pause_queue(session: Session, operation: PauseQueue) -> Queue:
    until = NEVER if operation.until is None else to_micros(operation.until, session.now)
    queue = session.queue(operation.queue, lock=True)
    if until != NEVER:
        queue.require_not_moved()
    if queue.paused_until >= max(until, session.now) and not operation.shorten:
        return queue.public(session.now)
    session.audit(Action.PAUSE, queue.name, until=optional_datetime(until))
    return session.revise(queue, paused_until=until, paused_by=session.actor).public(session.now)


@writes
def resume_queue(session: Session, operation: ResumeQueue) -> Queue:
    queue = session.queue(operation.queue, lock=True)
    if not operation.force:
        queue.require_not_moved()
    session.audit(Action.RESUME, queue.name)
    return session.revise(queue, paused_until=0, paused_by=None, moved=0, health=None).public(session.now)


@writes
def delete_queue(session: Session, operation: DeleteQueue) -> None:
    queue = session.enter(operation.queue, alone=True)
    require_idle(session, queue)
    if operation.created_at not in (None, to_datetime(queue.created_at)):
        raise NotAllowed(f"Nothing was deleted: this {queue.name!r} is a new queue, made since you looked.")
    if operation.items is not None:
        statement = "SELECT count(*) FROM {items} WHERE id BETWEEN :low AND :high"
        if (items := session.value(statement, low=queue.base, high=queue.top)) != operation.items:
            raise NotAllowed(
                f"Nothing was deleted: {queue.name!r} has {items:,} items now, not {operation.items:,}."
            )
    session.revise(queue, name=None, settings=QueueSettings(), paused_by=None, health=None, keys=None)
    session.audit(Action.DELETE, queue.name)
    _withdraw_from_tokens(session, queue.name)


def _withdraw_from_tokens(session: Session, name: str) -> None:
    """Or they would open the next queue of that name."""
    limited = "SELECT secret_hash, queues FROM {tokens} WHERE queues IS NOT NULL AND revoked_at IS NULL {for_update}"
    for secret_hash, queues in session.rows(limited):
        if name in decode(queues):
            left = [other for other in decode(queues) if other != name]
            session.run(
                "UPDATE {tokens} SET queues = :queues WHERE secret_hash = :secret_hash",
                queues=encode(left).decode(),
                secret_hash=secret_hash,
            )


def require_idle(session: Session, queue: QueueRow) -> None:
    if held := session.value(f"SELECT count(*) FROM {{items}} WHERE {IS_HELD}", queue_id=queue.id):
        raise NotAllowed(
            f"{queue.name!r} has {held:,} in progress. Pause it, let its performers finish, and try again."
        )


@writes_repeatably
def sweep_deleted(session: Session, operation: SweepDeleted) -> bool:
    for row in session.rows(f"SELECT {QUEUE_COLUMNS} FROM {{queues}} WHERE name IS NULL"):
        queue = QueueRow.read(row, session.keyring)
        session.connection.note_erasure()
        statement = f"SELECT id FROM {{items}} WHERE id BETWEEN :low AND :high ORDER BY id LIMIT {CHUNK}"
        if keys := session.rows(statement, low=queue.base, high=queue.top):
            for table, key in (("items", "id"), ("history", "item_id"), ("files", "item_id")):
                session.run(
                    f"DELETE FROM {{{table}}} WHERE {key} BETWEEN :low AND :high",
                    low=queue.base,
                    high=keys[-1][0],
                )
            return False
        for table in ("batches", "batch_changes", "remembered", "claims", "starts"):
            session.run(f"DELETE FROM {{{table}}} WHERE queue_id = :id", id=queue.id)
    return True


@writes_repeatably
def keep_claim(session: Session, operation: KeepClaim) -> bool:
    queue = session.queue(operation.queue)
    session.run(
        "DELETE FROM {claims} WHERE queue_id = :id AND expires_at <= :now", id=queue.id, now=session.now
    )
    return bool(
        session.run(
            """INSERT INTO {claims} VALUES (:id, :name, :key, :holder, :until, :now)
            ON CONFLICT (queue_id, name) DO UPDATE SET expires_at = :until, seen_at = :now
            WHERE claims.owner_key = :key""",
            id=queue.id,
            name=operation.name,
            key=operation.key,
            holder=session.actor,
            now=session.now,
            until=session.now + round(operation.seconds * SECOND) if operation.seconds else 0,
        )
    )


@reads
def list_claims(session: Session, operation: ListClaims) -> list[Claim]:
    rows = session.rows(
        "SELECT name, holder, expires_at FROM {claims} WHERE queue_id = :id AND expires_at > :now",
        id=session.queue(operation.queue).id,
        now=session.now,
    )
    return [
        Claim(name, holder, to_datetime(expires_at)) for name, holder, expires_at in sorted(map(tuple, rows))
    ]
