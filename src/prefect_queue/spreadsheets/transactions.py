"""Reads a table of past work, such as Orchestrator's export, into items to import."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from prefect_queue.core.content import decode, normalize_reference, storable_text
from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.imports import ImportedItem, PastAttempt, imported_item
from prefect_queue.core.items import NewItem, Status
from prefect_queue.core.messages import Mention, Message, counted
from prefect_queue.core.queues import Remembered
from prefect_queue.core.sensitive import MASK
from prefect_queue.core.set_aside import FIELD, set_aside
from prefect_queue.facade import Store
from prefect_queue.spreadsheets import orchestrator
from prefect_queue.spreadsheets.faults import BadRows, Fault, SpreadsheetError, listed
from prefect_queue.spreadsheets.formats import Source
from prefect_queue.spreadsheets.grid import Broken
from prefect_queue.spreadsheets.names import fold, squeezed
from prefect_queue.spreadsheets.options import PLACEHOLDER, ReadOptions
from prefect_queue.spreadsheets.orchestrator import RETRIED, without_midnight
from prefect_queue.spreadsheets.preparation import recent_batches
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.recognition.matching_rows import MatchingRows
from prefect_queue.spreadsheets.recognition.respelled_rows import respelled_rows, twins_in_queue
from prefect_queue.spreadsheets.result_names import CHECKPOINT
from prefect_queue.spreadsheets.transaction_columns import read_columns
from prefect_queue.spreadsheets.values.cells import as_text

_STATUSES = {squeezed(status): status for status in Status} | orchestrator.STATUSES
_WAITING = ("new", "inreview")
_UNFINISHED = (*_WAITING, "inprogress", "abandoned", "failed")
_DECIDING_LAST = (
    RETRIED,
    "deleted",
    "cancelled",
    "failed",
    *_WAITING,
    "abandoned",
    "inprogress",
    "successful",
)
_NO_COPY = "It was retried in Orchestrator, and the export does not say how that ended"
_HAS_CHECKPOINT = (
    "has a checkpoint, which only a copy of its queue keeps, so its finished steps would run again"
)
_MAY_HAVE_CHECKPOINT = (
    "may have a checkpoint, which this file does not show, so its finished steps could run again"
)
_IS_MASKED = f"has {MASK} for a value that was masked in the export, and would be performed with that"
_IS_CUT = "has a value that was cut short to fit a workbook's cell, and would be performed with that"
_SHORTEST_CUT = 32_767 // 2
"""A cell's limit counts some characters twice."""
_NO_REFERENCE = Message(
    "has no reference; name the column or field that the next dispatches will use, with ",
    Mention("reference"),
)


