"""How a queue is doing, and the sentences that explain it."""

from datetime import datetime
from typing import Self

from msgspec import Struct

from prefect_queue.core.admission import Admission, Obstacle
from prefect_queue.core.items import Batch, QueueItem, Status
from prefect_queue.core.queues import Queue
from prefect_queue.core.self_pause import SelfPause
from prefect_queue.core.times import duration_text, local_text


class Holder(Struct):
    """Who holds items now."""

    name: str
    run_id: str | None
    items: int
    since: datetime


PERFORMER_CLAIM = "performer:"
"""With its run's id, or any other name of its own, the name of the claim that shows a performer to be alive."""
PRESENCE_CLAIM = "present:"
"""With a key, a colon and any run's id, the same for a performer outside a flow run."""
DISPATCH_CLAIM = "dispatch:"
"""With a key, the name of the claim that a dispatch holds while its batch is open."""
FAN_OUT_TAG = "fan-out:"
"""With a queue's name, the tag of the deployment that starts its performers."""


class LivePerformer(Struct):
    name: str
    """Its user, machine and process, after its token's name if it has one."""
    run_id: str | None
    last_seen: datetime
    items: list[str] = []
    """The references, or else the ids, of some of the items that it holds. Empty while it is idle."""


class Cause(Struct):
    """Items with one kind of error: failed, abandoned, or `new` because they wait for a retry."""

    cause: str
    status: Status
    items: int
    example: str = ""
    """The first line of one of their errors, as it was."""


class QueueStatus(Struct):
    """A queue's counts, pace and obstacles at one moment."""

    queue: Queue
    now: datetime
    admission: Admission
    counts: dict[Status, int]
    ready: int
    deferred: int
    overdue: int
    next_due: datetime | None
    waiting_since: datetime | None
    """When the item that has been ready the longest became so."""
    rate: float
    """Items finished a second, lately."""
    holders: list[Holder]
    causes: list[Cause]
    purged_failures: int = 0
    behind: int = 0
    """Those of the `ready` items that wait for another with the same value of `exclusive_by`."""
    at_risk: int = 0
    """Waiting items that will miss their deadline, going by the pace, the open hours and the rate limit."""
    expected_finish: datetime | None = None
    """When the items that are ready or in progress will be done, going by the same."""
    performers: list[LivePerformer] = []
    outage_failures: int = 0
    """Failed items that the filter `outage` selects."""

    @property
    def total(self) -> int:
        """How many items there are, in any status."""
        return sum(self.counts.values())

    @property
    def startable(self) -> int:
        """How many items a performer could start now."""
        return self.admission.allows(self.ready - self.behind)

    @property
    def undecided(self) -> dict[Status, int]:
        """The items that wait for a person. Nothing more can be done about a purged one."""
        failed = self.counts[Status.FAILED] - self.purged_failures
        return {status: self.counts[status] for status in (Status.IN_REVIEW, Status.ABANDONED)} | {
            Status.FAILED: failed
        }

    @property
    def needs_decision(self) -> int:
        """How many items wait for a person."""
        return sum(self.undecided.values())

    @property
    def hours_saved(self) -> float | None:
        """The successful items times `minutes_saved`, or None without that setting."""
        return self.hours_saved_by(self.counts[Status.SUCCESSFUL])

    def hours_saved_by(self, successes: int) -> float | None:
        minutes = self.queue.settings.minutes_saved
        return None if minutes is None else successes * minutes / 60

    def explain(self) -> list[str]:
        """Why things are, or are not, happening. What needs a person comes first."""
        lines = [self.admission.explain(self.now)] if self.admission.obstacle else []
        if self.queue.lacks_key:
            lines.append(
                "It is encrypted, and PREFECT_QUEUE_KEY is missing or wrong here: no item can be read."
            )
        if self.queue.is_sealing:
            job, value = ("Encrypting", "on") if self.queue.settings.encrypted else ("Decrypting", "off")
            lines.append(
                f"{job} its items is unfinished. If it stays so, turn `encrypted` {value} once more."
            )
        if (pause := self.queue.self_pause) and self.admission.obstacle is not Obstacle.SELF_PAUSED:
            lines.append(
                f"Paused itself, and lets one item through as a trial. The last error was: {pause.error}"
            )
        if abandoned := self.counts[Status.ABANDONED]:
            lines.append(
                f"{abandoned:,} abandoned, waiting for a decision: the work may or may not have been done."
            )
        if failed := self.undecided[Status.FAILED]:
            outage = f" {self.outage_failures:,} of them failed in an outage." if self.outage_failures else ""
            lines.append(f"{failed:,} failed, waiting for a decision.{outage}")
        if in_review := self.counts[Status.IN_REVIEW]:
            lines.append(f"{in_review:,} in review, waiting for a person to approve or reject.")
        if self.overdue:
            lines.append(f"{self.overdue:,} overdue.")
        if self.at_risk:
            lines.append(f"{self.at_risk:,} at risk of missing their deadline.")
        if self.waiting_since:
            oldest = duration_text(max((self.now - self.waiting_since).total_seconds(), 0))
            is_unattended = not (self.performers or self.admission.obstacle)
            idle = " No performer is working on this queue." if is_unattended else ""
            lines.append(f"{self.ready:,} ready; the oldest has waited {oldest}.{idle}")
        lines += [
            f"{holder.items:,} held by {holder.name} since {local_text(holder.since, self.now)}."
            for holder in self.holders[:5]
        ]
        if self.holders[5:]:
            lines.append(f"{sum(holder.items for holder in self.holders[5:]):,} held by other performers.")
        if finish := self.expected_finish:
            pace = f"At {self.rate * 60:,.1f} a minute, expected" if self.rate else "Expected"
            lines.append(f"{pace} to finish at {local_text(finish, self.now)}.")
        if self.next_due:
            lines.append(
                f"{self.deferred:,} postponed; the next is due at {local_text(self.next_due, self.now)}."
            )
        return lines or ["Every item is finished." if self.total else "The queue is empty."]


