"""What holders write: reports, checkpoints and renewals. Each one checks its lock token."""

from msgspec.structs import replace

from prefect_queue.core import lifecycle
from prefect_queue.core.content import NULL, decode, differing_fields, encode
from prefect_queue.core.errors import InvalidInput, KeyNeeded, LockLost, NotAllowed, QueueNotFound
from prefect_queue.core.items import Event
from prefect_queue.core.lifecycle import STATUSES, Change, ItemRow, State
from prefect_queue.core.operations import Renewed, RenewLocks, SaveCheckpoint
from prefect_queue.core.reports import Receipt, Report, is_unchained, unchained
from prefect_queue.core.self_pause import LONGEST_WAIT
from prefect_queue.core.times import SECOND, to_datetime, to_micros
from prefect_queue.store import health
from prefect_queue.store.additions import add, check_accepts, references_with_other_content
from prefect_queue.store.answers import writes, writes_repeatably
from prefect_queue.store.database import Conflict
from prefect_queue.store.queue_table import must_take_over_encryption, take_over_protection
from prefect_queue.store.rows import QueueRow, id_text
from prefect_queue.store.schema import ID_SPAN
from prefect_queue.store.session import Session
from prefect_queue.store.upkeep import IS_HELD, renew

_SPIN_SECONDS = 60


def apply_reports(session: Session, queue: QueueRow, reports: list[Report]) -> tuple[list[Receipt], QueueRow]:
    """Returns the receipts, and the queue as the reports leave it."""
    receipts, accepted = [], []
    for report in reports:
        item = session.locked(queue, report.item_id)
        lock_lost, warning = False, None
        if report.outcome == "abandoned" and not _is_held_under(item, report.lock_token):
            pass  # There is nothing left to give up.
        elif lifecycle.may_report(item, report.lock_token) and not _denies_its_work(session, item, report):
            if report.next_items:
                report, warning = chain(session, queue, item, report)
            _accept(session, queue, item, replace(report, warning=report.warning or warning))
            accepted.append(report)
        elif lock_lost := not _is_repeat(session, item, report):
            _record_refusal(session, item, report)
        at = to_datetime(item.state_at)
        due = at if item.state == State.DEFERRED else None
        receipts.append(
            Receipt(report.item_id, STATUSES[item.state], item.attempts, at, due, lock_lost, warning)
        )
    return receipts, health.note_reports(session, queue, accepted)


def _is_held_under(item: ItemRow, token: str) -> bool:
    return item.state == State.HELD and item.token == token


def _denies_its_work(session: Session, item: ItemRow, report: Report) -> bool:
    """A loop that catches the refusal of its next items reports a failure, and a retry would repeat the work."""
    if item.state != State.ABANDONED or report.outcome == "successful":
        return False
    return is_unchained(decode(session.read_one(item.id, "exception") or "{}"))


def _accept(session: Session, queue: QueueRow, item: ItemRow, report: Report) -> None:
    """Also brings `item` up to date."""
    if _would_spin(session, item, report):
        report = replace(report, until=_SPIN_SECONDS)
    change = lifecycle.report(item, report, queue.settings, session.now)
    if report.outcome == "unavailable" and queue.health_at(session.now).suspects_the_items:
        # Other items succeed, so this one must not keep the front and pause them all again and again.
        change.columns |= {"state": int(State.DEFERRED), "state_at": session.now + LONGEST_WAIT}
    session.write([change])
    item.state, item.state_at = change.columns["state"], change.columns["state_at"]
    item.attempts = change.columns.get("attempts", item.attempts)


def _would_spin(session: Session, item: ItemRow, report: Report) -> bool:
    """Whether this postponement, straight after another, is to a time that has passed."""
    if report.outcome != "postponed" or report.until is None:
        return False
    if to_micros(report.until, session.now) > session.now:
        return False
    last = "SELECT event FROM {history} WHERE item_id = :id AND attempt IS NOT NULL ORDER BY id DESC LIMIT 1"
    return bool(session.value(last, id=item.id) == Event.POSTPONED)


