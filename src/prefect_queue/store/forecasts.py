"""A manager's questions: when the work will be done, and which deadlines will be missed."""

import math
from collections import Counter

from prefect_queue.core.forecast import Forecast, RecentStarts
from prefect_queue.core.items import Status
from prefect_queue.core.lifecycle import DUE, PRIORITIES, STATUSES, State
from prefect_queue.core.operations import GetBatchProgress
from prefect_queue.core.queue_status import BatchProgress
from prefect_queue.core.times import NEVER, SECOND, Micros, optional_datetime
from prefect_queue.store import batches
from prefect_queue.store.admission import recent_starts
from prefect_queue.store.answers import reads
from prefect_queue.store.database import ORDER, REVERSE_ORDER, Row
from prefect_queue.store.rows import QueueRow
from prefect_queue.store.search import in_state
from prefect_queue.store.session import Session

_RATE_WINDOW = 15 * 60 * SECOND
SAMPLE = 1000
_DONE = (State.SUCCESSFUL, State.FAILED)
_MINUTE = 60 * SECOND
_RISK_REMEMBERED = 10 * _MINUTE


def rate(session: Session, queue: QueueRow, until: Micros) -> float:
    """Over the latest items that performers finished, from the start of the first of them."""
    latest = " UNION ALL ".join(
        f"""SELECT * FROM (SELECT state_at, taken_at FROM {{items}} WHERE {in_state(state)} AND state_at > :since
        ORDER BY state_at DESC LIMIT {SAMPLE}) AS latest"""
        for state in _DONE
    )
    [(count, start)] = session.rows(
        f"""SELECT count(*), min(taken_at) FROM ({latest} ORDER BY state_at DESC LIMIT {SAMPLE}) AS sample
        WHERE taken_at IS NOT NULL""",
        queue_id=queue.id,
        since=until - _RATE_WINDOW,
    )
    return count * SECOND / max(until - start, 1000) if count else 0


def forecast(session: Session, queue: QueueRow) -> Forecast:
    """While nobody is working, it assumes that performers come back at once, and at the pace that they had."""
    ends = (
        session.value(f"SELECT max(state_at) FROM {{items}} WHERE {in_state(state)}", queue_id=queue.id)
        for state in _DONE
    )
    last_end = max(end or 0 for end in ends)
    held = _count(session, queue, State.HELD)
    pace = rate(session, queue, session.now) if held else 0
    start = max(session.now, queue.paused_until, queue.health_at(session.now).next_trial)
    recent = RecentStarts(session.now, *recent_starts(session, queue), held)
    return Forecast(queue.settings, start, pace or rate(session, queue, last_end), recent)


def count_at_risk(session: Session, queue: QueueRow, expected: Forecast) -> int:
    """Waiting items whose deadline has yet to pass, but will before their turn is over."""
    at_risk = _count(
        session,
        queue,
        State.DEFERRED,
        "deadline <= {NEVER} AND priority IN (0, 1, 2) AND deadline BETWEEN :now AND state_at",
    )
    if not _has_deadlines_ahead(session, queue):
        return at_risk
    ahead = _count(session, queue, State.HELD)
    for rank in range(len(PRIORITIES)):
        total = sum(_count(session, queue, state, f"priority = {rank}") for state in DUE)
        place = ahead + sum(
            _count(session, queue, state, f"priority = {rank} AND deadline < :now") for state in DUE
        )
        ahead += total
        for deadline, items in (
            _deadlines(session, queue, rank, expected.end_of(ahead) or NEVER) if total else ()
        ):
            place += items
            at_risk += math.ceil(min(max(place - expected.done_by(deadline), 0), items))
    return at_risk


def _has_deadlines_ahead(session: Session, queue: QueueRow) -> bool:
    ahead = "priority IN (0, 1, 2) AND deadline >= :now AND deadline < {NEVER}"
    return any(
        session.rows(
            f"SELECT 1 FROM {{items}} WHERE {in_state(state)} AND {ahead} LIMIT 1",
            queue_id=queue.id,
            now=session.now,
        )
        for state in DUE
    )