class BatchProgress(Struct):
    batch: int
    counts: dict[Status, int]
    expected_end: datetime | None
    """None once it is finished, or while the pace is not known."""

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def ended(self) -> int:
        return self.total - sum(
            self.counts[kind] for kind in (Status.NEW, Status.IN_PROGRESS, Status.IN_REVIEW)
        )


def worth_counting(batches: list[Batch], recent: int) -> list[Batch]:
    """The latest that added items, and the unfinished. Counting reads each item, which is too much for all."""
    filled = (batch for batch in batches if batch.added)
    return [batch for place, batch in enumerate(filled) if place < recent or not batch.finished]


class Share(Struct):
    """The items that have one value in a field. `value` is None for those without."""

    value: str | None
    counts: dict[Status, int]

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def failures(self) -> int:
        return self.counts[Status.FAILED] + self.counts[Status.ABANDONED]


class Period(Struct):
    """The items that ended in one stretch of time, by their present status."""

    start: datetime
    successful: int
    failed: int
    abandoned: int


class Trends(Struct):
    periods: list[Period]
    durations: list[float]
    """How long the last attempt of the latest successful items took, in seconds, newest first."""


class FailedItem(Struct):
    id: str
    reference: str | None
    message: str
    business: bool

    @classmethod
    def of(cls, item: QueueItem) -> Self:
        error = (
            {"message": item.review_reason or ""} if item.status is Status.IN_REVIEW else item.exception or {}
        )
        return cls(item.id, item.reference, error.get("message", "")[:500], error.get("type") == "business")


class Announcements(Struct):
    """What has come to need a person since anyone last asked. The lists are samples."""

    failed: int
    abandoned: int
    failed_items: list[FailedItem]
    abandoned_items: list[FailedItem]
    in_review: int = 0
    in_review_items: list[FailedItem] = []
    self_pause: SelfPause | None = None
    at_risk: bool = False
    """Whether the number of items at risk that the caller gave is new, or has doubled."""
    ended_at: dict[str, datetime] = {}
    """With `keep`, by id, when each item that was counted came to need a person."""
