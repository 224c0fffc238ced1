"""Which columns of a table of past work say what, and each row's values under those meanings."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from prefect_queue.core.content import decode, encode
from prefect_queue.core.lifecycle import FINISHED, statuses_of
from prefect_queue.core.messages import Mention, Message
from prefect_queue.core.queues import Remembered
from prefect_queue.spreadsheets import orchestrator
from prefect_queue.spreadsheets.exported_values import ExportedValues
from prefect_queue.spreadsheets.faults import SpreadsheetError, listed
from prefect_queue.spreadsheets.formats import Source, open_book
from prefect_queue.spreadsheets.grid import Broken, Cell
from prefect_queue.spreadsheets.names import fold, squeezed
from prefect_queue.spreadsheets.options import ReadOptions
from prefect_queue.spreadsheets.orchestrator import data_in, without_midnight
from prefect_queue.spreadsheets.outcomes import earlier_results, restored_column
from prefect_queue.spreadsheets.reader import notes_on_left_out
from prefect_queue.spreadsheets.remembered import Recall, asks_for, refuse_codes_as_numbers
from prefect_queue.spreadsheets.repeats import merged_amount
from prefect_queue.spreadsheets.result_names import (
    CHECKPOINT,
    DURATION,
    ITEMS_SHEET,
    LEADING,
    PREFIXES,
    SUMMARY_SHEET,
    TRAILING,
)
from prefect_queue.spreadsheets.table import Column, Rule, Table, find_table
from prefect_queue.spreadsheets.values.columns import ColumnReader

# Each meaning's headers, the surest first: beside "Started (absolute)", "Started" says "2 days ago",
# and "queue status" is what our export adds to a file that has a "Status" of its own.
_TIMES = {
    "created_at": ("createdabsolute", "createdat", "creationtime", "created", "added"),
    "started_at": ("startedabsolute", "startedat", "startprocessing", "started"),
    "finished_at": ("endedabsolute", "finishedat", "endprocessing", "ended", "finished"),
    "deadline": ("deadlineabsolute", "deadline", "duedate"),
    "defer_until": ("postponeabsolute", "deferuntil", "postpone", "deferdate"),
}
_HEADERS = _TIMES | {
    "status": ("queuestatus", "status"),
    "reference": ("reference",),
    "priority": ("priority",),
    "content": ("specificdata", "specificcontent"),
    "output": ("queueoutput", "output", "outputdata"),
    "exception": ("exception", "errortype", "processingexceptiontype"),
    "error": ("queueerror", "exceptionreason", "error"),
    "attempts": ("queueattempts", "attempts"),
    "retries": ("retryno", "retrynumber"),
    "performer": ("robot",),
}
_ORCHESTRATORS = orchestrator.OWN_COLUMNS.union(*_HEADERS.values())
_TYPES = {"priority": "priority", "attempts": "integer", "retries": "integer"}
_EXPANDED = re.compile(
    r"(?:(specific ?data|(?:specific ?)?content)|output(?: ?data)?) ?[.:] ?(?:DynamicProperties\.)?(.+)", re.I
)
_AM_OR_PM = re.compile(r"\d/\d{4} [\d:]+ [AP]M$")
_NUMBERED = re.compile(r"_\d+$")
"""What a table adds to a header that it has already."""
_NOT_DATA = (Rule.ABOVE_HEADER, Rule.REPEATED_HEADER, Rule.HIDDEN, Rule.SKIP_ROWS, Rule.SKIP_WHERE)
_ORIGIN = {"file", "sheet", "row", "id"}
_FATE = {*LEADING, "added", "finished"}
"""Every version of our table of items has both sets of columns. A user may have deleted some of one."""
_SHAPING = {
    "fields": "chosen fields",
    "lines": "lines",
    "transform": "a transform",
    "model": "a model",
    "skip_where": "rows to skip",
    "files": "files",
}
"""The options of a dispatch that decide what a handler gets."""
_ONLY_IN_A_DISPATCH = _SHAPING | {
    "priority": "a priority column",
    "deadline": "a deadline column",
    "defer_until": "a not-before column",
}
_NO_ITEM = "looks like a total, a title or a note, and would be performed"


def read_columns(
    source: Source, options: ReadOptions, remembered: Sequence[Remembered]
) -> tuple[Table, list[dict[str, Any]], list[str]]:
    """The table, a record for each of its rows, and notes. `cells` has a row's values by header.

    `keys` has those of them that make the reference, and `question` what a dispatch would ask about the row.
    `respelled` asks about a value whose type an export no longer shows.
    """
    table, suspects = _every_row(source, options)
    layout, reader = _Layout(table, options), ColumnReader(table, options)
    columns = layout.columns
    values = _times(reader, {m: c for m, c in columns.items() if m in _TIMES}, layout.is_like_orchestrators)
    values |= {m: reader.read(c, _TYPES.get(m, "text")) for m, c in columns.items() if m not in _TIMES}
    exported = ExportedValues(source, table) if layout.ours else None
    entry = None if exported and not exported.is_resaved else _likest(remembered, table)
    types = _types(table, layout, options, entry)
    refuse_codes_as_numbers(Recall(table.name, table, replace(options, types=types), entry), options)
    fields = _Fields(reader, layout, types, exported)
    questions = {}
    if layout.is_by_hand and suspects:
        for index, row in enumerate(table.rows):
            if (place := (table.sheet_of(index), row)) in suspects:
                questions[index] = options.question(_NO_ITEM, *place)
    questions |= fields.questions
    earlier = entry.options if entry and layout.is_by_hand else {}
    unapplied = [words for name, words in _ONLY_IN_A_DISPATCH.items() if name in earlier]
    of_all = {"hides_checkpoints": layout.hides_checkpoints, "unapplied": unapplied}
    of_all["is_unshaped"] = not _SHAPING.keys().isdisjoint(earlier)
    records = []
    for index in range(len(table.rows)):
        record = dict.fromkeys(_HEADERS) | {meaning: cells[index] for meaning, cells in values.items()}
        fields.fill(record, index)
        record["cells"] = {c.name: fields.keys.get(c.name, c.cells)[index] for c in table.columns}
        record["purged"] = bool(layout.ours) and _is_purged(record)
        records.append(record | of_all | {"question": questions.get(index)})
    notes = [*table.notes, *notes_on_left_out(table.left_out, bool(table.parts))]
    if fields.unread:
        unread = listed(fields.unread)
        notes.append(f"The content is that of {columns['content'].name}, without these columns: {unread}.")
    return table, records, notes + [note for note in reader.notes if not getattr(note, "parts", None)]


class _Layout:
    """Whether our export, Orchestrator or a person wrote the table, and so which column has which meaning."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.ours = ours = _exported_here([column.name for column in table.columns])
        results = (
            [] if ours else [column.name for run in earlier_results(table, ReadOptions()) for column in run]
        )
        if table.all_text and (ours or results):
            table.columns = list(map(restored_column, table.columns))
        names = [column.name for column in table.columns]
        self.is_like_orchestrators = not ours and orchestrator.is_export(names)
        self.is_by_hand = not (ours or orchestrator.is_surely_export(names))
        self.columns = self._by_meaning(table, options)
        self._not_fields = ours | {*results, *(column.name for column in self.columns.values())}
        self.columns |= {c.name: c for c in table.columns if c.name == CHECKPOINT and not results}
        is_from_a_queue = bool(ours or results) or _ORIGIN.issubset(names)
        self.hides_checkpoints = is_from_a_queue and CHECKPOINT not in self.columns

    def is_about_the_item(self, name: str) -> bool:
        """Whether a column tells of the item's history, and so is none of its fields."""
        is_orchestrators = not (self.ours or self.is_by_hand)
        return name in self._not_fields or (is_orchestrators and squeezed(name) in _ORCHESTRATORS)

    def _by_meaning(self, table: Table, options: ReadOptions) -> dict[str, Column]:
        by_header = {
            squeezed(c.name): c for c in reversed(table.columns) if not self.ours or c.name in self.ours
        }
        if self.is_by_hand:  # These are an invoice's own data, as in a dispatch.
            by_header.pop("duedate", None)
            if options.reference:
                by_header.pop("reference", None)
        columns = {
            meaning: by_header[present[0]]
            for meaning, headers in _HEADERS.items()
            if (present := [header for header in headers if header in by_header])
        }
        if not self.ours and "status" in columns:
            _require_only_status(table, columns["status"])
        return columns


