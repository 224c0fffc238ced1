"""Everything that a store can be asked, described once.

The facade builds these, a database answers them, and the HTTP client and service carry them: the
routes, their roles and the OpenAPI document all come from `OPERATIONS`.
"""

import re
from datetime import datetime
from functools import cache
from typing import Annotated, Any, ClassVar, Generic, Literal, Self, TypeVar, get_args

import msgspec
from msgspec import Meta, Raw, Struct

from prefect_queue.core.access import Role, Token
from prefect_queue.core.admission import OPEN, Admission
from prefect_queue.core.audit import Action, AuditEntry
from prefect_queue.core.content import decode, encode, encode_content, encode_json, null
from prefect_queue.core.decoding import misfit
from prefect_queue.core.errors import AccessDenied, InvalidInput
from prefect_queue.core.fields import Count, JsonObject, Label, QueueName, Seconds, Text
from prefect_queue.core.files import checked_files, file_name
from prefect_queue.core.filters import SAFE_TO_PURGE, Selection, refuse_blanks
from prefect_queue.core.imports import ImportedItem, ImportResult
from prefect_queue.core.items import (
    AddResult,
    Batch,
    HistoryEntry,
    NewItem,
    Priority,
    QueueItem,
    RowsLeftOut,
    Status,
)
from prefect_queue.core.limits import MAX_BATCH_DETAILS, MAX_PAGE, MAX_TAKE
from prefect_queue.core.matches import text_of
from prefect_queue.core.queue_status import Announcements, BatchProgress, QueueStatus, Share, Trends
from prefect_queue.core.queues import Claim, Queue, Remembered, check_queue_name
from prefect_queue.core.reports import Receipt, Report
from prefect_queue.core.times import When

Result = TypeVar("Result")
RequestId = Annotated[str, Meta(pattern="^[A-Za-z0-9_-]{16,64}$")]
Milestone = Literal["sealed", "announced", "exported"]
_AtRisk = Annotated[int, Meta(ge=0, le=2**53)] | None

_ANYONE = frozenset(Role)
_DISPATCHERS = frozenset({Role.DISPATCHER, Role.ADMIN})
_PERFORMERS = frozenset({Role.PERFORMER, Role.ADMIN})
_WORKERS = _DISPATCHERS | _PERFORMERS
_REVIEWERS = frozenset({Role.REVIEWER, Role.ADMIN})
_LONG_CHANGE = 45  # Short enough for a second try within a minute.
_LONG_READ = 120


class Operation(Struct, Generic[Result], kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    roles: ClassVar[frozenset[Role]] = frozenset({Role.ADMIN})
    reply_seconds: ClassVar[float | None] = None
    """How long a client waits for the reply to a long job, which asking again would make no quicker."""

    request_id: RequestId | None = None
    """Random and new for each call. Sent again after a lost reply, it makes the call count once."""
    actor: Label | None = None
    """Who is asking, for the history. The service puts the token's name in front."""

    @classmethod
    def route_name(cls) -> str:
        return re.sub(r"(?<=.)(?=[A-Z])", "-", cls.__name__).lower()

    @classmethod
    def result_type(cls) -> Any:
        return get_args(cls.__orig_bases__[0])[0]  # type: ignore[attr-defined]

    @classmethod
    def parse(cls, body: bytes) -> Self:
        """Decodes and checks a request."""
        try:
            operation: Self = _decoder(cls).decode(body)
        except (ValueError, RecursionError) as error:
            raise misfit(cls, cls.route_name(), error) from None
        operation.normalize()
        return operation

    def checked(self) -> Self:
        """The same checks for an operation that was built in Python."""
        try:
            return self.parse(encode(self))
        except (TypeError, UnicodeError) as error:
            raise misfit(type(self), self.route_name(), error) from None

    def normalize(self) -> None:
        """Checks what the field types cannot, and brings values to their stored form."""
        for field in _fields(type(self)):
            name, value = field.name, getattr(self, field.name)
            if isinstance(value, Raw):
                setattr(self, name, encode_json(value, name) if field.type is Raw else encode_content(value))
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, NewItem | ImportedItem | Report | Selection):
                    part.normalize()

    @classmethod
    def check_role(cls, token: Token) -> None:
        if token.role not in cls.roles:
            allowed = " or ".join(role for role in Role if role in cls.roles)
            raise AccessDenied(f"{cls.route_name()} needs the role {allowed}; this token is a {token.role}.")

    def authorize(self, token: Token) -> None:
        self.check_role(token)
        if (name := getattr(self, "queue", None)) and not token.covers(name):
            raise AccessDenied(f"This token does not cover the queue {name!r}.")


