"""Starts performers when invoices are waiting, and more of them when many are."""

from prefect import flow, get_run_logger

from flows.settings import QUEUE
from prefect_queue import QueueNotFound
from prefect_queue.flows import fan_out
from prefect_queue.tasks import StoreParameter, discreet

PERFORMER = "perform-invoices/performer"


@discreet
@flow(flow_run_name=f"fan out {QUEUE}")
def fan_out_invoices(
    items_per_performer: int = 8, max_performers: int = 4, store: StoreParameter = None
) -> None:
    """Starts one performer for each `items_per_performer` invoices, less those already at work."""
    try:
        # With `.fn` the work is part of this run, not a subflow.
        fan_out.fn(
            QUEUE,
            PERFORMER,
            items_per_performer=items_per_performer,
            max_performers=max_performers,
            store=store,
        )
    except QueueNotFound as missing:
        get_run_logger().warning("The dispatcher has not run yet. %s", missing)
