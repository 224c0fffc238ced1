"""What each row of a source is told: its item's outcome, and whether the row still says the same."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from prefect_queue.core.content import decode, encode_content
from prefect_queue.core.errors import BusinessError
from prefect_queue.core.items import Batch, QueueItem, Status
from prefect_queue.spreadsheets.export.differences import Comparison
from prefect_queue.spreadsheets.export.records import duration_of, error_of, output_of
from prefect_queue.spreadsheets.export.result_columns import Result, Results
from prefect_queue.spreadsheets.export.source_rows import SourceRows
from prefect_queue.spreadsheets.faults import listed
from prefect_queue.spreadsheets.grid import Broken
from prefect_queue.spreadsheets.item_builder import Transform
from prefect_queue.spreadsheets.recognition.regrouped_rows import is_by_sheet
from prefect_queue.spreadsheets.recognition.stopped_repeats import stopped_repeats
from prefect_queue.spreadsheets.references import is_from_content, without_run
from prefect_queue.spreadsheets.result_names import DIFFERS, UNCHECKED, UNCLEAR

_NOT_DIFFERING = {
    told: status.value for status in Status for told in (status.value, f"{UNCHECKED} ({status})")
}
"""The item's own status, under each thing that a row may be told while no difference is known."""
_LIKE_OTHERS = (
    "Rows that are alike in all that was queued have different results, and nothing says which is this one's."
)


