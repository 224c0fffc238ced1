"""Finds rows that came into the queue under another reference, by an import, by hand or before an export."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from prefect_queue.core.content import decode
from prefect_queue.core.items import Event, QueueItem
from prefect_queue.core.limits import MAX_PAGE
from prefect_queue.core.messages import Mention, Message
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.names import fold, spelled_as
from prefect_queue.spreadsheets.options import ReadOptions
from prefect_queue.spreadsheets.orchestrator import as_day
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.recognition.plain_values import PlainValues
from prefect_queue.spreadsheets.recognition.renamed_rows import fresh_rows
from prefect_queue.spreadsheets.recognition.respelled_rows import unformatted
from prefect_queue.spreadsheets.references import from_columns
from prefect_queue.spreadsheets.remembered import Recall
from prefect_queue.spreadsheets.set_aside import values_of
from prefect_queue.spreadsheets.values.cells import as_text

_FIRST_ITEMS = 100
_DOUBT = "may be in the queue already, as {}, and would run again"


def refuse_imported_rows(store: Store, queue_name: str, found: Recall, reading: Reading) -> None:
    """An import leaves no batch to say how its references were made, so the items themselves must show it."""
    if not reading.has_reference:
        _refuse_references_in_cells(store, queue_name, found, reading)
        reading.ask(_with_like_values(store, queue_name, reading), found.options)
    elif found.options.reference and not found.options.has_period():
        reading.ask(_named_otherwise(store, queue_name, found.options, reading), found.options)


def _refuse_references_in_cells(store: Store, queue_name: str, found: Recall, reading: Reading) -> None:
    """Tries columns as references: any for an imported item, and else that of an export."""
    has_imports = bool(_first_imports(store, queue_name))
    columns = [column for column in found.table.columns if has_imports or fold(column.name) == "reference"]
    fresh = fresh_rows(store, queue_name, found.table, reading) if columns else {}
    for column in columns:
        texts = {index: as_text(cell) for index in fresh if (cell := column.cells[index]) is not None}
        known = store.find_items(queue_name, {text for text in texts.values() if type(text) is str})
        for index, text in texts.items():
            item = known.get(str(text))
            if item and (column.name in reading.reference_candidates or not str(text).isdigit()):
                raise SpreadsheetError(
                    Message(
                        f"Row {found.table.rows[index]} of {reading.file} seems to be in the queue as "
                        f"{item.label}. Without a reference it would run again, so nothing was added. Give ",
                        Mention("reference", column.name),
                        ".",
                    ),
                    "reference",
                )


def _named_otherwise(
    store: Store, queue_name: str, options: ReadOptions, reading: Reading
) -> Iterator[tuple[int, str]]:
    """Each new row whose reference an imported item's fields would make, and what to ask about it."""

    is_needed = _has_other_references(store, queue_name, options)
    fresh = _fresh(store, queue_name, reading) if is_needed else {}
    rows = defaultdict(list)
    for reference, position in fresh.items():
        rows[unformatted(reference, options)].append(position)  # The other system may have 49 for 0049.
    for label, content in _without_a_row(store, queue_name) if rows else ():
        reference = unformatted(_reference_from(label, content, options), options)
        yield from ((position, _DOUBT.format(label)) for position in rows.pop(reference, ()))


def _has_other_references(store: Store, queue_name: str, options: ReadOptions) -> bool:
    """Only then is every item read. A queue that a program fills is spared that."""
    for item in reversed(_first_imports(store, queue_name)):  # A program's trials come first.
        if _reference_from(item.label, values_of(item.specific_content), options) not in ("", item.reference):
            return any(entry.event == Event.IMPORTED for entry in store.get_history(item))
    return False


def _with_like_values(store: Store, queue_name: str, reading: Reading) -> Iterator[tuple[int, str]]:
    """Each new row with the values of an item that was imported, typed or added by a program."""
    from_files = sum(batch.added for batch in store.list_batches(queue_name, limit=MAX_PAGE) if batch.file)
    fresh = _fresh(store, queue_name, reading) if store.count_items(queue_name) > from_files else {}
    own, plain = set(map(fold, reading.field_columns)), PlainValues(reading.items)

    def values(fields: dict[str, Any], names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(plain(fields.get(name), name) for name in names)

    @cache
    def rows_by(names: tuple[str, ...]) -> dict[tuple[str, ...], list[int]]:
        rows = defaultdict(list)
        for position in fresh.values():
            fields = _by_column(decode(reading.items[position].specific_content), own)
            rows[values(fields, names)].append(position)
        return rows

    in_file = {item.reference for item in reading.items}
    for label, content in _without_a_row(store, queue_name) if fresh else ():
        fields = _by_column(content, own)
        names = tuple(sorted(own.intersection(fields)))
        if 2 * len(names) > len(own) and label not in in_file:  # Otherwise it is another row of this file.
            positions = rows_by(names).pop(values(fields, names), ())
            yield from ((position, _DOUBT.format(label)) for position in positions)


def _fresh(store: Store, queue_name: str, reading: Reading) -> dict[str, int]:
    """The positions of the items that the queue lacks, by reference."""
    positions = {str(item.reference): position for position, item in enumerate(reading.items)}
    known = store.find_references(queue_name, positions)
    return {reference: position for reference, position in positions.items() if reference not in known}


def _without_a_row(store: Store, queue_name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The label and content of each item that no dispatch added."""
    for page in store.iter_dispatched(queue_name, with_contents=True):
        items = zip(page.labels, page.source_rows, page.contents, strict=True)
        yield from ((label, values_of(content)) for label, row, content in items if row is None)


def _reference_from(label: str, content: dict[str, Any], options: ReadOptions) -> str:
    """Empty if the item lacks one of its fields. An import keeps the column Reference only as the label."""
    fields = {"reference": label} | _by_column(content, options.reference_columns())
    values = [fields.get(fold(name)) for name in options.reference_columns()]
    if None in values:
        return ""
    parts = [[as_day(value) if type(value) is str else as_text(value)] for value in values]
    [reference] = from_columns(str(options.reference), parts)
    return reference if type(reference) is str else ""


def _by_column(content: dict[str, Any], columns: Iterable[str]) -> dict[str, Any]:
    """Under folded names. UiPath's fields are arguments, so the column Invoice No. is InvoiceNo there."""
    folded = {fold(name): value for name, value in content.items()}
    return spelled_as(folded, dict.fromkeys(map(fold, columns)).keys())


def _first_imports(store: Store, queue_name: str) -> list[QueueItem]:
    """Moving in comes before a queue's other work, or after a few trials."""
    first = store.list_items(queue_name, limit=_FIRST_ITEMS)
    return [item for item in first if item.reference and not item.source_file]
