"""Taking items: the store's central operation, "report these, take those"."""

from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from prefect_queue.core import lifecycle
from prefect_queue.core.admission import BRIEF, Obstacle
from prefect_queue.core.errors import LockLost, QueueNotFound, QueuePaused
from prefect_queue.core.items import DuplicateReference, QueueItem
from prefect_queue.core.lifecycle import WAITING, State
from prefect_queue.core.operations import AddAndTake, Exchange, Exchanged
from prefect_queue.core.reports import Report
from prefect_queue.core.times import SECOND, to_datetime
from prefect_queue.store import columns, health, quick_path, upkeep
from prefect_queue.store.additions import add, describe
from prefect_queue.store.admission import admission, note_starts
from prefect_queue.store.answers import writes_repeatably
from prefect_queue.store.attempts import apply_reports
from prefect_queue.store.database import REVERSE_ORDER, Row
from prefect_queue.store.quick_path import SeenQueue
from prefect_queue.store.replies import once
from prefect_queue.store.rows import QueueRow, id_text
from prefect_queue.store.session import Session


class ExchangeStep(Struct):
    reply: Exchanged
    seen: SeenQueue
    must_go_on: bool = False
    """Upkeep needs another commit before anything can be taken in the right order."""


def exchange(session: Session, operation: Exchange) -> ExchangeStep:
    queue = _enter_in_order(session, operation)
    queue.cipher.require_key()
    if (operation.take or operation.give_back) and not queue.needs_turns:
        session.connection.serialize(quick_path.request_key(operation.give_back or operation.request_id))
    receipts, queue = apply_reports(session, queue, operation.reports)
    if operation.give_back:
        queue = _give_back(session, queue, operation.give_back)
    earlier = _taken_earlier(session, queue, operation.request_id) if operation.take else []
    seen = SeenQueue(queue, session.now, no_expiry_before=upkeep.expire_locks(session, queue))
    allowed = admission(session, queue)
    reply = Exchanged(
        receipts, earlier, queue.lock_micros / SECOND, allowed.obstacle is Obstacle.PAUSED, allowed
    )
    reply.sensitive = queue.settings.sensitive
    if (take := allowed.allows(operation.take)) and not earlier:
        if not upkeep.prepare_takes(session, queue):
            return ExchangeStep(reply, seen, must_go_on=True)
        reply.items = _lock(
            session, queue, _next_rows(session, queue, take), operation.request_id, operation.run_id
        )
        if not reply.items:  # Those that fell due may all have gone behind others.
            reply.admission = admission(session, queue)
    return ExchangeStep(reply, seen)


def _enter_in_order(session: Session, operation: Exchange) -> QueueRow:
    """Queues that chain items to each other would deadlock if each were entered from its own side."""
    if chained_to := {entry.queue for report in operation.reports for entry in report.next_items}:
        for name in sorted({operation.queue, *chained_to}):
            with suppress(QueueNotFound):  # The report that names it deals with that.
                session.enter(name)
    return session.enter(operation.queue)


