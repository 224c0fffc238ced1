"""Which of several like rows without a reference has which item. Their references only number them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from prefect_queue.core.items import QueueItem
from prefect_queue.spreadsheets.export.source_rows import SourceRows
from prefect_queue.spreadsheets.recognition.numbered_items import NumberedItems, numbered
from prefect_queue.spreadsheets.recognition.regrouped_rows import Group, Grouping, is_by_sheet
from prefect_queue.spreadsheets.references import digest_of


def renumber_like_rows(queued: NumberedItems, rows: SourceRows) -> None:
    """A dispatch tells them apart by their groups and sheets, and does not count those that it skips as hidden."""
    if not rows.mapped.reference_column:
        _LikeRows(rows).renumber(queued)


class _LikeRows:
    def __init__(self, rows: SourceRows) -> None:
        self._rows, self._references = rows, rows.mapped.references
        table, fields = rows.mapped.reader.table, rows.mapped.field_columns
        field = next((name for name, column in fields.items() if column is table.groups), None)
        self._grouping = Grouping(field, is_by_sheet(table, rows.options))
        kept = {column.name for column in fields.values()}
        self._omitted = [column.cells for column in table.with_groups() if column.name not in kept]

    def renumber(self, queued: NumberedItems) -> None:
        alike = defaultdict(list)
        for index, reference in self._rows.references():
            alike[digest_of(reference)].append(index)
        # One more than the file has shows that a like row has left it.
        further = queued.find(f"{digest}-{len(indexes) + 1}" for digest, indexes in alike.items())
        fewer = set(map(digest_of, further))
        may_differ = any(self._grouping) or self._omitted
        unsure = {
            digest: indexes
            for digest, indexes in alike.items()
            if may_differ or len(indexes) > 1 or digest in fewer
        }
        known = queued.find(str(self._references[i]) for i in chain(*unsure.values()))

        def has_its_groups_item(index: int) -> bool:
            item = known.get(str(self._references[index]))
            return item is not None and self._group(index) == self._grouping.of_item(item)

        for digest, indexes in unsure.items():
            if all(map(has_its_groups_item, indexes)) and digest not in fewer:
                items = {str(self._references[i]): known[str(self._references[i])] for i in indexes}
            else:
                items = queued.of_digest(digest) if f"{digest}-1" in known else {}
                for index, reference in self._pairs(indexes, digest, items):
                    self._references[index] = reference
            if items and max(len(indexes), len(items)) > 1:
                self._rows.unclear.update(self._unclear(indexes, items))
            may_hide_some = len({item.batch for item in items.values()}) > 1 or 0 < len(items) < len(indexes)
            if any(self._grouping) and queued.has_repeats and may_hide_some:
                self._rows.unclear.update(self._outdated(indexes, items, list(queued.of_each_run(digest))))

    def _pairs(
        self, indexes: list[int], digest: str, items: dict[str, QueueItem]
    ) -> Iterator[tuple[int, str]]:
        """A row whose group has no item gets one that is left over, since a group may have been renamed."""
        rows, places = self._rows, {item.source_row for item in items.values()}
        by_group, others = self._grouping.references(items), []
        for index in sorted(indexes, key=lambda i: (rows.is_skipped(i), rows.whole.rows[i] not in places)):
            if own := by_group[self._group(index)]:
                yield index, own.popleft()
            else:
                others.append(index)
        unused = (reference for reference in numbered(digest) if reference not in items)
        yield from zip(others, chain(*by_group.values(), unused), strict=False)

    def _unclear(self, indexes: list[int], items: dict[str, QueueItem]) -> Iterator[int]:
        """The rows that their items cannot tell from like ones, here or gone, where it matters which is whose."""
        by_group, twins = self._grouping.references(items), defaultdict(list)
        knows_sheets = all(item.source_sheet for item in items.values())
        field = self._grouping.field
        ungrouped = {self._grouping.of_item(i) for i in items.values() if field not in i.specific_content}
        for index in indexes:
            sheet, name = self._group(index)
            sheet = sheet if knows_sheets else None
            # An item that has no group may be that of any group that has no item.
            nameless = self._grouping.of(sheet, {})
            group = nameless if nameless in ungrouped and not by_group[sheet, name] else (sheet, name)
            if self._references[index] in items or not self._rows.is_skipped(index):
                twins[group].append(index)
        for group, own in twins.items():
            paired = [items.get(str(self._references[index])) for index in own]
            rivals = [items[reference] for reference in by_group[group]]
            looks = {(self._group(index), *(cells[index] for cells in self._omitted)) for index in own}
            # An identical row's item from before these rows' own is another period's.
            since = 0 if self._omitted else min((item.batch or 0 for item in paired if item), default=0)
            are_distinct = len(looks) > 1 or sum((item.batch or 0) >= since for item in rivals) > len(own)
            statuses = {item and item.status for item in (*paired, *rivals)}
            if are_distinct and len(statuses) > 1 and not self._are_in_place(own, paired, rivals):
                yield from own

    def _outdated(
        self, indexes: list[int], items: dict[str, QueueItem], runs: list[dict[str, QueueItem]]
    ) -> Iterator[int]:
        """The rows whose group has its result in another run, under a number that another group has taken."""
        foremost = self._grouping.once_each(runs)
        statuses = {reference: item.status for run in runs for reference, item in run.items()}
        labels = {item.label for item in items.values()}
        for index in indexes:
            item, own = items.get(str(self._references[index])), foremost[self._group(index)]
            is_outdated = item and own and item.label not in own and item.status != statuses[own[0]]
            if is_outdated or not (item or labels.issuperset(own)):
                yield index

    def _are_in_place(
        self, indexes: list[int], paired: list[QueueItem | None], rivals: list[QueueItem]
    ) -> bool:
        """Whether the latest dispatch that queued any of them queued just these, from the rows that they are in."""
        latest = max((item.batch or 0 for item in rivals), default=0)
        places = [(latest, self._rows.whole.rows[index]) for index in indexes]
        is_all = sum(item.batch == latest for item in rivals) == len(indexes)
        return is_all and places == [item and (item.batch, item.source_row) for item in paired]

    def _group(self, index: int) -> Group:
        field = self._grouping.field
        content = {field: self._rows.mapped.content[field][index]} if field else {}
        return self._grouping.of(self._rows.whole.sheet_of(index), content)
