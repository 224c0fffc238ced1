"""A whole column as JSON values, with its spelling of numbers or dates settled once."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from decimal import Decimal
from itertools import chain
from types import NoneType
from typing import Any

from prefect_queue.core.messages import Mention, Message
from prefect_queue.spreadsheets.faults import SpreadsheetError, either
from prefect_queue.spreadsheets.grid import EXACT_DIGITS, Broken, Cell, Padded
from prefect_queue.spreadsheets.options import ReadOptions
from prefect_queue.spreadsheets.table import Column, Table
from prefect_queue.spreadsheets.values.cells import TRUTH, as_found, as_link, as_moment, as_number, signed
from prefect_queue.spreadsheets.values.conversion import converted, whole_if_so, without_noise
from prefect_queue.spreadsheets.values.currencies import in_other_currency
from prefect_queue.spreadsheets.values.dates import (
    ORDERS,
    is_date,
    likelier_year_first,
    read_date,
    swapped_dates,
    time_slots,
)
from prefect_queue.spreadsheets.values.hints import about_figures_as_text, about_links, about_serial_dates
from prefect_queue.spreadsheets.values.numbers import (
    MARKS,
    PLAIN,
    has_lost_digits,
    is_number,
    is_quantity,
    read_number,
    shrunk_thousands,
    split_side,
    unit_of,
    unproven_decimals,
)
from prefect_queue.spreadsheets.values.spellings import Ambiguous, first_readings, proven, settle
from prefect_queue.spreadsheets.values.usual_type import (
    names_amounts,
    names_codes,
    names_only_codes,
    usual_type,
)

_CELLS_AT_ONCE = 10_000
_WHOLE = re.compile(rf"-?[1-9][0-9]{{0,{EXACT_DIGITS - 1}}}|0")
_WHOLE_WITH_POINT = re.compile(r"[1-9][0-9]*\.0")
_TWO_NUMBERS = re.compile(r"\d\D+\d")
_SWAPPED = (
    "may have had its day and month swapped by a spreadsheet, which left the dates past the 12th as text; "
    "dispatch the original file"
)
_OTHER_CURRENCY = "is in another currency than the rest of its column, which its item would not say"
_STRAY_PERCENT = "is a percentage among bare numbers, and would be read as a hundredth of its figure"
_SHRUNK = (
    "may have had its thousands taken for decimals by a spreadsheet, which left the amounts with cents as "
    "text; dispatch the original file, or make numbers of those texts"
)
_NATIVE_TYPES: dict[str, set[type]] = {
    "number": {int, float, Decimal},
    "moment": {date, datetime},
    "boolean": {bool},
    "text": {str, Padded},
}


@dataclass
class ColumnReader:
    table: Table
    options: ReadOptions
    as_written: bool = False
    notes: list[str] = field(default_factory=list)
    types: dict[str, str] = field(default_factory=dict)
    """The type that each column turned out to have."""
    is_reshaped: bool = False
    """Whether any value differs from what `as_written` gives."""
    _marks: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The decimal marks that each column of numbers shows."""
    _units: dict[str, dict[Cell, str]] = field(default_factory=dict)
    """The currency or percent sign beside those of each column's numbers that are typed with one."""
    _orders: set[str] = field(default_factory=set)

    def read(self, column: Column, kind: str | None) -> list[Cell]:
        """The column as `kind`. With none, it has the type of most of its cells, and the others are broken."""
        if column.sides and not self.as_written:
            column = self._signed_by_format(column)
        cells, spelled = column.cells, dict[str, Any]()
        if kind not in (None, "any", "priority"):
            self.types.setdefault(column.name, str(kind))
        if kind == "link":
            return list(map(as_link, cells, column.links or [None] * len(cells)))
        if kind in ("number", "integer", "decimal"):
            spelled = self._amounts(column, _texts(column), kind)
        elif kind in ("date", "datetime", "moment"):
            spelled = self._dates(column, _texts(column))
        elif kind in (None, "any"):
            cells, kind, spelled = self._untyped(column, is_checked=kind is None and not self.as_written)
        if kind in (None, "number") and self.table.in_workbook and not self.as_written:
            noisy, cells = cells, without_noise(cells)
            self.is_reshaped |= cells is not noisy
        if kind != "date" and not self.as_written and (slots := time_slots(spelled)):
            as_text = Mention("types", [f"{column.name}=text"])
            problem = Message("is a span of time and no one moment; keep it as it is with ", as_text)
            spelled = spelled | {text: Broken(problem, text) for text in slots}
        if not (self.table.all_text or self.as_written):
            for find, doubt in ((swapped_dates, _SWAPPED), (shrunk_thousands, _SHRUNK)):
                if misread := find(cells, spelled):
                    cells = [self._asked(i, doubt, c) if c in misread else c for i, c in enumerate(cells)]
        if kind != "text" and not self.as_written and (odd := self._in_other_currency(column)):
            cells = [self._asked(i, _OTHER_CURRENCY, c) if i in odd else c for i, c in enumerate(cells)]
        if not self.as_written and (odd := self._stray_percentages(column, spelled)):
            cells = [self._asked(i, _STRAY_PERCENT, c) if i in odd else c for i, c in enumerate(cells)]
        return converted(cells, kind, spelled)

    def settled(self) -> dict[str, Any]:
        """The options under which another file's columns get the same types. Columns that disagree settle none."""
        options = self.options
        return {
            "types": self.types,
            "decimal": options.decimal or self._proven_mark(),
            "date_order": options.date_order or (min(self._orders) if len(self._orders) == 1 else None),
            "encoding": self.table.encoding or options.encoding,
        }

    def _proven_mark(self) -> str | None:
        """A rate of 1.08 beside whole amounts does not say that next month's 1.200 is 1.2."""
        marks = set(chain(*self._marks.values()))
        of_amounts = [shown for name, shown in self._marks.items() if names_amounts(name)]
        return marks.pop() if len(marks) == 1 and (any(of_amounts) or not of_amounts) else None

    def references(self, column: Column, *, alone: bool) -> list[Cell]:
        """The column as text for references. An odd cell in one row must never change another's."""
        texts = _texts(column) if self.table.all_text else {}
        # "123.0" is how pandas saves an integer.
        spelled: dict[str, Any] = {text: text[:-2] for text in filter(_WHOLE_WITH_POINT.fullmatch, texts)}
        if not alone:
            spelled |= self._dates(column, _dates_among(texts))
        return converted(column.cells, "text", spelled)

    def plain(self, column: Column) -> list[Cell]:
        """A reference column as content: whole numbers are numbers, and anything else stays as written."""
        texts = _texts(column) if self.table.all_text else {}
        whole = _are_whole(texts)
        if texts:
            is_text = not (whole or all(map(str.isdigit, texts)))
        else:
            is_text = {*map(type, column.cells)} <= {str, Padded, NoneType}
        if column.cells:
            self.types[column.name] = "text" if is_text else "any"
        return converted(column.cells, None, {text: int(text.partition(".")[0]) for text in texts if whole})

    def identity(self, column: Column, kind: str | None) -> Iterator[str | None]:
        """The column as text that stays the same when the file is saved again, or gains rows.

        Each cell is read by itself. One with two readings is settled by its column, unless it is queued
        as text whatever the column holds: then the first reading stands for it.
        """
        texts = _texts(column)
        spelled: dict[str, Any] = {text: TRUTH[text.lower()] for text in texts if text.lower() in TRUTH}
        spelled |= {text: float(text.replace(",", ".")) or 0 for text in filter(PLAIN.fullmatch, texts)}
        others = [text for text in texts if text not in spelled]
        numbers, unsure_numbers = first_readings(filter(is_quantity, others), read_number, MARKS[::-1])
        dates, unsure_dates = first_readings(_dates_among(others), read_date, ORDERS)
        if kind != "text" and (kind not in (None, "any", "link") or self.table.all_text):
            if unsure_numbers:
                settled = self._numbers(column, texts, "number")
                numbers |= {text: settled[text] for text in unsure_numbers}
            if unsure_dates:
                settled = self._dates(column, texts)
                dates |= {text: settled.get(text, text) for text in unsure_dates}
        spelled |= dates | {text: as_number(number) for text, number in numbers.items()}
        # A part at a time, so that a long sheet is never held a second time as text.
        starts = range(0, len(column.cells), _CELLS_AT_ONCE)
        parts = (converted(column.cells[start : start + _CELLS_AT_ONCE], "text", spelled) for start in starts)
        return chain.from_iterable([c.text if type(c) is Broken else c for c in part] for part in parts)

    def _stray_percentages(self, column: Column, spelled: dict[str, Any]) -> set[int]:
        """Beside 0.05, 10% is 0.1. Beside 5 it may be 10."""
        shown = {index for index, unit in column.units.items() if unit == "%"}
        if texts := {text for text, unit in self._units.get(column.name, {}).items() if unit == "%"}:
            shown |= {index for index, cell in enumerate(column.cells) if cell in texts}
        if not shown:
            return shown
        values = [spelled.get(cell, cell) for cell in column.cells]
        bare = (value for index, value in enumerate(values) if index not in shown)
        has_large = any(isinstance(each, int | float | Decimal) and not -1 <= each <= 1 for each in bare)
        return {index for index in shown if values[index]} if has_large else set()

    def _in_other_currency(self, column: Column) -> set[int]:
        used = [self.table.column(field.column) for field in self.options.parsed_fields()]
        units = self._units.get(column.name, {})
        return in_other_currency(self.table, column, units, used or self.table.with_groups())

    def _untyped(self, column: Column, *, is_checked: bool) -> tuple[list[Cell], str | None, dict[str, Any]]:
        """The column's cells, the type to convert them to, and the values of its texts."""
        self.notes += about_links(column)
        kinds = set(map(type, column.cells)) - {NoneType, Broken}
        if not kinds:
            return column.cells, None, {}
        found = next((name for name, types in _NATIVE_TYPES.items() if kinds <= types), "any")
        cells, (kind, spelled) = column.cells, self._common_type(column)
        if not kind and is_checked and found in ("text", "any"):
            cells, kind, spelled = self._with_odd_cells(column, kinds)
        is_text = not kind and str in kinds and column.name not in self.types
        as_text = list(about_figures_as_text(column)) if is_text else []
        self.notes += [*as_text, *about_serial_dates(column)]
        found = kind or found
        # Next month's codes may have a letter or a leading zero.
        is_open = not is_checked or (found == "number" and names_codes(column.name))
        # Remembered as text, the true number 1234.5 would become "1234.5" beside "1.234,56".
        if is_open or not as_text:
            self.types.setdefault(column.name, "any" if is_open else found)
        return cells, kind if self.table.all_text else None, spelled

    def _common_type(self, column: Column) -> tuple[str | None, dict[str, Any]]:
        """The type that all the cells of a text file's column have, if any, and their values."""
        if self.table.all_text:
            texts = _texts(column)
            if all(text.lower() in TRUTH for text in texts):
                return "boolean", {}
            if all(map(is_quantity, texts)) and not _has_several_units(texts):
                if not self.as_written and names_only_codes(column.name, texts) and not _are_whole(texts):
                    self.is_reshaped = True
                    return "text", {}  # Account 4300.10 is not 4300.1.
                return "number", self._numbers(column, texts, None)
            if all(map(is_date, texts)):
                return "moment", self._dates(column, texts)
        return None, {}

    def _with_odd_cells(
        self, column: Column, kinds: set[type]
    ) -> tuple[list[Cell], str | None, dict[str, Any]]:
        cells, doubts = column.cells, self.table.doubts
        usual = usual_type(
            column.name, [c for i, c in enumerate(cells) if i not in doubts] if doubts else cells
        )
        if usual is None:
            return cells, None, {}
        what, odd = usual
        if odd:
            as_it_is = Mention("types", [f"{column.name}={'text' if self.table.all_text else 'any'}"])
            problem = Message(
                f"is not a {what} like the rest of its column; correct it, or allow anything there with ",
                as_it_is,
            )
            cells = [Broken(problem, str(c)) if c in odd or type(c) is bool else c for c in cells]
        texts = dict.fromkeys(cell for cell in cells if type(cell) is str)
        kind = "number" if what == "number" else "moment"
        has_sides = what == "number" and any(split_side(text)[1] for text in texts)
        # A workbook's texts stay texts, as do amounts of unknown sign.
        if kinds.isdisjoint(_NATIVE_TYPES[kind]):
            is_unsure = not self.options.negative if has_sides else not self.table.all_text
            if is_unsure or (what == "number" and _has_several_units(texts)):
                return cells, None, {}
        self.is_reshaped |= bool(texts)
        if what == "date":
            spelled = self._dates(column, texts)
            return cells, kind, {text: spelled.get(text) or as_moment(text) for text in texts}
        spelled = self._amounts(column, texts, None)
        values = {text: spelled.get(text, text) for text in texts}
        return cells, kind, {text: v if type(v) is Broken else as_number(v) for text, v in values.items()}

    def _amounts(self, column: Column, texts: Collection[str], kind: str | None) -> dict[str, Any]:
        """Numbers, which may be marked CR or DR."""
        unplain = ((*split_side(t), t) for t in texts if not (t[0].isdigit() and t[-1].isdigit()))
        marked = {text: (number, side) for number, side, text in unplain if side and is_number(number)}
        if not marked:
            return self._numbers(column, texts, kind)
        negative = self._negative(column, next(iter(marked)))
        bare = {text: marked[text][0] if text in marked else text for text in texts}
        unmarked = replace(column, cells=[bare.get(cell, cell) for cell in column.cells])
        numbers = self._numbers(unmarked, dict.fromkeys(bare.values()), kind)
        amounts = {text: numbers[number] for text, number in bare.items() if number in numbers}
        return signed(amounts, {text: side for text, (_, side) in marked.items()}, negative)

    def _signed_by_format(self, column: Column) -> Column:
        """Unlike text, a column whose numbers all show one side is clear without an answer."""
        numbers = {index: cell for index, cell in enumerate(column.cells) if type(cell) in (int, float)}
        sides = {column.sides.get(index) for index, number in numbers.items() if number}
        if not self.options.negative and len(sides) < 2:
            return column
        negative = self._negative(column, column.cells[min(column.sides)])
        amounts = signed(numbers, column.sides, negative)
        self.is_reshaped = True
        return replace(column, cells=[amounts.get(index, cell) for index, cell in enumerate(column.cells)])

    def _negative(self, column: Column, marked: Cell) -> str:
        if not self.options.negative:
            problem, answers = "marks amounts with CR or DR", either("negative", "cr", "dr")
            raise self._stop(column, marked, problem, answers, "which is negative")
        return self.options.negative

    def _numbers(self, column: Column, texts: Collection[str], kind: str | None) -> dict[str, Any]:
        if kind != "decimal" and all(map(PLAIN.fullmatch, texts)):
            marks_used = {mark for mark in MARKS if mark in "".join(texts)} | {self.options.decimal}
            if len(marks_used - {None}) < 2:
                self._marks[column.name].update(filter(None, marks_used))
                return {text: whole_if_so(float(text.replace(",", "."))) for text in texts}
        marks = [self.options.decimal] if self.options.decimal else MARKS
        try:
            numbers: dict[str, Any] = settle(texts, read_number, marks)
            if not (self.options.decimal or self.as_written) and (unproven := unproven_decimals(numbers)):
                raise Ambiguous(unproven, mixed=False)
        except Ambiguous as doubt:
            problems = "could have a decimal point or a decimal comma", "mixes decimal points and commas"
            raise self._stop(column, doubt.text, problems[doubt.mixed], either("decimal", *MARKS)) from None
        self._marks[column.name].update(proven(numbers, read_number, MARKS))
        units = {text: unit for text in numbers if (unit := _unit(text))}
        usual = Counter(units.values()).most_common(1)
        self._units[column.name] = {text: unit for text, unit in units.items() if unit == usual[0][0]}
        for text in numbers:
            if text in units and units[text] != usual[0][0]:
                numbers[text] = Broken("is in another currency or unit than the rest of its column", text)
            elif kind != "number" and "+" in text and has_lost_digits(text):
                numbers[text] = as_found(text)
        return numbers

    def _dates(self, column: Column, texts: Collection[str]) -> dict[str, Any]:
        try:
            dates = settle(texts, read_date, [self.options.date_order] if self.options.date_order else ORDERS)
        except Ambiguous as doubt:
            problems = "could have the day or the month first", "mixes day-first and month-first dates"
            raise self._stop(
                column, doubt.text, problems[doubt.mixed], either("date_order", *ORDERS)
            ) from None
        if not self.options.date_order and (text := likelier_year_first(dates)):
            answers = either("date_order", "ymd", *proven(dates, read_date, ORDERS) or ORDERS)
            raise self._stop(column, text, "could have the year first or last", answers)
        self._orders.update(proven(dates, read_date, ORDERS))
        return dates

    def _asked(self, index: int, doubt: str, cell: Cell) -> Cell:
        place = self.table.sheet_of(index), self.table.rows[index]
        is_kept = self.options.keeps(*place)
        return cell if is_kept else Broken(self.options.question(doubt, *place), str(as_found(cell)))

    def _stop(
        self, column: Column, shown: Cell, problem: str, answers: str, which: str = "which"
    ) -> SpreadsheetError:
        index = column.cells.index(shown)
        cell = f"{self.table.sheet_of(index)}!{self.table.cell_of(index, column)}"
        return SpreadsheetError.saying(
            f"Column {column.name} {problem} (see {cell}). Say {which} with ", answers
        )


def _are_whole(texts: Collection[str]) -> bool:
    return all(map(_WHOLE.fullmatch, texts)) or all(map(_WHOLE_WITH_POINT.fullmatch, texts))


def _texts(column: Column) -> dict[str, None]:
    return {cell: None for cell in column.cells if type(cell) is str}


def _dates_among(texts: Iterable[str]) -> list[str]:
    return list(filter(is_date, filter(_TWO_NUMBERS.search, texts)))  # The pattern is much the quicker test.


def _has_several_units(texts: Iterable[str]) -> bool:
    return len({*map(_unit, texts)} - {""}) > 1


def _unit(text: str) -> str:
    return "" if text[0].isdigit() and text[-1].isdigit() else unit_of(text)
