"""Bringing in items with a past. An import may end an item that is known here, and never makes one wait."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from prefect_queue.core.content import NULL, decode, differing_fields, digest, encode
from prefect_queue.core.imports import BEGUN_ELSEWHERE, Clash, ImportedItem, ImportResult, PastAttempt
from prefect_queue.core.items import Event, Status
from prefect_queue.core.lifecycle import FINISHED, STATUSES, Change, ItemRow, State
from prefect_queue.core.loose_values import contradicting_fields
from prefect_queue.core.operations import ImportItems
from prefect_queue.core.reports import is_unchained
from prefect_queue.core.set_aside import values_of
from prefect_queue.core.times import SECOND, Micros, When, to_datetime, to_micros
from prefect_queue.store import additions
from prefect_queue.store.answers import writes
from prefect_queue.store.database import Conflict
from prefect_queue.store.erasure import restart_retention
from prefect_queue.store.remembered import remember_imported
from prefect_queue.store.rows import QueueRow
from prefect_queue.store.session import Session

_ENDS_AN_ATTEMPT = (Status.SUCCESSFUL, Status.FAILED, Status.ABANDONED)
_WOULD_RUN = (Status.NEW, Status.IN_REVIEW, Status.FAILED)
"""A failed item is retried along with the rest, since it is taken not to have been done."""
_DONE_WITH_OTHER_DATA = {
    "type": "business",
    "message": "An import says that it was done elsewhere, with other data",
}


@dataclass
class _Past:
    """What a known item's history says. Its row cannot, since each attempt and import writes over that."""

    was_done: bool = False
    """It succeeded and was retried by force, or only its next items were refused."""
    has_moved_here: bool = False
    """It was retried or attempted since the last import that changed it."""
    has_note: bool = False
    """Since it was last retried, attempted or imported, an import has noted that it was begun elsewhere."""
    imported_start: Micros = 0
    """Of the attempt with an unknown end, if that import brought one."""
    imported_last_time: Micros = 0
    """The last that was heard of that attempt. Both are by the other system's clock."""
    imported_attempts: int = 0
    """The number of that attempt. It orders the rows that have no start, such as our own export's."""


@writes
def import_items(session: Session, operation: ImportItems) -> ImportResult:
    queue = session.enter(operation.queue)
    session.connection.serialize(queue.id)
    offered = {str(entry.item.reference): entry for entry in operation.items}
    these = additions.BY_REFERENCE
    chosen: dict[str, Any] = {"references": list(offered), "queue_id": queue.id}
    imported_as = {
        row[0]: row[1]
        for row in session.rows(f"SELECT reference, imported_as FROM {{items}} WHERE {these}", **chosen)
    }
    fresh = [entry for reference, entry in offered.items() if reference not in imported_as]
    # What has ended need not fit the schema: refusing it would let it be queued as new.
    additions.check_accepts(queue, [entry.item for entry in fresh if entry.status is Status.NEW])
    lenient = replace(queue, settings=replace(queue.settings, schema=None))
    if additions.add(session, lenient, [entry.item for entry in fresh]).result.existing:
        raise Conflict  # Chaining and the quick path do not wait for an import, and one has just added it.
    result, changes = ImportResult(len(fresh), len(imported_as)), []
    items = session.item_rows(f"{these} ORDER BY id {{for_update}}", **chosen)
    known = [item for item in items if item.reference in imported_as]
    pasts, contradictions = _pasts(session, queue, known), _contradictions(session, queue, known, offered)
    for item in items:
        entry = offered[str(item.reference)]
        if item.reference not in imported_as:
            changes += _arrival(item, entry, session.now)
            continue
        fields, status = contradictions.get(item.id, []), STATUSES[item.state]
        if status is entry.status is Status.SUCCESSFUL and imported_as[item.reference] == status:
            fields = []  # Someone has decided since, or both were done there.
        facts = item, entry, imported_as[item.reference], pasts[item.id], session.now
        is_clash = _clashes(*facts)
        # What failed or was cancelled with other data may be another item, and says nothing of this one.
        may_be_another = bool(fields) and entry.status in (Status.FAILED, Status.CANCELLED)
        if not (is_clash or may_be_another) and _follows(*facts):
            changes.append(_following(item, entry, bool(fields), session.now))
            result.settled += not fields
            status = STATUSES[changes[-1].columns["state"]]
        elif entry.status is Status.ABANDONED and item.state == State.ABANDONED and item.token:
            # Its performer could still report a failure, and a failed item is retried.
            changes.append(Change(item, Event.NOTED, {"token": None}, {"note": BEGUN_ELSEWHERE}))
        elif entry.status is Status.ABANDONED and _is_cancelled_unawares(item, pasts[item.id]):
            # Whoever undoes the cancel must hear of it.
            changes.append(Change(item, Event.NOTED, {}, {"note": BEGUN_ELSEWHERE}))
        if is_clash or fields:
            result.clashes.append(Clash(str(item.reference), status, fields))
    session.write(changes)
    # Also those of an earlier import, so that repeating one mends a store that has no record of it.
    if keys := [item.id for item in items if imported_as.get(item.reference, True)]:
        remember_imported(session, queue, keys)
    if changes and queue.settings.retention:
        restart_retention(session, queue)
    return result


