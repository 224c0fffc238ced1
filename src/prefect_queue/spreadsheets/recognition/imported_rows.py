"""Finds rows that came into the queue under another reference, by an import, by hand or before an export."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from prefect_queue.core.content import decode
from prefect_queue.core.limits import MAX_PAGE
from prefect_queue.core.messages import Mention, Message
from prefect_queue.core.set_aside import values_of
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.options import ReadOptions
from prefect_queue.spreadsheets.orchestrator import as_day
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.recognition.like_values import LikeValues, by_column, date_readings
from prefect_queue.spreadsheets.recognition.purged_imports import rows_of_purged_imports
from prefect_queue.spreadsheets.recognition.renamed_rows import fresh_rows
from prefect_queue.spreadsheets.recognition.respelled_rows import unformatted
from prefect_queue.spreadsheets.references import from_columns
from prefect_queue.spreadsheets.remembered import Recall
from prefect_queue.spreadsheets.values.cells import as_text

_FIRST_ITEMS = 100
_DOUBT = "may be in the queue already, as {}, and would run again"


def refuse_imported_rows(store: Store, queue_name: str, found: Recall, reading: Reading) -> None:
    """An import does not say how its references were made, so the items themselves must show it."""
    if not reading.has_reference:
        _refuse_references_in_cells(store, queue_name, found, reading)
        reading.ask(_without_a_reference(store, queue_name, reading), found.options)
    elif found.options.reference and not found.options.has_period():
        reading.ask(_named_otherwise(store, queue_name, found.options, reading), found.options)
    if not found.options.has_period():
        reading.ask(rows_of_purged_imports(store, queue_name, reading), found.options)


def _refuse_references_in_cells(store: Store, queue_name: str, found: Recall, reading: Reading) -> None:
    """Tries columns as references: any for an imported item, and else that of an export."""
    has_imports = _has_imports(store, queue_name) or _begins_without_a_file(store, queue_name)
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
    """Each new row that an imported item's fields show to be that item, and what to ask about it."""
    fresh = _fresh(store, queue_name, reading) if _has_imports(store, queue_name) else {}
    rows, alike = defaultdict(list), LikeValues(reading, fresh)
    for reference, position in fresh.items():
        # A reference keeps a date as it is written, where it is the whole or a workbook's text.
        fields = _key_fields(reference, decode(reading.items[position].specific_content), options)
        is_dated = None not in fields.values() and len(date_readings(fields)) > 1
        redated = _references(fields, options, reading.settled.date_order) if is_dated else ()
        # The other system may have 49 for 0049.
        for key in {unformatted(one, options) for one in (reference, *redated)}:
            rows[key].append(position)
    asked = set[int]()
    for label, content in _without_a_row(store, queue_name, imported=True) if fresh else ():
        fields = _key_fields(label, content, options)
        if None in fields.values():
            named = by_column(content, fields)  # An export gives a missing field back as null.
            positions = alike.take(
                label, {n: v for n, v in named.items() if v is not None or n not in fields}
            )
        else:
            # One that has the reference that its fields make is left to the search for other spellings.
            others = _references(fields, options) - {label}
            positions = [position for one in others for position in rows.pop(unformatted(one, options), ())]
        yield from ((position, _DOUBT.format(label)) for position in sorted(set(positions) - asked))
        asked.update(positions)


def _without_a_reference(store: Store, queue_name: str, reading: Reading) -> Iterator[tuple[int, str]]:
    """Each new row with the values of an item that was imported, typed or added by a program."""
    from_files = sum(batch.added for batch in store.list_batches(queue_name, limit=MAX_PAGE) if batch.file)
    fresh = _fresh(store, queue_name, reading) if store.count_items(queue_name) > from_files else {}
    alike = LikeValues(reading, fresh)
    for label, content in _without_a_row(store, queue_name) if fresh else ():
        yield from ((position, _DOUBT.format(label)) for position in alike.take(label, content))


def _fresh(store: Store, queue_name: str, reading: Reading) -> dict[str, int]:
    """The positions of the items that the queue lacks, by reference."""
    positions = {str(item.reference): position for position, item in enumerate(reading.items)}
    known = store.find_references(queue_name, positions)
    return {reference: position for reference, position in positions.items() if reference not in known}


def _without_a_row(
    store: Store, queue_name: str, *, imported: bool = False
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The label and content of each item that no dispatch added."""
    for page in store.iter_dispatched(queue_name, with_contents=True, imported=imported):
        items = zip(page.labels, page.source_rows, page.contents, strict=True)
        yield from ((label, values_of(content)) for label, row, content in items if row is None)


def _key_fields(label: str, content: dict[str, Any], options: ReadOptions) -> dict[str, Any]:
    """Those that make the reference, or None for each that is lacking. An import keeps Reference as the label."""
    columns = options.reference_columns()
    fields = {"reference": label} | by_column(content, columns)
    return {name: fields.get(name) for name in map(fold, columns)}


def _references(fields: dict[str, Any], options: ReadOptions, order: str | None = None) -> set[str]:
    """Those that a dispatch could make of these fields."""
    ways, names = date_readings(fields, order), map(fold, options.reference_columns())
    parts = [[as_day(v) if type(v := way[name]) is str else as_text(v) for way in ways] for name in names]
    return {one for one in from_columns(str(options.reference), parts) if type(one) is str}


def _has_imports(store: Store, queue_name: str) -> bool:
    return bool(next(store.iter_dispatched(queue_name, imported=True)).labels)


def _begins_without_a_file(store: Store, queue_name: str) -> bool:
    """Items that were typed in, or added by a program, mostly come before a queue's first file."""
    first = store.list_items(queue_name, limit=_FIRST_ITEMS)
    return any(item.reference and not item.source_file for item in first)