class _Fields:
    """The columns that are fields of the content or of the output."""

    def __init__(
        self, reader: ColumnReader, layout: _Layout, types: dict[str, str], exported: ExportedValues | None
    ) -> None:
        self._reader, self._layout, self._types, self._exported = reader, layout, types, exported
        self._respelled: dict[int, Message] = {}
        self._values: dict[str, dict[str, list[Cell]]] = {"content": {}, "output": {}}
        self._key_fields: dict[str, list[Cell]] = {}
        self.keys = _keys(reader, layout.ours)
        self.questions: dict[int, Message] = {}
        self.unread: list[str] = []
        """Those that someone added to an export which has its content in one column."""
        for column in reader.table.columns:
            meaning, name = _field_of(column, layout.ours)
            if name == column.name and layout.is_about_the_item(name):
                continue
            if name == column.name and "content" in layout.columns and not layout.is_by_hand:
                self.unread += [name] if any(column.cells) else []
            else:
                self._add(column, meaning, name)

    def fill(self, record: dict[str, Any], index: int) -> None:
        """Gives a row's record its `content`, `output`, `keys` and `respelled`."""
        layout = self._layout
        for meaning, fields in self._values.items():
            own = {
                name: _nested(cells[index]) if layout.ours else cells[index] for name, cells in fields.items()
            }
            data = _data(meaning, record[meaning], own)
            is_joined = layout.is_by_hand and meaning == "content" and type(data) is dict
            record[meaning] = _joined(data, own) if is_joined else data
        record["keys"] = {name: cells[index] for name, cells in self._key_fields.items() if cells[index]}
        record["respelled"] = self._respelled.get(index)

    def _add(self, column: Column, meaning: str, name: str) -> None:
        if name in self._values[meaning]:
            raise SpreadsheetError(f"Two columns give the {meaning} a field named {name}. Rename one.")
        self._values[meaning][name] = self._read(column)
        if self._exported and meaning == "content":
            self._respelled.update(self._exported.doubts(column, self._types.get(column.name, "any")))
        if column.name not in self.keys:
            for indexes in column.merged:
                self.questions.update(merged_amount(self._reader, column, indexes))
        elif meaning == "content":
            self._key_fields[name] = self.keys[column.name]

    def _read(self, column: Column) -> list[Cell]:
        reader, is_key = self._reader, column.name in self.keys
        kind = self._types.get(column.name, None if self._layout.is_by_hand and not is_key else "any")
        if self._exported:
            return self._exported.read(reader, column, kind)
        if kind == "any" and is_key and len(reader.options.reference_columns()) == 1:
            return reader.plain(column)
        values = reader.read(column, kind)
        is_given = fold(column.name) in map(fold, reader.options.parsed_types())
        return values if is_given or column.name not in self._types else _with_way_out(column, values)