def _is_cancelled_unawares(item: ItemRow, past: _Past) -> bool:
    return item.state == State.CANCELLED and not (item.purged or past.has_note)


def _following(item: ItemRow, entry: ImportedItem, has_other_data: bool, now: Micros) -> Change:
    """A success with other data may be this item, corrected there, or another item. So a person must decide."""
    said = {"imported_as": entry.status.value}
    if has_other_data and entry.status is Status.SUCCESSFUL:
        entry = replace(entry, status=Status.ABANDONED, output=NULL, exception=_DONE_WITH_OTHER_DATA)
    detail = {"before": {"status": STATUSES[item.state]}, "exception": entry.exception}
    return Change(item, Event.IMPORTED, _outcome(entry, now) | said, detail | _unknown_attempt(entry, now))


def _contradictions(
    session: Session, queue: QueueRow, known: list[ItemRow], offered: dict[str, ImportedItem]
) -> dict[int, list[str]]:
    """By key: the fields in which an entry is not its item."""
    items, found = {item.id: item for item in known}, {}
    for key, content, dispatched in session.read(queue, list(items), "content", "dispatched"):
        item, entry = items[key], offered[str(items[key].reference)]
        theirs = decode(entry.item.specific_content)
        if item.purged:  # Only digests are left. That matters if the entry is work still to do.
            is_other = entry.status is Status.NEW and dispatched and digest(theirs) not in dispatched.split()
            found[key] = ["its content"] if is_other else []
            continue
        theirs, now, before = map(values_of, (theirs, decode(content), decode(dispatched or content)))
        # What an item held before an edit is that item, but doing it is not doing the corrected one.
        if entry.status is Status.SUCCESSFUL and item.state != State.SUCCESSFUL:
            found[key] = contradicting_fields(theirs, now, corrected=differing_fields(before, now))
        else:
            found[key] = contradicting_fields(theirs, now) and contradicting_fields(theirs, before)
    return found


def _pasts(session: Session, queue: QueueRow, items: list[ItemRow]) -> defaultdict[int, _Past]:
    """By key. Blank for those that are successful or purged, which no import changes."""
    keys = [item.id for item in items if item.state != State.SUCCESSFUL and not item.purged]
    statement = """SELECT item_id, event, detail FROM {history} WHERE item_id IN :keys
        AND (event IN ('imported', 'retried', 'noted') OR attempt IS NOT NULL) ORDER BY id"""
    pasts = defaultdict[int, _Past](_Past)
    if not keys:
        return pasts
    for key, event, text in session.rows(statement, keys=keys):
        past, detail = pasts[key], decode(queue.cipher.open(key, "detail", text) or "{}")
        if event == Event.NOTED:
            past.has_note |= detail.get("note") == BEGUN_ELSEWHERE
            continue
        past.has_moved_here, past.has_note = event != Event.IMPORTED, False
        if event == Event.RETRIED:
            past.was_done |= detail.get("before", {}).get("status") == Status.SUCCESSFUL
        elif event == Event.ABANDONED:
            past.was_done |= is_unchained(detail.get("exception"))
        elif event == Event.IMPORTED:
            past.imported_start, past.imported_last_time = (
                to_micros(datetime.fromisoformat(time), 0) if time else 0
                for time in (detail.get("started"), detail.get("as_of"))
            )
            past.imported_attempts = detail.get("attempts") or 0
    return pasts


def _unknown_attempt(entry: ImportedItem, now: Micros) -> dict[str, Any]:
    """For the history, by which a later import knows the same attempt."""
    if entry.status is not Status.ABANDONED:
        return {}
    times = {"started": _their_time(entry.started_at, now), "as_of": _their_time(_last(entry), now)}
    return {name: to_datetime(time) for name, time in times.items() if time} | {"attempts": entry.attempts}


def _their_time(when: When | None, now: Micros) -> Micros:
    """By the other system's clock, even if that is ahead."""
    return 0 if when is None else to_micros(when, now)


