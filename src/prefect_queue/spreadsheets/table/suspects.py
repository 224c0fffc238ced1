"""Picks out the few rows that the rules must look at, a column at a time so that long sheets stay quick."""

import re
from collections import Counter
from functools import cached_property
from itertools import filterfalse, pairwise, takewhile
from statistics import mode

from prefect_queue.spreadsheets.grid import Cell
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.table import words
from prefect_queue.spreadsheets.table.header import YEARS
from prefect_queue.spreadsheets.table.kinds import CODE, WORDS, filled, is_caption
from prefect_queue.spreadsheets.table.profile import DATE, NUMBER, Entry, Profile, Row
from prefect_queue.spreadsheets.values.numbers import is_number
from prefect_queue.spreadsheets.values.usual_type import names_amounts

_LAST_ROWS = 8
_FIGURES = {NUMBER, DATE, CODE}
"""The profile's FIGURES without VALUE, which is a cell such as a yes or a no."""
_DIGIT = re.compile(r"\d")
_SHORT_NUMBER = re.compile(r"(?<!\d)0*\d\d?(?!\d)")
_SEPARATOR = re.compile(r"[;|\t](?! )")
_SEPARATOR_OR_COMMA = re.compile(r"[,;|\t](?! )")
_WHOLE = re.compile(r"^-?\d+$", re.MULTILINE)
_WHOLE_AFTER_SEPARATOR = re.compile(r"[;|\t]-?[\d.]+$", re.MULTILINE)
_AFTER_COMMA = re.compile(r"\d\d|\d{3}(?:\.\d+)?")
_NOT_IN_HEADERS = re.compile(r"[\d@]|://")


