"""Finds the items of rows without a reference, to whose numbers `again` may have added its batch's ending."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count, islice

from prefect_queue.core.items import Batch, QueueItem
from prefect_queue.facade import Store
from prefect_queue.spreadsheets.reader import Reading
from prefect_queue.spreadsheets.references import without_run

_LOOKED_UP_AT_ONCE = 100


@dataclass
class NumberedItems:
    """Of a row's items, that of the foremost batch counts. The one that `again` did not make is first or last."""

    store: Store
    queue_name: str
    batches: list[Batch]
    prefers_repeats: bool = False
    first_run: Collection[int] = ()
    """Batches without `again` whose own items come before any repeat."""

    def find(self, references: Iterable[str]) -> dict[str, QueueItem]:
        """Under their references without that ending."""
        sought, found = set(references), dict[str, QueueItem]()
        if self.first_run and self.prefers_repeats and self.has_repeats:
            known = self.store.find_items(self.queue_name, sought)
            found = {reference: item for reference, item in known.items() if item.batch in self.first_run}
            sought -= found.keys()
        for run in self._runs:
            known = self._of_run(run, sought)
            sought -= known.keys()
            found |= known
        return found

    def _of_run(self, run: str, references: set[str]) -> dict[str, QueueItem]:
        batch = self._runs[run]
        if run and batch and batch.added < len(references):  # Listing is then less work than asking for each.
            items = self.store.iter_items(self.queue_name, batch=batch.id)
            return {own: item for item in items if (own := item.label.removesuffix(run)) in references}
        known = self.store.find_items(self.queue_name, [own + run for own in references])
        return {reference.removesuffix(run): item for reference, item in known.items()}

    def of_digest(self, digest: str) -> dict[str, QueueItem]:
        """In the order of their numbers."""
        return _in_order(numbered(digest), self.find)

    def of_each_run(self, digest: str) -> Iterator[dict[str, QueueItem]]:
        """Under their whole references. Each run numbers its own rows, so one number may stand for several."""
        for run in self._runs:
            references = (reference + run for reference in numbered(digest))
            yield _in_order(references, partial(self.store.find_items, self.queue_name))

    @property
    def has_repeats(self) -> bool:
        return len(self._runs) > 1

    @cached_property
    def _runs(self) -> dict[str, Batch | None]:
        """Each ending, with the batch that gave it."""
        runs = {
            first.label.removeprefix(without_run(first.label)): batch
            for batch in self.batches
            if batch.is_repeat
            for first in self.store.list_items(self.queue_name, batch=batch.id, limit=1)
        }
        return {**runs, "": None} if self.prefers_repeats else {"": None, **runs}


def recognise_repeated_rows(store: Store, queue_name: str, reading: Reading, batches: list[Batch]) -> None:
    """A row that only `again` has queued takes that item's reference."""
    if reading.has_reference or not any(batch.is_repeat for batch in batches):
        return
    rows = {str(item.reference): item for item in reading.items}
    fresh = rows.keys() - store.find_references(queue_name, rows)
    for reference, item in NumberedItems(store, queue_name, batches).find(fresh).items():
        rows[reference].reference = item.reference


def _in_order(
    references: Iterator[str], find: Callable[[list[str]], dict[str, QueueItem]]
) -> dict[str, QueueItem]:
    items: dict[str, QueueItem] = {}
    while more := find(part := list(islice(references, _LOOKED_UP_AT_ONCE))):
        items |= {reference: more[reference] for reference in part if reference in more}
    return items


def numbered(digest: str) -> Iterator[str]:
    return (f"{digest}-{number}" for number in count(1))
