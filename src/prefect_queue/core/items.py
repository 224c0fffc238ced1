"""A queue item: as it is added, as it is read back, and its history."""

from collections.abc import Mapping
from datetime import datetime, time
from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from prefect_queue.core.content import encode, encode_content, normalize_reference
from prefect_queue.core.errors import InvalidInput, ItemNotFound, QueueError
from prefect_queue.core.fields import Count, JsonObject, Label, Text
from prefect_queue.core.files import FileData, FileInfo, FileSource, checked_files, file_name, loaded
from prefect_queue.core.models import Model, parse_as
from prefect_queue.core.times import Moment, When, to_when

Content = object
"""A mapping, a pandas row, a pydantic model or a dataclass."""


class Status(StrEnum):
    """Where an item stands. Each member equals its text."""

    NEW = "new"
    IN_PROGRESS = "in_progress"
    IN_REVIEW = "in_review"
    SUCCESSFUL = "successful"
    FAILED = "failed"
    ABANDONED = "abandoned"
    CANCELLED = "cancelled"


class Priority(StrEnum):
    """Higher goes first, before deadlines count. Each member equals its text."""

    HIGH = "high"
    NORMAL = "normal"
    LOW = "low"


_NORMAL = "normal"
_PRIORITIES: dict[str, Priority] = {priority.value: priority for priority in Priority}


def to_priority(value: str) -> Priority:
    priority = _PRIORITIES.get(str(value).strip().lower())
    if priority is None:
        given = repr(value) if isinstance(value, str | int | float | None) else f"a {type(value).__name__}"
        raise InvalidInput(f"The priority must be high, normal or low, not {given}.", "priority")
    return priority


class Checkpoint(Struct, frozen=True):
    """How far an earlier attempt got."""

    note: str
    state: Any = None

    def __repr__(self) -> str:
        return f"Checkpoint(note={self.note!r})"


class Approval(Struct, frozen=True):
    """A person's yes to an item that was in review."""

    by: str
    at: datetime
    note: str | None = None


class QueueItem(Struct, omit_defaults=True):
    """One unit of work, as it stood when the store returned it.

    It has no `__dict__` and its `repr` is terse on purpose: Prefect stores and logs whatever it can
    see of a flow's parameters, and must see neither the content nor the lock token.
    """

    id: str
    queue_name: str
    reference: str | None
    status: Status
    specific_content: dict[str, Any]
    priority: Priority
    attempts: int
    created_at: datetime
    output: Any = None
    exception: dict[str, Any] | None = None
    deadline: datetime | None = None
    defer_until: datetime | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    run_id: str | None = None
    """The Prefect run of the latest attempt. A holder may change it before reporting."""
    checkpoint: Checkpoint | None = None
    batch: int | None = None
    source_file: str | None = None
    source_sheet: str | None = None
    source_row: int | None = None
    source_rows: list[int] = []
    """Every row of an item that was made of lines. `source_row` is the first."""
    parent_id: str | None = None
    files: dict[str, FileInfo] = {}
    review_reason: str | None = None
    """Why its handler asked for a review."""
    approval: Approval | None = None
    version: str = "0"
    """Differs after each change of its content or files, and after each review. See `approve_items`."""
    purged: bool = False
    lock_token: str | None = None
    """Set only on the copy that a take returns."""
    existed: bool = False
    """Set by an add: the reference was there already, and this is the earlier item."""
    changed: bool = False
    """Set by an add: the earlier item's content differs from what was offered, in `changed_fields`."""
    changed_fields: tuple[str, ...] = ()
    updated: bool = False
    """Set by an add with `update_waiting`: the offered content replaced the earlier one."""

    @property
    def label(self) -> str:
        """What people call the item: its reference, or its id when it has none."""
        return self.reference or self.id

    def content_as(self, model: type[Model]) -> Model:
        """The content as a pydantic model or a dataclass. A misfit is a `BusinessError` that names no values."""
        return parse_as(model, encode(self.specific_content))

    def read_file(self, name: str) -> bytes:
        """The bytes of one of `files`, fetched now from the store that returned the item."""
        file = self.files.get(file_name(name))
        if file is None:
            raise self.no_such_file(name)
        if not hasattr(file, "read"):
            raise InvalidInput(f"This copy of {self.label} knows no store. Use store.read_file(item, name).")
        return file.read()

    def no_such_file(self, name: str) -> ItemNotFound:
        return ItemNotFound(
            f"{self.label} has no file named {name!r}. It has {', '.join(self.files) or 'none'}."
        )

    def __repr__(self) -> str:
        return f"QueueItem(id={self.id!r}, reference={self.reference!r}, status={self.status.value!r})"

    def __rich_repr__(self) -> list[Any]:
        return [("id", self.id), ("reference", self.reference), ("status", self.status.value)]


class DuplicateReference(QueueError):
    """The reference belongs to an item that cannot be locked. `item` is that item."""

    def __init__(self, message: str, item: QueueItem | None = None) -> None:
        super().__init__(message)
        self.item = item