class Suspects:
    def __init__(self, profile: Profile, header: range) -> None:
        self._profile, self._header = profile, header
        grid, indexes = profile.grid, profile.indexes
        self.labelled: set[int] = set()
        """The rows in which something like "total" is written."""
        self.totalled: set[frozenset[str] | None] = set()
        """What those labels name besides."""
        self._unlike_suppliers: set[int] = set()
        """The labelled rows that say just total, or what no other row says. A code does not clear these."""
        self._find_labels()
        self.repeated_headers = {index for line in header for index in self._repeats(line, header.start)}
        self.run_together = self._run_together()
        self.cut_amounts = self._cut_amounts()
        odd = self._oddly_led() | self.run_together | self.cut_amounts
        # A row is plainly data if it is full, and leads with a code of its own.
        cells, has_codes = profile.columns[profile.naming[0]], profile.kinds[profile.naming[0]] == {CODE}

        def is_plain(index: int) -> bool:
            is_full = profile.sizes[index] >= profile.usual_size
            return has_codes and is_full and index not in odd and cells[index] != cells[index - 1]

        gaps = (index for index, (a, b) in enumerate(pairwise(grid.rows), 1) if b - a > 1)
        self.after_gaps = [index for index in gaps if index > indexes.start and not is_plain(index)]
        thin = [index for index in self.after_gaps if profile.sizes[index] < profile.usual_size]
        marked = [grid.position(row) for row in grid.totals_rows | grid.sum_rows | grid.head_sum_rows]
        ends = [indexes.start, *range(profile.last_full - _LAST_ROWS, indexes.stop)]
        found = {*filterfalse(is_plain, self.labelled), *self.repeated_headers, *thin, *marked, *ends, *odd}
        found |= self._unlike_suppliers
        found.update(i for i in indexes[1:] if cells[i] == cells[i - 1] and profile.lacks_code_or_date(i))
        self.indexes = sorted(index for index in found if index is not None and index in indexes)

    def second_table(self, answered: set[int]) -> int | None:
        """Where another table starts: with a new header after a gap, or with a new title over the header."""
        profile = self._profile
        for gap in sorted({*self.after_gaps, *self._titles_without_gaps()} - answered):
            has_title = gap not in self.repeated_headers and self._is_lone(gap)
            index = gap + has_title
            if index in self.repeated_headers:
                if has_title and self._is_new_title(profile.row(gap).entries[0]):
                    return gap
            elif index + 1 in profile.indexes and self._is_header(index):
                return gap
        return None

    def table_above(self, named: list[str]) -> range | None:
        """A header with the named columns, over an amount or over two like rows. Export details have neither."""
        profile, end = self._profile, self._header.start
        for index in range(end - 1):
            names, first, second = map(profile.shape, range(index, index + 3))
            cells = profile.grid.row(index)
            is_header = _FIGURES.isdisjoint(names) and not any(map(is_caption, cells))
            if not (is_header and names.count(WORDS) > 1 and set(map(fold, named)) <= set(_folded(cells))):
                continue
            is_wide = names.count(WORDS) > 2
            is_series = first == second and NUMBER in first and first.count(None) == names.count(None)
            if is_wide and is_series:
                return range(index, end)
            if _has_amount(profile.row(index + 1), cells, trusts_cents=is_wide or is_series):
                return range(index, end)
        return None

    def is_second_line(self, row: Row) -> bool:
        """Whether the first row of a table of words has two cells that read as titles, or only such cells."""
        start = self._profile.indexes.start
        titles = set()
        for entry in row.entries:
            below = [
                str(cell) for cell in self._profile.columns[entry.place][start + 1 : start + 100] if cell
            ]
            stands_out = len(below) > 1 and _look(str(entry.cell)) not in map(_look, below)
            if entry.cell not in below and (stands_out or words.names_a_column(entry.text)):
                titles.add(entry.text)
        return len(titles) >= min(2, len(self._profile.columns))

    def _titles_without_gaps(self) -> list[int]:
        """Lone words over a repeated header, unless the table starts with such a row too."""
        profile = self._profile
        if len(filled(profile.grid.row(profile.indexes.start))) == 1:
            return []
        above = {index - 1 for index in self.repeated_headers} - self.repeated_headers
        titles = {i: profile.row(i).entries[0] for i in above if i in profile.indexes and self._is_lone(i)}
        return [
            i for i, title in titles.items() if title.kind == WORDS and not words.FOOTER.match(title.text)
        ]

    def _is_lone(self, index: int) -> bool:
        return len(filled(self._profile.grid.row(index))) == 1 < self._profile.usual_size

    def _is_new_title(self, title: Entry) -> bool:
        """It can mean anything, such as "already paid", unless it has a caption or a total of its own."""
        is_group = ":" in title.text or words.naming_words(title.text) in self.totalled
        return title.kind not in _FIGURES and not is_group

    def _is_header(self, index: int) -> bool:
        profile = self._profile
        cells = zip(profile.grid.row(index), profile.shape(index), strict=True)
        if (figures := [str(cell) for cell, kind in cells if kind in _FIGURES]) and not _are_years(figures):
            return False
        row, below = profile.row(index), profile.shape(index + 1)
        if len(row.entries) < 2 or row.codes or words.FOOTER.match(row.entries[0].text):
            return False
        return any(below[entry.place] in _FIGURES for entry in row.entries) or self._is_new_among_words(row)

    def _is_new_among_words(self, row: Row) -> bool:
        """In a table of words, only an address, a digit or a value that recurs tells data from a header."""
        profile = self._profile
        if profile.has_figures or profile.follows_gap(row.index + 1) or profile.sizes[row.index + 1] < 2:
            return False
        return not any(
            _NOT_IN_HEADERS.search(str(entry.cell)) or self._counts[entry.place][entry.cell] > 1
            for entry in row.entries
        )

    @cached_property
    def _counts(self) -> list[Counter[Cell]]:
        return [Counter(cells[self._profile.indexes.start :]) for cells in self._profile.columns]

    def _find_labels(self) -> None:
        for cells in self._profile.with_text:
            texts = [cell for cell in dict.fromkeys(cells) if type(cell) is str]
            everything = "".join(texts).lower()
            if any(stem in everything for stem in words.STEMS):
                labels = set(filter(words.TOTAL_OR_BALANCE.search, texts))
                rows = [index for index in self._profile.indexes if cells[index] in labels]
                counts = Counter(str(cells[index]) for index in rows)
                odd = {text for text in counts if words.beside_total(fold(text)) == frozenset()}
                odd.update(text for text, count in counts.items() if count == 1)
                self.labelled.update(rows)
                self._unlike_suppliers.update(index for index in rows if cells[index] in odd)
                self.totalled.update(words.beside_total(fold(label)) for label in labels)

    def _repeats(self, line: int, titles: int) -> list[int]:
        """A line of the header again, with the titles that a printed report puts above it."""
        grid, start = self._profile.grid, self._profile.indexes.start
        names = _folded(grid.row(line))
        place, name = next((place, cell) for place, cell in enumerate(grid.row(line)) if cell is not None)
        spellings = {name, str(name).upper(), str(name).lower(), str(name).title()}
        cells, found = self._profile.columns[place], []
        if spellings.isdisjoint(cells[start:]):
            return []
        patterns = [_title_pattern(grid.row(index)) for index in range(titles)]

        def is_title(index: int) -> bool:
            return any(title.fullmatch(_as_line(grid.row(index))) for title in patterns)

        for index in self._profile.indexes:
            if cells[index] in spellings and _folded(grid.row(index)) == names:
                above = range(index - 1, max(start, index - titles - 1), -1)
                found.append(index)
                found += takewhile(is_title, above)
        return found

    def _run_together(self) -> set[int]:
        """Short lines and lone cells that hold a separator. Before a space, it is only punctuation."""
        profile, counts = self._profile, self._profile.grid.field_counts
        usual, found = mode(counts or [0]), set()
        for index in (i for i in profile.indexes if profile.sizes[i] < profile.usual_size):
            is_lone = profile.sizes[index] == 1
            if is_lone or (counts and counts[profile.grid.rows[index] - 1] < usual):
                separator = _SEPARATOR_OR_COMMA if is_lone else _SEPARATOR
                texts = (cell for cell in profile.grid.row(index) if type(cell) is str)
                if any(separator.search(text) and not is_number(text) for text in texts):
                    found.add(index)
        return found

    def _cut_amounts(self) -> set[int]:
        """Lines that are as wide as the header only because a comma has cut their last amount in two."""
        profile = self._profile
        if not profile.grid.field_counts or len(profile.columns) < 2:
            return set()
        *_, starts, ends = profile.columns
        is_before_notes = NUMBER in profile.kinds[-2] and profile.kinds[-1] == {WORDS}
        start = _WHOLE if is_before_notes else _WHOLE_AFTER_SEPARATOR
        if not start.search("\n".join(map(str, starts))):
            return set()
        return {
            i
            for i in profile.indexes
            if _AFTER_COMMA.fullmatch(str(ends[i])) and start.search(str(starts[i]))
        }

    def _oddly_led(self) -> set[int]:
        """Rows of one cell, or that lack what usually names a row."""
        profile = self._profile
        cells, kinds = profile.columns[profile.naming[0]], profile.kinds[profile.naming[0]]
        odd: set[Cell] = {None}
        if WORDS not in kinds:
            texts = [cell for cell in cells if type(cell) is str]
            odd.update(filterfalse(_DIGIT.search, texts))
            usual = cells[profile.indexes.start : profile.indexes.start + 100]
            spaces = mode(cell.count(" ") if type(cell) is str else 0 for cell in usual)
            if spaces or " " in "".join(texts):
                odd.update(text for text in texts if text.count(" ") != spaces)
        else:
            thin = {c for c, size in zip(cells, profile.sizes, strict=True) if size < profile.usual_size}
            for cell in thin:
                text = fold(str(cell))
                if words.FOOTER.match(text) or words.sums_up(text, is_thin=True):
                    odd.add(cell)
        lone = min(1, profile.usual_size - 1)
        seconds = profile.columns[1] if len(profile.columns) > 1 else [None] * len(cells)
        rows = enumerate(zip(cells, profile.sizes, profile.columns[0], seconds, strict=True))
        return {
            index
            for index, (cell, size, first, second) in rows
            if size == lone
            or cell in odd
            or (first is second and type(first) is str)  # One text, merged across both columns.
        }


