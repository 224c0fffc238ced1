"""The event that tells Prefect of a dispatch, by a flow or from the console."""

from prefect_queue.runs.events import ITEMS_ADDED, emit
from prefect_queue.runs.links import batch_url
from prefect_queue.spreadsheets import DispatchSummary


def announce_dispatch(summary: DispatchSummary) -> None:
    url = batch_url(summary.queue_name, summary.batch_id)
    counts = {"added": summary.added, "existing": summary.existing, "changed": summary.changed}
    emit(ITEMS_ADDED, summary.queue_name, url, batch=summary.batch_id, file=summary.file, **counts)