_decoder = cache(msgspec.json.Decoder)
_fields = cache(msgspec.structs.fields)


class QueueOperation(Operation[Result]):
    queue: QueueName

    def normalize(self) -> None:
        check_queue_name(self.queue)
        super().normalize()


class TokenOperation(Operation[Result]):
    def authorize(self, token: Token) -> None:
        super().authorize(token)
        if token.queues is not None:  # It could otherwise mint itself a wider one.
            raise AccessDenied("Only a token that covers every queue can manage tokens.")


class CreateQueue(QueueOperation[Queue]):
    """Create a queue. One that exists is returned as it is."""

    settings: dict[str, Any] = {}


class ConfigureQueue(QueueOperation[Queue]):
    """Change some of a queue's settings."""

    settings: dict[str, Any]


class PauseQueue(QueueOperation[Queue]):
    """Hand out no more items, until a time or until resumed. A longer pause stays, unless `shorten`."""

    until: When | None = None
    shorten: bool = False


class ResumeQueue(QueueOperation[Queue]):
    """End a pause. A queue that was copied to another store needs `force`."""

    force: bool = False


class DeleteQueue(QueueOperation[None]):
    """Delete a queue with its items, history and references. `sweep-deleted` then frees the space.

    With `created_at` or `items`, it is refused unless the queue is still the one that was made then, with so many.
    """

    created_at: Annotated[datetime, Meta(tz=True)] | None = None
    items: Count | None = None


class SweepDeleted(Operation[bool]):
    """Erase the next part of what deleted queues left behind. True when nothing is left."""

    reply_seconds = _LONG_CHANGE


class GetQueue(QueueOperation[Queue]):
    """Read a queue's settings."""

    roles = _ANYONE


class ListQueues(Operation[list[Queue]]):
    """List the queues that the token covers."""

    roles = _ANYONE


class Adding(QueueOperation[Result]):
    roles = _DISPATCHERS

    batch: Count | None = None
    update_waiting: bool = False


class AddItem(Adding[QueueItem], kw_only=True):
    """Add Queue Item. A known reference returns the earlier item."""

    item: NewItem


class AddItems(Adding[AddResult], kw_only=True):
    """Add many items in one commit, in order."""

    reply_seconds = _LONG_CHANGE

    items: Annotated[list[NewItem], Meta(max_length=100_000)]


class CompareItems(QueueOperation[AddResult]):
    """Say what `add-items` would answer, and add nothing."""

    roles = _DISPATCHERS
    reply_seconds = _LONG_READ

    items: Annotated[list[NewItem], Meta(max_length=100_000)]


class FindItems(QueueOperation[list[QueueItem]]):
    """Read the items that have these references."""

    roles = _ANYONE
    reply_seconds = _LONG_READ

    references: Annotated[list[Label], Meta(max_length=MAX_TAKE)]


class FindReferences(QueueOperation[list[str]]):
    """Say which of these references the queue has."""

    roles = _DISPATCHERS
    reply_seconds = _LONG_READ

    references: Annotated[list[Label], Meta(max_length=MAX_PAGE)]


class Dispatched(Struct):
    """Lists with an entry for each item. With contents, an edited item has two: as it was added, and as it is."""

    labels: list[str]
    source_rows: list[int | None]
    contents: list[dict[str, Any]]
    next: str | None
    """Pass this as `after` for the next page. None on the last."""


class ListDispatched(QueueOperation[Dispatched]):
    """Read a page of no more than rows are compared with: references and, if asked, the contents not purged."""

    roles = _DISPATCHERS
    reply_seconds = _LONG_READ

    batch: Count | None = None
    with_contents: bool = False
    after: Label | None = None
    imported: bool = False


class PurgedRows(Struct):
    references: list[str]
    digests: list[list[str]]
    """Of each item's values, whatever their spelling: as it was added, and as it was edited."""
    next: str | None
    """Pass this as `after` for the next page. None on the last."""


class ListPurgedRows(QueueOperation[PurgedRows]):
    """Read a page of what is left of a batch's purged and erased items, if its rows had no reference."""

    roles = _DISPATCHERS
    reply_seconds = _LONG_READ

    batch: Count
    after: Label | None = None


