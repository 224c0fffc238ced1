"""The dispatcher: a spreadsheet's rows become a queue's items."""

import dataclasses
from datetime import timedelta
from typing import Annotated, Any, Literal, cast

from prefect.task_runners import ThreadPoolTaskRunner
from prefect.utilities.annotations import quote
from pydantic import SkipValidation

from prefect_queue.core.content import decode
from prefect_queue.core.errors import QueueError
from prefect_queue.core.items import AddResult, ContentChange, NewItem, QueueItem
from prefect_queue.core.times import Moment, When
from prefect_queue.facade import Store
from prefect_queue.flows.ready_made import ready_made
from prefect_queue.performer.secrets import seen
from prefect_queue.runs.background import at_best_effort, run_logger
from prefect_queue.runs.links import item_url, tie_run_to
from prefect_queue.runs.redaction import ensure_redaction
from prefect_queue.spreadsheets import BadRows, DispatchSummary, Fault, ReadOptions, Transform, dispatch
from prefect_queue.tasks import StoreParameter, add_queue_item, add_queue_items, open_store
from prefect_queue.tasks.artifacts import MAX_ROWS, Link, publish_summary, table, text
from prefect_queue.tasks.dispatch_event import announce_dispatch
from prefect_queue.tasks.parameters import AS_TEXT, PYTHON_ONLY

MOST_TASK_RUNS = 200
"""A server drops task runs that come by the thousand, so longer sheets are added in bulk."""

_ROWS_PER_BULK_TASK = 50_000


@ready_made("dispatch to {queue_name}")
def dispatch_spreadsheet(
    file: Annotated[Any, SkipValidation, AS_TEXT],
    queue_name: str,
    options: ReadOptions | None = None,
    *,
    reference: str | Literal[False] | None = None,
    fields: list[str] | dict[str, str] | None = None,
    transform: Annotated[Transform | None, SkipValidation, PYTHON_ONLY] = None,
    update_waiting: bool = False,
    files_root: Annotated[Any, SkipValidation, AS_TEXT] = None,
    store: StoreParameter = None,
) -> DispatchSummary:
    """Checks every row of a spreadsheet, then adds those that the queue does not have yet.

    Args:
        file: The path of a workbook or CSV file, or a DataFrame.
        queue_name: The queue, which must exist.
        options: How to read the file. By default, as the queue remembers.
        reference: The column that identifies a row, a template such as "{numero}-{linea}", or False for none.
        fields: The content's fields, such as ["monto=Importe:number"]. By default, every column.
        transform: A function from a row's content to the content to queue, or to None to leave it out.
        update_waiting: Apply changed content to items that nobody has taken or edited.
        files_root: The folder that holds the files to attach. By default, the spreadsheet's own.
        store: The name of a Queue Connection block. By default, PREFECT_QUEUE_URL.

    Example:
        ```python
        dispatch_spreadsheet("facturas.xlsx", "facturas", reference="numero")
        ```
    """
    opened = open_store(store)
    tie_run_to(queue_name)
    options = with_shortcuts(options, reference=reference, fields=fields)
    try:
        adding = how_to_add(opened, queue_name, transform, update_waiting)
        summary = dispatch(opened, file, queue_name, options, files_root=files_root, **adding)
    except QueueError as error:
        refusal = error
    except Exception as error:
        if transform or not opened.get_queue(queue_name).settings.sensitive:
            raise
        refusal = QueueError(  # As from a model's validator, whose row this process has not noted.
            f"Reading the file raised {type(error).__name__}, whose text may quote a sensitive value. "
            "To see it, dispatch the file from the command line."
        )
    else:
        report(summary)
        return summary
    if isinstance(refusal, BadRows):
        headline = "Nothing was added, because some rows are bad."
        publish_summary("dispatch", queue_name, headline, *_fault_section(refusal.faults))
    # Prefect logs an error with its causes, which may quote cells.
    refusal.__cause__ = refusal.__context__ = None
    raise refusal


def with_shortcuts(options: ReadOptions | None, **shortcuts: Any) -> ReadOptions:
    given = {name: value for name, value in shortcuts.items() if value is not None}
    return dataclasses.replace(options or ReadOptions(), **given)


