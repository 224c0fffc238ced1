"""Around a dispatch: what the queue has already, what it remembers, and items from another system."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from prefect_queue.core.content import encode, encode_content, storable_text
from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.imports import ImportedItem, ImportResult, imported_item
from prefect_queue.core.items import AddResult, NewItem, QueueItem, Status
from prefect_queue.core.limits import MAX_NOTE, MAX_PAGE, MAX_TAKE
from prefect_queue.core.operations import (
    CompareItems,
    Dispatched,
    FindItems,
    FindReferences,
    ForgetOptions,
    GetQueue,
    ImportItems,
    ListDispatched,
    ListPurgedRows,
    ListRemembered,
    RememberOptions,
)
from prefect_queue.core.queues import Remembered
from prefect_queue.core.schemas import require_item_fit
from prefect_queue.facade.base import Connected
from prefect_queue.facade.dispatcher import item_size, parts_of


class Intake(Connected):
    __slots__ = ()

    def import_items(
        self,
        queue_name: str,
        items: Iterable[Mapping[str, Any] | ImportedItem],
        *,
        on_progress: Callable[[int], None] | None = None,
    ) -> ImportResult:
        """Brings in items with what became of them elsewhere. Safe to repeat.

        Each is a mapping of `add_queue_item`'s arguments, with a `reference`, a `status` and any of `created_at`,
        `started_at`, `finished_at`, `output`, `exception` and `attempts`. All are checked before any is added.
        """
        schema = self._ask(GetQueue(queue_name)).settings.schema
        checked: dict[object, ImportedItem] = {}
        for given in items:
            try:
                entry = imported_item(given)
                if entry.item.reference in checked:
                    raise InvalidInput(f"An earlier item has the reference {entry.item.reference} too.")
                if schema and entry.status is Status.NEW:
                    require_item_fit(schema, entry.item.specific_content, entry.item.reference)
            except InvalidInput as error:
                raise error.of_item(len(checked) + 1) from None
            checked[entry.item.reference] = entry
        total = ImportResult()
        for part in parts_of(list(checked.values()), _imported_size, MAX_TAKE):
            loaded = [replace(entry, item=entry.item.loaded()) for entry in part]
            total.include(self._ask(ImportItems(queue_name, items=loaded)))
            if on_progress:
                on_progress(total.added + total.existing)
        return total

    def find_items(self, queue_name: str, references: Iterable[str]) -> dict[str, QueueItem]:
        """The items that have these references, by reference."""
        wanted = list(references)
        return {
            item.label: item
            for start in range(0, len(wanted), MAX_TAKE)
            for item in self._ask(FindItems(queue_name, wanted[start : start + MAX_TAKE]))
        }

    def find_references(self, queue_name: str, references: Iterable[str]) -> set[str]:
        """Those of these references that the queue has."""
        wanted, found = list(references), set[str]()
        for start in range(0, len(wanted), MAX_PAGE):
            found.update(self._ask(FindReferences(queue_name, wanted[start : start + MAX_PAGE])))
        return found

    def iter_dispatched(
        self,
        queue_name: str,
        *,
        batch: int | None = None,
        with_contents: bool = False,
        imported: bool = False,
    ) -> Iterator[Dispatched]:
        """Pages of all or `imported` items' `labels`, `source_rows` and, if asked, `contents` as added and edited."""
        page = self._ask(ListDispatched(queue_name, batch, with_contents, imported=imported))
        yield page
        while page.next:
            page = self._ask(ListDispatched(queue_name, batch, with_contents, page.next, imported))
            yield page

    def iter_purged_rows(self, queue_name: str, batch: int) -> Iterator[tuple[str, list[str]]]:
        """The reference and the digests of each purged or erased item of a batch without references."""
        after = None
        while True:
            page = self._ask(ListPurgedRows(queue_name, batch, after))
            yield from zip(page.references, page.digests, strict=True)
            if not (after := page.next):
                return

    def compare_items(self, queue_name: str, items: list[NewItem]) -> AddResult:
        """What `add_queue_items` would answer. Nothing is added."""
        total = AddResult()
        for part in parts_of(items, item_size):
            total.include(self.backend.run(CompareItems(queue_name, [item.loaded() for item in part])))
        return total

    def list_remembered(self, queue_name: str) -> list[Remembered]:
        """The read options that the queue remembers for each set of columns, the latest used first."""
        return self._ask(ListRemembered(queue_name))

    def remember_options(
        self, queue_name: str, columns: Sequence[str], options: Mapping[str, Any], *, file: str | None = None
    ) -> None:
        """Replaces what is remembered for these columns. Every dispatch does this."""
        name = file and storable_text(file, MAX_NOTE)
        self._ask(RememberOptions(queue_name, list(columns), encode_content(options), name))

    def forget_options(self, queue_name: str, id: int | None = None) -> int:
        """Forgets the options of one set of columns, or of all. Returns how many sets that was."""
        return self._ask(ForgetOptions(queue_name, id))


def _imported_size(entry: ImportedItem) -> int:
    return item_size(entry.item) + len(encode([entry.output, entry.exception, entry.earlier]))