class NewItem(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """An item to add. Build one with `new_item`, which checks it."""

    specific_content: JsonObject
    reference: str | int | float | None = None
    priority: Priority = Priority.NORMAL
    defer_until: When | None = None
    deadline: When | None = None
    source_row: Count | None = None
    files: dict[str, FileData] | None = None
    source_sheet: Text | None = None
    """Needed only where its batch read several."""
    source_rows: list[Count] | None = None

    def normalize(self) -> None:
        """Checks an item that was decoded from a request."""
        self.specific_content = encode_content(self.specific_content)
        if self.reference is not None:
            self.reference = normalize_reference(self.reference)
        if self.files:
            self.files = checked_files(self.files)

    def loaded(self) -> "NewItem":
        """With its files read from disk, ready to be sent."""
        return replace(self, files=loaded(self.files)) if self.files else self


def new_item(
    specific_content: Content,
    *,
    reference: object = None,
    priority: str = _NORMAL,
    defer_until: Moment | None = None,
    deadline: Moment | None = None,
    source_row: int | None = None,
    files: Mapping[str, FileSource] | None = None,
) -> NewItem:
    if source_row is not None and not (type(source_row) is int and 0 <= source_row < 2**31):
        raise InvalidInput(f"source_row must be a row number, not {source_row!r}.")
    return NewItem(
        encode_content(specific_content),
        None if reference is None else normalize_reference(reference),
        Priority.NORMAL if priority is _NORMAL else to_priority(priority),
        None if defer_until is None else to_when(defer_until, "defer_until", ahead=True),
        None if deadline is None else to_when(deadline, "deadline", time_of_day=time.max, ahead=True),
        source_row,
        None if files is None else checked_files(files),
    )


def item_from_mapping(arguments: Mapping[str, Any]) -> NewItem:
    try:
        return new_item(**arguments)
    except TypeError:
        found = f"the keys {list(arguments)}" if isinstance(arguments, Mapping) else type(arguments).__name__
        raise InvalidInput(
            "Expected a mapping with specific_content and, optionally, reference, priority, defer_until, "
            f"deadline and files; got {found}."
        ) from None


class ContentChange(Struct):
    """A known reference that was offered with different content."""

    reference: str
    fields: list[str]
    """Empty for a purged item, whose fields are no longer known."""
    updated: bool = False


class AddResult(Struct):
    """What an add did. `changed` counts the `existing` that differed; `updated`, those overwritten."""

    added: int = 0
    existing: int = 0
    changed: int = 0
    updated: int = 0
    changes: list[ContentChange] = []

    def include(self, other: "AddResult") -> None:
        self.added += other.added
        self.existing += other.existing
        self.changed += other.changed
        self.updated += other.updated
        self.changes += other.changes

    def __str__(self) -> str:
        changed = f", {self.changed:,} of them with changed content" if self.changed else ""
        return f"{self.added:,} added, {self.existing:,} already there{changed}"


class Event(StrEnum):
    ADDED = "added"
    TAKEN = "taken"
    """An attempt that is still under way. One of the next six replaces it."""
    SUCCESSFUL = "successful"
    FAILED = "failed"
    POSTPONED = "postponed"
    UNAVAILABLE = "unavailable"
    IN_REVIEW = "in_review"
    ABANDONED = "abandoned"
    REFUSED = "refused"
    """A report from a holder whose item had moved on."""
    CHECKPOINT = "checkpoint"
    OVERDUE = "overdue"
    UPDATED = "updated"
    DIFFERED = "differed"
    """A batch had other values for it, and it kept its own."""
    RETRIED = "retried"
    CANCELLED = "cancelled"
    SETTLED = "settled"
    REPRIORITIZED = "reprioritized"
    EDITED = "edited"
    NOTED = "noted"
    APPROVED = "approved"
    REJECTED = "rejected"
    RESCHEDULED = "rescheduled"
    ATTACHED = "attached"
    IMPORTED = "imported"
    ERASED = "erased"


class HistoryEntry(Struct, omit_defaults=True):
    """One thing that happened to an item. An attempt is one entry, from `started_at` to `at`."""

    event: Event
    at: datetime
    actor: str
    attempt: int | None = None
    started_at: datetime | None = None
    run_id: str | None = None
    detail: dict[str, Any] = {}
    """Any of: exception, output, warning, note, until, started, late, file, before (the earlier values), tried."""


class RowsLeftOut(Struct, forbid_unknown_fields=True):
    """Neighbouring rows that became no items, for one reason. It holds no cell's value."""

    sheet: Text
    first: Count
    last: Count
    rule: Label
    why: Text


class Batch(Struct):
    """One dispatch of a file."""

    id: int
    queue_name: str
    file: str | None
    sheet: str | None
    options: dict[str, Any]
    created_at: datetime
    created_by: str
    added: int
    existing: int
    changed: int
    milestones: list[str]
    finished: bool
    """It is sealed, and none of its items is waiting or in progress. Some may be in review."""
    left_out: list[RowsLeftOut] = []
    """Only `get_batch` fills this and `changes`."""
    changes: list[ContentChange] = []
    expected: int = 0
    """How many items its dispatch set out to add or find, if it said so."""

    @property
    def is_repeat(self) -> bool:
        """It was dispatched with `again`."""
        return bool(self.options.get("again"))


def is_of_first_release(batch: Batch) -> bool:
    """Every later dispatch records `types`. A program that fills a file's batch itself passes for that release."""
    return bool(batch.file) and "types" not in batch.options
