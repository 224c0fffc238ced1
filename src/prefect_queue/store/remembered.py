"""What a queue remembers: the read options for each set of columns, and where its imported items lie."""

from typing import Any

from prefect_queue.core.content import decode, encode
from prefect_queue.core.errors import ItemNotFound
from prefect_queue.core.operations import ForgetOptions, ListRemembered, RememberOptions
from prefect_queue.core.queues import Remembered
from prefect_queue.core.times import to_datetime
from prefect_queue.store.answers import reads, writes, writes_repeatably
from prefect_queue.store.rows import QueueRow
from prefect_queue.store.session import Session

_MOST_SETS = 100
_IMPORTS = 0
"""The number of the entry that says where the imported items lie. It is no set, so it is never forgotten."""


@reads
def list_remembered(session: Session, operation: ListRemembered) -> list[Remembered]:
    return _remembered(session, session.queue(operation.queue))


@writes_repeatably
def remember_options(session: Session, operation: RememberOptions) -> None:
    queue = session.enter(operation.queue)
    session.connection.serialize(queue.id)
    known = _remembered(session, queue)
    same = [entry.id for entry in known if set(entry.columns) == set(operation.columns)]
    if dropped := same or [entry.id for entry in known[_MOST_SETS - 1 :]]:
        _delete(session, queue.id, dropped)
    session.run(
        "INSERT INTO {remembered} VALUES (:queue_id, :id, :names, :options, :file, :now)",
        queue_id=queue.id,
        id=same[0] if same else max((entry.id for entry in known), default=0) + 1,
        names=encode(operation.columns).decode(),
        options=queue.cipher.seal(0, "options", str(operation.options, "utf-8")),
        file=operation.file,
        now=session.now,
    )


@writes
def forget_options(session: Session, operation: ForgetOptions) -> int:
    queue = session.queue(operation.queue)
    ids = [entry.id for entry in _remembered(session, queue) if operation.id in (None, entry.id)]
    if not ids and operation.id is not None:
        raise ItemNotFound(f"The queue {queue.name!r} remembers no set of columns numbered {operation.id}.")
    _delete(session, queue.id, ids)
    return len(ids)


def imported_range(session: Session, queue: QueueRow) -> tuple[int, int] | None:
    """The keys of the first and the last imported item. No index finds them, and most queues have none."""
    statement = "SELECT options FROM {remembered} WHERE queue_id = :id AND id = :entry"
    for (sealed,) in session.rows(statement, id=queue.id, entry=_IMPORTS):
        first, last = decode(queue.cipher.open(0, "options", sealed))["imported"]
        return queue.base + first, queue.base + last
    return None


def remember_imported(session: Session, queue: QueueRow, keys: list[int]) -> None:
    """Widens `imported_range` to these keys."""
    # Counted from the queue's base, which is another in a copy.
    serials = [key - queue.base for key in (*keys, *(imported_range(session, queue) or ()))]
    record = encode({"imported": [min(serials), max(serials)]}).decode()
    _delete(session, queue.id, [_IMPORTS])
    session.run(
        "INSERT INTO {remembered} VALUES (:queue_id, :id, '[]', :options, NULL, :now)",
        queue_id=queue.id,
        id=_IMPORTS,
        options=queue.cipher.seal(0, "options", record),
        now=session.now,
    )


def pairs_in(options: dict[str, Any], name: str) -> list[tuple[str, str]]:
    """An option that may be a mapping, or a list of NAME=TEXT."""
    given = options.get(name) or {}
    return list(given.items()) if isinstance(given, dict) else [text.partition("=")[::2] for text in given]


def erase_unused_rules(session: Session, queue: QueueRow) -> None:
    """`skip_where` quotes cells. A batch keeps only those that the queue still needs to leave rows out."""
    needed = {rule for entry in _remembered(session, queue) for rule in pairs_in(entry.options, "skip_where")}
    for batch, sealed in session.rows("SELECT id, options FROM {batches} WHERE queue_id = :id", id=queue.id):
        options = decode(queue.cipher.open(0, "options", sealed))
        if not needed.issuperset(rules := pairs_in(options, "skip_where")):
            options["skip_where"] = ["=".join(rule) for rule in rules if rule in needed]
            session.run(
                "UPDATE {batches} SET options = :options WHERE queue_id = :id AND id = :batch",
                options=queue.cipher.seal(0, "options", encode(options).decode()),
                id=queue.id,
                batch=batch,
            )


def _delete(session: Session, queue_id: int, ids: list[int]) -> None:
    session.run("DELETE FROM {remembered} WHERE queue_id = :id AND id IN :keys", id=queue_id, keys=ids)


def _remembered(session: Session, queue: QueueRow) -> list[Remembered]:
    rows = session.rows(
        """SELECT id, names, options, file, used_at FROM {remembered} WHERE queue_id = :id AND id <> :imports
        ORDER BY used_at DESC, id DESC""",
        id=queue.id,
        imports=_IMPORTS,
    )
    return [
        Remembered(
            number,
            decode(names),
            decode(queue.cipher.open(0, "options", options)),
            file,
            to_datetime(used_at),
        )
        for number, names, options, file, used_at in rows
    ]
