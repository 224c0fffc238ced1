"""The operator's changes to items."""

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from prefect_queue.core.content import encode_content, encode_json
from prefect_queue.core.filters import SAFE_TO_PURGE, Filters, to_selection
from prefect_queue.core.items import Content, QueueItem, to_priority
from prefect_queue.core.operations import (
    AddNote,
    ChangeItems,
    Changing,
    CountChained,
    EditItem,
    EraseItems,
    ReviewItems,
)
from prefect_queue.core.times import Duration, Moment, to_seconds, to_when
from prefect_queue.facade.base import Connected, id_of

OnProgress = Callable[[int], None] | None
AsShown = Iterable[QueueItem] | Mapping[str, str] | None
"""Items, or the `version` of each by its id."""


class Changed(Struct):
    """What a change to many items did."""

    changed: int = 0
    skipped: int = 0
    """Selected, but in a state that does not allow the change."""


class Operating(Connected):
    """Each method takes `list_items`' filters, so `reference=` or `ids=` picks single items.

    Large selections are changed in several short commits, and `on_progress` is told the count after each.
    """

    __slots__ = ()

    def retry_items(
        self,
        queue_name: str,
        *,
        force: bool = False,
        note: str | None = None,
        on_progress: OnProgress = None,
        **filters: Any,
    ) -> Changed:
        """Puts failed, abandoned or cancelled items back, with fresh retries; successful ones need `force`.

        Unless a status, a reference or ids say otherwise, it means the failed ones: an abandoned item may
        have been done already, so it must be asked for. So must a cancelled one, which may have been abandoned.
        """
        change = ChangeItems(queue_name, action="retry", force=force, note=note)
        return self._change(change, filters, on_progress)

    def cancel_items(
        self, queue_name: str, *, note: str | None = None, on_progress: OnProgress = None, **filters: Any
    ) -> Changed:
        """Cancels items that are new, in review, failed or abandoned."""
        return self._change(ChangeItems(queue_name, action="cancel", note=note), filters, on_progress)

    def settle_items(
        self,
        queue_name: str,
        *,
        output: object = None,
        note: str | None = None,
        on_progress: OnProgress = None,
        **filters: Any,
    ) -> Changed:
        """Marks items that are new, in review, failed or abandoned successful by hand."""
        change = ChangeItems(queue_name, action="settle", output=encode_json(output, "output"), note=note)
        return self._change(change, filters, on_progress)

    def reprioritize_items(
        self,
        queue_name: str,
        priority: str,
        *,
        note: str | None = None,
        on_progress: OnProgress = None,
        **filters: Any,
    ) -> Changed:
        """Gives another priority to items that are not successful."""
        change = ChangeItems(queue_name, action="reprioritize", priority=to_priority(priority), note=note)
        return self._change(change, filters, on_progress)

    def reschedule_items(
        self,
        queue_name: str,
        until: Moment | None = None,
        *,
        note: str | None = None,
        on_progress: OnProgress = None,
        **filters: Any,
    ) -> Changed:
        """Makes waiting items due now, or at `until`."""
        change = ChangeItems(
            queue_name, action="reschedule", until=to_when(until, "until", ahead=True), note=note
        )
        return self._change(change, filters, on_progress)

    def approve_items(
        self,
        queue_name: str,
        *,
        note: str | None = None,
        as_shown: AsShown = None,
        on_progress: OnProgress = None,
        **filters: Any,
    ) -> Changed:
        """Puts items that are in review back in the queue, where their handler finds `item.approval`.

        When a person decides, pass the items that they saw as `as_shown`. One that has changed since is skipped.
        """
        review = ReviewItems(queue_name, action="approve", note=note, as_shown=_versions(as_shown))
        return self._change(review, filters, on_progress)

    def reject_items(
        self,
        queue_name: str,
        *,
        note: str | None = None,
        as_shown: AsShown = None,
        on_progress: OnProgress = None,
        **filters: Any,
    ) -> Changed:
        """Fails items that are in review, as business errors. `as_shown` is as for `approve_items`."""
        review = ReviewItems(queue_name, action="reject", note=note, as_shown=_versions(as_shown))
        return self._change(review, filters, on_progress)

    def add_note(self, item: QueueItem | str, note: str) -> None:
        """Writes a note in an item's history."""
        self._ask(AddNote(id_of(item), note))

    def edit_item(
        self,
        item: QueueItem | str,
        specific_content: Content,
        *,
        retry: bool = False,
        note: str | None = None,
    ) -> QueueItem:
        """Replaces an item's content, and with `retry` makes it due in the same commit. It voids an approval."""
        queue_name = self.get_item(item).queue_name
        return self._ask(EditItem(queue_name, id_of(item), encode_content(specific_content), retry, note))

    def purge_items(
        self, queue_name: str, older_than: Duration, *, on_progress: OnProgress = None, **filters: Any
    ) -> Changed:
        """Erases the content, output and history of old finished items. Their references stay taken."""
        purged = purge_filters(older_than, filters)
        return self._change(ChangeItems(queue_name, action="purge"), purged, on_progress)

    def erase_items(self, queue_name: str, *, on_progress: OnProgress = None, **filters: Any) -> Changed:
        """Erases items' data in any state, with all the items chained from them. References stay known.

        An item is skipped while it, or one chained from it, is in progress. One that had not finished is cancelled.
        """
        return self._change(EraseItems(queue_name), filters, on_progress)

    def count_chained(self, queue_name: str, **filters: Any) -> dict[str, int]:
        """By queue, how many other items `erase_items` would erase with these."""
        return self._ask(CountChained(queue_name, to_selection(filters)))

    def _change(self, change: Changing, filters: Filters, on_progress: OnProgress) -> Changed:
        total = Changed()
        change.selection = to_selection(filters, to_change=True)
        while True:
            step = self._ask(change)
            total.changed += step.changed
            total.skipped += step.skipped
            if on_progress:
                on_progress(total.changed + total.skipped)
            if step.next is None:
                return total
            change = replace(change, after=step.next)


def _versions(shown: AsShown) -> dict[str, str] | None:
    if shown is None:
        return None
    return dict(shown) if isinstance(shown, Mapping) else {item.id: item.version for item in shown}


def purge_filters(older_than: Duration, filters: Filters) -> Filters:
    """What a purge selects. `finished_before` pins the cut-off that `older_than` would let drift."""
    age = min(to_seconds(older_than, "older_than"), 10**12)
    return {
        **filters,
        "status": filters.get("status", list(SAFE_TO_PURGE)),
        "finished_before": filters.get("finished_before", -timedelta(seconds=age)),
        "purged": False,
    }
