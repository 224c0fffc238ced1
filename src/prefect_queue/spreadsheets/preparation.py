"""What a dispatch would do, found out without changing anything."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from typing import Any, NamedTuple

from prefect_queue.core.content import decode
from prefect_queue.core.items import Batch, Status, is_of_first_release
from prefect_queue.core.limits import MAX_PAGE
from prefect_queue.core.messages import Mention, Message
from prefect_queue.core.queues import Remembered
from prefect_queue.core.sensitive import Secrets
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.attachments import Folder
from prefect_queue.spreadsheets.faults import SpreadsheetError, listed
from prefect_queue.spreadsheets.formats import Source
from prefect_queue.spreadsheets.item_builder import Transform
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.options import ReadOptions
from prefect_queue.spreadsheets.orchestrator import refuse_transactions
from prefect_queue.spreadsheets.reader import Reading, read_table
from prefect_queue.spreadsheets.recognition.bare_numbers import rows_under_other_bare_references
from prefect_queue.spreadsheets.recognition.earlier_items import EarlierItems
from prefect_queue.spreadsheets.recognition.imported_rows import refuse_imported_rows
from prefect_queue.spreadsheets.recognition.matching_rows import MatchingRows
from prefect_queue.spreadsheets.recognition.numbered_items import NumberedItems, recognise_repeated_rows
from prefect_queue.spreadsheets.recognition.purged_rows import rows_of_purged_items
from prefect_queue.spreadsheets.recognition.regrouped_rows import grouping_of, recognise_regrouped_rows
from prefect_queue.spreadsheets.recognition.renamed_rows import RenamedRows
from prefect_queue.spreadsheets.recognition.replaced_rows import ReplacedRows
from prefect_queue.spreadsheets.recognition.respelled_rows import respelled_rows
from prefect_queue.spreadsheets.recognition.stopped_repeats import rows_of_stopped_repeats
from prefect_queue.spreadsheets.recognition.withdrawn_rows import still_waiting, warning_of
from prefect_queue.spreadsheets.recognition.written_dates import rows_with_written_dates
from prefect_queue.spreadsheets.remembered import (
    Recall,
    notes_on,
    notes_on_similar,
    notes_on_types,
    recall,
    refuse_codes_as_numbers,
    require_same_code,
    to_remember,
)
from prefect_queue.spreadsheets.similar_sets import brought_up_to_date, refuse_what_is_in_question
from prefect_queue.spreadsheets.table import Table

RECENT_BATCHES = 100


@dataclass(repr=False)
class Prepared:
    """A source that is read and checked, and ready to be added."""

    reading: Reading
    options: ReadOptions
    """Those in force: the given ones, over what the queue remembers."""
    columns: list[str]
    to_remember: dict[str, Any]
    similar_sets: list[Remembered]
    """Those that are to change with it."""
    still_waiting: list[str]
    """The references of the items that will run, though their rows are now left out."""
    stop: SpreadsheetError | None = None
    """Why a dispatch would add nothing, bad rows aside."""
    renumber: Callable[[], None] | None = None
    """For grouped rows without a reference, whose numbers another dispatch may have taken since."""


class ChangedRow(NamedTuple):
    reference: str
    row: int | None
    status: Status
    fields: dict[str, tuple[Any, Any]]
    """Each differing field's value in the queue and in the file. Empty for a purged item, and masked if sensitive."""


@dataclass(repr=False)
class Preview:
    """What a dispatch would do. `changed` counts the `known` that differ, and `changes` has the first."""

    reading: Reading
    options: ReadOptions
    stop: SpreadsheetError | None
    new: int
    known: int
    changed: int
    changes: list[ChangedRow]
    table: Table


