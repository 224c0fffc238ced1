"""A table as the first release saw it in .xls, .xlsb and .ods, where F-0017 was 17."""

from collections.abc import Iterator
from dataclasses import replace

from prefect_queue.core.items import Batch, is_of_first_release
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.grid import Padded
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.recognition.earlier_ways import earlier_ways
from prefect_queue.spreadsheets.remembered import Recall
from prefect_queue.spreadsheets.table import Table


def without_padding(table: Table) -> Table | None:
    """None if it has no padded number."""
    if not any(Padded in map(type, column.cells) for column in table.columns):
        return None
    columns = [
        replace(column, cells=[cell.number if type(cell) is Padded else cell for cell in column.cells])
        for column in table.columns
    ]
    return replace(table, columns=columns)


def rows_under_other_bare_references(
    store: Store, queue_name: str, found: Recall, reading: Reading, batches: list[Batch]
) -> Iterator[tuple[int, str]]:
    """That release had no lines, so the rows of today's F-0017 may be its items 17-1 and 17-2."""
    table, old = found.table, list(filter(is_of_first_release, batches))
    if (bare := without_padding(table)) is None:
        return
    later = {batch.id for batch in batches if not is_of_first_release(batch)}
    labels = {}
    for way in earlier_ways(found, old, []):
        if way.is_guess or not ((before := way.read(bare)) and (now := way.read(table))):
            continue
        pairs = enumerate(zip(before.references, now.references, strict=True))
        lost = {index: then for index, (then, today) in pairs if isinstance(then, str) and then != today}
        items = store.find_items(queue_name, lost.values())
        for index, reference in lost.items():
            if (stored := items.get(reference)) and stored.batch not in later:
                labels[table.sheet_of(index) if table.parts else None, table.rows[index]] = stored.label
    if not labels:
        return
    known = store.find_references(queue_name, [str(item.reference) for item in reading.items])
    for position, item in enumerate(reading.items):
        places = [(item.source_sheet, row) for row in reading.origin(position).rows]
        label = next((labels[place] for place in places if place in labels), None)
        if label and item.reference not in known:
            yield position, f"may be in the queue already, as {label}"