def is_new_risk(session: Session, queue: QueueRow, at_risk: int, *, keep: bool) -> bool:
    """Whether there was none, or it has doubled. The count wavers with the pace, and each event may ring a phone."""
    if not at_risk:
        # A risk that comes and goes with each item is one risk.
        remembered_for = _RISK_REMEMBERED if _has_deadlines_ahead(session, queue) else 0
        session.run(
            """UPDATE {queues} SET announced_risk = 0
            WHERE id = :id AND announced_risk > 0 AND risk_announced_at <= :before""",
            id=queue.id,
            before=session.now - remembered_for,
        )
        return False
    doubled = "id = :id AND 2 * announced_risk <= :at_risk"
    if keep:
        return bool(session.rows(f"SELECT 1 FROM {{queues}} WHERE {doubled}", id=queue.id, at_risk=at_risk))
    statement = f"UPDATE {{queues}} SET announced_risk = :at_risk, risk_announced_at = :now WHERE {doubled}"
    return bool(session.run(statement, id=queue.id, now=session.now, at_risk=at_risk))


def _deadlines(session: Session, queue: QueueRow, rank: int, before: Micros) -> list[tuple[Micros, int]]:
    """How many due items have each deadline, to the minute."""
    due = " UNION ALL ".join(
        f"""SELECT deadline FROM {{items}} WHERE {in_state(state)} AND priority = {rank}
        AND deadline >= :now AND deadline < :before"""
        for state in DUE
    )
    statement = f"SELECT max(deadline), count(*) FROM ({due}) AS due GROUP BY deadline / {_MINUTE} ORDER BY 1"
    return [
        (deadline, items)
        for deadline, items in session.rows(statement, queue_id=queue.id, now=session.now, before=before)
    ]


def _count(session: Session, queue: QueueRow, state: State, condition: str = "1 = 1", **values: int) -> int:
    statement = f"SELECT count(*) FROM {{items}} WHERE {in_state(state)} AND {condition}"
    return int(session.value(statement, queue_id=queue.id, now=session.now, **values))


@reads
def get_batch_progress(session: Session, operation: GetBatchProgress) -> list[BatchProgress]:
    queue = session.queue(operation.queue)
    expected = forecast(session, queue)
    spans = {batch: _span(session, queue, batch) for batch in operation.batches}
    by_state = f"SELECT state, count(*), max(state_at) FROM {{items}} WHERE {_OF_BATCH} GROUP BY state"
    states = {batch: session.rows(by_state, **span) for batch, span in spans.items()}
    due = {batch: span for batch, span in spans.items() if any(row[0] in DUE for row in states[batch])}
    ahead, held = _items_up_to_last(session, queue, due), _count(session, queue, State.HELD)
    return [_progress(batch, states[batch], expected, held, ahead.get(batch)) for batch in operation.batches]


_OF_BATCH = "id BETWEEN :low AND :high AND batch_id = :batch"


def _span(session: Session, queue: QueueRow, batch: int) -> dict[str, int]:
    low, high = batches.key_range(session, queue, batch)
    return {"low": low, "high": high, "batch": batch}


def _items_up_to_last(session: Session, queue: QueueRow, spans: dict[int, dict[str, int]]) -> dict[int, int]:
    """How many due items lie up to each batch's last. Each count goes on from the one before."""
    last = f"""SELECT {ORDER} FROM {{items}} WHERE {_OF_BATCH} AND state + 0 IN {{DUE}}
        ORDER BY {REVERSE_ORDER} LIMIT 1"""
    places = sorted(
        (tuple(row), batch) for batch, span in spans.items() for row in session.rows(last, **span)
    )
    between = f"({ORDER}) > (:a, :b, :c, :d) AND ({ORDER}) <= (:e, :f, :g, :h)"
    counts, total, previous = {}, 0, (-1, 0, 0, 0)
    for place, batch in places:
        bounds = dict(zip("abcdefgh", (*previous, *place), strict=True))
        total += sum(_count(session, queue, state, between, **bounds) for state in DUE)
        counts[batch], previous = total, place
    return counts


def _progress(
    batch: int, states: list[Row], expected: Forecast, held: int, ahead: int | None
) -> BatchProgress:
    counts, ends = Counter(dict.fromkeys(Status, 0)), []
    for state, items, latest in states:
        counts[STATUSES[state]] += items
        if state in (State.HELD, State.DEFERRED):
            ends.append(expected.end_of(held or 1))
        if state == State.DEFERRED:
            ends.append(latest)
    if ahead is not None:
        ends.append(expected.end_of(ahead + held))
    known = [end for end in ends if end]
    return BatchProgress(
        batch, dict(counts), optional_datetime(max(known)) if ends and known == ends else None
    )
