"""Finds the rows that a dispatch with `again` had queued when it was stopped."""

from collections import Counter
from itertools import takewhile

from prefect_queue.core.items import Batch
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.references import digest_of
from prefect_queue.spreadsheets.table import Rule


def stopped_repeats(batches: list[Batch], file: str, sheet: str | None) -> list[int]:
    """The ids of that sheet's batches with `again` since the last that had all its rows, given the latest first."""
    own = (batch for batch in batches if batch.is_repeat and (batch.file, batch.sheet) == (file, sheet))
    return [batch.id for batch in takewhile(lambda batch: batch.added + batch.existing < batch.expected, own)]


def rows_of_stopped_repeats(
    store: Store, queue_name: str, reading: Reading, batches: list[Batch]
) -> list[tuple[int, str]]:
    """Only asks, since the file may be the next period's. Of like rows, the first were queued first."""
    stopped = stopped_repeats(batches, reading.file, reading.sheet)
    skipped = {(row.sheet, row.row) for row in reading.left_out if row.rule is Rule.SKIP_ROWS}
    answered, unanswered = Counter[str](), Counter[str]()
    for item in (item for batch in stopped for item in store.iter_items(queue_name, batch=batch)):
        is_skipped = (item.source_sheet or reading.file, item.source_row) in skipped
        (answered if is_skipped else unanswered)[digest_of(item.label)] += 1
    doubts = []
    for position, row in enumerate(reading.items if stopped else ()):
        digest, number, run = str(row.reference).rsplit("-", 2)
        # Numbered as in the whole file, which is how an export finds their items.
        row.reference = f"{digest}-{int(number) + answered[digest]}-{run}"
        if unanswered[digest]:
            unanswered[digest] -= 1
            doubts.append((position, "was queued again by a dispatch of this file that did not finish"))
    return doubts