def _title_pattern(cells: list[Cell]) -> re.Pattern[str]:
    """On the next page a title has another page number or time. With a longer number changed, it is another title."""
    return re.compile(r"\d+".join(map(re.escape, _SHORT_NUMBER.split(_as_line(cells)))))


def _as_line(cells: list[Cell]) -> str:
    return "\t".join(map(str, cells))


def _has_amount(row: Row, titles: list[Cell], *, trusts_cents: bool) -> bool:
    """Whether it names something and gives its amount. A balance is none, nor is a total without a code."""
    kinds = {entry.kind for entry in row.entries}
    if kinds == {NUMBER} or row.says_total_or_balance:
        return False

    def is_amount(figure: str, title: str) -> bool:
        if words.TOTAL_OR_BALANCE.search(title):
            return CODE in kinds and words.beside_total(title) is not None
        return names_amounts(title) or (trusts_cents and not figure.isdigit())

    figures = ((str(entry.cell), titles[entry.place]) for entry in row.entries if entry.kind == NUMBER)
    return any(title and text not in YEARS and is_amount(text, fold(str(title))) for text, title in figures)


def _look(text: str) -> tuple[bool, bool]:
    """What sets a title apart from the words below it: its case, or that it is no e-mail address."""
    return text[0].islower(), "@" in text


def _are_years(figures: list[str]) -> bool:
    if len(figures) < 2 or not YEARS.issuperset(figures):
        return False
    return all(abs(int(a) - int(b)) == 1 for a, b in pairwise(figures))


def _folded(row: list[Cell]) -> list[str]:
    return [fold(str(cell)) for cell in row]
