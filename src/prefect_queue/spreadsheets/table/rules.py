"""Judges the rows below a header. A row is left out only on proof:

- it repeats the header;
- the workbook marks it as a totals row, or it sums the rows above in a formula;
- its label is just a word for total, alone or with its group's name, and its amounts add up;
- it has no amount, no date and nothing that could be a reference.

A row that looks unlike its neighbours without such proof is in doubt. All others are data.
"""

from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.table import words
from prefect_queue.spreadsheets.table.blank_totals import BlankTotals
from prefect_queue.spreadsheets.table.groups import group_name
from prefect_queue.spreadsheets.table.kinds import CODE, WORDS
from prefect_queue.spreadsheets.table.model import TOTALS, Doubt, Rule, Verdict
from prefect_queue.spreadsheets.table.profile import DATE, FIGURES, NUMBER, Entry, Profile, Row
from prefect_queue.spreadsheets.table.summing_lines import summing_lines
from prefect_queue.spreadsheets.table.sums import Sums
from prefect_queue.spreadsheets.table.suspects import Suspects
from prefect_queue.spreadsheets.table.totals import Totals, total_label

_MOST_WORDS_IN_A_CODE = 4


class Rules:
    """`lines` are the places of the columns that may continue a row. A `bounded` table has no remarks."""

    def __init__(
        self, profile: Profile, suspects: Suspects, titles: list[str], lines: list[int], *, bounded: bool
    ) -> None:
        self._profile, self._suspects, self._titles = profile, suspects, titles
        self._lines, self._bounded = set(lines), bounded
        self._verdicts: dict[int, Rule | Doubt] = {}
        self._not_summed: set[int] = set()
        self._sums = Sums(profile, self._not_summed)
        self._totals = Totals(profile, self._sums, suspects.labelled, titles)

    def verdicts(self) -> dict[int, Rule | Doubt]:
        """Under their indexes, in order, the rows that are not plainly data."""
        blank_totals = BlankTotals(self._profile, self._sums, self._lines, self._titles).indexes()
        for index in sorted(blank_totals.union(self._suspects.indexes)):
            verdict = self._judge(self._profile.row(index))
            if index in blank_totals and verdict in (None, Doubt.UNLIKE, Doubt.CONTINUATION):
                verdict = Doubt.TOTAL
            if verdict:
                self._verdicts[index] = verdict
                if verdict is not Doubt.UNLIKE and verdict is not Doubt.CONTINUATION:
                    self._not_summed.add(index)
        summing = summing_lines(self._profile, self._sums, self._lines, self._not_summed)
        return dict(sorted((dict.fromkeys(summing, Doubt.TOTAL) | self._verdicts).items()))

    def _judge(self, row: Row) -> Verdict:
        totals, label = self._totals, total_label(row)
        if row.index in self._suspects.repeated_headers:
            return Rule.REPEATED_HEADER
        if marked := totals.by_workbook(row, label):
            return marked
        if not any(str(entry.cell).strip("-=_+ ") for entry in row.entries):
            return Rule.REMARK  # A line of dashes.
        if totals.is_balance(row):
            return Doubt.BALANCE
        if label and row.numbers:
            verdict = totals.by_label(row, label)
            may_be_an_instalment = label.place in self._lines and "balance" in label.text
            return Doubt.TOTAL if verdict and may_be_an_instalment else verdict
        says_total = label is not None and totals.is_just_total(row, label)
        if totals.is_without_numbers(row, label if says_total else None):
            return Doubt.TOTAL
        if not self._bounded and self._heads_group(row):
            totals.note_group(fold(group_name([entry.cell for entry in row.entries])))
            return Rule.GROUP_NAME
        if says_total and row.is_lone:
            return Rule.REMARK
        if self._is_footer(row):
            if not self._bounded and (_may_be_marked_data(row) or self._fills_every_column(row)):
                return Doubt.UNLIKE
            return Rule.REMARK if label or not self._bounded else None
        verdict = self._with_figures(row) if self._has_figures(row) else self._of_words(row)
        if self._bounded and verdict is not Doubt.TOTAL:
            is_title = row.is_lone and row.index + 1 in self._suspects.repeated_headers
            return Rule.REMARK if is_title and verdict is Rule.REMARK else None
        if row.index in self._suspects.cut_amounts:
            return verdict or Doubt.CUT_AMOUNT
        return verdict or (Doubt.RUN_TOGETHER if row.index in self._suspects.run_together else None)

    def _is_footer(self, row: Row) -> bool:
        """Such as "Printed on", a date and "Page 1". What follows a caption is not the row's own."""
        first = row.entries[0]
        has_its_own = row.codes or first.kind in FIGURES or any(number.fits for number in row.numbers)
        if has_its_own or not words.FOOTER.match(first.text):
            return False
        if not first.fits or self._is_set_off(row):
            return True
        starts_like_one = first.place == self._profile.lead or first.text.startswith("*")
        is_below = row.index > self._profile.last_full
        return starts_like_one and is_below and row.is_lone and row.is_thin

    def _is_set_off(self, row: Row) -> bool:
        """Whether it follows an empty row, or one that is no data."""
        return row.follows_gap or row.index - 1 in self._not_summed

    def _fills_every_column(self, row: Row) -> bool:
        """As data does, though it starts like a footer: a status such as Approved, or any row before more data."""
        if row.is_thin or row.misfits or row.is_lone:
            return False
        return row.index < self._profile.last_full or row.entries[0].text.isalpha()

    def _has_figures(self, row: Row) -> bool:
        """An amount, a date, or text with digits that could be a reference."""
        if all(entry.is_zero for entry in row.entries):  # Formulas filled down past the data.
            return not row.is_thin
        if self._is_footnote(row):
            return False
        return bool(row.codes) or any(map(_is_figure, row.entries))

    def _is_footnote(self, row: Row) -> bool:
        """Right under the data, the same words could be a row that was pasted into one cell."""
        is_below = self._is_set_off(row) and row.index > self._profile.last_full
        return is_below and row.is_lone and not row.codes and words.is_footnote(str(row.entries[0].cell))

    def _with_figures(self, row: Row) -> Verdict:
        profile, index = self._profile, row.index
        is_last = index >= profile.last_full
        if index == profile.indexes.start and _numbers_the_columns(row):
            return Doubt.HEADER
        if self._has_only_its_groups_key(row) and self._sums.adds_up(index, row.numbers):
            return Doubt.TOTAL
        is_lone_lead = [entry.place for entry in row.entries] == [profile.lead]
        if is_lone_lead and not is_last and len(self._totals.groups) > 1:
            return Doubt.UNLIKE  # Among the names of groups, O2 is likelier one of them than a reference.
        if row.dates or any(code.kind != NUMBER for code in row.codes):
            if self._is_nameless(row) and self._sums.adds_up(index, row.numbers, least=2):
                return Doubt.TOTAL
            is_only_a_date = row.is_lone and row.dates and row.is_thin
            return Doubt.UNLIKE if is_only_a_date else None
        if row.codes:  # The number could be a count of rows.
            is_sum = is_last and row.is_thin and self._sums.adds_up(index, row.numbers, least=2)
            return Doubt.TOTAL if is_sum else None
        return self._without_code_or_date(row)

    def _without_code_or_date(self, row: Row) -> Verdict:
        """A row with figures, of which none identifies it."""
        profile, index = self._profile, row.index
        is_last = index >= profile.last_full
        if self._is_line(row) and row.names:
            return None
        is_named = any((e.fits or e.kind == CODE) and e.place in profile.naming for e in row.entries)
        least = 2 if row.names or is_named else 1
        if (is_last or not is_named) and self._sums.adds_up(index, row.numbers, least=least):
            return Doubt.TOTAL
        # A summary by supplier or currency starts here. Its other rows are doubted for following this one.
        is_first_below = index == profile.last_full + 1
        if is_first_below and self._sums.adds_up_its_like(row, least=1 if row.follows_gap else 2):
            return Doubt.TOTAL
        above = self._verdicts.get(index - 1)
        is_sparse = row.is_thin or (len(row.entries) == 2 and index + 1 not in self._suspects.labelled)
        is_below_total = above in TOTALS or (isinstance(above, Doubt) and row.is_thin)
        if words.sums_up(row.entries[0].text, row.is_thin) or (is_last and is_sparse and is_below_total):
            return Doubt.UNLIKE
        if is_named or self._is_line(row) or self._has_a_twin(row):
            return None
        lacks_code = CODE in profile.kinds[profile.lead] and row.entries[0].place > profile.lead + 1
        if lacks_code and row.names and not row.follows_gap:
            return Doubt.CONTINUATION
        misfits_allowed = 0 if row.is_thin else 1
        is_odd = not row.names or row.misfits > misfits_allowed or (is_last and row.follows_gap)
        return Doubt.UNLIKE if is_odd else None

    def _has_only_its_groups_key(self, row: Row) -> bool:
        """As a subtotal in SAP: the vendor above, and no document or date, even if some data lack those too."""
        keys = row.codes + row.names + row.dates
        is_bare = bool(keys) and not any(key.is_own for key in keys)
        return is_bare and not self._lines and self._profile.lacks_code_or_date(row.index)

    def _is_nameless(self, row: Row) -> bool:
        """It lacks what names the row above. At the end, a name where a code is usual may be a label."""
        profile = self._profile
        lacks_code = profile.kinds[profile.naming[0]] == {CODE} and row.index >= profile.last_full
        if row.codes or (row.names and not lacks_code) or not (row.is_thin or row.misfits):
            return False
        return row.index - 1 in self._not_summed or profile.shape(row.index - 1) != profile.shape(row.index)

    def _of_words(self, row: Row) -> Verdict:
        profile, index, first = self._profile, row.index, row.entries[0]
        is_first = index == profile.indexes.start
        is_under_data = not (is_first or self._is_set_off(row))
        is_named = any(entry.place in profile.naming for entry in row.names)
        if self._is_line(row) or not (row.is_thin or row.misfits):
            return Doubt.HEADER if is_first and index and self._suspects.is_second_line(row) else None
        if is_first and row.misfits and not row.is_lone:
            is_under_titles = all(self._titles[entry.place] for entry in row.entries)
            is_units = is_under_titles and not row.names and first.place != profile.lead
            return Rule.REMARK if is_units else Doubt.HEADER
        is_lone_key = row.is_lone and first.is_name and first.place in profile.keys
        if is_lone_key and is_under_data and profile.has_figures:
            return Doubt.UNLIKE  # Where names are references, any text could be one.
        is_below_the_table = is_named and profile.has_figures and index > profile.last_full
        may_go_on = is_under_data and row.names and not is_below_the_table
        if row.is_lone and self._is_sentence(row) and not may_go_on:
            return Rule.REMARK
        if not row.names:
            is_begun = not row.is_thin or (not row.is_lone and first.place == profile.lead and is_under_data)
            could_be_reference = first.place in profile.naming and self._is_name_column(first.place)
            return Doubt.UNLIKE if is_begun or could_be_reference else Rule.REMARK
        if not row.misfits and (is_named or not profile.has_figures) and not row.is_lone:
            return None
        if is_named and is_under_data and not row.is_thin and row.misfits == 1:
            return None  # Its odd cell is for the column's type to refuse.
        if is_named:
            return Doubt.UNLIKE if profile.has_figures or row.follows_gap or row.misfits else None
        if is_under_data:
            return Doubt.CONTINUATION if first.place != profile.lead else Doubt.UNLIKE
        has_codes = CODE in profile.kinds[profile.naming[0]]
        is_footer = row.is_lone and has_codes and index > profile.last_full
        return Rule.REMARK if is_footer or self._verdicts.get(index - 1) is Rule.REMARK else Doubt.UNLIKE

    def _heads_group(self, row: Row) -> bool:
        """A lone text over rows, where no reference could stand or with a total that repeats it."""
        first, profile = row.entries[0], self._profile
        if not (row.is_thin and first.text) or row.index >= profile.last_full:
            return False
        if words.beside_total(first.text) in self._totals.groups:
            return False
        if len(row.entries) > 1 or words.FOOTER.match(first.text):
            is_heading = words.HEADING.fullmatch(first.text) and not words.NOTE.match(first.text)
            is_over_rows = row.is_lone and row.index + 1 not in self._suspects.repeated_headers
            return bool(is_heading and is_over_rows) or self._is_captioned_like_the_first(row)
        if first.place < profile.lead and not profile.kinds[first.place]:
            return True
        if first.place > profile.lead or first.kind in FIGURES:
            return False
        name = words.naming_words(first.text)
        if name and name in self._suspects.totalled:
            return True
        is_wordy = (first.kind == WORDS and not words.is_prose(first.cell)) or words.is_period(first.text)
        return is_wordy and not first.fits and not self._is_name_column(first.place)

    def _is_captioned_like_the_first(self, row: Row) -> bool:
        """Such as "Supplier: Alfa", in a table that starts with a row like it."""
        caption, colon, _ = row.entries[0].text.partition(":")
        has_its_own = len(row.entries) > 2 or row.codes or any(number.fits for number in row.numbers)
        if not colon or has_its_own or words.NOTE.match(caption):
            return False
        return self._profile.row(self._profile.indexes.start).entries[0].text.startswith(f"{caption}:")

    def _is_name_column(self, place: int) -> bool:
        return not self._profile.kinds[place] <= {NUMBER, DATE, CODE}

    def _is_sentence(self, row: Row) -> bool:
        """Prose, or its start: the next row goes on in lower case."""
        cell, index = row.entries[0].cell, row.index + 1
        if type(cell) is not str:
            return False
        if words.is_prose(cell):
            return True
        if row.index <= self._profile.last_full or index not in self._profile.indexes:
            return False
        start = self._profile.row(index).entries[0]
        if start.kind != WORDS or not start.cell[0].islower() or self._profile.follows_gap(index):
            return False
        return words.is_prose(start.cell) or start.place > row.entries[0].place

    def _is_line(self, row: Row) -> bool:
        return self._lines.issuperset(entry.place for entry in row.entries)

    def _has_a_twin(self, row: Row) -> bool:
        near = (index for index in (row.index - 1, row.index + 1) if index in self._profile.indexes)
        return self._profile.shape(row.index) in map(self._profile.shape, near)


def _numbers_the_columns(row: Row) -> bool:
    """As official forms do, right below their header."""
    numbered = enumerate(row.entries, 1)
    return len(row.entries) > 2 and all(str(entry.cell) == str(number) for number, entry in numbered)


def _may_be_marked_data(row: Row) -> bool:
    """Such as "(no number)" before a date and a supplier, or "Urgent: Delta" before an amount."""
    first, *others = row.entries
    return bool(words.MARKED.match(first.text)) and any(
        (entry.fits or (entry.kind == NUMBER and not str(entry.cell).isdigit()))
        and not words.FOOTER.match(entry.text)
        for entry in others
    )


def _is_figure(entry: Entry) -> bool:
    if entry.kind in FIGURES:
        return True
    return entry.kind != WORDS and not entry.is_name and not _is_sentence_or_period(entry)


def _is_sentence_or_period(entry: Entry) -> bool:
    """A row that was pasted into one cell is as long as a sentence, but has its reference or its amount."""
    is_long = len(entry.text.split()) > _MOST_WORDS_IN_A_CODE
    return (is_long and not words.ROW_IN_ONE_CELL.search(entry.text)) or words.is_period(entry.text)
