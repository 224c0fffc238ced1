"""The smallest project for a user's own spreadsheet. It holds the columns' names, and none of the cells."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from string import Template

from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.messages import Mention, Message
from prefect_queue.core.queues import check_queue_name
from prefect_queue.projects.model_source import source_parts
from prefect_queue.projects.scaffold import GITIGNORE, INBOX, PREFECT_FILE
from prefect_queue.spreadsheets import BadRows, Reading, ReadOptions, SpreadsheetError
from prefect_queue.spreadsheets.field_map import map_columns
from prefect_queue.spreadsheets.names import OPEN_END
from prefect_queue.spreadsheets.options import EVERY_SHEET
from prefect_queue.spreadsheets.orchestrator import refuse_transactions
from prefect_queue.spreadsheets.preparation import question_for_reference
from prefect_queue.spreadsheets.reader import read_table
from prefect_queue.spreadsheets.remembered import recall

_STARTER = Path(__file__).with_name("starter")


def queue_for(folder: Path, given: str | None) -> str:
    """The name also goes into flows' names, YAML and commands, so it is kept to what is plain in all of them."""
    wanted = unicodedata.normalize("NFC", folder.resolve().name) if given is None else given
    name = re.sub(r"[^\w-]+", "-", wanted).strip("-")
    if not name or given not in (None, name):
        raise InvalidInput(
            Message(
                "Name the queue in letters, digits and hyphens, as with ", Mention("queue", "orders"), "."
            )
        )
    check_queue_name(name)
    return name


def files_for(file: Path, queue: str, given: ReadOptions) -> tuple[Reading, list[tuple[Path, bytes]]]:
    """Raises whatever a dispatch of the file would, so that the project has the answers."""
    _refuse_last_row(given)
    _refuse_first_row(given)
    _refuse_hidden_rows(given)
    _refuse_period(given)
    found = recall([], file, given)
    refuse_transactions(found.file, found.table, queue)
    reading = read_table(file, found.file, found.table, given, None, None, None)
    if not reading.has_reference and given.reference is not False:
        raise question_for_reference(reading, "Nothing was written")
    if reading.faults and not given.skip_bad_rows:
        raise BadRows(reading.faults)
    lasting = replace(reading.settled, types=given.types, encoding=given.encoding)
    if given.skip_bad_rows:
        # A later file that is spelled otherwise would have some rows skipped and the others misread. The
        # queue remembers this file's spelling itself, and sets it aside for such a file.
        lasting = replace(lasting, skip_bad_rows=True, decimal=given.decimal, date_order=given.date_order)
    mapped = map_columns(found.table, given)
    if given.sheet not in (None, EVERY_SHEET):
        lasting = replace(lasting, sheet=None)
        columns = {name: column.name for name, column in mapped.field_columns.items()}
        _require_found_unnamed(file, found.table.name, replace(given, sheet=None, fields=columns))
    parts = source_parts(mapped, lasting)
    return reading, list(_files(parts | {"queue": queue}))


def _refuse_last_row(given: ReadOptions) -> None:
    if (area := given.area()) and area.bottom != OPEN_END:
        raise InvalidInput(
            Message(
                f"Nothing was written, because the project would never read below row {area.bottom}, however "
                "long a later file is. Leave the end open, as with ",
                Mention("range", str(area._replace(bottom=OPEN_END))),
                ".",
            )
        )


def _refuse_first_row(given: ReadOptions) -> None:
    """A header would show that a later file's table starts elsewhere."""
    if (area := given.area()) and area.top > 1 and not given.header:
        raise InvalidInput(
            f"Nothing was written, because the project would never read above row {area.top}, wherever a later "
            "file's rows start. Delete the rows above, and start from that copy. If every file starts at that "
            "row, then add the range in model.py."
        )


def _refuse_hidden_rows(given: ReadOptions) -> None:
    if given.hidden == "skip":
        raise InvalidInput(
            Message(
                "Nothing was written, because the project would lose rows of any later file whose filter was "
                "left on. Delete the hidden rows from a copy, start from that, and drop it in the inbox. Or give ",
                Mention("hidden", "include"),
                ", and say which rows no file should queue with ",
                Mention("skip_where"),
                ".",
            )
        )


def _refuse_period(given: ReadOptions) -> None:
    if given.has_period():
        raise InvalidInput(
            f"Nothing was written, because the project would give {given.reference} to every later file, and "
            "pass over its rows as known. Make the reference of columns alone, with one for the period. Text "
            "that never changes can be added in model.py."
        )


def _require_found_unnamed(file: Path, sheet: str, options: ReadOptions) -> None:
    """A project that kept the name Enero would go on reading that sheet once Febrero is beside it."""
    with suppress(SpreadsheetError):
        if recall([], file, options).table.name == sheet:
            return
    raise InvalidInput(
        Message(
            f"Nothing was written, because the project would read only the sheet {sheet}, whatever sheets a "
            "later file gains. Read all that have the table with ",
            Mention("sheet", EVERY_SHEET),
            ". If it is always that one, start from a copy that has no other, and name the sheet in model.py.",
        )
    )


def _files(parts: dict[str, str]) -> Iterator[tuple[Path, bytes]]:
    for template in sorted(_STARTER.glob("*.in")):
        name = PREFECT_FILE if template.stem == PREFECT_FILE.name else Path(template.stem)
        yield name, Template(template.read_text(encoding="utf-8")).substitute(parts).encode()
    yield Path(".gitignore"), GITIGNORE
    yield INBOX / ".gitignore", b"*\n"
