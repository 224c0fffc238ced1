"""Reads a source into items, and accounts for each row that is none."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from itertools import islice
from typing import Any, NamedTuple

from prefect_queue.core.content import decode
from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.items import NewItem
from prefect_queue.spreadsheets.attachments import Folder, by_name, named_files
from prefect_queue.spreadsheets.faults import Fault, row_list
from prefect_queue.spreadsheets.field_map import filtered_references, map_columns, require_model_fields
from prefect_queue.spreadsheets.formats import Source, open_book
from prefect_queue.spreadsheets.item_builder import ItemBuilder, Transform
from prefect_queue.spreadsheets.options import ReadOptions
from prefect_queue.spreadsheets.references import candidates
from prefect_queue.spreadsheets.table import FILTERED, LeftOut, Rule, Table, find_table


class Origin(NamedTuple):
    sheet: str | None
    rows: list[int]


@dataclass(repr=False)
class Reading:
    """What a source holds: its good rows as items, in order, and the faults of the others."""

    items: list[NewItem]
    faults: list[Fault]
    notes: list[str]
    file: str
    sheet: str | None
    """None for a source without sheets, and when several were read."""
    columns: list[str]
    has_reference: bool
    left_out: list[LeftOut]
    """Every row that holds something and is neither the header nor part of an item, with the reason."""
    reference_candidates: list[str]
    """Without a reference: the columns that are filled and unique, amounts and dates aside."""
    settled: ReadOptions
    """The options with the types and spellings that this file settled, and without its own rows' answers."""
    is_reshaped: bool = False
    """Some content differs from the cells as they are written. See `earlier_items`."""
    unusual: list[int] = field(default_factory=list)
    """The positions of the items whose rows have something of a total or a remark."""
    field_columns: dict[str, str] = field(default_factory=dict)
    """The column of each of the content's fields."""
    filtered: set[str] = field(default_factory=set)
    """The references of the rows that the file has, and that the options or a transform leave out."""

    def origin(self, position: int) -> Origin:
        """The sheet and all the rows of `items[position]`."""
        item = self.items[position]
        return Origin(item.source_sheet or self.sheet, item.source_rows or [item.source_row or 0])

    def ask(self, doubts: Iterable[tuple[int, str]], options: ReadOptions) -> None:
        """Makes the items at these positions doubtful rows, unless `keep_rows` answers for them."""
        asked = set()
        for position, doubt in doubts:
            sheet, rows = self.origin(position)
            sheet = sheet or self.file
            if any(options.keeps(sheet, row) for row in rows):
                continue
            asked.add(position)
            for row in rows:
                self.faults.append(
                    Fault(sheet, str(row), row, None, None, options.question(doubt, sheet, row))
                )
                self.left_out.append(LeftOut(sheet, row, Rule.DOUBTFUL))
        if asked:
            self.items = [item for position, item in enumerate(self.items) if position not in asked]
            self.faults.sort(key=lambda fault: (fault.sheet, fault.row))
            self.left_out.sort()

    def records(self, limit: int | None = None) -> Iterator[dict[str, Any]]:
        """The items as plain JSON values, for a preview."""
        for position, item in enumerate(islice(self.items, limit)):
            yield {
                "reference": item.reference,
                "specific_content": decode(item.specific_content),
                "priority": item.priority.value,
                "defer_until": _iso(item.defer_until),
                "deadline": _iso(item.deadline),
                "row": item.source_row,
                **(self.origin(position)._asdict() if item.source_sheet or item.source_rows else {}),
                **({"files": list(item.files)} if item.files else {}),
            }

    def __repr__(self) -> str:
        return f"<Reading of {self.file}: {len(self.items):,} items, {len(self.faults):,} faults>"


def _iso(moment: object) -> str | None:
    return moment.isoformat() if isinstance(moment, datetime) else None


