"""The work on one invoice. Both forms of the performer run it as a subflow."""

from datetime import timedelta

from prefect import flow

from prefect_queue import BusinessError, Postpone, QueueItem
from prefect_queue.tasks import save_checkpoint
from tasks.invoices import check_invoice, confirm_delivery, match_order


@flow
def validate_invoice(item: QueueItem) -> dict[str, object]:
    """What this returns is the item's output. Any exception but these two uses the queue's retries."""
    if problems := check_invoice(item) or match_order(item):
        raise BusinessError("; ".join(problems))
    if not confirm_delivery(item):
        save_checkpoint(item, "Asked the warehouse")
        raise Postpone(timedelta(seconds=5), "The warehouse has not confirmed the delivery")
    return {"validada": True}
