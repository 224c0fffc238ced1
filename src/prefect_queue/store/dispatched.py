"""What a dispatch compares its rows with, read without the cost of whole items."""

from bisect import bisect
from itertools import accumulate

from prefect_queue.core.content import decode
from prefect_queue.core.filters import Selection
from prefect_queue.core.limits import MAX_BYTES_PER_CALL, MAX_PAGE
from prefect_queue.core.loose_values import ROW_PREFIX
from prefect_queue.core.operations import (
    Dispatched,
    FindReferences,
    ListDispatched,
    ListPurgedRows,
    PurgedRows,
)
from prefect_queue.core.sensitive import Secrets
from prefect_queue.store.additions import BY_REFERENCE
from prefect_queue.store.answers import reads
from prefect_queue.store.remembered import imported_range
from prefect_queue.store.rows import id_text
from prefect_queue.store.search import where
from prefect_queue.store.session import Session


@reads
def find_references(session: Session, operation: FindReferences) -> list[str]:
    queue, statement = session.queue(operation.queue), f"SELECT reference FROM {{items}} WHERE {BY_REFERENCE}"
    return [row[0] for row in session.rows(statement, references=operation.references, queue_id=queue.id)]


@reads
def list_dispatched(session: Session, operation: ListDispatched) -> Dispatched:
    queue, with_contents = session.queue(operation.queue), operation.with_contents
    selection = Selection(batch=operation.batch, purged=False if with_contents else None)
    condition, parameters = where(session, queue, selection, operation.after)
    if operation.imported:
        if not (keys := imported_range(session, queue)):
            return Dispatched([], [], [], None)
        condition += " AND imported_as IS NOT NULL"
        parameters |= {"low": max(parameters["low"], keys[0]), "high": min(parameters["high"], keys[1])}
    size = "{size}(content) + coalesce({size}(dispatched), 0)" if with_contents else "0"
    statement = f"SELECT id, reference, source_row, {size} FROM {{items}} WHERE {condition} ORDER BY id"
    found = session.rows(f"{statement} LIMIT {MAX_PAGE + 1}", **parameters)
    rows = found[: min(MAX_PAGE, bisect(list(accumulate(row[3] for row in found)), MAX_BYTES_PER_CALL))]
    after, contents = id_text(rows[-1][0]) if len(rows) < len(found) else None, []
    if with_contents:
        by_key = {row[0]: row for row in rows}
        stored = session.read(queue, list(by_key), "content", "dispatched", "purged")
        texts = [(key, now) for key, now, _, purged in stored if not purged]
        texts += [(key, before) for key, _, before, purged in stored if before and not purged]
        rows, contents = [by_key[key] for key, _ in texts], [decode(text) for _, text in texts]
    if session.masks and (sensitive := queue.settings.sensitive):
        contents = [Secrets(sensitive, content).masked(content) for content in contents]
    return Dispatched([row[1] or id_text(row[0]) for row in rows], [row[2] for row in rows], contents, after)


@reads
def list_purged_rows(session: Session, operation: ListPurgedRows) -> PurgedRows:
    queue = session.queue(operation.queue)
    condition, parameters = where(
        session, queue, Selection(batch=operation.batch, purged=True), operation.after
    )
    statement = f"""SELECT id, reference FROM {{items}} WHERE {condition} AND reference LIKE :start
        ORDER BY id LIMIT {MAX_PAGE}"""
    references = {row[0]: row[1] for row in session.rows(statement, start=f"{ROW_PREFIX}%", **parameters)}
    kept = session.read(queue, list(references), "dispatched")
    after = id_text(max(references)) if len(references) == MAX_PAGE else None
    return PurgedRows([references[key] for key, _ in kept], [(text or "").split() for _, text in kept], after)
