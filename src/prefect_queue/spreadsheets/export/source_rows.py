"""A source's rows as a dispatch sees them, the bad and the hidden ones included."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from prefect_queue.core.items import Batch
from prefect_queue.spreadsheets import lines
from prefect_queue.spreadsheets.export.old_statuses import rows_with_statuses
from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.field_map import Mapped, map_columns
from prefect_queue.spreadsheets.formats import Book, open_book
from prefect_queue.spreadsheets.names import OPEN_END, Area
from prefect_queue.spreadsheets.options import ReadOptions
from prefect_queue.spreadsheets.outcomes import earlier_results
from prefect_queue.spreadsheets.result_names import result_runs
from prefect_queue.spreadsheets.table import Table, find_tables, joined


@dataclass
class SourceRows:
    """The tables that one dispatch reads. Rows go by their index in them all, one table after another."""

    tables: list[Table]
    whole: Table
    options: ReadOptions
    mapped: Mapped
    outdated: dict[str, set[int]] = field(default_factory=dict)
    """For each sheet, the rows that are no longer read and have a result from an earlier export."""
    skips_hidden: bool = False
    problem: str | None = None
    """Why only the references could be read."""
    passed_over: frozenset[str] = frozenset()
    """The sheets whose table another dispatch reads better."""
    unclear: set[int] = field(default_factory=set)
    """The rows without a reference that cannot be told from like ones, whose results are not the same."""
    first_batch: int = 0
    """Earlier batches' items are not these rows', which a stopped dispatch was queuing again."""
    typed_fields: dict[int | None, set[str]] = field(default_factory=dict)
    """Each batch's. They were fields at the dispatch, even for an item that lacks them, as a default makes it."""
    bare: Mapped | None = None
    """The rows without their padding, as the items of `bare_batches` may hold them."""
    bare_batches: set[int] = field(default_factory=set)

    def references(self) -> Iterator[tuple[int, str]]:
        """Each row that has a reference, or is a line of an item that has one."""
        references = self.mapped.references
        if not self.mapped.line_fields:
            return ((index, found) for index, found in enumerate(references) if isinstance(found, str))
        groups = ((references[indexes[0]], indexes) for indexes in lines.rows_by_item(references))
        return ((index, found) for found, indexes in groups if isinstance(found, str) for index in indexes)

    def is_skipped(self, index: int) -> bool:
        """Whether the dispatch would now leave this row out as hidden."""
        table = self.whole.parts[index] if self.whole.parts else self.whole
        return self.skips_hidden and self.whole.rows[index] in table.hidden_rows

    def disagree(self, indexes: list[int]) -> bool:
        """Whether these rows of one reference cannot all be the same item."""
        if not self.mapped.line_fields:
            return bool(self.mapped.reader.table.differing(indexes))
        sheets = set(map(self.whole.sheet_of, indexes))
        return len(sheets) > 1 or bool(lines.disputed_fields(self.mapped.shared, indexes))

    def content(self, indexes: list[int]) -> dict[str, Any]:
        """What the rows of one reference would queue."""
        if self.mapped.line_fields:
            return lines.content_of(self.mapped.content, self.mapped.line_fields, indexes)
        return {name: cells[indexes[0]] for name, cells in self.mapped.content.items()}

    def as_written(self, index: int) -> dict[str, Any] | None:
        """What the first release queued for a row, if that can differ from its content today."""
        return self._as_written and {name: cells[index] for name, cells in self._as_written.items()}

    def without_padding(self, index: int, batch: int | None) -> dict[str, Any] | None:
        """What that batch queued for a row, if it may have seen no padding."""
        if self.bare is None or self.bare.line_fields or batch not in self.bare_batches:
            return None
        return {name: cells[index] for name, cells in self.bare.content.items()}

    def note_typed_fields(self, batches: list[Batch]) -> None:
        """The rows' own options stand in, under None, for the batch of an item that came from no file."""
        own = {batch.id: ReadOptions(types=batch.options.get("types", [])) for batch in batches if batch.file}
        columns = self.mapped.field_columns
        for batch, options in [(None, self.options), *own.items()]:
            typed = options.parsed_types()
            self.typed_fields[batch] = {name for name, column in columns.items() if column.name in typed}

    @cached_property
    def _as_written(self) -> dict[str, list[Any]] | None:
        if self.mapped.reader.is_reshaped and not self.mapped.line_fields:
            with suppress(SpreadsheetError):
                return map_columns(self.whole, self.options, as_written=True).content
        return None


def read_rows(source: Path, options: ReadOptions) -> SourceRows:
    skips_hidden = options.hidden == "skip"
    # Whatever is hidden now, it may have been queued.
    options = replace(options, hidden="include", again=False, priority=None, deadline=None, defer_until=None)
    try:
        return replace(_read(source, options), skips_hidden=skips_hidden)
    except SpreadsheetError as error:
        if not options.reference:
            raise
        key = {"key": f"{options.reference_columns()[0]}:text"}
        columns = options.line_columns()
        types = dict.fromkeys(columns, "text")
        rows = _read(source, replace(options, fields=key, lines=columns, types=types, model=None))
        return replace(rows, options=options, problem=str(error).partition(". ")[0].removesuffix("."))


def _read(source: Path, options: ReadOptions) -> SourceRows:
    with open_book(source, options) as book:
        tables = find_tables(book, options)
        if wider := _range_with_results(book, tables[0], options):
            tables = find_tables(book, replace(options, range=wider))
        outdated = {table.name: _outdated(book, table, options) for table in tables if table.in_workbook}
    whole = joined(tables)
    return SourceRows(tables, whole, options, map_columns(whole, options), outdated)


def _outdated(book: Book, table: Table, options: ReadOptions) -> set[int]:
    runs = earlier_results(table, options)
    if not (runs and (table.left_out or options.range)):
        return set()
    grid, rows = book.load(table.name), set[int]()
    for status, *_ in runs:
        rows.update(rows_with_statuses(grid, table.header_row or 0, status.number))
    return rows.difference(table.rows)


def _range_with_results(book: Book, table: Table, options: ReadOptions) -> str | None:
    """The range out to the end of the results that an earlier export put right beside it, if any did."""
    area = options.area()
    if area is None or area.right == OPEN_END or table.header_row is None:
        return None
    beside = book.load(table.name)
    beside.crop(Area(table.header_row, area.right + 1, max(table.rows, default=table.header_row)))
    runs = result_runs(list(map(str, beside.row(0))), list(beside.columns.values()), 1)
    if not runs or runs[0].start != 0:
        return None
    last_column = list(beside.columns)[runs[0][-1]]
    return str(area._replace(right=last_column))
