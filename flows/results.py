"""A results workbook for each dispatch, once all its invoices are finished."""

from prefect import flow, get_run_logger

from flows.settings import QUEUE
from prefect_queue import QueueNotFound
from prefect_queue.flows import export_finished_batches
from prefect_queue.tasks import StoreParameter, discreet


@discreet
@flow(flow_run_name=f"results of {QUEUE}")
def export_invoices(folder: str = "results", store: StoreParameter = None) -> None:
    """Writes the workbooks that are still to be written."""
    try:
        # With `.fn` the work is part of this run, not a subflow.
        export_finished_batches.fn(QUEUE, folder, store=store)
    except QueueNotFound as missing:
        get_run_logger().warning("The dispatcher has not run yet. %s", missing)


if __name__ == "__main__":
    export_invoices()
