"""The dispatcher's half: adding items, and the record of each batch."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from prefect_queue.core.content import encode_content, storable_text
from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.files import FileSource, size_of
from prefect_queue.core.items import (
    AddResult,
    Batch,
    Content,
    NewItem,
    QueueItem,
    RowsLeftOut,
    item_from_mapping,
    new_item,
)
from prefect_queue.core.limits import MAX_BYTES_PER_CALL, MAX_NOTE
from prefect_queue.core.operations import (
    AddItem,
    AddItems,
    GetBatch,
    GetQueue,
    ListBatches,
    MarkBatch,
    Milestone,
    StartBatch,
)
from prefect_queue.core.queues import check_queue_name
from prefect_queue.core.schemas import require_item_fit
from prefect_queue.core.times import Moment
from prefect_queue.facade.base import Connected

# Short commits, so that performers are never kept waiting for long.
_ITEMS_PER_COMMIT = 10_000
_Entry = TypeVar("_Entry")


class Dispatching(Connected):
    __slots__ = ()

    def add_queue_item(
        self,
        queue_name: str,
        specific_content: Content,
        *,
        reference: object = None,
        priority: str = "normal",
        defer_until: Moment | None = None,
        deadline: Moment | None = None,
        files: Mapping[str, FileSource] | None = None,
        batch: int | None = None,
        source_row: int | None = None,
        source_sheet: str | None = None,
        source_rows: Sequence[int] | None = None,
        update_waiting: bool = False,
    ) -> QueueItem:
        """Add Queue Item.

        A known reference returns the earlier item, with `existed` set, and `changed` if its content
        differs. `update_waiting` then replaces the content, provided nobody ever took or edited it.
        """
        check_queue_name(queue_name)
        item = new_item(
            specific_content,
            reference=reference,
            priority=priority,
            defer_until=defer_until,
            deadline=deadline,
            source_row=source_row,
            files=files,
        )
        item.source_sheet, item.source_rows = source_sheet, list(source_rows) if source_rows else None
        operation = AddItem(queue_name, batch, update_waiting, item=item.loaded())
        return self.backend.run(
            operation if (batch, source_sheet, source_rows) == (None, None, None) else operation.checked()
        )

    def add_queue_items(
        self,
        queue_name: str,
        items: Iterable[Mapping[str, Any] | NewItem],
        *,
        batch: int | None = None,
        update_waiting: bool = False,
        on_progress: Callable[[int], None] | None = None,
    ) -> AddResult:
        """Adds items in order, each a mapping of `add_queue_item`'s arguments.

        All are checked before any is added. `on_progress` is told how many are done after each commit.
        """
        AddItems(queue_name, batch, update_waiting, items=[]).checked()
        checked: list[NewItem] = []
        for item in items:
            try:
                checked.append(item if isinstance(item, NewItem) else item_from_mapping(item))
            except InvalidInput as error:
                raise error.of_item(len(checked) + 1) from None
        parts = list(parts_of(checked, item_size))
        if len(parts) > 1 and (schema := self._ask(GetQueue(queue_name)).settings.schema):
            for item in checked:
                require_item_fit(schema, item.specific_content, item.reference)
        total = AddResult()
        for part in parts:
            loaded = [item.loaded() if item.files else item for item in part]
            total.include(self.backend.run(AddItems(queue_name, batch, update_waiting, items=loaded)))
            if on_progress:
                on_progress(total.added + total.existing)
        return total

    def start_batch(
        self,
        queue_name: str,
        *,
        file: str | None = None,
        sheet: str | None = None,
        options: Mapping[str, Any] | None = None,
        left_out: Sequence[RowsLeftOut] = (),
        expected: int = 0,
    ) -> Batch:
        """Opens the record of a dispatch. Mark it "sealed" when all its items are in."""
        name = file and storable_text(file, MAX_NOTE)
        recorded = encode_content(options or {})
        return self._ask(StartBatch(queue_name, name, sheet, recorded, list(left_out), expected))

    def mark_batch(
        self, queue_name: str, batch: int, milestone: Milestone, *, in_review: int | None = None
    ) -> bool:
        """Records a milestone. True only for the first caller, so that something can be done once.

        With `in_review`, it is recorded only if the batch still has that many items in review.
        """
        return self._ask(MarkBatch(queue_name, batch, milestone, in_review))

    def get_batch(self, queue_name: str, batch: int) -> Batch:
        """One batch, with the rows that it left out and those that it found changed."""
        return self._ask(GetBatch(queue_name, batch))

    def list_batches(
        self, queue_name: str, *, without: Milestone | None = None, limit: int = 100, with_items: bool = False
    ) -> list[Batch]:
        """The latest batches, newest first; or only those short of the milestone `without`, or that added items."""
        return self._ask(ListBatches(queue_name, without, limit, with_items))


def item_size(item: NewItem) -> int:
    return len(item.specific_content) + (size_of(item.files) if item.files else 0)


def parts_of(
    entries: list[_Entry], size: Callable[[_Entry], int], most: int = _ITEMS_PER_COMMIT
) -> Iterator[list[_Entry]]:
    """In order, each part small enough for one call."""
    for start in range(0, len(entries) or 1, most):
        part = entries[start : start + most]
        if len(part) > 1 and sum(map(size, part)) > MAX_BYTES_PER_CALL:
            yield from parts_of(part, size, (len(part) + 1) // 2)
        else:
            yield part
