"""What a holder says about an item when its attempt ends."""

import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from msgspec import Raw, Struct, field
from msgspec.structs import replace

from prefect_queue.core.content import NULL, decode, encode, encode_json, null, storable_text
from prefect_queue.core.errors import BusinessError, InvalidInput, NeedsReview, Postpone, Unavailable
from prefect_queue.core.fields import Label, QueueName, Text
from prefect_queue.core.files import size_of
from prefect_queue.core.items import NewItem, QueueItem, Status, item_from_mapping
from prefect_queue.core.limits import MAX_BYTES_PER_CALL, MAX_CHAINED_FILE_BYTES, MAX_ERROR_TEXT, MAX_NOTE
from prefect_queue.core.queues import check_queue_name
from prefect_queue.core.times import When, to_when

Outcome = Literal["successful", "failed", "postponed", "unavailable", "in_review", "abandoned"]
GIVES_ATTEMPT_BACK = ("postponed", "unavailable", "in_review")


class Success(Struct):
    """Return this from a handler to add items to other queues in the same commit as the success.

    Each of `next_items` is a mapping of `add_queue_item`'s arguments, `queue_name` included.
    """

    output: Any = None
    next_items: Sequence[Mapping[str, Any]] = ()

    def __repr__(self) -> str:
        return f"Success({len(self.next_items)} next items)"


class NextItem(Struct, forbid_unknown_fields=True):
    queue: QueueName
    item: NewItem

    def size_without_files(self) -> int:
        return len(encode(replace(self.item, files=None))) + len(self.queue)


class Report(Struct, omit_defaults=True, forbid_unknown_fields=True):
    item_id: Label
    lock_token: Label
    outcome: Outcome
    output: Raw = field(default_factory=null)
    run_id: Label | None = None
    exception: dict[str, Any] | None = None
    until: When | None = None
    note: Text | None = None
    warning: Text | None = None
    next_items: tuple[NextItem, ...] = ()

    def normalize(self) -> None:
        """Checks a report that was decoded from a request."""
        self.set_output(self.output)
        if self.outcome in ("failed", "abandoned"):
            self.exception = describe_exception(self.exception)
        elif self.exception is not None:
            raise InvalidInput(f"A report of {self.outcome} takes no exception.")
        if self.next_items and self.outcome != "successful":
            raise InvalidInput("Only a report of successful takes next_items.")
        for following in self.next_items:
            following.item.normalize()

    def size(self) -> int:
        """Roughly its bytes in a request."""
        return len(encode(self)) if self.exception or self.next_items else len(self.output) + 200

    def set_output(self, output: object) -> None:
        """Work that was done stays done, so an output that cannot be stored is only a warning."""
        try:
            self.output = NULL if output is None else encode_json(output, "output")
        except Exception as error:
            self.output = _storable_fields(output)
            what = "The output" if self.output == NULL else "Part of the output"
            self.warning = storable_text(f"{what} was not stored: {_message(error)}", MAX_NOTE)


def _storable_fields(output: object) -> Raw:
    """A payment's number must not be lost with the raw answer beside it."""
    if not isinstance(output, dict):
        return NULL
    kept = {}
    for name, value in output.items():
        with suppress(Exception):
            encode_json({name: value}, "output")
            kept[name] = value
    with suppress(Exception):
        return encode_json(kept, "output") if kept else NULL
    return NULL


class Receipt(Struct, omit_defaults=True):
    """The store's answer to one report."""

    item_id: str
    status: Status
    attempts: int
    at: datetime
    defer_until: datetime | None = None
    lock_lost: bool = False
    warning: str | None = None

    def applied_to(self, item: QueueItem, report: Report) -> QueueItem:
        """The item as the report left it."""
        successful = self.status is Status.SUCCESSFUL
        unfinished = self.status in (Status.NEW, Status.IN_PROGRESS, Status.IN_REVIEW)
        return replace(
            item,
            status=self.status,
            attempts=self.attempts,
            output=decode(report.output) if successful else None,
            exception=None if successful else report.exception or item.exception,
            defer_until=self.defer_until,
            finished_at=None if unfinished else self.at,
            review_reason=report.note if self.status is Status.IN_REVIEW else item.review_reason,
            approval=None if self.status is Status.IN_REVIEW else item.approval,
            lock_token=None,
        )


