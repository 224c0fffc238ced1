"""An operator's changes to items."""

from collections.abc import Sequence

from prefect_queue.core import lifecycle
from prefect_queue.core.content import decode
from prefect_queue.core.errors import InvalidInput, NotAllowed
from prefect_queue.core.items import Approval, Event, QueueItem
from prefect_queue.core.lifecycle import FINISHED, STATUSES, Change, ItemRow, State
from prefect_queue.core.operations import AddNote, ChangeItems, Changing, EditItem, ReviewItems, Step
from prefect_queue.core.schemas import require_item_fit
from prefect_queue.core.sensitive import MASK
from prefect_queue.core.times import to_datetime, to_micros
from prefect_queue.store.answers import writes
from prefect_queue.store.erasure import purge
from prefect_queue.store.rows import QueueRow, id_text
from prefect_queue.store.search import next_part
from prefect_queue.store.session import Session


@writes
def change_items(session: Session, operation: ChangeItems) -> Step:
    queue = session.enter(operation.queue)
    items, cursor = next_part(session, queue, operation)
    if operation.action == "purge":
        changed = purge(
            session, queue, [item.id for item in items if item.state in FINISHED and not item.purged]
        )
    else:
        queue.require_not_moved()
        changed = _apply(session, operation, [_decide(session, queue, item, operation) for item in items])
    return Step(changed, len(items) - changed, cursor)


@writes
def review_items(session: Session, operation: ReviewItems) -> Step:
    queue = session.enter(operation.queue)
    queue.require_not_moved()
    items, cursor = next_part(session, queue, operation)
    shown, now = operation.as_shown, session.now
    approval = Approval(session.actor, to_datetime(now), operation.note or None)
    reviewed = [item for item in items if item.state == State.IN_REVIEW]
    if shown is not None:
        reviewed = [item for item in reviewed if shown.get(id_text(item.id)) == str(item.version)]
    if operation.action == "approve":
        changes = [lifecycle.approve(item, approval, now) for item in reviewed]
    else:
        changes = [lifecycle.reject(item, approval.note, now) for item in reviewed]
    return Step(_apply(session, operation, changes), len(items) - len(changes), cursor)


@writes
def add_note(session: Session, operation: AddNote) -> None:
    queue = session.enter(session.queue_of(operation.item_id).name)
    session.write(
        [Change(session.locked(queue, operation.item_id), Event.NOTED, {}, {"note": operation.note})]
    )


def _apply(session: Session, operation: Changing, decided: Sequence[Change | None]) -> int:
    changes = [change for change in decided if change]
    for change in changes:
        change.detail["note"] = operation.note or None
    session.write(changes)
    return len(changes)


def _decide(session: Session, queue: QueueRow, item: ItemRow, operation: ChangeItems) -> Change | None:
    match operation.action:
        case "retry":
            change = lifecycle.retry(item, queue.settings, session.now, force=operation.force)
            if change and item.state == State.SUCCESSFUL:
                change.detail["before"]["output"] = session.item(queue, item.id).output
            return change
        case "cancel":
            return lifecycle.cancel(item, session.now)
        case "settle":
            return lifecycle.settle(item, str(operation.output, "utf-8"), session.now)
        case "reprioritize":
            return lifecycle.reprioritize(item, operation.priority)
        case "reschedule":
            return lifecycle.reschedule(item, to_micros(operation.until or 0, session.now), session.now)
        case _:
            return Change(item, Event.NOTED, {}, {})


@writes
def edit_item(session: Session, operation: EditItem) -> QueueItem:
    queue = session.enter(operation.queue)
    queue.require_not_moved()
    item = session.locked(queue, operation.item_id)
    if item.state in (State.HELD, State.SUCCESSFUL) or item.purged:
        state = "purged" if item.purged else STATUSES[item.state]
        raise NotAllowed(
            f"{item.reference or operation.item_id} is {state}, so its content cannot be changed."
        )
    if queue.settings.schema is not None:
        require_item_fit(queue.settings.schema, operation.specific_content, item.reference)
    [(_, content, dispatched)] = session.read(queue, [item.id], "content", "dispatched")
    adds_a_mask = str(operation.specific_content, "utf-8").count(MASK) > content.count(MASK)
    if queue.settings.sensitive and adds_a_mask:
        raise InvalidInput(
            f"The content holds {MASK}, which stands for a value that is masked. Reveal it first."
        )
    values = {"content": str(operation.specific_content, "utf-8"), "dispatched": dispatched or content}
    detail = {"before": {"specific_content": decode(content)}, "note": operation.note or None}
    session.write([Change(item, Event.EDITED, values | lifecycle.CHANGED_BY_HAND, detail)])
    if operation.retry:
        item, now = session.locked(queue, operation.item_id), session.now
        retried = lifecycle.retry(item, queue.settings, now, force=False)
        change = retried or lifecycle.reschedule(item, now, now)
        session.write([change] if change else [])
    return session.item(queue, item.id)
