"""Finds totals and subtotals, and keeps the invoices of a supplier named Total."""

import re
from itertools import accumulate

from prefect_queue.spreadsheets.grid import Broken, Cell
from prefect_queue.spreadsheets.table.kinds import WORDS
from prefect_queue.spreadsheets.table.profile import Entry, Profile
from prefect_queue.spreadsheets.values.numbers import MARKS, is_number, read_number

_LAST_ROWS = 5
_STEMS = (
    "tota",
    "sum",
    "soma",
    "gesamt",
    "saldo",
    "balance",
)  # Looking for these first spares most columns the patterns.
_BALANCE = (
    r"saldo (?:anterior|inicial|final|actual|disponible)"
    r"|(?:opening|closing) balance|balance (?:brought|carried) forward"
)
_WORD = (
    r"(?:sub-? ?)?tota(?:l|les|ls|is|le|ux)|sum|sumas?|sumatori[ao]|soma|summe|gesamt(?:summe)?"
    rf"|{_BALANCE}"
)
_LABEL = re.compile(rf"(?:^|[\s*])(?:{_WORD})(?:[\s:*(=]|\.?$)", re.IGNORECASE)
_PLAIN_LABEL = re.compile(
    rf"\W*(?:(?:grand?|importe|monto|suma|net) )?(?:{_WORD})"
    r"(?: (?:general(?:es)?|geral|final|global|a pagar|y sigue|amount|due))?(?::[\d\W]*|\W*)",
    re.IGNORECASE,
)


