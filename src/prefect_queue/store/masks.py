"""Keeps the values of sensitive fields out of what a viewer is answered."""

from typing import Any

from msgspec.structs import replace

from prefect_queue.core.content import decode
from prefect_queue.core.items import Batch, HistoryEntry, QueueItem
from prefect_queue.core.operations import Page
from prefect_queue.core.queues import Remembered
from prefect_queue.core.sensitive import MASK, Secrets
from prefect_queue.store.remembered import pairs_in
from prefect_queue.store.rows import QueueRow, id_key
from prefect_queue.store.session import Session


def secrets_of(session: Session, queue: QueueRow, item: QueueItem, *, with_history: bool = False) -> Secrets:
    """An item that was ever edited may quote its earlier values too."""
    if not queue.settings.sensitive:
        return Secrets(())
    data, key = (
        [item.specific_content, item.output, item.checkpoint and item.checkpoint.state],
        id_key(item.id),
    )
    # Items that an older store edited have no version.
    if with_history or item.version != "0" or item.exception or item.checkpoint:
        details = session.rows(
            "SELECT detail FROM {history} WHERE item_id = :id AND detail IS NOT NULL", id=key
        )
        data += [decode(queue.cipher.open(key, "detail", detail)) for (detail,) in details]
    return Secrets(queue.settings.sensitive, *data)


def masked_item(session: Session, queue: QueueRow, item: QueueItem) -> QueueItem:
    if not queue.settings.sensitive:
        return item
    secrets, checkpoint, approval = secrets_of(session, queue, item), item.checkpoint, item.approval
    if checkpoint:
        note, state = secrets.redacted(checkpoint.note), secrets.masked(checkpoint.state)
        checkpoint = replace(checkpoint, note=note, state=state)
    names = ("specific_content", "output", "exception", "review_reason")
    return replace(
        item,
        **{name: secrets.masked(getattr(item, name)) for name in names},
        checkpoint=checkpoint,
        approval=approval and replace(approval, note=secrets.masked(approval.note)),
        files={secrets.redacted(name): replace(file, sha256="") for name, file in item.files.items()},
    )


def _with_masked_options(queue: QueueRow, record: Batch | Remembered) -> Batch | Remembered:
    """`skip_where` quotes cells, as in "IBAN=ES91*"."""
    if not (rules := pairs_in(record.options, "skip_where")):
        return record
    names = queue.settings.sensitive or []
    is_sensitive = Secrets(names).is_field
    # A sensitive field may be filled from a column of another name, which may be followed by its type.
    sources = [source for name, source in pairs_in(record.options, "fields") if is_sensitive(name)]
    secrets = Secrets([*names, *sources, *(source.rsplit(":", 1)[0] for source in sources)])
    shown = [f"{column}={MASK if secrets.is_field(column) else text}" for column, text in rules]
    return replace(record, options=record.options | {"skip_where": shown})


def masked(session: Session, operation: Any, result: Any) -> Any:
    """Causes, searches and breakdowns see to it themselves."""
    match result:
        case QueueItem():
            return masked_item(session, session.queue(result.queue_name), result)
        case Page():
            queue = session.queue(operation.queue)
            return replace(result, items=[masked_item(session, queue, item) for item in result.items])
        case Batch():
            return _with_masked_options(session.queue(operation.queue), result)
        case [Batch() | Remembered(), *_]:
            queue = session.queue(operation.queue)
            return [_with_masked_options(queue, record) for record in result]
        case [QueueItem(), *_]:
            queue = session.queue(operation.queue)
            return [masked_item(session, queue, item) for item in result]
        case [HistoryEntry(), *_] if (queue := session.queue_of(operation.item_id)).settings.sensitive:
            secrets = secrets_of(session, queue, session.find_item(operation.item_id), with_history=True)
            # The store's own times and statuses are left alone, since pages read them.
            return [
                replace(
                    entry,
                    detail={
                        name: value if name == "until" else secrets.masked(value)
                        for name, value in entry.detail.items()
                    },
                )
                for entry in result
            ]
    return result
