"""Items that come from another system, with what became of them there."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from prefect_queue.core.content import encode_json, null
from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.fields import Count, Label
from prefect_queue.core.items import NewItem, Status, item_from_mapping
from prefect_queue.core.reports import describe_exception
from prefect_queue.core.times import When, to_when

_TIMES = ("created_at", "started_at", "finished_at")
_UNKNOWN_OUTCOME = "It was in progress where it came from, so nobody here knows whether the work was done"


class PastAttempt(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """An attempt that was not the item's last. Without an exception, it succeeded."""

    started_at: When | None = None
    finished_at: When | None = None
    exception: dict[str, Any] | None = None
    performer: Label | None = None


class ImportedItem(Struct, omit_defaults=True, forbid_unknown_fields=True):
    item: NewItem
    status: Status
    created_at: When | None = None
    started_at: When | None = None
    finished_at: When | None = None
    output: Raw = field(default_factory=null)
    exception: dict[str, Any] | None = None
    attempts: Count | None = None
    performer: Label | None = None
    earlier: Annotated[list[PastAttempt], Meta(max_length=1000)] = []
    purged: bool = False
    """Its content is gone. One that has finished arrives purged, so that it cannot be retried."""

    def normalize(self) -> None:
        self.item.normalize()
        if self.item.reference is None:
            raise InvalidInput("An imported item needs a reference, or nothing could recognise it later.")
        self.output = encode_json(self.output, "output")
        if self.status is Status.IN_PROGRESS:  # No performer here holds it.
            self.status, self.exception = Status.ABANDONED, {"message": _UNKNOWN_OUTCOME}
        if self.status is Status.SUCCESSFUL:
            self.exception = None
        elif self.exception is not None or self.status in (Status.FAILED, Status.ABANDONED):
            self.exception = describe_exception(self.exception)
        for attempt in self.earlier:
            if attempt.exception is not None:
                attempt.exception = describe_exception(attempt.exception)


BEGUN_ELSEWHERE = "An import says that it may have been done elsewhere"


class Clash(Struct):
    """An item that the import could not settle. `status` is its status here."""

    reference: str
    status: Status
    fields: list[str] = []
    """Those in which the two systems' items of this reference differ, if that is why."""

    def __str__(self) -> str:
        if self.fields:
            return (
                f"{self.reference} differs from the queue's item in {', '.join(self.fields)}, so they may be "
                f"two items. The one here is {self.status.replace('_', ' ')}."
            )
        if self.status is Status.SUCCESSFUL:
            return f"{self.reference} was done both there and here."
        if self.status is Status.ABANDONED:
            return (
                f"{self.reference} was done there, and is abandoned here until someone settles or retries it."
            )
        if self.status is Status.IN_PROGRESS:
            return (
                f"{self.reference} was done or begun there, and is in progress here. "
                "Import again once it has ended."
            )
        return f"{self.reference} was done there, and someone has since retried it here."


class ImportResult(Struct):
    """`settled` counts those among `existing` that took the imported status."""

    added: int = 0
    existing: int = 0
    settled: int = 0
    clashes: list[Clash] = []

    def include(self, other: "ImportResult") -> None:
        self.added += other.added
        self.existing += other.existing
        self.settled += other.settled
        self.clashes += other.clashes

    def __str__(self) -> str:
        settled = f", {self.settled:,} of them settled as the import says" if self.settled else ""
        clashes = f", {len(self.clashes):,} to look into" if self.clashes else ""
        return f"{self.added:,} imported, {self.existing:,} already there{settled}{clashes}"


def imported_item(given: Mapping[str, Any] | ImportedItem) -> ImportedItem:
    """From a mapping of `add_queue_item`'s arguments and the item's fate."""
    if not isinstance(given, ImportedItem):
        if not isinstance(given, Mapping):
            raise InvalidInput(f"Expected a mapping, not {type(given).__name__}.")
        rest = dict(given)
        status, attempts = _status(rest.pop("status", None)), rest.pop("attempts", None)
        if attempts is not None and not (type(attempts) is int and 0 <= attempts < 2**31):
            raise InvalidInput("attempts must be a whole number from 0 up.")
        created_at, started_at, finished_at = (to_when(rest.pop(name, None), name) for name in _TIMES)
        output, error = encode_json(rest.pop("output", None), "output"), rest.pop("exception", None)
        exception = None if error is None else describe_exception(error)
        given = ImportedItem(
            item_from_mapping(rest), status, created_at, started_at, finished_at, output, exception, attempts
        )
    given.normalize()
    return given


def _status(value: object) -> Status:
    try:
        return Status(str(value).strip().lower())
    except ValueError:
        raise InvalidInput(f"The status must be one of {', '.join(Status)}.") from None