class ImportItems(QueueOperation[ImportResult]):
    """Bring in items with their status and times, in one commit. A known item may end, and never waits anew."""

    reply_seconds = _LONG_CHANGE

    items: Annotated[list[ImportedItem], Meta(max_length=MAX_TAKE)]

    def normalize(self) -> None:
        super().normalize()
        if len({entry.item.reference for entry in self.items}) < len(self.items):
            raise InvalidInput("Two of the items have the same reference.")


class Exchanged(Struct, omit_defaults=True):
    receipts: list[Receipt]
    items: list[QueueItem]
    lease: float
    """Seconds until the items' locks expire, unless renewed."""
    paused: bool = False
    admission: Admission = OPEN
    """Why no item could start, when none could."""
    sensitive: list[str] | None = None
    """The queue's setting, for a performer to keep these fields' values out of its logs."""


class AddAndTake(QueueOperation[Exchanged]):
    """Add Transaction Item: add an item, or find it available, and lock it."""

    roles = _PERFORMERS

    item: NewItem
    run_id: Label | None = None


class Exchange(QueueOperation[Exchanged]):
    """Report these items and take those, in one commit."""

    roles = _PERFORMERS

    reports: Annotated[list[Report], Meta(max_length=MAX_TAKE)] = []
    take: Annotated[int, Meta(ge=0, le=MAX_TAKE)] = 0
    run_id: Label | None = None
    give_back: RequestId | None = None
    """An earlier request whose reply was never seen. What it took returns to the queue untouched."""


class AwaitItem(QueueOperation[bool]):
    """Wait up to `seconds` for a reason to take again. Locks nothing."""

    roles = _PERFORMERS

    seconds: Annotated[float, Meta(ge=0, le=60)] = 0


class Renewed(Struct):
    lost: list[str]
    """The ids of the items whose locks could not be renewed."""
    lease: float


class RenewLocks(QueueOperation[Renewed]):
    """Keep locks for another lease. `locks` maps item ids to their lock tokens."""

    roles = _PERFORMERS

    locks: Annotated[dict[Label, Label], Meta(max_length=100_000)]


class SaveCheckpoint(QueueOperation[None]):
    """Record how far a held item has got, for its next attempt."""

    roles = _PERFORMERS

    item_id: Label
    lock_token: Label
    note: Text
    state: Raw = msgspec.field(default_factory=null)


class ReportOutage(QueueOperation[None]):
    """Say, while holding no item, that the system behind the handler is down. The queue pauses itself."""

    roles = _PERFORMERS

    reason: Text
    until: When | None = None


class AttachFile(QueueOperation[None]):
    """Add a file to an item, or replace one. A holder gives its `lock_token`; doing without needs an admin."""

    roles = _PERFORMERS

    item_id: Label
    name: Label
    data: bytes
    lock_token: Label | None = None

    def normalize(self) -> None:
        super().normalize()
        [self.name] = checked_files({self.name: self.data})

    def authorize(self, token: Token) -> None:
        super().authorize(token)
        if self.lock_token is None and token.role is not Role.ADMIN:
            raise AccessDenied("Only an admin can attach a file to an item without holding it.")


class ReadFile(Operation[bytes]):
    """Read the bytes of one of an item's files."""

    roles = _ANYONE
    reply_seconds = _LONG_READ

    item_id: Label
    name: Label

    def normalize(self) -> None:
        self.name = file_name(self.name)


class GetItem(Operation[QueueItem]):
    """Read one item."""

    roles = _ANYONE

    item_id: Label


class GetHistory(Operation[list[HistoryEntry]]):
    """Read everything that happened to one item, oldest first."""

    roles = _ANYONE

    item_id: Label


class Selecting(QueueOperation[Result]):
    selection: Selection = msgspec.field(default_factory=Selection)


class Page(Struct):
    items: list[QueueItem]
    next: str | None
    """Pass this as `after` for the next page. None on the last."""


class ListItems(Selecting[Page]):
    """Read a page of items, in the order of adding or its reverse."""

    roles = _ANYONE
    reply_seconds = _LONG_READ

    after: Label | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 100
    newest_first: bool = False


class CountItems(Selecting[int]):
    """Count the items in a selection."""

    roles = _ANYONE
    reply_seconds = _LONG_READ


class Step(Struct):
    """One commit's worth of a change to a selection."""

    changed: int
    skipped: int
    """Selected, but in a state that does not allow the change."""
    next: str | None
    """Pass this as `after` to go on. None when the selection is done."""


