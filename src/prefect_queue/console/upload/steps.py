"""The two steps of an upload: looking at a file, and adding what was seen."""

import hashlib
import logging
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect_queue.console.sessions import SESSION_SECONDS
from prefect_queue.console.upload import sheet
from prefect_queue.console.upload.answers import offered_by
from prefect_queue.console.visits import Visit
from prefect_queue.core.content import encode
from prefect_queue.core.errors import InvalidInput, NotAllowed
from prefect_queue.core.messages import Command, Mention
from prefect_queue.core.operations import KeepClaim
from prefect_queue.spreadsheets import DispatchSummary, ReadOptions, SpreadsheetError, preview
from prefect_queue.spreadsheets.faults import rows_at_fault
from prefect_queue.spreadsheets.intake import add_prepared
from prefect_queue.spreadsheets.preparation import Preparer
from prefect_queue.spreadsheets.remembered import recall

_CHANGES_SHOWN = 500
_REFERENCES_OFFERED = 4


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def look(visit: Visit, path: Path, given: ReadOptions) -> dict[str, Any]:
    """What the page shows of a file."""
    store, name = visit.store, visit.queue_name
    try:
        seen = preview(store, path, name, given, uploaded=True, zone=visit.zone, most_changes=_CHANGES_SHOWN)
    except SpreadsheetError as error:
        return _unread(visit, path, given, error)
    reading, drawn = seen.reading, sheet.previewed(seen)
    shown = {
        "seen": seen,
        "sheet": drawn,
        "options": seen.options,
        "known": store.find_items(name, {str(row.item.reference) for row in drawn.others if row.item}),
        "rows_at_fault": rows_at_fault(reading.faults),
    }
    if seen.stop is None:
        return shown | {"ticket": _ticket(visit, path, seen.options, secrets.token_hex(8))}
    if Mention("reference", False) not in offered_by(seen.stop.message):
        return shown | {"problem": seen.stop}
    columns = [*reading.reference_candidates[:_REFERENCES_OFFERED], False]
    return shown | {"references": [Mention("reference", column) for column in columns]}


def _unread(visit: Visit, path: Path, given: ReadOptions, error: SpreadsheetError) -> dict[str, Any]:
    """A question that holds up the whole file, over as much of the sheet as is known without its answer."""
    shown: dict[str, Any] = {"problem": error, "offers": offered_by(error.message)}
    if any(isinstance(part, Command) for part in error.message.parts):
        return shown
    try:
        found = recall(visit.store.list_remembered(visit.queue_name), path, given, visit.queue_name)
    except SpreadsheetError:
        with suppress(SpreadsheetError):
            shown["sheet"] = sheet.in_question(sheet.whole_sheet(path, given, error), None, error)
        return shown
    # What the queue has put in question is in force only once it is given again.
    unsure = found.entry.options.get("in_question", ()) if found.entry else ()
    in_force = {name: value for name, value in found.options.to_json().items() if name not in unsure}
    shown["offers"] = offered_by(error.message, in_force)
    return shown | {"sheet": sheet.in_question(found.table, found.options, error), "options": found.options}


def add(visit: Visit, path: Path, given: ReadOptions) -> DispatchSummary:
    """Adds the very file that was previewed, read in the very same way, once."""
    store, name, ticket = visit.store, visit.queue_name, visit.text("confirm")
    # References would keep most rows from being added twice, but not those that are queued again on purpose.
    if not store.backend.run(KeepClaim(name, f"upload {ticket[:16]}", secrets.token_hex(8), SESSION_SECONDS)):
        raise InvalidInput("This upload was sent already, so nothing was added again. It is under Batches.")
    options = ReadOptions.from_json(given.to_json() | {"skip_bad_rows": bool(visit.text("skip_bad_rows"))})
    prepared = Preparer(store, name, uploaded=True, zone=visit.zone).prepare(path, options)
    if ticket != _ticket(visit, path, prepared.options, ticket[:16]):
        raise NotAllowed(
            "Nothing was added, because the file or the options changed. This is the new preview."
        )
    if prepared.stop or (prepared.reading.faults and not options.skip_bad_rows):
        raise NotAllowed("Nothing was added, because there is something to answer first.")
    return add_prepared(store, name, prepared, update_waiting=bool(visit.text("update_waiting")), add=None)


def announce(summary: DispatchSummary) -> None:
    """As a dispatch flow does, if the service knows of a Prefect server. The items are in, whatever happens."""
    if not (os.environ.get("PREFECT_API_URL") and (summary.added or summary.updated)):
        return
    try:
        from prefect_queue.tasks.dispatch_event import announce_dispatch

        announce_dispatch(summary)
    except Exception as error:
        logging.getLogger("prefect_queue").warning(
            "Could not tell Prefect of an upload: %s", type(error).__name__
        )


def _ticket(visit: Visit, path: Path, options: ReadOptions, number: str) -> str:
    """Stands for one preview: its number, and a digest of all that decided what it showed."""
    read_with = sorted((options.to_json() | {"skip_bad_rows": None}).items())
    decided = [visit.queue_name, file_digest(path), read_with, str(visit.zone)]
    return number + hashlib.sha256(encode(decided)).hexdigest()
