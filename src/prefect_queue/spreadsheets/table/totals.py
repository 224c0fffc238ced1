"""What proves that a row is a total, and what only makes it look like one."""

from collections.abc import Collection
from functools import cached_property

from prefect_queue.spreadsheets.names import fold, words_of
from prefect_queue.spreadsheets.table import words
from prefect_queue.spreadsheets.table.model import Doubt, Rule, Verdict
from prefect_queue.spreadsheets.table.profile import DATE, NUMBER, Entry, Profile, Row
from prefect_queue.spreadsheets.table.sums import Sums, measures


def total_label(row: Row) -> Entry | None:
    """The cell that says total. SUM 17 does not, among references such as SUM 16."""
    labels = (entry for entry in row.entries if words.beside_total(entry.text) is not None)
    return next((label for label in labels if label not in row.codes), None)


class Totals:
    def __init__(self, profile: Profile, sums: Sums, labelled: Collection[int], titles: list[str]) -> None:
        self._profile, self._sums, self._labelled = profile, sums, labelled
        self._balances = {place for place, title in enumerate(titles) if words.BALANCE.match(fold(title))}
        self._title_words = words_of(fold(" ".join(titles)))
        self.groups: set[frozenset[str]] = {frozenset()}
        """The words of each group's name so far."""
        self._group_numbers: set[str] = set()

    def note_group(self, name: str) -> None:
        self.groups.add(words.naming_words(name))
        self._group_numbers.update(name.split())

    def by_workbook(self, row: Row, label: Entry | None) -> Verdict:
        grid = self._profile.grid
        if grid.rows[row.index] in grid.totals_rows:
            return Rule.MARKED_TOTAL
        sums_below = grid.rows[row.index] in grid.head_sum_rows
        if not sums_below and grid.rows[row.index] not in grid.sum_rows:
            return None
        if label and self.is_just_total(row, label) and not (sums_below and row.codes):
            return Rule.MARKED_TOTAL
        if sums_below:  # The rows below may need its other cells, such as their supplier.
            return Doubt.TOTAL
        # An invoice's amount, or a line's quantity, may be typed as the sum of two others.
        may_be_data = self._is_full(row) or (label is None and self._has_own_amount(row))
        marks = row.codes + row.dates + (row.names if may_be_data else [])
        return Doubt.TOTAL if any(entry.is_own for entry in marks) else Rule.MARKED_TOTAL

    def _has_own_amount(self, row: Row) -> bool:
        """As a line has its price, beside a quantity that is a sum."""
        numbers = row.numbers
        return len(numbers) > 1 and not all(self._sums.adds_up(row.index, [each]) for each in numbers)

    def _is_full(self, row: Row) -> bool:
        """Lines that leave their invoice's cells blank are thin, so the line above is a measure too."""
        profile, above = self._profile, row.index - 1
        is_under_data = above in profile.indexes and profile.grid.rows[above] not in profile.grid.sum_rows
        return not row.is_thin or (is_under_data and len(row.entries) >= profile.sizes[above])

    def by_label(self, row: Row, label: Entry) -> Verdict:
        is_just_total, own_names = self.is_just_total(row, label), self._own_names(row, label)
        is_described = own_names and label.fits and label is not row.entries[0]
        if is_described or any(code.is_own for code in row.codes):
            if label.place == self._profile.lead and not label.fits:
                return Doubt.TOTAL
            return Doubt.TOTAL if self._adds_up_despite_its_code(row, is_just_total) else None
        adds_up = self._adds_up(row)
        # Where names go, beside a date or another name of its own, Total may be a supplier.
        is_dated = any(date.is_own or not row.is_thin for date in row.dates)
        # So may Soma or Base, after a single row of the same amount.
        is_other_word = "tota" not in label.text and label.text[0].isalpha()
        is_by_chance = is_other_word and not self._sums_several(row)
        # And in a row that lacks nothing, Base may be a part, or Total a way to pay.
        is_complete = not row.is_thin and label is not row.entries[0]
        is_a_value = is_complete and (is_other_word or label.text in self._labels_of_data)
        may_be_a_name = label.fits and (own_names or is_dated or is_by_chance or is_a_value)
        if is_just_total and adds_up and not may_be_a_name:
            return Rule.TOTAL
        if label.fits and row.dates:
            signs = adds_up + is_just_total + row.is_thin
            return Doubt.TOTAL if signs > 1 else None
        is_last = row.index >= self._profile.last_full and not own_names
        is_unlike = is_just_total or row.is_thin or is_last or not label.fits
        return Doubt.TOTAL if is_unlike or self._sums_several(row) else None

    @cached_property
    def _labels_of_data(self) -> set[str]:
        """The words for total that stand in a full row after a name of its own, which no total has."""
        rows = (row for row in map(self._profile.row, self._labelled) if not row.is_thin)
        labels = ((row, label) for row in rows if (label := total_label(row)))
        return {label.text for row, label in labels if self._own_names(row, label)}

    def is_without_numbers(self, row: Row, label: Entry | None) -> bool:
        """Whether it seems to total codes or measures, which prove nothing. A `label` says just total."""
        adds_up, lead = self._sums.adds_up, self._profile.lead
        if label is None:
            is_bare = row.entries[0].place > lead and measures(row) == row.entries
            return is_bare and adds_up(row.index, row.entries, least=2)
        found = measures(row)
        is_apart = not label.fits or row.index > self._profile.last_full
        if found and label.place == lead and (is_apart or self._sums.counts(row.index, found)):
            return True
        return adds_up(row.index, row.codes + found, least=1 if found and row.is_thin else 2)

    def is_balance(self, row: Row) -> bool:
        label = next((entry for entry in row.entries if words.BALANCE.search(entry.text)), None)
        found = measures(row) if label else []
        if not (row.numbers or found):
            return False
        own = [entry for entry in row.entries if not self._profile.is_repeated(row.index, entry)]
        if any(code in own and code not in found for code in row.codes):
            return False
        if label is None:
            return self._moves_nothing(row)
        is_named = any(name in own for name in self._own_names(row, label))
        return row.is_thin or (bool(words.BALANCE.match(label.text)) and not is_named)

    def _moves_nothing(self, row: Row) -> bool:
        """In a statement, whatever its label: its only amount is in the column of the running balance."""
        amounts = sum(NUMBER in kinds for kinds in self._profile.kinds)
        is_only_balance = self._balances.issuperset(number.place for number in row.numbers)
        return is_only_balance and bool(row.dates) and row.is_thin and amounts > len(self._balances)

    def is_just_total(self, row: Row, label: Entry) -> bool:
        """Whether the label names nothing but a column, a period or its group."""
        rest = words.beside_total(label.text) or frozenset()
        cells = self._profile.grid.row(row.index - 1)
        if self._profile.kinds[label.place] <= {NUMBER, DATE}:  # No name could stand there.
            return True
        if number := words.bare_number(label.text):
            return number in self._group_numbers or number in map(str, cells)
        if rest <= self._title_words or rest in self.groups:
            return True
        # Where names go, Total Gas may be a supplier though the row above is about gas.
        above = [cells[label.place]] if label.fits else cells
        return any(rest == words.naming_words(fold(str(cell))) for cell in above)

    def _own_names(self, row: Row, label: Entry) -> list[Entry]:
        names = [entry for entry in row.names if entry is not label and entry.is_own]
        return [name for name in names if words.naming_words(name.text) not in self.groups]

    def _adds_up(self, row: Row) -> bool:
        sums, index = self._sums, row.index
        if index == self._profile.indexes.start:
            return sums.adds_up_below(index, row.numbers, self._labelled)
        return sums.adds_up(index, row.numbers) or sums.counts(index, row.numbers)

    def _adds_up_despite_its_code(self, row: Row, is_just_total: bool) -> bool:
        """Totals get line numbers and account codes too, so only the sum tells them from a supplier."""
        if not is_just_total:  # With a code, a date and no blank, Total Energies adds up by chance.
            return (row.is_thin or not row.dates) and self._sums_several(row)
        if row.index == self._profile.indexes.start and self._adds_up(row):
            return True
        return self._sums_several(row) or self._sums.adds_up_its_code(row, self._labelled)

    def _sums_several(self, row: Row) -> bool:
        return self._sums.adds_up(row.index, row.numbers, least=2)