class Changing(Selecting[Step]):
    reply_seconds = _LONG_CHANGE

    after: Label | None = None
    note: Text | None = None

    @classmethod
    def parse(cls, body: bytes) -> Self:
        operation = super().parse(body)
        refuse_blanks(decode(body).get("selection", {}))  # Once decoded, a null looks like no filter at all.
        return operation


class ReviewItems(Changing, kw_only=True):
    """Approve or reject the next part of the selected items that are in review.

    `as_shown` maps ids to the versions that a person saw. With it, any other item, or version, is skipped.
    """

    roles = _REVIEWERS

    action: Literal["approve", "reject"]
    as_shown: Annotated[dict[Label, Label], Meta(max_length=100_000)] | None = None

    def normalize(self) -> None:
        super().normalize()
        chosen = self.selection
        if self.as_shown is not None and chosen.ids is None:
            chosen.ids = list(self.as_shown)
        if (chosen.status, chosen.ids, chosen.reference) == (None, None, None):
            chosen.status = [Status.IN_REVIEW]


class EraseItems(Changing):
    """Erase the next part of the selected items, in any state but in progress, and all that were chained from them."""

    def normalize(self) -> None:
        super().normalize()
        if self.selection.is_everything():
            raise InvalidInput("Say which items to erase, for instance by reference or with where.")
        # A name that went missing on its way here would select every item without that field.
        for field, value in (self.selection.where or {}).items():
            if not text_of(value).strip():
                raise InvalidInput(f"Nothing was erased, because no value is given for the field {field!r}.")


class CountChained(Selecting[dict[str, int]]):
    """Count, by queue, the other items that erasing a selection would take with it."""

    reply_seconds = _LONG_READ


class RecordAccess(QueueOperation[None]):
    """Put in the audit log that items are being exported, or their sensitive fields shown."""

    roles = _ANYONE

    action: Literal["export", "reveal"]
    items: Count = 1
    ids: Annotated[list[Label], Meta(max_length=100)] = []

    def authorize(self, token: Token) -> None:
        super().authorize(token)
        if self.action == "reveal" and token.role is Role.VIEWER:
            raise AccessDenied("A viewer cannot reveal sensitive fields.")


class GetAuditLog(Operation[list[AuditEntry]]):
    """Read the audit log, newest first. `by` is part of an actor's name, and `before` an entry's id."""

    queue: QueueName | None = None
    action: Action | None = None
    by: Label | None = None
    since: When | None = None
    until: When | None = None
    before: Annotated[int, Meta(ge=1, le=2**62)] | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 100


class AddNote(Operation[None]):
    """Write a note in an item's history."""

    roles = _REVIEWERS

    item_id: Label
    note: Text

    def normalize(self) -> None:
        if not self.note.strip():
            raise InvalidInput("The note is empty.", "note")


class ChangeItems(Changing, kw_only=True):
    """Retry, cancel, settle, re-prioritise, reschedule, annotate or purge the next part of a selection.

    A retry that names no status, reference or ids means the failed items. Settling needs a selection.
    A purge needs `finished_before`, and without a status means the successful and cancelled items.
    """

    action: Literal["retry", "cancel", "settle", "reprioritize", "reschedule", "note", "purge"]
    force: bool = False
    priority: Priority = Priority.NORMAL
    output: Raw = msgspec.field(default_factory=null)
    until: When | None = None

    def normalize(self) -> None:
        super().normalize()
        if self.action == "note" and not (self.note or "").strip():
            raise InvalidInput("The note is empty.")
        chosen = self.selection
        if self.action == "retry" and (chosen.status, chosen.ids, chosen.reference) == (None, None, None):
            chosen.status = [Status.FAILED]
        if self.action == "settle" and chosen.is_everything():
            raise InvalidInput("Say which items to settle, for instance by reference or status.")
        if self.action == "purge":
            if chosen.finished_before is None:
                raise InvalidInput("Say how old the items to purge must be, with finished_before.")
            chosen.status = list(SAFE_TO_PURGE) if chosen.status is None else chosen.status


class EditItem(QueueOperation[QueueItem]):
    """Replace the content of an item that is not in progress or successful, and optionally make it due."""

    item_id: Label
    specific_content: JsonObject
    retry: bool = False
    note: Text | None = None


class GetStatus(Operation[list[QueueStatus]]):
    """Read how one queue is doing, or all that the token covers."""

    roles = _ANYONE
    reply_seconds = _LONG_READ

    queue: QueueName | None = None
    causes: Annotated[int, Meta(ge=0, le=100)] = 5