@dataclass(repr=False)
class Transactions:
    items: list[ImportedItem] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    places: dict[str, list[tuple[str, int]]] = field(default_factory=dict)
    """The sheet and number of each row of a reference."""
    records: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The first row of each reference."""
    in_doubt: list[ImportedItem] = field(default_factory=list)
    """Left out until `keep_rows` names them. That answers every question, so all are asked at once."""
    as_read: dict[str, NewItem] = field(default_factory=dict)
    """The items whose values were set aside, as they were before."""

    def leave_out_twins(self, store: Store, queue_name: str, options: ReadOptions) -> None:
        """An item that the queue has under another reference would be neither settled nor recognised."""
        done = {entry.item.reference for entry in self.items if entry.status is Status.SUCCESSFUL}
        # Of two twins in the file the later is asked about, so the one that would decide goes first.
        entries = sorted(
            self.items + self.in_doubt, key=lambda entry: -_DECIDING_LAST.index(squeezed(entry.status))
        )
        reading = self._reading(entries, options)
        doubts = {
            str(entries[position].item.reference): f"{doubt}; correct it"
            for position, doubt in respelled_rows(store, queue_name, reading)
            if entries[position].status is not Status.SUCCESSFUL
        }
        doubts |= {
            one: f"may be in the queue already, as {twin}, which differs only in its spelling; correct it"
            for one, twin in twins_in_queue(store, queue_name, list(self.places), options).items()
            if twin not in done
        }
        doubts = (
            self._unlike_a_dispatch(store, queue_name)
            | self._with_like_values(store, queue_name, options)
            | self._renamed(store, queue_name, options)
            | doubts
        )
        asked = set()
        for reference, places in self.places.items():
            if reference in doubts and not any(options.keeps(*place) for place in places):
                asked.add(reference)
                sheet, row = places[0]
                answer = options.about_row("keep_rows", sheet, row)
                problem = Message(doubts[reference], ", or import it as a new item with ", answer)
                self.faults.append(Fault(sheet, str(row), row, None, reference, problem))
        self.items = [entry for entry in self.items if entry.item.reference not in asked]

    def _unlike_a_dispatch(self, store: Store, queue_name: str) -> dict[str, str]:
        """The items that would run, at once or with a plain retry, without what a dispatch does to rows."""
        would_run = {
            str(entry.item.reference): "is waiting" if entry.status is Status.NEW else "has failed"
            for entry in self.items
            if entry.status is Status.NEW
            or (entry.status is Status.FAILED and entry.item.reference in self.as_read)
        }
        lacking = {
            one: listed(unapplied) for one in would_run if (unapplied := self.records[one]["unapplied"])
        }
        return {
            one: f"{would_run[one]}, and an import does not apply {lacking[one]}; skip it and dispatch it"
            for one in lacking.keys() - store.find_references(queue_name, lacking)
        }

    def _renamed(self, store: Store, queue_name: str, options: ReadOptions) -> dict[str, str]:
        """Looks up each new item under the references that the queue's dispatches would have given it."""
        remembered = store.list_remembered(queue_name)
        templates = {template for entry in remembered if (template := entry.options.get("reference"))}
        fresh = self.places.keys() - store.find_references(queue_name, self.places) if templates else set()
        doubts: dict[str, str] = {}
        for template in templates:
            own, former = {one: _in_own_names(template, self.records[one]) for one in fresh}, {}
            for reference in fresh:
                with suppress(InvalidInput):  # It lacks those fields, so it is another kind of row.
                    former[reference] = _reference(self.records[reference], own[reference])
            known = twins_in_queue(
                store, queue_name, [*former.values()], replace(options, reference=template)
            )
            known |= {twin: twin for twin in store.find_references(queue_name, former.values())}
            doubts |= {
                one: Message(f"is in the queue as {known[twin]}; give ", Mention("reference", own[one]))
                for one, twin in former.items()
                if twin in known and known[twin] not in self.places
            }
        return doubts

    def _with_like_values(self, store: Store, queue_name: str, options: ReadOptions) -> dict[str, str]:
        """For items that were dispatched without a reference, or with one that this file cannot make."""
        reading = self._reading(self.items + self.in_doubt, options)
        matching = MatchingRows(store, queue_name, reading, is_transformed=False, has_known_columns=False)
        return {
            str(reading.items[position].reference): f"{doubt}; give it that reference"
            for position, doubt in matching.doubts(recent_batches(store, queue_name))
        }

    def _reading(self, entries: list[ImportedItem], options: ReadOptions) -> Reading:
        first = next(iter(self.records.values()), None)
        columns = [*first["cells"], *first["content"]] if first else []
        items = [self.as_read.get(str(entry.item.reference), entry.item) for entry in entries]
        return Reading(items, [], [], "", None, columns, True, [], [], options)


class _Row(NamedTuple):
    sheet: str
    number: int
    word: str
    """Its status as the file has it."""
    entry: ImportedItem


