"""What time alone does to items. Ordinary calls do this work; there is no janitor process."""

from prefect_queue.core import lifecycle
from prefect_queue.core.lifecycle import DUE, ItemRow, State
from prefect_queue.core.limits import MAX_TAKE
from prefect_queue.core.times import SECOND, Micros
from prefect_queue.store import exclusive
from prefect_queue.store.database import ORDER, Connection
from prefect_queue.store.rows import QueueRow
from prefect_queue.store.search import in_state
from prefect_queue.store.session import CHUNK, Session

IS_HELD = in_state(State.HELD)
_IS_EXPIRED = "state = {HELD} AND state_at <= {now}"


def queues_with_expired_locks(connection: Connection, _: None) -> list[str]:
    """Held items are few, so any call at all can afford to notice a dead performer."""
    statement = f"SELECT DISTINCT (SELECT name FROM {{queues}} WHERE id = queue_id) FROM {{items}} WHERE {_IS_EXPIRED}"
    return [name for (name,) in connection.alone(statement, {}, write=False)]


def recover(session: Session, queue_name: str) -> None:
    expire_locks(session, session.enter(queue_name))


def expire_locks(session: Session, queue: QueueRow) -> Micros:
    """No lock that is left in this queue, present or future, can expire before the time returned."""
    if (earliest := _first_expiry(session, queue)) > session.now:
        return earliest
    condition = f"{IS_HELD} AND state_at <= :now {{skip_locked}}"
    expired = session.item_rows(condition, queue_id=queue.id, now=session.now)
    session.write(lifecycle.expire(item, queue.settings, session.now) for item in expired)
    return _first_expiry(session, queue)


def _first_expiry(session: Session, queue: QueueRow) -> Micros:
    earliest = session.value(f"SELECT min(state_at) FROM {{items}} WHERE {IS_HELD}", queue_id=queue.id)
    latest: Micros = session.now + queue.lock_micros
    return latest if earliest is None else min(earliest, latest)


def renew(session: Session, queue: QueueRow, keys: list[int]) -> None:
    """Another lease for those of these locked rows that are held, within `max_runtime`.

    A holder's own writes do this too, since a renewal passes over a row that is being written.
    """
    session.run(
        """UPDATE {items} SET state_at = CASE WHEN taken_at + :runtime < :until THEN taken_at + :runtime ELSE :until END
        WHERE id IN :keys AND state + 0 = {HELD}""",
        keys=keys,
        until=session.now + queue.lock_micros,
        runtime=round(queue.settings.max_runtime * SECOND),
    )


def prepare_takes(session: Session, queue: QueueRow) -> bool:
    """Readies due items and fails overdue ones, a bounded number at a time. False if a take must wait for more."""
    if queue.sorted_through:
        sort_next_part(session, queue)
        return False
    has_more_due = _ready_due_items(session, queue)
    overdue: list[ItemRow] = []
    if queue.settings.fail_overdue:
        for state in DUE:
            late = f"{in_state(state)} AND priority IN (0, 1, 2) AND deadline < :now LIMIT {CHUNK}"
            overdue += session.item_rows(f"{late} {{skip_locked}}", queue_id=queue.id, now=session.now)
    session.write(lifecycle.fail_overdue(item, session.now) for item in overdue)
    # Otherwise the first in order are ready, and that is all that a take needs.
    return len(overdue) < CHUNK and not (has_more_due and (overdue or queue.settings.exclusive_by))


def _ready_due_items(session: Session, queue: QueueRow) -> bool:
    due = f"SELECT id FROM {{items}} WHERE {in_state(State.DEFERRED)} AND state_at <= :now"
    rows = session.rows(f"{due} LIMIT {MAX_TAKE} {{skip_locked}}", queue_id=queue.id, now=session.now)
    if has_more := len(rows) == MAX_TAKE:
        in_order = f"AND deadline <= {{NEVER}} ORDER BY {ORDER}"
        rows = session.rows(
            f"{due.replace('state_at <=', 'state_at + 0 <=')} {in_order} LIMIT {MAX_TAKE} {{skip_locked}}",
            queue_id=queue.id,
            now=session.now,
        )
    if keys := [key for (key,) in rows]:
        session.run("UPDATE {items} SET state = {READY} WHERE id IN :keys", keys=keys)
        if queue.settings.exclusive_by:
            exclusive.advance(session.connection, exclusive.line_up(session.connection, queue, keys))
    return has_more


def sort_next_part(session: Session, queue: QueueRow) -> QueueRow:
    """After a change of `exclusive_by`. No item starts until all are in their new lines."""
    part = f"""SELECT id FROM {{items}} WHERE id > :low AND id <= :high AND state + 0 IN {{IN_LINE}}
        ORDER BY id LIMIT {CHUNK}"""
    keys = [key for (key,) in session.rows(part, low=queue.sorted_through, high=queue.top)]
    exclusive.advance(session.connection, exclusive.line_up(session.connection, queue, keys))
    return session.revise(queue, sorted_through=keys[-1] if len(keys) == CHUNK else None)
