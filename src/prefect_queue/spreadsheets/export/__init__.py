"""Writes items and their outcomes to a file."""

import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from prefect_queue.core.audit import AuditEntry
from prefect_queue.core.filters import Filters, to_selection
from prefect_queue.core.items import Batch, QueueItem
from prefect_queue.core.limits import MAX_PAGE
from prefect_queue.core.messages import Mention
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.export.annotated import write_annotated
from prefect_queue.spreadsheets.export.differences import Comparison
from prefect_queue.spreadsheets.export.own_batch import dispatched_name, read_as_dispatched
from prefect_queue.spreadsheets.export.records import local_time, spooled
from prefect_queue.spreadsheets.export.report import write_report
from prefect_queue.spreadsheets.export.row_results import RowResults
from prefect_queue.spreadsheets.export.summary import summary_lines
from prefect_queue.spreadsheets.export.text_files import write_csv, write_jsonl
from prefect_queue.spreadsheets.export.xlsx.new_workbook import new_workbook
from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.item_builder import Transform
from prefect_queue.spreadsheets.names import squeezed
from prefect_queue.spreadsheets.options import ReadOptions
from prefect_queue.spreadsheets.result_names import NOT_QUEUED

_MOST_LOOKED_UP = 500
"""Past this many rows, reading the whole queue is quicker than asking for each."""


def export_items(
    store: Store,
    queue_name: str,
    path: str | os.PathLike[str],
    *,
    source: str | os.PathLike[str] | None = None,
    options: ReadOptions | None = None,
    transform: Transform | None = None,
    by: str | None = None,
    on_progress: Callable[[int], None] | None = None,
    unmasked: Store | None = None,
    **selection: Any,
) -> int:
    """Write the selected items as .xlsx, .csv or .jsonl, by the path's extension. Returns their number.

    With `source`, write a copy of that file with each row's result beside it. It is read as its batch was,
    but for what `options` says. `batch=` then names that batch, and selects nothing. Give the `transform`
    that it was dispatched with, so that rows can be compared with their items. A row whose item has masked
    values is `unchecked`, unless the store `unmasked` shows them. They are then compared, and never written.

    `by` is a field, such as the supplier, for whose values a new workbook's summary counts the outcomes.

    Example:
        export_items(connect(), "facturas", "failed.xlsx", status="failed")
    """
    suffixes = (".xlsx", ".xlsm", ".csv") if source else (".xlsx", ".csv", ".jsonl")
    target = _target(path, *suffixes)
    suffix = target.suffix.lower()
    if by is not None and (source or suffix != ".xlsx"):
        raise SpreadsheetError.saying(Mention("by"), " is for the summary sheet, which only a new .xlsx has.")
    batches = store.list_batches(queue_name, limit=MAX_PAGE)
    _refuse_to_replace_a_source(target, source, batches)
    count = 0

    def items(**filters: Any) -> Iterator[QueueItem]:
        nonlocal count
        for item in store.iter_items(queue_name, **filters):
            count += 1
            if on_progress and count % 1000 == 0:
                on_progress(count)
            yield item

    with _replacing(target) as draft:
        if source:
            original = Path(source).expanduser()
            with _unchanged(original):
                batch = to_selection(selection).batch
                readings = read_as_dispatched(store, queue_name, original, batches, options, batch)
                if suffix == ".csv":  # It has room for the rows of one dispatch.
                    readings = [replace(readings[0], passed_over=frozenset())]
                filters = {name: value for name, value in selection.items() if name != "batch"}
                is_filtered = not to_selection(filters).is_everything()
                repeats = {each.id for each in batches if each.is_repeat}
                selected = None
                if repeats and is_filtered:
                    # A row whose item the filters leave out must not get an earlier one that they let through.
                    selected, filters = {item.id for item in store.iter_items(queue_name, **filters)}, {}
                found = RowResults(Comparison(store, queue_name, unmasked), readings, transform, selected)
                file = dispatched_name(original, batches, batch)
                _match(found, items, file, batch, repeats, filters)
                found.mark_other_periods(batches, file, batch)
                store.record_access(queue_name, "export", len(found.matched))
                absent = None if is_filtered else NOT_QUEUED
                write_annotated(draft, original, list(found.results(absent)))
            return len(found.matched)
        if suffix == ".jsonl":
            store.record_access(queue_name, "export", store.count_items(queue_name, **selection))
            write_jsonl(draft, items(**selection))
        else:
            with spooled(items(**selection)) as records:
                store.record_access(queue_name, "export", count)
                if suffix == ".csv":
                    write_csv(draft, records.header, records.pages())
                else:
                    summary = summary_lines(store, queue_name, records, batches, selection, by)
                    write_report(draft, records, summary, _decimal_fields(batches))
    return count


