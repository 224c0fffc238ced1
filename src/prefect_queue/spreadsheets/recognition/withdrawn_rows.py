"""Finds items whose rows are now left out, as when someone has paid one by hand and marked it so."""

from prefect_queue.core.items import Status
from prefect_queue.core.limits import MAX_PAGE
from prefect_queue.core.messages import Command, Message
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.faults import listed
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.recognition.respelled_rows import twins_in_queue

_WILL_RUN = (Status.NEW, Status.IN_REVIEW, Status.IN_PROGRESS)
_IN_A_COMMAND = 100
"""Windows limits the length of a command."""


def still_waiting(store: Store, queue_name: str, reading: Reading) -> list[str]:
    """Their references."""
    if not reading.filtered:
        return []
    own = {item.reference for item in reading.items}
    known = store.find_references(queue_name, reading.filtered)
    if unknown := list(reading.filtered - known):  # The save that marked a row may have respelled it.
        known.update(twins_in_queue(store, queue_name, unknown, reading.settled).values())
    gone = sorted(known.difference(own))
    pages = (store.find_items(queue_name, gone[at : at + MAX_PAGE]) for at in range(0, len(gone), MAX_PAGE))
    return [label for page in pages for label, item in page.items() if item.status in _WILL_RUN]


def warning_of(queue_name: str, references: list[str]) -> Message:
    rest = (
        f" the first {_IN_A_COMMAND}, and dispatch again for the rest"
        if references[_IN_A_COMMAND:]
        else " them"
    )
    return Message(
        f"Queued before, and still to run though the file's rows are now left out: {listed(references)}. "
        f"If they must not run, cancel{rest}: ",
        Command(("cancel", queue_name, *references[:_IN_A_COMMAND])),
    )
