"""Lists of items and of batches."""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

import click
from msgspec.structs import asdict
from rich.cells import cell_len
from rich.text import Text

from prefect_queue.cli import output
from prefect_queue.cli.options import json_option, number_option, with_selection, with_store_to_read
from prefect_queue.cli.targets import references_argument
from prefect_queue.core.filters import Filters
from prefect_queue.core.items import Batch, Priority, QueueItem, Status
from prefect_queue.core.limits import MAX_PAGE
from prefect_queue.facade import Store

_PAGE = 1000
_WIDEST_REFERENCE = 36
"""A longer one is still shown whole, and pushes its own row along."""


@click.command()
@click.argument("name")
@references_argument
@with_selection
@click.option("--limit", type=click.IntRange(min=0), metavar="N", help="Stop after this many.")
@click.option("--newest-first", is_flag=True, help="Reverse the order of adding.")
@click.option("--count", is_flag=True, help="Print only how many there are.")
@json_option
@with_store_to_read
def items(
    store: Store,
    name: str,
    references: tuple[str, ...],
    filters: Filters,
    limit: int | None,
    newest_first: bool,
    count: bool,
    as_json: bool,
) -> None:
    """List or search a queue's items."""
    if references:
        filters["ids"] = [store.find_item(name, reference).id for reference in references]
    if count:
        number = store.count_items(name, **filters)
        return output.json_line({"count": number}) if as_json else output.say(number)
    found = store.iter_items(name, page_size=min(limit or _PAGE, _PAGE), newest_first=newest_first, **filters)
    found = islice(found, None if limit is None else min(limit, sys.maxsize))
    if as_json:
        for item in found:
            output.json_line(item_record(item))
    elif not _print_rows(found):
        output.note("No item matches." if filters or limit == 0 else f"{name} has no items.")


@click.command()
@click.argument("name")
@click.argument("number", type=click.IntRange(1, 2**31 - 1), required=False)
@number_option("--limit", 100, 1, MAX_PAGE, "At most this many.")
@json_option
@with_store_to_read
def batches(store: Store, name: str, number: int | None, limit: int, as_json: bool) -> None:
    """List the files that were dispatched, newest first.

    With a batch's NUMBER, show that one, with the rows that it left out and those that it found changed.
    """
    found = [store.get_batch(name, number)] if number else store.list_batches(name, limit=limit)
    if as_json:
        for batch in found:
            output.json_line(batch)
    elif found:
        rows = [
            (
                batch.id,
                output.time_text(batch.created_at),
                f"{batch.added:,}",
                f"{batch.existing:,}" + (f" ({batch.changed:,} changed)" if batch.changed else ""),
                _batch_state(batch),
                ", ".join(filter(None, [batch.file and output.file_name(batch.file), batch.sheet])),
            )
            for batch in found
        ]
        headers = ["Batch", "Dispatched", "Added", "Known", "State", "File"]
        output.print_table(headers, rows, right={"Batch", "Added", "Known"})
        _show_rows(found[0])
    else:
        output.note(f"No file has been dispatched to {name}.")


def _batch_state(batch: Batch) -> str:
    if batch.finished:
        return "finished"
    return "open" if "sealed" in batch.milestones else "partial"


def _show_rows(batch: Batch) -> None:
    left_out = [
        (rows.sheet, rows.first if rows.first == rows.last else f"{rows.first}-{rows.last}", rows.why)
        for rows in batch.left_out
    ]
    changes = [
        (change.reference, ", ".join(change.fields), "updated" if change.updated else "kept as it was")
        for change in batch.changes
    ]
    for headers, lines in (
        (["Sheet", "Rows left out", "Why"], left_out),
        (["Changed", "Fields that differ", "Item"], changes),
    ):
        if lines:
            output.say()
            output.print_table(headers, lines)
    if changes and batch.changed > len(changes):
        output.note(f"The other {batch.changed - len(changes):,} changed rows were not recorded.")


def item_record(item: QueueItem) -> dict[str, Any]:
    """Every field, null or not, but the lock token."""
    record = asdict(item)
    del record["lock_token"]
    return record


def _print_rows(found: Iterator[QueueItem]) -> bool:
    """A table that starts at once and keeps no more than a page, whose first page sets the widths."""
    console, width = output.console(), 0
    while page := [
        (output.one_line(item.label, limit=300).plain, *_facts(item)) for item in islice(found, _PAGE)
    ]:
        if not width:
            width = min(max(len("Reference"), *(cell_len(row[0]) for row in page)), _WIDEST_REFERENCE)
            console.print(f"{'Reference':{width}}  {'Status':11}  Attempts  Detail", style="bold")
        for label, status, attempts, detail in page:
            start = label + " " * (width - cell_len(label)) + "  "
            if not console.is_terminal:  # rich would take most of a long listing's time.
                sys.stdout.write(f"{start}{status:11}  {attempts:8}  {detail}\n")
                continue
            line = Text.assemble(
                start, (f"{status:11}", output.STATUS_STYLES.get(status, "")), f"  {attempts:8}  "
            )
            rest, room = Text(detail), max(console.width - line.cell_len, 10)
            if rest.cell_len > room:
                rest.truncate(room - 3)
                rest.append("...")
            console.print(line + rest, soft_wrap=True)
    return bool(width)


def _facts(item: QueueItem) -> tuple[Status, int, str]:
    """The detail is whatever matters most in the item's present state."""
    parts = []
    if item.purged:
        parts.append("(purged)")
    elif item.status is Status.IN_PROGRESS:
        parts.append(f"since {output.time_text(item.started_at)}")
    elif item.status is Status.SUCCESSFUL:
        parts.append(output.value_text(item.output) if item.output is not None else "")
    elif item.status is Status.IN_REVIEW:
        parts += [str(item.review_reason), output.value_text(item.specific_content)]
    else:
        if item.status is Status.NEW and item.approval:
            parts.append(f"approved by {item.approval.by}")
        if item.status is Status.NEW and item.priority is not Priority.NORMAL:
            parts.append(f"{item.priority} priority")
        if item.status is Status.NEW and item.defer_until:
            parts.append(f"due {output.time_text(item.defer_until)}")
        parts.append(
            str(item.exception["message"]) if item.exception else output.value_text(item.specific_content)
        )
    files = [output.counted(len(item.files), "file")] if item.files else []
    return item.status, item.attempts, output.one_line("; ".join(filter(None, files + parts))).plain