def chain(session: Session, source: QueueRow, item: ItemRow, report: Report) -> tuple[Report, str | None]:
    """Adds the next items, or else turns the report into an abandonment that explains why not.

    What is sensitive or encrypted stays so in the queues that they go to.
    """
    try:
        queues = {
            name: session.enter(
                name,
                alone=source.settings.encrypted and must_take_over_encryption(session.queue(name), source),
            )
            for name in sorted({entry.queue for entry in report.next_items})
        }
        groups = [
            (queue, [entry.item for entry in report.next_items if entry.queue == name])
            for name, queue in queues.items()
        ]
        for queue, items in groups:
            check_accepts(queue, items)
            if taken := references_with_other_content(session, queue, items):
                raise NotAllowed(
                    f"In {queue.name!r}, other content has the reference {', '.join(taken[:10])}."
                )
    except (QueueNotFound, InvalidInput, NotAllowed, KeyNeeded) as error:
        exception = unchained(str(error))
        refused = Report(
            report.item_id, report.lock_token, "abandoned", report.output, report.run_id, exception
        )
        # By reference only: their content may be better protected in their own queues than in this one.
        owed = [f"{entry.item.reference or 'an item'} in {entry.queue}" for entry in report.next_items[:10]]
        more = (
            f" and {len(report.next_items) - len(owed):,} more" if len(report.next_items) > len(owed) else ""
        )
        return refused, f"{exception['message']} Settling will not add them: {', '.join(owed)}{more}."
    warnings = []
    for queue, items in groups:
        protected = take_over_protection(session, queue, source)
        if add(session, protected, items, parent=item.id).result.changed:
            raise Conflict  # Another transaction has just added one of them.
        if protected.settings.encrypted and not queue.settings.encrypted:
            warnings.append(f"{queue.name!r} is now encrypted too, so its performers need the key")
    return report, ". ".join(warnings) or None


def _is_repeat(session: Session, item: ItemRow, report: Report) -> bool:
    is_in_row = item.token == report.lock_token and report.outcome == "successful"
    if not is_in_row and not _recorded(session, item, report.lock_token, report.outcome):
        return False
    if report.outcome != "successful" or item.state != State.SUCCESSFUL or item.purged:
        return True
    output = session.read_one(item.id, "output")
    return not differing_fields({"": decode(output)}, {"": decode(report.output)})


def _record_refusal(session: Session, item: ItemRow, report: Report) -> None:
    next_items = [replace(entry, item=replace(entry.item, files=None)) for entry in report.next_items]
    tried = {
        "status": report.outcome,
        "output": None if report.output == NULL else report.output,
        "exception": report.exception,
        "next_items": next_items or None,
    }
    kept = {"status": report.outcome} if item.purged else tried  # What was erased must not come back.
    detail = {"tried": {name: value for name, value in kept.items() if value is not None}}
    if encode(detail).decode() not in _recorded(session, item, report.lock_token, Event.REFUSED):
        session.write([Change(item, Event.REFUSED, {}, detail)], token=report.lock_token)


def _recorded(session: Session, item: ItemRow, token: str, event: str) -> list[str | None]:
    statement = "SELECT detail FROM {history} WHERE item_id = :id AND token = :token AND event = :event"
    cipher = session.entered[item.id // ID_SPAN].cipher
    return [
        cipher.open(item.id, "detail", detail)
        for (detail,) in session.rows(statement, id=item.id, token=token, event=str(event))
    ]


@writes
def save_checkpoint(session: Session, operation: SaveCheckpoint) -> None:
    queue = session.enter(operation.queue)
    item = session.locked(queue, operation.item_id)
    if not lifecycle.may_report(item, operation.lock_token):
        raise LockLost(
            f"{item.reference or operation.item_id} has moved on, so its checkpoint was not saved."
        )
    checkpoint = encode({"note": operation.note, "state": operation.state}).decode()
    session.write([Change(item, Event.CHECKPOINT, {"checkpoint": checkpoint}, {"note": operation.note})])
    renew(session, queue, [item.id])


@writes_repeatably
def renew_locks(session: Session, operation: RenewLocks) -> Renewed:
    queue = session.queue(operation.queue)
    alive = f"token IN :tokens AND {IS_HELD} AND taken_at + :runtime > :now"
    parameters = {
        "tokens": list(operation.locks.values()),
        "queue_id": queue.id,
        "runtime": round(queue.settings.max_runtime * SECOND),
        "now": session.now,
    }
    # Waiting for a row that is being reported could deadlock with that.
    free = session.rows(f"SELECT id FROM {{items}} WHERE {alive} {{skip_locked}}", **parameters)
    renew(session, queue, [key for (key,) in free])
    kept = {
        id_text(key): token
        for key, token in session.rows(f"SELECT id, token FROM {{items}} WHERE {alive}", **parameters)
    }
    lost = [item_id for item_id, token in operation.locks.items() if kept.get(item_id) != token]
    return Renewed(lost, queue.lock_micros / SECOND)