def read_items(
    source: Source,
    options: ReadOptions | None = None,
    *,
    transform: Transform | None = None,
    schema: Mapping[str, Any] | None = None,
    files_root: Folder | None = None,
) -> Reading:
    """Read a file or a DataFrame, without a store.

    Bad rows come back as faults. A problem with the whole file raises `SpreadsheetError`.
    The files that a column names are looked for below `files_root`, by default the source's own folder.

    Example:
        read_items("facturas.xlsx", ReadOptions(reference="numero")).items
    """
    options = options or ReadOptions()
    with open_book(source, options) as book:
        table = find_table(book, options)
    return read_table(source, book.file, table, options, transform, schema, files_root)


def read_table(
    source: Source,
    file: str,
    table: Table,
    options: ReadOptions,
    transform: Transform | None,
    schema: Mapping[str, Any] | None,
    files_root: Folder | None,
    zone: tzinfo | None = None,
) -> Reading:
    mapped = map_columns(table, options)
    paths = []
    if options.files:
        paths = named_files(column := table.column(options.files), source, files_root)
        mapped.used.append((column, paths))
    if not transform:
        require_model_fields(mapped, table)
    builder = ItemBuilder(table, mapped, transform, None if schema is None else dict(schema), zone)
    items = builder.items()
    if paths or table.parts or mapped.line_fields:
        for index, item in list(items.items()):
            indexes = builder.rows_of.get(index, [index])
            try:
                item.files = by_name(paths[index] for index in indexes) if paths else None
            except InvalidInput as error:
                builder.refuse(index, column, error)
                del items[index]
            item.source_sheet = table.sheet_of(index) if table.parts else None
            item.source_rows = [table.rows[index] for index in indexes] if mapped.line_fields else None
    firsts, made = list(items), list(items.values())
    items.clear()  # For a million rows, its room is better spent on what follows.
    left_out = _left_out(table, builder)
    reader, unusual = mapped.reader, set(table.unusual)
    settled = replace(
        options, **reader.settled(), keep_rows=[], skip_rows=[], skip_bad_rows=False, again=False
    )
    filtered = [mapped.references[i] for i, rule in builder.left_out.items() if rule in FILTERED]
    filtered += filtered_references(table, settled)
    return Reading(
        items=made,
        faults=[fault for _, fault in sorted(builder.faults, key=lambda pair: pair[0])],
        notes=[*table.notes, *notes_on_left_out(left_out, bool(table.parts)), *reader.notes],
        file=file,
        sheet=table.name if table.in_workbook and not table.parts else None,
        columns=[column.name for column in table.columns],
        has_reference=mapped.reference_column is not None,
        left_out=left_out,
        reference_candidates=candidates(
            reader.table, [] if mapped.reference_column else firsts, reader.types
        ),
        settled=settled,
        filtered={reference for reference in filtered if type(reference) is str},
        is_reshaped=reader.is_reshaped,
        field_columns={name: column.name for name, column in mapped.field_columns.items()},
        unusual=[position for position, index in enumerate(firsts) if index in unusual] if unusual else [],
    )


def _left_out(table: Table, builder: ItemBuilder) -> list[LeftOut]:
    rows = table.left_out + [
        LeftOut(table.sheet_of(i), table.rows[i], rule) for i, rule in builder.left_out.items()
    ]
    sheets = dict.fromkeys([*(part.name for part in table.parts), *(row.sheet for row in rows)])
    places = {sheet: place for place, sheet in enumerate(sheets)}
    return sorted(rows, key=lambda row: (places[row.sheet], row.row))


def notes_on_left_out(left_out: list[LeftOut], with_sheets: bool) -> Iterator[str]:
    rows = defaultdict(list)
    for sheet, row, rule in left_out:
        rows[sheet, rule].append(row)
    for (sheet, rule), numbers in rows.items():
        if rule.note:
            yield f"Left out {row_list(numbers)}{f' of {sheet}' if with_sheets else ''}{rule.note}."