def _is_repeat(entry: ImportedItem, imported_as: str | None, past: _Past, now: Micros) -> bool:
    start = _their_time(entry.started_at, now)
    is_later = start > past.imported_start if start else (entry.attempts or 0) > past.imported_attempts
    return entry.status == imported_as and not (entry.status is Status.ABANDONED and is_later)


def _is_older(item: ItemRow, entry: ImportedItem, past: _Past, now: Micros) -> bool:
    """Whether the row is from before the attempt that left the item abandoned or cancelled."""
    has_fewer_attempts = entry.attempts is not None and entry.attempts < past.imported_attempts
    is_no_later = (_their_time(_last(entry), now) or now) <= max(item.state_at, past.imported_last_time)
    return is_no_later or (entry.started_at is None and has_fewer_attempts)


def _follows(item: ItemRow, entry: ImportedItem, imported_as: str | None, past: _Past, now: Micros) -> bool:
    """Whether a known item takes the imported status. Being told the same thing again changes nothing."""
    status, is_repeat = entry.status, _is_repeat(entry, imported_as, past, now)
    if status is Status.NEW or is_repeat or item.purged or item.state in (State.SUCCESSFUL, State.HELD):
        return False
    here = STATUSES[item.state]
    may_be_done = status is Status.ABANDONED and here in _WOULD_RUN
    # An older export cannot say how the last attempt ended, nor undo a cancel.
    is_outdated = (
        here in (Status.ABANDONED, Status.CANCELLED)
        and status is not here
        and _is_older(item, entry, past, now)
    )
    is_as_imported = here == imported_as and not past.has_moved_here
    return status is Status.SUCCESSFUL or may_be_done or (is_as_imported and not is_outdated)


def _clashes(item: ItemRow, entry: ImportedItem, imported_as: str | None, past: _Past, now: Micros) -> bool:
    if entry.status is Status.ABANDONED and item.state == State.HELD:
        # If this attempt fails, another follows.
        return not _is_repeat(entry, imported_as, past, now)
    if entry.status is not Status.SUCCESSFUL or item.purged:
        return False
    if item.state != State.SUCCESSFUL:
        return item.state == State.HELD or past.was_done or imported_as == Status.SUCCESSFUL
    was_done_here = imported_as != Status.SUCCESSFUL and item.taken_at is not None
    # Our own export gives the time without its fraction of a second.
    return was_done_here and abs(item.state_at - (_time(entry.finished_at, now) or 0)) >= SECOND


def _arrival(item: ItemRow, entry: ImportedItem, now: Micros) -> list[Change]:
    """The item's past as its history, and then the import itself."""
    past = [(attempt, Event.FAILED if attempt.exception else Event.SUCCESSFUL) for attempt in entry.earlier]
    if entry.status in _ENDS_AN_ATTEMPT:
        last = PastAttempt(entry.started_at, entry.finished_at, entry.exception, entry.performer)
        past.append((last, Event(entry.status.value)))
    attempts = max(entry.attempts or 0, len(past))
    changes = [
        Change(
            replace(item, attempts=number, taken_at=_time(attempt.started_at, now), holder=attempt.performer),
            event,
            {},
            {"exception": attempt.exception},
            at=_time(attempt.finished_at or attempt.started_at or entry.created_at, now),
        )
        for number, (attempt, event) in enumerate(past, attempts - len(past) + 1)
    ]
    times = [
        entry.created_at,
        *(time for past_one, _ in past for time in (past_one.started_at, past_one.finished_at)),
    ]
    columns = _outcome(entry, now) | {"attempts": attempts, "attempts_before_retry": attempts}
    columns["created_at"] = min(_time(time, now) or now for time in times)
    if entry.purged and columns.get("state") in FINISHED:
        columns |= {"purged": 1, "content": "{}", "output": None, "exception": None}
    return [*changes, Change(item, Event.IMPORTED, columns, _unknown_attempt(entry, now))]


def _outcome(entry: ImportedItem, now: Micros) -> dict[str, Any]:
    columns: dict[str, Any] = {"imported_as": entry.status.value, "token": None, "cause": None}
    columns["exception"] = entry.exception and encode(entry.exception).decode()
    if entry.status is Status.NEW:
        return columns
    return columns | {
        "state": int(State[entry.status.name]),
        "state_at": _time(_last(entry), now) or now,
        "taken_at": _time(entry.started_at, now),
        "output": None if entry.output == NULL else str(entry.output, "utf-8"),
        "unannounced": 0,
        "in_outage": 0,
    }


def _last(entry: ImportedItem) -> When | None:
    return entry.finished_at or entry.started_at or entry.created_at


def _time(when: When | None, now: Micros) -> Micros | None:
    """Another system's clock or zone must not put the past in the future."""
    return None if when is None else min(to_micros(when, now), now)