def _next_rows(session: Session, queue: QueueRow, take: int) -> list[Row]:
    state = queue.health_at(session.now)
    if not (state.paused_at and state.next_trial_is_far):
        return session.rows(quick_path.NEXT_ITEMS, queue_id=queue.id, take=take)
    # First the very last, and then others from all over the far half, in case the end is bad too.
    share = (state.trials // 2 * 0.618) % 1  # Multiples of the golden ratio spread evenly from 0 to 1.
    ready = session.value(f"SELECT count(*) FROM {{items}} WHERE {quick_path.IS_READY}", queue_id=queue.id)
    return session.rows(
        f"""SELECT {columns.FOR_TAKE} FROM {{items}} WHERE {quick_path.IS_READY}
        ORDER BY {REVERSE_ORDER} LIMIT 1 OFFSET :skip""",
        queue_id=queue.id,
        skip=int(ready / 2 * share),
    )


@writes_repeatably
def add_and_take(session: Session, operation: AddAndTake) -> Exchanged:
    queue = session.enter(operation.queue)
    queue.cipher.require_key()
    _taken_earlier(session, queue, operation.request_id)  # Renews the lock, if this request is a repeat.
    upkeep.expire_locks(session, queue)
    while queue.sorted_through:
        queue = upkeep.sort_next_part(session, queue)
    reply: Exchanged = once(partial(_add_and_lock, queue), session, operation)
    if not _held_by(session, queue, operation.request_id):  # A repeat that came after the lock had run out.
        raise LockLost(
            f"{reply.items[0].label} was added, but its lock ran out before the reply got through."
        )
    return reply


def _add_and_lock(queue: QueueRow, session: Session, operation: AddAndTake) -> Exchanged:
    def refuse(reason: str) -> QueuePaused:
        return QueuePaused(f"Nothing was added to {queue.name!r} or locked. {reason}")

    while queue.settings.exclusive_by and not upkeep.prepare_takes(session, queue):
        pass  # Any item that has fallen due may be ahead in its line.
    if (allowed := admission(session, queue)).obstacle not in (None, *BRIEF):
        raise refuse(allowed.explain(to_datetime(session.now)))
    added = add(session, queue, [replace(operation.item, defer_until=None)])
    key = added.keys[operation.item.reference]
    row = session.locked(queue, id_text(key))
    overdue = added.result.existing and queue.settings.fail_overdue and row.deadline < session.now
    postponed = added.result.existing and row.state_at > session.now
    if row.state not in WAITING or overdue or postponed:
        item = describe(session.item(queue, key), added.result)
        state = "overdue" if overdue else "postponed" if item.defer_until else item.status
        raise DuplicateReference(f"{item.label} is already in {queue.name!r}, and is {state}.", item)
    if row.state == State.BEHIND or (row.state == State.DEFERRED and queue.settings.exclusive_by):
        raise refuse(f"Another item with the same {queue.settings.exclusive_by} is in progress or waiting.")
    if (allowed := admission(session, queue)).obstacle:
        raise refuse(allowed.explain(to_datetime(session.now)))
    rows = session.rows(f"SELECT {columns.FOR_TAKE} FROM {{items}} WHERE id = :id", id=key)
    [item] = _lock(session, queue, rows, operation.request_id, operation.run_id)
    return Exchanged(
        [], [describe(item, added.result)], queue.lock_micros / SECOND, sensitive=queue.settings.sensitive
    )


def _lock(
    session: Session, queue: QueueRow, rows: list[Row], request_id: str | None, run_id: str | None
) -> list[QueueItem]:
    parameters = quick_path.take_parameters(queue, request_id, session.actor, run_id)
    locks = [{"id": row[0], "ordinal": str(n), "now": session.now} for n, row in enumerate(rows, 1)]
    session.connection.run_many(quick_path.LOCK_ONE, [parameters | lock for lock in locks])
    note_starts(session, queue, len(rows))
    if rows and queue.health_at(session.now).paused_at:
        health.change(session, queue, lambda state: state.trial_started(rows[0][0], session.now))
    return quick_path.taken_items(queue, rows, to_datetime(session.now), parameters)


def _held_by(session: Session, queue: QueueRow, request_id: str | None) -> list[lifecycle.ItemRow]:
    """A take's tokens are its request id, a dot and a number. "/" follows "." in ASCII."""
    condition = f"{upkeep.IS_HELD} AND token > :low AND token < :high {{for_update}}"
    held = session.item_rows(condition, queue_id=queue.id, low=f"{request_id}.", high=f"{request_id}/")
    return sorted(held, key=lambda item: (len(item.token or ""), item.token))


def _taken_earlier(session: Session, queue: QueueRow, request_id: str | None) -> list[QueueItem]:
    """What this very request took before its reply was lost, with a whole lease ahead of it again."""
    items = []
    for row in _held_by(session, queue, request_id):
        statement = "UPDATE {items} SET state_at = :until WHERE id = :id"
        session.run(statement, until=session.now + queue.lock_micros, id=row.id)
        items.append(item := session.item(queue, row.id))
        item.lock_token = row.token
    return items


def _give_back(session: Session, queue: QueueRow, request_id: str) -> QueueRow:
    note = "The performer stopped before it began"
    held = _held_by(session, queue, request_id)
    reports = [Report(id_text(item.id), item.token or "", "postponed", note=note) for item in held]
    return apply_reports(session, queue, reports)[1]
