"""In which fields a row is not what its item holds."""

from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal, InvalidOperation
from itertools import islice
from typing import Any

from prefect_queue.core.content import encode
from prefect_queue.core.items import Event, QueueItem
from prefect_queue.core.messages import counted
from prefect_queue.core.sensitive import MASK
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.grid import Broken
from prefect_queue.spreadsheets.names import spelled_as
from prefect_queue.spreadsheets.options import LINES
from prefect_queue.spreadsheets.values.cells import as_text, exact
from prefect_queue.spreadsheets.values.numbers import is_identifier

_READ_AT_ONCE = 500


class Comparison:
    def __init__(self, store: Store, queue_name: str, unmasked: Store | None) -> None:
        """Where `store` masks an item's values, `unmasked` may have them. They are compared and never told."""
        self._store, self._queue_name, self._unmasked = unmasked or store, queue_name, unmasked
        self._is_sensitive = bool(store.get_queue(queue_name).settings.sensitive)
        self._clear: dict[str, QueueItem] = {}
        self._edited: dict[tuple[int | None, tuple[str, ...]], set[str]] = {}

    def reading_ahead(self, items: Iterable[QueueItem]) -> Iterator[QueueItem]:
        """The same items. While one is in hand, so are its unmasked values, if they can be had."""
        rest = iter(items)
        while page := list(islice(rest, _READ_AT_ONCE)):
            if self._unmasked:
                masked = [item.reference for item in page if item.reference and self._has_masks(item)]
                clear = self._unmasked.find_items(self._queue_name, masked).values()
                self._clear = {item.id: item for item in clear if not item.purged}
            yield from page

    def is_partial(self, item: QueueItem) -> bool:
        """Whether masks keep some of its values from being compared."""
        return self._has_masks(self._clear.get(item.id, item))

    def holds(self, item: QueueItem, content: dict[str, Any]) -> bool:
        return self._clear.get(item.id, item).specific_content == content

    def _has_masks(self, item: QueueItem) -> bool:
        return self._is_sensitive and MASK.encode() in encode(item.specific_content)

    def differences(self, row: dict[str, Any], item: QueueItem, known: Collection[str]) -> list[str]:
        """Each field that differs, with the item's value unless that is masked.

        A field that only one side has, as a column of notes or what a transform added, is no difference, unless
        it is `known` to have been one, an operator added or removed it, or its column may have been renamed.
        """
        shown, item = item.specific_content, self._clear.get(item.id, item)
        content = item.specific_content
        if row == content:
            return []
        row = spelled_as(row, content.keys())
        names = [name for name in row if name in content and not self._same(row[name], content[name])]
        if row.keys() != content.keys():
            names += self._one_sided(row, item, known)
        found: list[str] = []
        for name in names:
            if name in content and name not in shown:  # The name itself quotes a sensitive value.
                found.append(f"another value in {MASK}")
            elif shown.get(name) != content.get(name):
                found.append(f"another value in {name}")
            else:
                found += self._described(name, row.get(name), shown.get(name))
        return found

    def _one_sided(self, row: dict[str, Any], item: QueueItem, known: Collection[str]) -> Iterator[str]:
        """The fields that only the row or only the item has, and that count as differences."""
        edited = self._added_or_removed(item)
        spare = {name: cell for name, cell in row.items() if name not in item.specific_content}
        for name, cell in spare.items():
            if cell is not None and (name in known or name in edited):
                yield name
        may_be_renamed = bool(spare) and item.source_file is not None
        cells = list(spare.values())
        missing = [(name, value) for name, value in item.specific_content.items() if name not in row]
        for place, (name, value) in enumerate(missing):
            # Renamed columns keep their order. Any other pairing could hide a debit that became a credit.
            is_lost = may_be_renamed and (place >= len(cells) or not self._same(cells[place], value))
            if is_lost or (name in edited and value not in (None, MASK)):
                yield name

    def _added_or_removed(self, item: QueueItem) -> set[str]:
        """One item's history answers for all those of its batch that have the same fields."""
        fields = item.specific_content.keys()
        key = (item.batch, tuple(fields))
        if key not in self._edited:
            edits = [entry for entry in self._store.get_history(item) if entry.event == Event.EDITED]
            before = edits[0].detail["before"]["specific_content"].keys() if edits else fields
            self._edited[key] = fields ^ before
        return self._edited[key]

    def _described(self, name: str, cell: Any, value: Any) -> Iterator[str]:
        if not (name == LINES and isinstance(cell, list) and isinstance(value, list)):
            yield f"{name} {'blank' if value is None else encode(value).decode()}"
        elif len(cell) != len(value):
            yield counted(len(value), "line")
        else:
            for number, (ours, theirs) in enumerate(zip(cell, value, strict=True), 1):
                is_plain = isinstance(ours, dict) and isinstance(theirs, dict)
                pairs = _pairs(ours, theirs) if is_plain else [("the value", ours, theirs)]
                for field, in_row, in_item in pairs:
                    if not self._same(in_row, in_item):
                        texts = self._described(field, in_row, in_item)
                        yield from (f"{text} on line {number}" for text in texts)

    def _same(self, cell: Any, value: Any) -> bool:
        """Whatever the type: a column of a CSV file can turn from numbers to text by a change in another row."""
        if self._is_sensitive and isinstance(value, str) and MASK in value:
            return True  # No difference can be shown, and `is_partial` says so.
        if isinstance(cell, list) and isinstance(value, list):
            return len(cell) == len(value) and all(map(self._same, cell, value))
        if isinstance(cell, dict) and isinstance(value, dict):
            return all(self._same(ours, theirs) for _, ours, theirs in _pairs(cell, value))
        if isinstance(cell, Broken):
            return cell.text is not None and cell.text == value
        if cell == value or (isinstance(spelled := as_text(cell), str) and spelled == as_text(value)):
            return True
        if isinstance(cell, str) and is_identifier(cell):
            return False  # The item has 49 for the row's 0049.
        number, text = (cell, value) if isinstance(value, str) else (value, cell)
        try:
            return isinstance(text, str) and exact(number) is not None and Decimal(text) == exact(number)
        except InvalidOperation:
            return False


def _pairs(row: dict[str, Any], content: dict[str, Any]) -> list[tuple[str, Any, Any]]:
    row = spelled_as(row, content.keys())
    return [(name, row.get(name), content.get(name)) for name in {**row, **content}]