def read_transactions(
    source: Source, options: ReadOptions | None = None, *, remembered: Sequence[Remembered] = ()
) -> Transactions:
    """Reads a file for `import_items`. The rows of one reference are one item, which is done if any says so.

    A bad row raises `BadRows`, unless `skip_bad_rows` is given. With `remembered`, from the queue's
    `list_remembered`, columns have the types that its dispatches give them.

    Example:
        connect().import_items("facturas", read_transactions("transactions.csv").items)
    """
    options = options or ReadOptions()
    if options.reference is False:
        raise SpreadsheetError("An imported item needs a reference, or nothing could recognise it later.")
    table, records, notes = read_columns(source, options, remembered)
    found, rows, spoiled = Transactions(notes=notes), defaultdict(list), set()
    doubted = set()
    for index, record in enumerate(records):
        sheet, number, reference = table.sheet_of(index), table.rows[index], None
        try:
            reference = _reference(record, options.reference)
            # That a row has ended answers any question about it, but cannot mend a ragged line.
            if (doubt := table.doubts.get(index)) and not isinstance(doubt, Message):
                raise SpreadsheetError(doubt)
            row = _Row(sheet, number, squeezed(record["status"]), _entry(record, reference))
            for question in _questions(record, row, options):
                doubted.add(reference)
                found.faults.append(Fault(sheet, str(number), number, None, reference, question))
            rows[reference].append(row)
            found.records.setdefault(reference, record)
        except InvalidInput as error:
            spoiled.add(reference)  # Its other rows might say "new" of something that this one paid.
            problem = error.message if isinstance(error, SpreadsheetError) else str(error).removesuffix(".")
            found.faults.append(Fault(sheet, str(number), number, error.field, reference, problem))
    for reference, own in rows.items():
        if reference not in spoiled:
            entry, lost = _one_item(own, options)
            found.faults += lost
            if _is_unfit(entry, found.records[reference], own, options):
                found.as_read[reference], entry.item = entry.item, set_aside(entry.item)
            # It may be one line of several, and must not be performed as the whole.
            is_part = lost and entry.status not in (Status.SUCCESSFUL, Status.ABANDONED)
            # Left out over a question about another of its rows, what was done would be done again.
            is_doubted = reference in doubted and entry.status is not Status.SUCCESSFUL
            (found.in_doubt if is_doubted or is_part else found.items).append(entry)
            found.places[reference] = [(row.sheet, row.number) for row in own]
    if found.faults and not options.skip_bad_rows:
        raise BadRows(found.faults)
    names = (str(entry.item.reference) for entry in found.items)
    if mixed := [name for name in names if len(set(map(_content, rows[name]))) > 1]:
        found.notes.append(f"Rows with different data share a reference, and are one item: {listed(mixed)}.")
    # A failed one is mostly refused in the end, and that has its own message.
    ended = (entry.item.reference for entry in found.items if entry.status is not Status.FAILED)
    if aside := [name for name in ended if name in found.as_read]:
        found.notes.append(
            f"These have their values under {FIELD!r}, and need an edit before they can run: {listed(aside)}."
        )
    if unsure := sum(entry.status is Status.ABANDONED for entry in found.items):
        found.notes.append(
            f"Nobody knows how {counted(unsure, 'item')} ended. Settle or retry the abandoned."
        )
    return found


def _is_unfit(entry: ImportedItem, record: dict[str, Any], rows: list[_Row], options: ReadOptions) -> bool:
    """Whether a retry or an approval would give the handler values that it was never meant to get."""
    if entry.status in (Status.NEW, Status.SUCCESSFUL) or not (record["is_unshaped"] or record["respelled"]):
        return False
    return not any(options.keeps(row.sheet, row.number) for row in rows)


def _questions(record: dict[str, Any], row: _Row, options: ReadOptions) -> list[Message]:
    """About a row that may yet run, as a failed one does when it is retried."""
    if row.word == "successful" or options.keeps(row.sheet, row.number):
        return []
    lacks = {
        _IS_MASKED: MASK.encode() in _content(row),
        _IS_CUT: any(map(_is_cut, record["content"].values())),
        _HAS_CHECKPOINT: record.get(CHECKPOINT),
        _MAY_HAVE_CHECKPOINT: record["hides_checkpoints"],
    }
    questions = [options.question(lack, row.sheet, row.number) for lack, applies in lacks.items() if applies]
    # Refused, a row of another status would be queued as new by a dispatch, so its values are set aside.
    respelled = record["respelled"] if row.entry.status in (Status.NEW, Status.FAILED) else None
    return [question for question in (record["question"], respelled, *questions) if question]


def _is_cut(value: object) -> bool:
    return type(value) is str and len(value) >= _SHORTEST_CUT and value.endswith("…")


def _in_own_names(template: str, record: dict[str, Any]) -> str:
    """The template with the names that this row has for its columns: InvoiceNo for Invoice No."""
    names = [*record["cells"], *record["content"]]
    folded, spellings = set(map(fold, names)), {squeezed(name): name for name in names}

    def own(name: str) -> str:
        return name if fold(name) in folded else spellings.get(squeezed(name), name)

    if PLACEHOLDER.search(template):
        return PLACEHOLDER.sub(lambda match: f"{{{own(match[1])}}}", template)
    return own(template)