def _likest(remembered: Sequence[Remembered], table: Table) -> Remembered | None:
    """A log has columns of its own and may lack most of a dispatch's, so any in common will do."""
    names = {fold(_field_of(column, set())[1]) for column in table.columns}
    alike = [entry for entry in remembered if names.intersection(map(fold, entry.columns))]
    return max(alike, key=lambda entry: len(names.intersection(map(fold, entry.columns))), default=None)


def _types(table: Table, layout: _Layout, options: ReadOptions, entry: Remembered | None) -> dict[str, str]:
    """By column: those given, over those in which the handler gets a dispatch's fields."""
    known = {fold(name): kind for name, kind in (entry.options.get("types", {}) if entry else {}).items()}
    types = {}
    for column in table.columns:
        meaning, name = _field_of(column, layout.ours)
        kind = known.get(fold(name)) if meaning == "content" else None
        # An export holds whatever its items did, and only as text can all of that be read.
        if kind and (layout.is_by_hand or kind == "text") and not layout.is_about_the_item(column.name):
            types[column.name] = kind
    return types | {table.column(name).name: kind for name, kind in options.parsed_types().items()}


def _with_way_out(column: Column, values: list[Cell]) -> list[Cell]:
    """Nobody typed a remembered type, so a cell that does not fit it says how to widen it."""
    how = Message(", as the queue remembers; allow anything with ", Mention("types", [f"{column.name}=any"]))
    return [
        Broken(Message(value.problem, how), value.text)
        if type(value) is Broken and value.problem.startswith("is not a")
        else value
        for value in values
    ]


def _is_purged(record: dict[str, Any]) -> bool:
    """Our export has no column for it, but nothing else leaves a finished item without any data."""
    data = [*record["content"].values(), record["output"], record["error"]]
    return record["status"] in statuses_of(FINISHED) and all(value is None for value in data)


def _require_only_status(table: Table, status: Column) -> None:
    for other in table.columns:
        if other is not status and squeezed(_NUMBERED.sub("", other.name)) == squeezed(status.name):
            raise SpreadsheetError(
                f"Columns {status.letters} and {other.letters} are both headed {status.name}. "
                "Rename the one that does not say whether the work was done."
            )


def _field_of(column: Column, ours: set[str]) -> tuple[str, str]:
    """Whether it would be of the content or of the output, and under which name."""
    if (match := _EXPANDED.fullmatch(column.name)) and (not ours or column.name.startswith(PREFIXES)):
        return "content" if match[1] else "output", match[2]
    return "content", column.name


