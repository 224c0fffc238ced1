"""Questions about amounts that a sheet may mean once, and that would be queued several times."""

from collections.abc import Iterator
from itertools import groupby

from prefect_queue.core.messages import Mention, Message
from prefect_queue.spreadsheets.field_map import Mapped
from prefect_queue.spreadsheets.grid import Cell
from prefect_queue.spreadsheets.lines import rows_by_item
from prefect_queue.spreadsheets.table import Column, Table
from prefect_queue.spreadsheets.values.columns import ColumnReader
from prefect_queue.spreadsheets.values.usual_type import could_be_amount, names_amounts

_MERGED = "is merged across several rows, and each would carry the whole amount"
_AGAIN = "repeats the lines that its item has further up"


def repeated_amounts(table: Table, mapped: Mapped) -> Iterator[tuple[int, Column, Message]]:
    """The question for each row that would carry the same merged amount as another item or line."""
    keys = [*map(table.column, mapped.reader.options.reference_columns()), mapped.reference_column]
    for name, column in mapped.field_columns.items():
        if any(column is key for key in keys):
            continue
        for indexes in column.merged:
            references = {mapped.references[index] for index in indexes}
            if name in mapped.line_fields or sum(type(each) is str for each in references) > 1:
                for index, question in merged_amount(mapped.reader, column, indexes):
                    yield index, column, question


def merged_amount(reader: ColumnReader, column: Column, indexes: range) -> Iterator[tuple[int, Message]]:
    """The question for each of the rows that share a cell of this column, if that may be an amount."""
    table, options, is_surely_amount = reader.table, reader.options, names_amounts(column.name)
    is_text = reader.types.get(column.name) == "text" and not is_surely_amount
    if is_text or not could_be_amount(column.name, column.cells[indexes[0]]):
        return
    as_text = (", or if it is no amount give ", Mention("types", [f"{column.name}=text"]))
    for index in indexes:
        place = table.sheet_of(index), table.rows[index]
        if not options.keeps(*place):
            question = options.question(_MERGED, *place)
            yield index, question if is_surely_amount else Message(question, *as_text)


def repeated_lines(table: Table, mapped: Mapped) -> Iterator[tuple[int, None, Message]]:
    """The question for each row of an item that is written again, as where two exports overlap."""
    options, columns = mapped.reader.options, [mapped.content[name] for name in mapped.line_fields]
    if not columns:
        return
    for indexes in rows_by_item(mapped.references):
        seen = set()
        for _, pairs in groupby(enumerate(indexes), lambda pair: pair[1] - pair[0]):
            run = [index for _, index in pairs]
            lines = [tuple(cells[index] for cells in columns) for index in run]
            length = _length_of_one_copy(lines)
            # Two like lines are true if anything tells their rows apart, such as a line's number.
            are_distinct = length == 1 and len(run) > 1 and table.differing(run)
            once = tuple(lines if are_distinct else lines[:length])
            repeated = run if once in seen else run[len(once) :]
            for index in repeated:
                place = table.sheet_of(index), table.rows[index]
                if not options.keeps(*place):
                    yield index, None, options.question(_AGAIN, *place)
            seen.add(once)


def _length_of_one_copy(lines: list[tuple[Cell, ...]]) -> int:
    """Of lines that may be pasted below themselves."""
    count = len(lines)
    lengths = (n for n in range(1, count) if count % n == 0 and lines[n:] == lines[:-n])
    return next(lengths, count)