class GetTrends(QueueOperation[Trends]):
    """Read outcomes over the last `periods` stretches of `seconds` each, and recent durations."""

    roles = _ANYONE
    reply_seconds = _LONG_READ

    seconds: Annotated[int, Meta(ge=1, le=366 * 86_400)] = 3600
    periods: Annotated[int, Meta(ge=1, le=200)] = 24
    zone: Label = "UTC"
    """The time zone at whose midnight the stretches are cut."""


class GetBreakdown(Selecting[list[Share]], kw_only=True):
    """Count the selected items by their value of one field. The values with the most failures come first."""

    roles = _ANYONE
    reply_seconds = _LONG_READ

    by: Label
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 100


class GetBatchProgress(QueueOperation[list[BatchProgress]]):
    """Count these batches' items by status, and forecast when each will be finished."""

    roles = _ANYONE
    reply_seconds = _LONG_READ

    batches: Annotated[list[Count], Meta(max_length=MAX_PAGE)]


class CollectAnnouncements(QueueOperation[Announcements]):
    """Collect the failures, abandonments, reviews and pause that nobody has announced yet."""

    roles = _WORKERS

    at_risk: _AtRisk = None
    keep: bool = False
    """Leave them unannounced until `mark-announced`."""

    @classmethod
    def route_name(cls) -> str:
        return "claim-news"


class MarkAnnounced(QueueOperation[None]):
    """Record that what was collected with `keep` has been announced."""

    roles = _WORKERS

    ended_at: dict[Label, When] = {}
    """As collected. An item that has ended again since is still to be announced."""
    paused_since: When | None = None
    at_risk: _AtRisk = None


class StartBatch(QueueOperation[Batch]):
    """Open the record of a dispatch."""

    roles = _DISPATCHERS

    file: Text | None = None
    sheet: Text | None = None
    options: JsonObject = msgspec.field(default_factory=lambda: Raw(b"{}"))
    left_out: Annotated[list[RowsLeftOut], Meta(max_length=MAX_BATCH_DETAILS)] = []
    expected: Count = 0


class MarkBatch(QueueOperation[bool]):
    """Record that a batch reached a milestone. True only for the first caller.

    With `in_review`, it is recorded only if the batch still has that many items in review.
    """

    roles = _WORKERS

    batch: Count
    milestone: Milestone
    in_review: Count | None = None


class ListBatches(QueueOperation[list[Batch]]):
    """List a queue's latest batches, newest first; optionally only those short of a milestone, or that added items."""

    roles = _ANYONE
    reply_seconds = _LONG_READ

    without: Milestone | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 100
    with_items: bool = False


class GetBatch(QueueOperation[Batch]):
    """Read one batch, with the rows that it left out and those that it found changed."""

    roles = _ANYONE
    reply_seconds = _LONG_READ

    batch: Count


class RememberOptions(QueueOperation[None]):
    """Set the read options for files with these columns."""

    roles = _DISPATCHERS

    columns: Annotated[list[str], Meta(max_length=20_000)]
    options: JsonObject
    file: Text | None = None

    def normalize(self) -> None:
        super().normalize()
        encode_json(self.columns, "columns")


class ListRemembered(QueueOperation[list[Remembered]]):
    """List the read options that a queue remembers for each set of columns."""

    roles = _ANYONE


class ForgetOptions(QueueOperation[int]):
    """Forget the read options of one set of columns, or of all."""

    id: Count | None = None


class KeepClaim(QueueOperation[bool]):
    """Get or extend a named lease, or with zero seconds give it up. False when another key holds it."""

    roles = _WORKERS

    name: Label
    key: Label
    seconds: Seconds


class ListClaims(QueueOperation[list[Claim]]):
    """List the named leases that have not expired."""

    roles = _ANYONE


class CreateToken(TokenOperation[Token]):
    """Register a token by the SHA-256 of its secret."""

    name: Label
    role: Role
    secret_hash: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
    queues: Annotated[list[QueueName], Meta(min_length=1, max_length=1000)] | None = None
    expires: When | None = None


class RevokeToken(TokenOperation[Token]):
    """End a token for good."""

    name: Label


class ListTokens(TokenOperation[list[Token]]):
    """List tokens, without their secrets."""


def _concrete(kind: type[Operation[Any]]) -> list[type[Operation[Any]]]:
    return [leaf for child in kind.__subclasses__() for leaf in _concrete(child)] or [kind]


OPERATIONS = {kind.route_name(): kind for kind in _concrete(Operation)}