class Totals:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._sums: dict[tuple[int, str], list[float]] = {}
        self._last_rows = profile.indexes[-_LAST_ROWS:]
        self._thin = [index for index in profile.indexes if profile.sizes[index] < profile.usual_size]
        self._last_full = next(i for i in reversed(profile.indexes) if profile.sizes[i] >= profile.usual_size)
        self._found: dict[int, bool] = {}
        self._labels: set[str] = set()

    def find(self) -> dict[int, bool]:
        """The index of each row that looks like a total, and whether it surely is one."""
        lead = self._profile.columns[self._profile.naming[0]]
        nameless = [index for index in self._thin if lead[index] is None or _is_stars(lead[index])]
        for index in sorted({*self._labelled(), *nameless, *self._last_rows}):
            if (sure := self._judge(index)) is not None:
                own = self._profile.reference(index)
                self._found[index] = sure and (own is None or self._adds_up(index, [own], least=1))
        return self._found

    def _labelled(self) -> set[int]:
        profile = self._profile
        found: set[int] = set()
        for cells in profile.columns:
            texts = {cell for cell in cells if type(cell) is str}
            everything = "".join(texts).lower()
            if any(stem in everything for stem in _STEMS):
                labels = set(filter(_LABEL.search, texts))
                found.update(index for index in profile.indexes if cells[index] in labels)
        return found

    def _judge(self, index: int) -> bool | None:
        entries = self._profile.entries(index)
        usual = self._profile.usual_kinds  # "SUM 17" is no label among references such as "SUM 16".
        labels = [
            entry
            for entry in entries
            if type(entry.cell) is str
            and _LABEL.search(entry.cell)
            and entry.kind not in usual[entry.place] - {WORDS}
        ]
        if index in self._last_rows and str(entries[0].cell).lower() == "base imponible":
            return self._adds_up(index, _largest(entries[1:]), least=2) or None
        if labels:
            names = all(label.fits and not _PLAIN_LABEL.fullmatch(label.cell) for label in labels)
            numbered = names and any(self._profile.is_serial(index, entry.place) for entry in entries)
            if numbered:
                return None
            verdict = self._judge_labelled(index, entries, labels)
            if not verdict and (by_amount := self._judge_by_amount(index, entries, labels[0])) is not None:
                verdict = by_amount
            if verdict:
                self._labels.add(labels[0].cell)
            return verdict
        if any(entry.identifies for entry in entries):
            return None
        thin = self._profile.is_thin(entries)
        starred = _is_stars(entries[0].cell)
        entries = [entry for entry in entries[starred:] if not _is_currency(entry.cell)]
        amounts = [entry for entry in entries if _is_amount(entry.cell)]
        if len(entries) - len(amounts) > 1:
            unnamed = any(not entry.fits and entry.place == self._profile.naming[0] for entry in entries)
            return False if unnamed and self._adds_up(index, _largest(amounts), least=2) else None
        serials = [entry.place for entry in amounts if self._profile.is_serial(index, entry.place)]
        named = any(entry.fits and entry.place in self._profile.naming for entry in entries)
        if named and (not thin or self._profile.naming[0] in serials):
            return None
        # The subtotal of a single row repeats all its amounts.
        alone = amounts == entries and not named and self._profile.usual_size > 2
        least = 1 if alone and all(self._adds_up(index, [entry], least=1) for entry in amounts) else 2
        sums = [entry for entry in amounts if entry.place not in serials]
        if self._adds_up(index, _largest(sums), least=least):
            # Amid the table, a name of its own may be that of a supplier whose reference is missing.
            own_name = any(self._is_own(index, entry) for entry in entries if entry not in amounts)
            return not named and (not own_name or index > self._last_full)
        return False if starred and amounts and not named else None

    def _judge_labelled(self, index: int, entries: list[Entry], labels: list[Entry]) -> bool | None:
        profile, label = self._profile, labels[0]
        others = [entry for entry in entries if entry not in labels]
        amounts = [entry for entry in others if _is_amount(entry.cell)]
        thin = profile.is_thin(entries)
        keyed = bool(profile.keys) and {entry.place for entry in others if entry.fits}.issuperset(
            profile.keys
        )
        plain = bool(_PLAIN_LABEL.fullmatch(label.cell))
        leading = label is entries[0] or label.place in profile.keys
        coded = any(entry.fits and entry.is_code for entry in others)
        if leading and not (label.fits or keyed or coded):  # Words where codes or numbers belong.
            return plain or thin or self._adds_up(index, amounts, least=1)
        if any(entry.identifies for entry in others):
            dated_total = plain and not (coded or keyed) and self._adds_up(index, _largest(amounts), least=2)
            return not label.fits if dated_total and (thin or not label.fits) else None
        # Besides its amounts, a total names at most a currency.
        bare = all(entry in amounts or (entry.kind == WORDS and len(entry.cell) <= 3) for entry in others)
        if keyed:  # Unless that reference is really a count of rows.
            return True if bare and thin and self._adds_up(index, _largest(amounts), least=2) else None
        if plain and profile.keys == [label.place]:
            return True
        if bare and thin:  # Where names go, "Total España" may be one.
            beside = label.place not in profile.naming and index > self._last_full
            return plain or beside or self._adds_up(index, amounts, least=1)
        least = 1 if plain and bare else 2
        if (thin or (bare and leading)) and self._adds_up(index, _largest(amounts), least=least):
            return True
        last = index == profile.indexes[-1]
        return False if leading and ((plain and (bare or thin)) or (bare and last)) else None

    def _judge_by_amount(self, index: int, entries: list[Entry], label: Entry) -> bool | None:
        """A labelled row can have a date, its group's code or no blank at all, and still be a total."""
        profile = self._profile
        if profile.reference(index) or any(entry.is_code and self._is_own(index, entry) for entry in entries):
            return None
        amounts = [entry for entry in entries if _is_amount(entry.cell)]
        thin = profile.is_thin(entries)
        if re.fullmatch(_BALANCE, label.cell, re.IGNORECASE):
            bare = all(entry is label or entry in amounts or entry.is_date for entry in entries)
            return (thin and (index == profile.indexes.start or index > self._last_full)) if bare else None
        if self._adds_up(index, _largest(amounts), least=2):
            return not any(e.kind == WORDS and e is not label and self._is_own(index, e) for e in entries)
        if self._adds_up(index, _largest(amounts), least=1):  # The subtotal of a single row.
            if not label.fits or label.cell in self._labels:
                return True
            return False if thin else None
        return None

    def _is_own(self, index: int, entry: Entry) -> bool:
        """Whether a cell fits its column, and is not just repeated from the row above."""
        return entry.fits and entry.cell != self._profile.columns[entry.place][index - 1]

    def _adds_up(self, index: int, amounts: list[Entry], *, least: int) -> bool:
        """Whether an amount is the sum of its column since the last total, or since the top."""
        start = self._profile.indexes.start
        since = next(reversed(self._found), start - 1) + 1
        for place, cell, *_ in amounts:
            cells = self._profile.columns[place]
            for mark in MARKS if type(cell) is str else MARKS[:1]:
                if (place, mark) not in self._sums:
                    self._sums[place, mark] = [0, *accumulate(_amount(other, mark) for other in cells)]
                sums = self._sums[place, mark]
                expected = [sums[index] - sums[since]] if index - since >= least else []
                if self._found and index in self._last_rows:
                    expected.append(
                        sums[index] - sums[start] - sum(_amount(cells[i], mark) for i in self._found)
                    )
                if any(total and abs(_amount(cell, mark) - total) < 0.011 for total in expected):
                    return True
        return False


def _is_amount(cell: Cell) -> bool:
    return type(cell) in (int, float, Broken) or (type(cell) is str and is_number(cell))


def _is_stars(cell: Cell) -> bool:
    """SAP marks its totals with stars alone."""
    return type(cell) is str and not cell.strip("* ")


def _is_currency(cell: Cell) -> bool:
    return type(cell) is str and not is_number(cell) and len(cell) <= 3 and is_number(f"1 {cell}")


def _largest(amounts: list[Entry]) -> list[Entry]:
    """Small numbers, such as quantities, add up by chance."""
    return sorted(amounts, key=lambda entry: abs(_amount(entry.cell, ".") or _amount(entry.cell, ",")))[-1:]


def _amount(cell: Cell, mark: str) -> float:
    if type(cell) is str:
        return float(read_number(cell, mark) or 0)
    return cell if type(cell) in (int, float) and abs(cell) < 1e18 else 0