def export_audit_log(entries: Sequence[AuditEntry], path: str | os.PathLike[str]) -> None:
    """Write entries of the audit log as .xlsx or .csv, by the path's extension. Times are local."""
    target = _target(path, ".xlsx", ".csv")
    header = ["id", "time", "actor", "action", "queue", "detail"]
    rows = [
        (entry.id, local_time(entry.at), entry.actor, entry.action.value, entry.queue_name, entry.summary)
        for entry in entries
    ]
    pages = [list(map(list, zip(*rows, strict=True)))] if rows else []
    with _replacing(target) as draft:
        if target.suffix.lower() == ".csv":
            write_csv(draft, header, pages)
        else:
            with new_workbook(draft) as book:
                book.add_table("Audit log", header, pages, len(rows), {})


def _target(path: str | os.PathLike[str], *suffixes: str) -> Path:
    target = Path(path).expanduser()
    if target.suffix.lower() not in suffixes:
        raise SpreadsheetError(
            f"The name {target.name!r} must end in {', '.join(suffixes[:-1])} or {suffixes[-1]}."
        )
    return target


def _match(
    found: RowResults,
    items: Callable[..., Iterator[QueueItem]],
    file: str,
    batch: int | None,
    repeats: set[int],
    filters: Filters,
) -> None:
    """A batch holds only the items that it added. The rows that it knew already have theirs in others.

    Of the `repeats`, which are the batches with `again`, those after it are other periods'.
    """
    later = {each for each in repeats if batch is not None and each > batch}
    if batch is not None:
        found.include(items(batch=batch, **filters), file)
        # A row's reference finds only its first item, and none that a repeat made.
        can_look_up = repeats == later and filters.get("reference") is None
        if can_look_up and len(rest := found.unmatched) <= _MOST_LOOKED_UP:
            found.include((item for each in rest for item in items(**{**filters, "reference": each})), file)
            return
    found.include((item for item in items(**filters) if item.batch not in later), file)


@contextmanager
def _unchanged(source: Path) -> Iterator[None]:
    """The source is read twice. Saved in between, its rows would get each other's results."""

    def version() -> tuple[int, int] | None:
        return (source.stat().st_mtime_ns, source.stat().st_size) if source.is_file() else None

    before = version()
    yield
    if version() != before:
        raise SpreadsheetError(f"{source.name} was changed during the export. Export again.")


def _refuse_to_replace_a_source(
    target: Path, source: str | os.PathLike[str] | None, batches: list[Batch]
) -> None:
    if not target.exists():
        return
    original = Path(source).expanduser() if source else None
    # A batch knows only its file's name, so that name is spared in any folder, unless the source is known.
    dispatched = {batch.file for batch in batches}
    if original:
        dispatched.discard(original.name)
    if target.name in dispatched or (original and original.exists() and target.samefile(original)):
        raise SpreadsheetError(f"{target.name} is a file that the items come from. Export to another name.")


def _decimal_fields(batches: list[Batch]) -> set[str]:
    """The fields that hold exact numbers as text, by their squeezed names."""
    names = set()
    for batch in batches:
        options = ReadOptions(fields=batch.options.get("fields", []), types=batch.options.get("types", []))
        typed = {squeezed(name) for name, kind in options.parsed_types().items() if kind == "decimal"}
        fields = options.parsed_fields()
        names |= typed | {
            squeezed(f.name) for f in fields if f.type == "decimal" or squeezed(f.column) in typed
        }
    return names


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    """A draft that takes the target's place when it is complete, so that a failure leaves no half file."""
    draft = target.with_name(f".{secrets.token_hex(6)}{target.suffix.lower()}")
    try:
        draft.touch()
        if target.is_file():
            draft.chmod(target.stat().st_mode)
        yield draft
        draft.replace(target)
    except OSError as error:
        hint = " If it is open in Excel, close it." if isinstance(error, PermissionError) else ""
        raise SpreadsheetError(f"{target} cannot be written: {error.strerror}.{hint}") from None
    finally:
        if draft.exists():
            draft.chmod(0o600)  # Windows deletes no read-only file.
            draft.unlink()
