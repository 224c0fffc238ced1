"""Finds new rows without a reference whose items are purged, so that no values are left to compare."""

from collections.abc import Iterator

from prefect_queue.core.content import decode
from prefect_queue.core.items import Batch
from prefect_queue.core.loose_values import values_digest
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.faults import listed
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.references import without_run
from prefect_queue.spreadsheets.remembered import Recall, has_most_of


def rows_of_purged_items(
    store: Store, queue_name: str, found: Recall, reading: Reading, batches: list[Batch]
) -> Iterator[tuple[int, str]]:
    """The position of each such item, and what to ask about it."""
    if reading.has_reference:
        return
    positions = {str(item.reference): position for position, item in enumerate(reading.items)}
    known = store.find_references(queue_name, positions)
    fresh = [position for reference, position in positions.items() if reference not in known]
    if not fresh:
        return
    unnamed = (batch for batch in batches if batch.added and not batch.options.get("reference"))
    purged = (row for batch in unnamed for row in store.iter_purged_rows(queue_name, batch.id))
    missing = {reference: digests for reference, digests in purged if without_run(reference) not in positions}
    if not missing:
        return
    by_digest = {digest: reference for reference, digests in missing.items() for digest in digests}
    gone = found.gone_columns or _lost_before(store, queue_name, found, batches)
    for position in fresh:
        if reference := by_digest.get(values_digest(decode(reading.items[position].specific_content))):
            yield position, f"has the values of {reference}, which is purged and would run again"
        elif gone:
            yield (
                position,
                f"cannot be compared with the purged items, since the file has lost {listed(gone)}",
            )


def _lost_before(store: Store, queue_name: str, found: Recall, batches: list[Batch]) -> list[str]:
    """The columns of an earlier layout, if every dispatch since has skipped rows, which may be the purged ones."""
    for entry in store.list_remembered(queue_name):
        since = [batch for batch in batches if batch.created_at > entry.used_at]
        has_skipped = since and all(batch.options.get("skip_rows") for batch in since)
        if (
            has_skipped
            and has_most_of(entry, found.columns)
            and (gone := found._replace(entry=entry).gone_columns)
        ):
            return gone
    return []
