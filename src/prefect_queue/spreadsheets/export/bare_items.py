"""Leads a row such as F-0017 to the item that the first release queued for it as 17."""

from contextlib import suppress
from dataclasses import dataclass

from prefect_queue.core.items import Batch, is_of_first_release
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.export.source_rows import SourceRows
from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.field_map import map_columns
from prefect_queue.spreadsheets.recognition.bare_numbers import without_padding


@dataclass
class BareItems:
    store: Store
    queue_name: str
    batches: list[Batch]

    def restore(self, rows: SourceRows) -> SourceRows:
        """A row that has an item under today's reference keeps that one."""
        old = {batch.id for batch in self.batches if is_of_first_release(batch)}
        if not (old and (table := without_padding(rows.whole))):
            return rows
        with suppress(SpreadsheetError):  # Then that release could not read the table either.
            rows.bare = map_columns(table, rows.mapped.reader.options, as_written=True)
        if rows.bare is None:
            return rows
        rows.bare_batches = old
        references = rows.mapped.references
        pairs = {
            index: (today, then)
            for index, (today, then) in enumerate(zip(references, rows.bare.references, strict=True))
            if isinstance(today, str) and isinstance(then, str) and today != then
        }
        items = self.store.find_items(self.queue_name, {each for pair in pairs.values() for each in pair})
        for index, (today, then) in pairs.items():
            if today not in items and then in items and items[then].batch in old:
                references[index] = then
        return rows
