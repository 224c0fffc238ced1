"""The dispatcher for a drop folder, made to be scheduled."""

from typing import Annotated, Any, Literal

from pydantic import SkipValidation

from prefect_queue.core.errors import QueueError
from prefect_queue.flows.dispatch import how_to_add, report, with_shortcuts
from prefect_queue.flows.ready_made import ready_made
from prefect_queue.runs.background import run_logger
from prefect_queue.runs.links import tie_run_to
from prefect_queue.spreadsheets import FolderSummary, ReadOptions, Transform, empty_folder
from prefect_queue.spreadsheets.drop_folder import QUIET_SECONDS
from prefect_queue.spreadsheets.faults import listed
from prefect_queue.tasks import StoreParameter, open_store
from prefect_queue.tasks.artifacts import MAX_ROWS, publish_summary, table
from prefect_queue.tasks.parameters import AS_TEXT, PYTHON_ONLY


@ready_made("dispatch a folder to {queue_name}")
def dispatch_folder(
    folder: Annotated[Any, SkipValidation, AS_TEXT],
    queue_name: str,
    options: ReadOptions | None = None,
    *,
    reference: str | Literal[False] | None = None,
    fields: list[str] | dict[str, str] | None = None,
    transform: Annotated[Transform | None, SkipValidation, PYTHON_ONLY] = None,
    update_waiting: bool = False,
    files_root: Annotated[Any, SkipValidation, AS_TEXT] = None,
    pattern: str | None = None,
    quiet: float | str = QUIET_SECONDS,
    store: StoreParameter = None,
) -> FolderSummary:
    """Dispatches each spreadsheet in a folder, and moves it to done/ or rejected/. Fails if one was rejected.

    Args:
        folder: The drop folder.
        queue_name: The queue, which must exist.
        options: How to read the files. By default, as the queue remembers.
        reference: The column that identifies a row, or False to know rows by their content.
        fields: The content's fields, such as ["monto=Importe:number"]. By default, every column.
        transform: A function from a row's content to the content to queue, or to None to leave it out.
        update_waiting: Apply changed content to items that nobody has taken or edited.
        files_root: The folder that holds the files to attach. By default, the drop folder.
        pattern: Which files to take, such as "facturas*.xlsx". By default, every spreadsheet.
        quiet: For how many seconds a file must stay unchanged before it is read.
        store: The name of a Queue Connection block. By default, PREFECT_QUEUE_URL.

    Example:
        ```python
        dispatch_folder("inbox", "facturas", reference="numero")
        ```
    """
    opened = open_store(store)
    tie_run_to(queue_name)
    options = with_shortcuts(options, reference=reference, fields=fields)
    try:
        adding = how_to_add(opened, queue_name, transform, update_waiting) | {"files_root": files_root}
        summary = empty_folder(
            opened, folder, queue_name, options, pattern=pattern, quiet=quiet, on_done=report, **adding
        )
    except QueueError as refusal:
        # Prefect logs an error with its causes, which may quote cells.
        refusal.__cause__ = refusal.__context__ = None
        raise
    logger, rejected = run_logger(), list(summary.rejected.items())[:MAX_ROWS]
    logger.info("%s", summary)
    if summary.ignored:
        logger.info("Left alone: %s.", listed(summary.ignored))
    for name, why in rejected:
        logger.error("%s was rejected. %s", name, why)
    if rejected:
        reasons = table(["Rejected", "Why"], rejected, len(summary.rejected))
        publish_summary("dispatch", queue_name, str(summary), reasons)
    summary.raise_if_failed()
    return summary