def _keys(reader: ColumnReader, ours: set[str]) -> dict[str, list[Cell]]:
    """The columns that make the reference, as a dispatch spells them. Our export's own is spelled already."""
    named = set(map(fold, reader.options.reference_columns()))
    keys = {}
    for column in reader.table.columns:
        meaning, name = _field_of(column, ours)
        is_named = fold(column.name) in named or (meaning == "content" and fold(name) in named)
        if column.name in ours or not (is_named if named else fold(column.name) == "reference"):
            continue
        if ours or name != column.name:  # A program spelled its dates, so they are not kept as written.
            stored = replace(column, cells=[without_midnight(cell, alone=False) for cell in column.cells])
            keys[column.name] = reader.references(stored, alone=False)
        else:
            keys[column.name] = reader.references(column, alone=len(named) < 2)
    return keys


def _exported_here(names: list[str]) -> set[str]:
    """The columns that our own export adds, if it wrote the table. A field may differ from one only by case."""
    if not ({DURATION, *_ORIGIN}.issubset(names) or _FATE.issubset(names)):
        return set()
    duration = f"queue {DURATION}" if f"queue {DURATION}" in names else DURATION
    return {*LEADING, "output", *TRAILING} - {DURATION} | {duration}


def _nested(cell: Cell) -> Any:
    """Our export writes a list or an object, such as an invoice's lines, as JSON."""
    with suppress(ValueError, RecursionError):
        if (
            type(cell) is str
            and cell.startswith(("[", "{"))
            and encode(data := decode(cell)) == cell.encode()
        ):
            return data
    return cell


def _every_row(source: Source, options: ReadOptions) -> tuple[Table, set[tuple[str, int]]]:
    """Its status makes a row data. Also the sheet and number of those that a dispatch would not just queue."""
    options = replace(options, reference=None, fields=["status"])
    with open_book(source, options) as book:
        if book.sheets.keys() >= {SUMMARY_SHEET, ITEMS_SHEET}:
            book.sheets[SUMMARY_SHEET] = False  # Passed over as a hidden one is: it has a column Status too.
        try:
            table = find_table(book, options)
        except SpreadsheetError as error:
            if not asks_for(error, "header"):
                raise
            raise SpreadsheetError.saying(
                f"{book.file} seems to have no header. Give it one, or say where it is with ",
                Mention("range"),
                ".",
            ) from None
        passed = {(sheet, row) for sheet, row, rule in table.left_out if rule not in _NOT_DATA}
        asked = {
            (table.sheet_of(i), table.rows[i]) for i, why in table.doubts.items() if isinstance(why, Message)
        }
        if kept := [f"{sheet}!{row}" for sheet, row in passed]:
            table = find_table(book, replace(options, keep_rows=[*options.keep_rows, *kept]))
    return table, passed | asked


def _times(reader: ColumnReader, columns: dict[str, Column], is_export: bool) -> dict[str, list[Cell]]:
    """One program wrote them all, so any of them settles the order of day and month."""
    if not reader.options.date_order:
        probe, texts = ColumnReader(reader.table, reader.options), []
        for column in columns.values():
            texts += [cell for cell in column.cells if type(cell) is str]
            try:
                probe.read(column, "moment")
            except SpreadsheetError:
                continue
        order = probe.settled()["date_order"]
        if order is None and is_export and texts and all(map(_AM_OR_PM.search, texts)):
            order = "mdy"
            reader.notes.append("Read the dates month first, as Orchestrator writes those with AM and PM.")
        reader = ColumnReader(reader.table, replace(reader.options, date_order=order))
    return {meaning: reader.read(column, "moment") for meaning, column in columns.items()}


def _data(meaning: str, text: Cell, fields: dict[str, Cell]) -> Any:
    """From a cell of JSON, or else from columns of its own. An output may be plain text."""
    if text is None or type(text) is Broken:
        is_blank = all(value is None for value in fields.values())
        return text or (None if meaning == "output" and is_blank else fields)
    try:
        data = data_in(text)
    except (ValueError, RecursionError):
        data = text
    if meaning == "output":
        return None if data == {} else data
    return data or {} if isinstance(data, dict | None) else Broken("is not a JSON object")


def _joined(data: dict[str, Any], fields: dict[str, Cell]) -> dict[str, Any]:
    """A cell of JSON together with the row's other columns."""
    disputed = {
        name: Broken("has one value in its column and another in the JSON")
        for name, cell in fields.items()
        if cell is not None and data.get(name, cell) != cell
    }
    return fields | data | disputed