def _report(item: QueueItem, outcome: Outcome) -> Report:
    run_id = storable_text(str(item.run_id), 100) if item.run_id else None  # A handler may have set it.
    return Report(item.id, item.lock_token or "", outcome, NULL, run_id)


def success_report(item: QueueItem, result: object) -> Report:
    report = _report(item, "successful")
    if isinstance(result, Success):
        report.set_output(result.output)
        try:
            report.next_items = tuple(map(_next_item, result.next_items))
            if sum(map(NextItem.size_without_files, report.next_items)) > MAX_BYTES_PER_CALL:
                raise InvalidInput("together they are larger than the limit of 16 MiB.")
            if sum(size_of(entry.item.files or {}) for entry in report.next_items) > MAX_CHAINED_FILE_BYTES:
                raise InvalidInput("together their files are larger than the limit of 32 MiB.")
            report.next_items = tuple(
                NextItem(entry.queue, entry.item.loaded()) for entry in report.next_items
            )
        except Exception as error:
            return abandonment_report(item, unchained(_message(error)), report.output)
    elif result is not None:
        report.set_output(result)
    return report


def _next_item(arguments: Mapping[str, Any]) -> NextItem:
    if not isinstance(arguments, Mapping):
        raise InvalidInput("next_items must be a list of mappings.")
    rest = dict(arguments)
    queue = rest.pop("queue_name", None)
    check_queue_name(queue)
    return NextItem(queue, item_from_mapping(rest))


def unchained(reason: str) -> dict[str, Any]:
    """Success would lose the next items and a retry would repeat the work, so a person must decide."""
    message = f"The work was done, but its next items were refused: {reason}"
    return describe_exception({"type": "business", "message": message})


def failure_report(item: QueueItem, exception: object) -> Report:
    """The report for anything that a handler raises."""
    try:
        if isinstance(exception, Postpone):
            return postponement_report(item, exception.until, exception.reason)
        if isinstance(exception, Unavailable | NeedsReview):
            report = _report(item, "unavailable" if isinstance(exception, Unavailable) else "in_review")
            report.until = to_when(getattr(exception, "until", None), "until", ahead=True)
            report.note = storable_text(_message(exception), MAX_NOTE)
            return report
    except InvalidInput as error:
        exception = error
    report = _report(item, "failed")
    report.exception = describe_exception(exception)
    return report


def postponement_report(item: QueueItem, until: object, reason: str | None = None) -> Report:
    report = _report(item, "postponed")
    report.until = to_when(until, "until", ahead=True)
    if report.until is None:
        raise InvalidInput("until must be a datetime or a timedelta.")
    report.note = storable_text(_message(reason), MAX_NOTE) if reason else None
    return report


def abandonment_report(item: QueueItem, reason: object, output: Raw = NULL) -> Report:
    report = _report(item, "abandoned")
    report.exception = describe_exception(reason)
    report.output = output
    return report


def describe_exception(exception: object) -> dict[str, Any]:
    """Any exception, mapping or text as a storable mapping with `type` and `message`. Never raises."""
    fields: dict[Any, Any]
    if isinstance(exception, BusinessError):
        fields = {"type": "business", "message": _message(exception), "class": type(exception).__name__}
    elif isinstance(exception, BaseException):
        fields = {
            "message": _message(exception) or type(exception).__name__,
            "class": type(exception).__name__,
        }
        if exception.__traceback__:
            fields["traceback"] = "".join(traceback.format_tb(exception.__traceback__, limit=-20))
    elif isinstance(exception, Mapping):
        fields = dict(exception)
    else:
        fields = {"message": exception}
    described = {"type": "system", "message": "No reason was given"}
    for key, value in list(fields.items())[:30]:
        if value is not None:
            described[storable_text(_message(key), 100)] = _storable(
                value, as_text=key in ("type", "message")
            )
    if described["type"].strip().lower() == "business":
        described["type"] = "business"
    return described


def _storable(value: object, *, as_text: bool) -> Any:
    if not (as_text or isinstance(value, str)):
        try:
            if len(encoded := encode_json(value, "exception")) <= MAX_ERROR_TEXT:
                return decode(encoded)
        except InvalidInput:
            pass
    return storable_text(_message(value), MAX_ERROR_TEXT)


def _message(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def is_unchained(exception: Mapping[str, Any] | None) -> bool:
    """Of an abandoned attempt. Only a refusal of its next items abandons one with a business error."""
    return bool(exception and exception.get("type") == "business")
