"""The dispatcher: one item for each row of the workbook. Running it twice adds nothing twice."""

from prefect import flow

from flows.settings import COLUMNS, MAX_RETRIES, QUEUE, RETRY_DELAY, WORKBOOK
from prefect_queue.flows import dispatch_spreadsheet
from prefect_queue.spreadsheets import DispatchSummary
from prefect_queue.tasks import StoreParameter, discreet, open_store


@discreet
@flow(flow_run_name=f"dispatch to {QUEUE}", persist_result=False)
def dispatch_invoices(file: str | None = None, store: StoreParameter = None) -> DispatchSummary:
    """Queues the invoices of a workbook, by default the sample."""
    open_store(store).create_queue(QUEUE, max_retries=MAX_RETRIES, retry_delay=RETRY_DELAY)
    # With `.fn` its tasks and summary belong to this run, not to a subflow.
    return dispatch_spreadsheet.fn(file or WORKBOOK, QUEUE, COLUMNS, store=store)


if __name__ == "__main__":
    print(dispatch_invoices())