def how_to_add(
    store: Store, queue_name: str, transform: Transform | None, update_waiting: bool
) -> dict[str, Any]:
    """The arguments that make a dispatch add its rows through task runs, and keep secrets from Prefect."""

    def add(items: list[NewItem], batch: int) -> AddResult:
        add_all = _map_rows if len(items) <= MOST_TASK_RUNS else _add_in_bulk
        return add_all(store, queue_name, items, batch=batch, update_waiting=update_waiting)

    return {
        "add": add,
        "transform": _with_redaction(transform, store, queue_name),
        "update_waiting": update_waiting,
    }


def _with_redaction(transform: Transform | None, store: Store, queue_name: str) -> Transform | None:
    """Our own messages quote no cell, but a transform may log a row, or quote it in an error."""
    if not (transform and (sensitive := store.get_queue(queue_name).settings.sensitive)):
        return transform
    ensure_redaction()

    def note_and_transform(content: dict[str, Any]) -> Any:
        seen.add(sensitive, content)
        return transform(content)

    return note_and_transform


def _map_rows(store: Store, queue_name: str, items: list[NewItem], **options: Any) -> AddResult:
    rows = {
        "specific_content": [decode(row.specific_content) for row in items],
        "reference": [row.reference for row in items],
        "priority": [row.priority for row in items],
        "defer_until": [_moment(row.defer_until) for row in items],
        "deadline": [_moment(row.deadline) for row in items],
    }
    names = ("source_row", "source_sheet", "source_rows", "files")
    more = {name: [getattr(row, name) for row in items] for name in names} | options
    # `add_queue_item.map`, on one thread whatever the calling flow's runner, so that the rows keep their order.
    with ThreadPoolTaskRunner[QueueItem](max_workers=1) as runner:
        futures = runner.map(
            add_queue_item, {"queue_name": queue_name, "store": store, **rows, "options": more}
        )
        added = cast(list[QueueItem], futures.result())
    result = AddResult()
    for item in added:
        changes = [ContentChange(item.label, list(item.changed_fields), item.updated)] if item.changed else []
        result.include(AddResult(not item.existed, item.existed, item.changed, item.updated, changes))
    return result


def _moment(when: When | None) -> Moment | None:
    return timedelta(seconds=when) if isinstance(when, int | float) else when


def _add_in_bulk(store: Store, queue_name: str, items: list[NewItem], **options: Any) -> AddResult:
    result = AddResult()
    for start in range(0, len(items), _ROWS_PER_BULK_TASK):
        part: Any = quote(items[start : start + _ROWS_PER_BULK_TASK])
        add_part = add_queue_items.with_options(
            task_run_name=f"items {start + 1:,} to {start + len(part.value):,}"
        )
        result.include(add_part(queue_name, part, store=store, **options))
    return result


def report(summary: DispatchSummary) -> None:
    logger = run_logger()
    logger.info("%s: %s", summary.file, summary)
    for note in summary.notes[:MAX_ROWS]:
        logger.info("%s", note)
    if summary.added or summary.updated:
        with at_best_effort("announce the added items"):
            announce_dispatch(summary)
    numbers = [summary.added, summary.existing, summary.changed, summary.updated, summary.skipped]
    sections = [
        table(["Added", "Already there", "Changed", "Updated", "Bad rows"], [[f"{n:,}" for n in numbers]])
    ]
    if summary.changes:
        if summary.changed > summary.updated:
            logger.warning(
                "%d rows differ from their items, which were kept", summary.changed - summary.updated
            )
        rows = [
            (
                Link(change.reference, item_url(summary.queue_name, change.reference)),
                ", ".join(change.fields),
                "updated" if change.updated else "kept as it was",
            )
            for change in summary.changes[:MAX_ROWS]
        ]
        sections += [
            "### Changed rows",
            table(["Reference", "Fields that differ", "Item"], rows, summary.changed),
        ]
    sections += _fault_section(summary.faults)
    if summary.notes:
        sections += ["### Notes", "\n".join(f"- {text(note)}" for note in summary.notes[:MAX_ROWS])]
    publish_summary(
        "dispatch", summary.queue_name, f"{summary.file}: {summary}", *sections, batch=summary.batch_id
    )


def _fault_section(faults: list[Fault]) -> list[str]:
    rows = [
        (fault.sheet or "", fault.cell, fault.column or "", fault.reference or "", fault.problem)
        for fault in faults[:MAX_ROWS]
    ]
    headers = ["Sheet", "Cell", "Column", "Reference", "Problem"]
    return ["### Bad rows", table(headers, rows, len(faults))] if faults else []