def preview(
    store: Store,
    source: Source,
    queue_name: str,
    options: ReadOptions | None = None,
    *,
    transform: Transform | None = None,
    uploaded: bool = False,
    zone: tzinfo | None = None,
    most_changes: int = 100,
) -> Preview:
    """Reads a source as a dispatch to this queue would, and compares its rows with the queue's items.

    `stop` is the error that the dispatch would raise, such as the question for a reference.
    `transform` and `uploaded` are as for `dispatch`.
    `zone` is that of the sheet's deadlines, if it is not the local one.
    """
    preparer = Preparer(store, queue_name, transform, uploaded=uploaded, zone=zone)
    found, reading = preparer.read(source, options or ReadOptions())
    prepared = preparer.check(found, reading)
    result = store.compare_items(queue_name, reading.items)
    differing = {change.reference: change.fields for change in result.changes[:most_changes]}
    known, changes = store.find_items(queue_name, differing), []
    sensitive = store.get_queue(queue_name).settings.sensitive or ()
    for item in reading.items:
        if stored := known.get(str(item.reference)):
            old, new = stored.specific_content, decode(item.specific_content)
            secrets = Secrets(sensitive, old, new)
            old, new = secrets.masked(old), secrets.masked(new)
            fields = {name: (old.get(name), new.get(name)) for name in differing[stored.label]}
            changes.append(ChangedRow(stored.label, item.source_row, stored.status, fields))
    counts = (result.added, result.existing, result.changed)
    return Preview(reading, prepared.options, prepared.stop, *counts, changes, found.table)


@dataclass
class Preparer:
    """Reads sources for a queue. Only `read` can do without one, whose name is then empty."""

    store: Store
    queue_name: str
    transform: Transform | None = None
    files_root: Folder | None = None
    uploaded: bool = False
    zone: tzinfo | None = None

    def prepare(self, source: Source, given: ReadOptions) -> Prepared:
        return self.check(*self.read(source, given))

    def read(self, source: Source, given: ReadOptions) -> tuple[Recall, Reading]:
        """With the queue's schema and with what it remembers."""
        store, name = self.store, self.queue_name
        schema = store.get_queue(name).settings.schema if name else None
        entries = store.list_remembered(name) if name else []
        found = recall(entries, source, given, name)
        file, table, options = found.file, found.table, found.options
        refuse_transactions(file, table, name)
        require_same_code(entries, name, found, transformed=bool(self.transform))
        refuse_what_is_in_question(found, given)
        refuse_codes_as_numbers(found, given)
        if self.uploaded and options.files:
            raise SpreadsheetError(
                f"The rows of {file} name files to attach, in the column {options.files}, and an upload "
                "cannot bring those. Dispatch it from the folder that holds them."
            )
        notes = [*notes_on(found, given), *notes_on_similar(found, given)]
        try:
            reading = read_table(
                source, file, table, options, self.transform, schema, self.files_root, self.zone
            )
        except SpreadsheetError as error:
            explained = Message(error.message, *(Message(" ", note) for note in notes))
            raise SpreadsheetError(explained, error.option) from None
        reading.notes[:0] = [*notes, *notes_on_types(found, reading, given)]
        return found, reading

    def check(self, found: Recall, reading: Reading) -> Prepared:
        """Holds a reading against what the queue has already."""
        store, name, options = self.store, self.queue_name, found.options
        batches = recent_batches(store, name)
        if any(map(is_of_first_release, batches)) and not options.again:
            EarlierItems(store, name, reading, batches).restore(found.table, options, self.transform)
            reading.ask(rows_under_other_bare_references(store, name, found, reading, batches), options)
        reading.ask(respelled_rows(store, name, reading), options)
        reading.ask(rows_with_written_dates(store, name, found.table, reading, batches), options)
        reading.notes += self._warnings_of_exposure(reading)
        remembered = to_remember(found, reading, transformed=bool(self.transform))
        similar = list(brought_up_to_date(store.list_remembered(name), found, remembered))
        if waiting := still_waiting(store, name, reading):
            reading.notes.append(warning_of(name, waiting))
        prepared = Prepared(reading, options, found.columns, remembered, similar, waiting)
        if options.again:
            reading.ask(rows_of_stopped_repeats(store, name, reading, batches), options)
        else:
            self._number(found, reading, batches)
            if grouping_of(found.table, reading):
                prepared.renumber = partial(self._renumber, found, reading, batches)
            try:
                self._require_reference(reading, options)
                self._refuse_sensitive_reference(reading)
                refuse_imported_rows(store, name, found, reading)
            except SpreadsheetError as error:
                prepared.stop = error
            else:
                self._ask_about_known_values(found, reading, batches)
        return prepared

    def _ask_about_known_values(self, found: Recall, reading: Reading, batches: list[Batch]) -> None:
        store, name, is_transformed = self.store, self.queue_name, bool(self.transform)
        has_known_columns = bool(found.entry) and not (found.new_columns or found.gone_columns)
        ask = partial(reading.ask, options=found.options)
        ask(RenamedRows(store, name, found, reading, batches, is_transformed).doubts())
        ask(MatchingRows(store, name, reading, is_transformed, has_known_columns).doubts(batches))
        ask(rows_of_purged_items(store, name, found, reading, batches))
        ask(ReplacedRows(store, name, reading, batches).doubts())

    def _number(self, found: Recall, reading: Reading, batches: list[Batch]) -> None:
        queued = NumberedItems(self.store, self.queue_name, batches)
        reading.ask(recognise_regrouped_rows(queued, found.table, reading), found.options)
        recognise_repeated_rows(self.store, self.queue_name, reading, batches)

    def _renumber(self, found: Recall, reading: Reading, before: list[Batch]) -> None:
        batches = recent_batches(self.store, self.queue_name)
        if [(batch.id, batch.added) for batch in batches] != [(batch.id, batch.added) for batch in before]:
            self._number(found, reading, batches)

    def _refuse_sensitive_reference(self, reading: Reading) -> None:
        """Only in an empty queue: under another reference, rows that are queued already would be queued again."""
        secrets = Secrets(self.store.get_queue(self.queue_name).settings.sensitive or ())
        keys = set(map(fold, reading.settled.reference_columns()))
        for field, column in reading.field_columns.items():
            if (
                secrets.is_field(field)
                and fold(column) in keys
                and not self.store.count_items(self.queue_name)
            ):
                raise SpreadsheetError(
                    f"Nothing was added, because {field} is sensitive, and references are never masked, "
                    "encrypted or erased. Make the reference of other columns.",
                    "reference",
                )

    def _warnings_of_exposure(self, reading: Reading) -> Iterator[str]:
        sensitive = self.store.get_queue(self.queue_name).settings.sensitive
        if not (sensitive and reading.items):
            return
        first = reading.items[0]
        if not reading.has_reference:
            yield "These rows are known by a digest of their cells, which can confirm a guess at a sensitive one."
        elif (
            Secrets(sensitive, decode(first.specific_content)).redacted(str(first.reference))
            != first.reference
        ):
            yield "The reference holds a sensitive value, and references are never masked, encrypted or erased."

    def _require_reference(self, reading: Reading, options: ReadOptions) -> None:
        """A file that adds nothing can do no harm, so it is asked nothing."""
        if not reading.has_reference and options.reference is not False:
            result = self.store.compare_items(self.queue_name, reading.items)
            if result.added:
                raise question_for_reference(
                    reading, "Nothing was added", some_are_queued=bool(result.existing)
                )