class RowResults:
    """Takes the queue's items one at a time, and keeps only what the rows are to be told."""

    def __init__(
        self,
        comparison: Comparison,
        readings: list[SourceRows],
        transform: Transform | None,
        selected: set[str] | None,
    ) -> None:
        """Given the ids of the `selected` items, the rows of the others are told nothing."""
        self._comparison, self._transform, self._selected = comparison, transform, selected
        self._lookups = list(map(_Lookup, readings))

    @property
    def matched(self) -> set[str]:
        return {reference for lookup in self._lookups for reference in lookup.matched - lookup.unselected}

    @property
    def unmatched(self) -> set[str]:
        return {reference for lookup in self._lookups for reference in lookup.first.keys() - lookup.matched}

    def include(self, items: Iterable[QueueItem], file: str) -> None:
        """Of the items that `again` made of one row, the latest counts, and first of all this file's."""
        matched_before = {lookup: set(lookup.matched) for lookup in self._lookups}
        of_this_file = set()
        for item in self._comparison.reading_ahead(items):
            reference = without_run(item.reference or "")
            if item.source_file != file and reference in of_this_file:
                continue
            if item.source_file == file and is_from_content(reference):
                of_this_file.add(reference)
            found = [(lookup, indexes) for lookup in self._lookups if (indexes := lookup.indexes(reference))]
            if len(found) > 1:  # Sheets that were dispatched one by one number their like rows alike.
                of_its_sheet = [
                    (lookup, indexes)
                    for lookup, indexes in found
                    if not _is_of_other_sheet(item, lookup.rows, indexes[0])
                ]
                found = of_its_sheet or found
            for lookup, indexes in found:
                if reference not in matched_before[lookup] and (item.batch or 0) >= lookup.rows.first_batch:
                    self._record(lookup, reference, indexes, item)

    def _record(self, lookup: "_Lookup", reference: str, indexes: list[int], item: QueueItem) -> None:
        lookup.matched.add(reference)
        if not lookup.rows.mapped.reference_column:
            lookup.batches[reference] = item.batch or 0
        if self._selected is None or item.id in self._selected:
            lookup.unselected.discard(reference)
            result = self._result(lookup.rows, indexes, item)
        else:
            lookup.unselected.add(reference)
            result = None
        for index in indexes:
            lookup.results[index] = result

    def mark_other_periods(self, batches: list[Batch], file: str, batch_id: int | None) -> None:
        """Where `again` queued some rows of a table, those that it skipped have only another period's items."""
        repeats = {batch.id: batch for batch in batches if batch.is_repeat}
        for lookup in self._lookups:
            used = [repeats[each] for each in repeats.keys() & lookup.batches.values()]
            used = [batch for batch in used if batch_id is None or batch.id <= batch_id]
            if not used:
                continue
            own = max(used, key=lambda batch: (batch.id == batch_id, batch.file == file, batch.id))
            earlier = [batch for batch in batches if batch.id < own.id]
            first = min(stopped_repeats(earlier, own.file or "", own.sheet), default=own.id)
            for reference, batch in lookup.batches.items():
                if batch < first or (batch > own.id and batch in repeats):
                    remark = (
                        f"Batch {own.id} queued rows again, but not this one. The item is from batch {batch}."
                    )
                    for index in lookup.indexes(reference):
                        if (result := lookup.results[index]) and result.status in _NOT_DIFFERING:
                            plain = result._replace(status=_NOT_DIFFERING[result.status])
                            lookup.results[index] = _marked(plain, DIFFERS, remark)

    def results(self, absent: str | None) -> Iterator[Results]:
        """For each table. `absent` is the status of the rows that have no item."""
        nothing = Result(absent)
        for lookup in self._lookups:
            for index in lookup.rows.unclear:
                lookup.results[index] = Result(UNCLEAR, None, _LIKE_OTHERS)
            results = (result or nothing for result in lookup.results)
            for table in lookup.rows.tables:
                own = list(islice(results, len(table.rows)))
                if table.name not in lookup.rows.passed_over:
                    has_reference = bool(lookup.rows.mapped.reference_column)
                    outdated = lookup.rows.outdated.get(table.name, set())
                    yield Results(table, lookup.rows.options, own, has_reference, outdated)

    def _result(self, rows: SourceRows, indexes: list[int], item: QueueItem) -> Result:
        status = item.status.value
        if len(indexes) > 1 and rows.disagree(indexes):
            why = f"Rows that differ share this reference. It was queued once, and is {status}."
            return Result(UNCLEAR, None, why)
        mark = remark = None
        if item.purged or rows.problem:
            mark, remark = UNCHECKED, f"Not compared with its item: {rows.problem or 'that was purged'}."
        elif differences := self._differences(rows, indexes, item):
            mark, remark = DIFFERS, f"The item has {listed(differences)}."
        elif is_by_sheet(rows.whole, rows.options) and _is_of_other_sheet(item, rows, indexes[0]):
            mark, remark = DIFFERS, f"The item is from the sheet {item.source_sheet}."
        elif self._comparison.is_partial(item):
            mark, remark = UNCHECKED, "Not compared with its item's masked values."
        result = Result(status, item.attempts, error_of(item), duration_of(item), output_of(item) or None)
        return _marked(result, mark, remark) if mark else result

    def _differences(self, rows: SourceRows, indexes: list[int], item: QueueItem) -> list[str]:
        typed = rows.typed_fields.get(item.batch, rows.typed_fields[None])
        found = self._comparison.differences(self._as_queued(rows.content(indexes)), item, typed)
        if found and (written := rows.as_written(indexes[0])):
            with suppress(LookupError, TypeError):  # A transform may be written for today's content only.
                found = [] if self._comparison.holds(item, self._as_queued(written)) else found
        if found and (bare := rows.without_padding(indexes[0], item.batch)):
            with suppress(LookupError, TypeError):
                found = min(found, self._comparison.differences(self._as_queued(bare), item, typed), key=len)
        return found

    def _as_queued(self, content: dict[str, Any]) -> dict[str, Any]:
        """A row that the transform would now refuse is compared as it stands."""
        if self._transform and not _has_broken(content):
            with suppress(ValueError, BusinessError):
                if (transformed := self._transform(dict(content))) is not None:
                    content = decode(encode_content(transformed))
        return content


class _Lookup:
    """The rows of each reference. Most have one, which is kept without a list."""

    def __init__(self, rows: SourceRows) -> None:
        self.rows = rows
        self.results: list[Result | None] = [None] * len(rows.whole.rows)
        self.matched: set[str] = set()
        self.unselected: set[str] = set()
        self.batches: dict[str, int] = {}
        """That of each item that is known only by its content."""
        self.first: dict[str, int] = {}
        self._further: dict[str, list[int]] = defaultdict(list)
        for index, reference in rows.references():
            if self.first.setdefault(reference, index) != index:
                self._further[reference].append(index)

    def indexes(self, reference: str) -> list[int]:
        first = self.first.get(reference)
        return [] if first is None else [first, *self._further.get(reference, ())]


def _marked(result: Result, mark: str, remark: str | None) -> Result:
    error = " ".join(filter(None, [remark, result.error]))
    return result._replace(status=f"{mark} ({result.status})", error=error)


def _is_of_other_sheet(item: QueueItem, rows: SourceRows, index: int) -> bool:
    """Only without a reference, which would say that it is the same row."""
    return not rows.mapped.reference_column and item.source_sheet not in (None, rows.whole.sheet_of(index))


def _has_broken(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_broken, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Broken)
