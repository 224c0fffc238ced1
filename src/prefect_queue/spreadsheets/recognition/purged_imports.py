"""Finds new rows that may be an imported item of which a purge has left only the reference, such as acme_F-1."""

import re
from collections.abc import Iterator

from prefect_queue.core.content import decode
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.recognition.respelled_rows import unpadded

_PART = re.compile(r"[^\W_]+")

Parts = tuple[str, ...]


def rows_of_purged_imports(store: Store, queue_name: str, reading: Reading) -> Iterator[tuple[int, str]]:
    """The position of each row whose number starts or ends such a reference, or is made of it and more."""
    labels = {label for page in store.iter_dispatched(queue_name, imported=True) for label in page.labels}
    if not (labels and store.list_items(queue_name, purged=True, limit=1)):
        return
    own = {str(item.reference): position for position, item in enumerate(reading.items)}
    known = store.find_references(queue_name, own)
    fresh = [position for reference, position in own.items() if reference not in known]
    if not fresh:
        return
    for page in store.iter_dispatched(queue_name, with_contents=True, imported=True):
        labels.difference_update(page.labels)
    whole = {_parts(label): label for label in labels - own.keys()}
    by_end = {end: label for parts, label in whole.items() for end in _ends(parts)}
    is_joined = len(reading.settled.reference_columns()) > 1
    for position in fresh:
        parts = _parts(_number_of(reading, position))
        twins = [by_end.get(parts), *(map(whole.get, _ends(parts)) if is_joined else ())]
        if twin := next(filter(None, twins), None):
            yield position, f"may be in the queue already, as {twin}, and would run again"


def _number_of(reading: Reading, position: int) -> str:
    """Its reference, or without one, its value in the column that is likeliest to be a number."""
    item = reading.items[position]
    if reading.has_reference:
        return str(item.reference)
    fields = (
        field for field, column in reading.field_columns.items() if column in reading.reference_candidates[:1]
    )
    return str(decode(item.specific_content).get(next(fields, None), ""))


def _parts(reference: str) -> Parts:
    return tuple(_PART.findall(unpadded(reference)))


def _ends(parts: Parts) -> Iterator[Parts]:
    for count in range(1, len(parts) + 1):
        yield from (parts[:count], parts[-count:])