def recent_batches(store: Store, queue_name: str) -> list[Batch]:
    """Those that a new row is compared with, newest first. All, if the queue dates from the first release."""
    latest = store.list_batches(queue_name, limit=RECENT_BATCHES)
    if len(latest) < RECENT_BATCHES:
        return latest
    first = store.get_batch(queue_name, 1)
    if is_of_first_release(first) or not first.file:
        return store.list_batches(queue_name, limit=MAX_PAGE)
    # A file that is dispatched every hour would soon push out the batch that holds its rows.
    with_items = store.list_batches(queue_name, limit=RECENT_BATCHES, with_items=True)
    return latest + [batch for batch in with_items if batch.id < latest[-1].id]


def question_for_reference(
    reading: Reading, outcome: str, *, some_are_queued: bool = False
) -> SpreadsheetError:
    names = reading.reference_candidates
    if some_are_queued:
        advice = Message("Some of its rows were queued without one, so go on that way with ")
    elif names:
        advice = Message(
            f"{listed(names)} could be {'one' if len(names) > 1 else 'it'}: name it, as with ",
            Mention("reference", names[0]),
            ". If the rows have no number of their own, say so with ",
        )
    else:
        advice = Message(
            "No single column tells its rows apart. Join several, as in ",
            Mention("reference", "-".join(f"{{{name}}}" for name in reading.columns[:2])),
            ", or have rows known by their content with ",
        )
    problem = (
        f"{outcome}, because {reading.file} has no reference. Without one, a row that is corrected "
        "and sent again is performed twice. "
    )
    return SpreadsheetError(Message(problem, advice, Mention("reference", False), "."), "reference")
