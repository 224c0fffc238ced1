"""Which column feeds which part of an item, with each column's values ready to use."""

from dataclasses import dataclass

from prefect_queue.core.messages import Mention, Message
from prefect_queue.spreadsheets import references
from prefect_queue.spreadsheets.faults import SpreadsheetError, listed
from prefect_queue.spreadsheets.grid import Broken, Cell
from prefect_queue.spreadsheets.lines import continued
from prefect_queue.spreadsheets.models import RowModel
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.options import LINES, Field, ReadOptions
from prefect_queue.spreadsheets.outcomes import refuse_unnamed_results, without_outcomes
from prefect_queue.spreadsheets.scheduling import scheduling_columns
from prefect_queue.spreadsheets.table import Column, Rule, Table
from prefect_queue.spreadsheets.values.columns import ColumnReader


@dataclass
class Mapped:
    """Lists with an entry for each of the table's rows."""

    content: dict[str, list[Cell]]
    line_fields: list[str]
    """Those of the content's fields that belong to a line, not to the whole item."""
    scheduling: dict[str, list[Cell]]
    references: list[str | Broken | None]
    reference_column: Column | None
    field_columns: dict[str, Column]
    used: list[tuple[Column, list[Cell]]]
    """Every column that was read, with the values that it gave."""
    model: RowModel | None
    reader: ColumnReader

    @property
    def shared(self) -> dict[str, list[Cell]]:
        """The content's other fields."""
        return {name: cells for name, cells in self.content.items() if name not in self.line_fields}


def map_columns(table: Table, options: ReadOptions, *, as_written: bool = False) -> Mapped:
    """`as_written` leaves out all that is made of a column beyond its field's type. See `earlier_items`."""
    reader = ColumnReader(table, options, as_written=as_written)
    refuse_unnamed_results(table, options)
    original = without_outcomes(table)
    if original is not table:
        added = {fold(c.name) for c in table.columns} - {fold(c.name) for c in original.columns}
        if added.isdisjoint(map(fold, options.named_columns())):
            reader.notes.append("Left out the columns of results that an export added.")
            table = reader.table = original
    keys = _keys(table, options, reader.notes)
    named, line_columns = _fields(table, options, as_written)
    parts = [references.required(reader.references(key, alone=len(keys) == 1)) for key in keys]
    if line_columns:
        parts = continued(table, parts, line_columns - {key.name for key in keys})
    used = list(zip(keys, parts, strict=True))
    scheduled = scheduling_columns(table, reader, keys)

    model = RowModel(options.model) if options.model and not as_written else None
    types = {} if as_written else _types(table, options, named)
    # Codes and priorities may mix numbers and text.
    mixed = {id(column) for column in (*keys, *(column for column, _ in scheduled.values()))}
    content: dict[str, list[Cell]] = {}
    field_columns: dict[str, Column] = {}
    line_fields = []
    for field, column in named:
        is_line = column.name in line_columns
        owner = model.line if model and is_line else model
        modelled = owner and owner.field(field.name)
        name = modelled.key if modelled else field.name
        if name in content or (line_columns and name == LINES):
            raise SpreadsheetError.saying(
                f"Two fields are named {name}. Name them with ", Mention("fields"), "."
            )
        kind = field.type or types.get(column.name) or (modelled.type if modelled else None)
        if kind in (None, "any") and len(keys) == 1 and column is keys[0] and field.type is None:
            content[name] = reader.plain(column)
        else:
            content[name] = reader.read(column, kind or ("any" if id(column) in mixed else None))
        reader.is_reshaped |= name != field.name or kind != field.type
        field_columns[name] = column
        line_fields += [name] if is_line else []
        used.append((column, content[name]))
    used += scheduled.values()
    reader.is_reshaped |= bool(table.groups) or any(c.name != c.short_name for c in table.columns)
    reader.is_reshaped |= table.all_text and any(row.rule is not Rule.ABOVE_HEADER for row in table.left_out)
    reader.is_reshaped |= table.all_text and bool(table.doubts)

    if keys:
        made = references.from_columns(options.reference or keys[0].name.strip("{}"), parts)
    else:
        own = {c.short_name: reader.identity(c, field.type) for field, c in named if c is not table.groups}
        made = list(references.from_content(own or {"": [None] * len(table.rows)}, again=options.again))
    scheduling = {argument: values for argument, (_, values) in scheduled.items()}
    return Mapped(
        content, line_fields, scheduling, made, keys[0] if keys else None, field_columns, used, model, reader
    )


def filtered_references(table: Table, options: ReadOptions) -> list[str | Broken | None]:
    """Those of the rows that the options leave out. A date among them that is unclear stops nothing."""
    if not table.filtered:
        return []
    try:
        keys, reader = _keys(table.filtered, options, []), ColumnReader(table.filtered, options)
        parts = [references.required(reader.references(key, alone=len(keys) == 1)) for key in keys]
    except SpreadsheetError:
        return []
    return references.from_columns(options.reference or "", parts) if keys else []


def _keys(table: Table, options: ReadOptions, notes: list[str]) -> list[Column]:
    keys = [table.column(name) for name in options.reference_columns()]
    headed = next((column for column in table.columns if fold(column.short_name) == "reference"), None)
    if options.reference is not False and not keys and headed and any(headed.cells):
        keys = [headed]
        note = f"Took the column {headed.name} as the reference. If it is none, say so with "
        notes.append(Message(note, Mention("reference", False), "."))
    if keys and options.again:
        raise SpreadsheetError.saying(
            Mention("again"),
            " is for sheets without a reference: a queue takes each reference only once. "
            "To repeat these rows, add the period to the reference, as in ",
            Mention("reference", "{numero}-2026-02"),
            ".",
        )
    if options.lines and not keys:
        raise SpreadsheetError.saying(
            "Name the column that the lines of an item share, with ", Mention("reference"), "."
        )
    return keys


def _fields(
    table: Table, options: ReadOptions, as_written: bool
) -> tuple[list[tuple[Field, Column]], set[str]]:
    """Each field with its column, and the names of the columns of lines."""
    named = [(field, table.column(field.column)) for field in options.parsed_fields()]
    if as_written:
        named = named or [(Field(c.short_name, c.name, None), c) for c in table.columns]
    named = named or [(Field(c.name, c.name, None), c) for c in table.with_groups()]
    line_columns = [table.column(name) for name in options.line_columns()]
    present = {column.name for _, column in named}
    named += [(Field(c.name, c.name, None), c) for c in line_columns if c.name not in present]
    return named, {column.name for column in line_columns}


def _types(table: Table, options: ReadOptions, named: list[tuple[Field, Column]]) -> dict[str, str]:
    """By column, though a type may also be given under a field's name."""
    headers = {fold(column.name) for column in table.columns}
    by_field = {fold(field.name): column for field, column in named if fold(field.name) not in headers}
    types = options.parsed_types().items()
    return {(by_field.get(fold(name)) or table.column(name)).name: kind for name, kind in types}


def require_model_fields(mapped: Mapped, table: Table) -> None:
    if (model := mapped.model) is None:
        return
    missing = model.missing([*mapped.shared, LINES] if mapped.line_fields else [*mapped.shared])
    missing += model.line.missing(mapped.line_fields) if model.line and mapped.line_fields else []
    if missing:
        columns = listed([column.name for column in table.columns], 50)
        raise SpreadsheetError.saying(
            f"{model.name} needs {listed(missing)}, and the columns of {table.name} are {columns}. ",
            "Say where each field comes from with ",
            Mention("lines" if missing == [LINES] else "fields"),
            ".",
        )