def _reference(record: dict[str, Any], template: str | None) -> str:
    content = record["content"] if template and isinstance(record["content"], dict) else {}
    alone = len(PLACEHOLDER.findall(template or "")) < 2
    fields = {name: without_midnight(value, alone=alone) for name, value in content.items()}
    # The last one wins. A field of the same name is not the column Reference, but `--reference` may mean it.
    sources = (record["cells"], fields, record["keys"]) if template else (record["cells"],)
    values = {fold(name): value for source in sources for name, value in reversed(source.items())}

    def part(name: str) -> str:
        if (value := values.get(fold(name))) in (None, "") or type(text := as_text(value)) is not str:
            raise SpreadsheetError(
                f"has nothing in {name} to make its reference of" if template else _NO_REFERENCE
            )
        if MASK in text:
            raise SpreadsheetError(
                f"has {MASK} in {name}, which was masked in the export and makes no reference"
            )
        return text

    if template and PLACEHOLDER.search(template):
        return normalize_reference(PLACEHOLDER.sub(lambda match: part(match[1]), template))
    return normalize_reference(part(template or "reference"))


def _entry(record: dict[str, Any], reference: str) -> ImportedItem:
    fields = record["content"] if type(record["content"]) is dict else {}
    for name, value in [*record.items(), *fields.items()]:
        if type(value) is Broken:
            raise SpreadsheetError(value.problem, field=name)
    if (status := _STATUSES.get(squeezed(record["status"]))) is None:
        raise SpreadsheetError(f"has a status that is none of {', '.join(Status)}, retried or deleted")
    kind, reason = record["exception"], record["error"]
    error = {"type": "business" if "business" in squeezed(kind) else "system", "message": reason or kind}
    retries = record["retries"]
    copied = ("created_at", "started_at", "finished_at", "deadline", "defer_until", "output")
    entry = imported_item(
        {name: record[name] for name in copied}
        | {"specific_content": record["content"], "reference": reference, "status": status}
        | {"priority": record["priority"] or "normal", "exception": error if error["message"] else None}
        | {"attempts": record["attempts"] if retries is None else retries + bool(record["started_at"])}
    )
    entry.performer = storable_text(str(record["performer"]), 100) if record["performer"] else None
    entry.purged = record["purged"]
    return entry


def _content(row: _Row) -> bytes:
    return bytes(row.entry.item.specific_content)


def _one_item(rows: list[_Row], options: ReadOptions) -> tuple[ImportedItem, list[Fault]]:
    """With the faults of the rows that it cannot stand for."""
    rows = sorted(rows, key=lambda row: (str(row.entry.finished_at), row.entry.attempts or 0))
    last_end = max((str(row.entry.finished_at) for row in rows if row.word != RETRIED), default="")

    def word(row: _Row) -> str:
        # The copy of a retried row cannot have ended before it.
        has_no_copy = row.word == RETRIED and row.entry.finished_at and str(row.entry.finished_at) > last_end
        return "abandoned" if has_no_copy else row.word

    deciding = max(reversed(rows), key=lambda row: _DECIDING_LAST.index(word(row)))
    others, entry = [row for row in rows if row is not deciding], deciding.entry
    faults = []
    for row in others:
        if word(row) in _UNFINISHED and decode(_content(row)) != decode(_content(deciding)):
            problem = Message(
                f"is unfinished, and would be lost: row {deciding.number} has its reference and other data; "
                "name what tells them apart with ",
                Mention("reference"),
                ", or leave it out with ",
                options.about_row("skip_rows", row.sheet, row.number),
            )
            faults.append(
                Fault(row.sheet, str(row.number), row.number, None, str(entry.item.reference), problem)
            )
    entry.earlier = [
        PastAttempt(past.started_at, past.finished_at, past.exception, past.performer)
        for past in (row.entry for row in others)
        if past.status in (Status.SUCCESSFUL, Status.FAILED, Status.ABANDONED)
    ][-1000:]
    if deciding.word == RETRIED:
        before = (entry.exception or {}).get("message")
        entry.exception = {"type": "system", "message": _NO_COPY, "before": before}
    return entry, faults
