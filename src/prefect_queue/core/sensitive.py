"""A queue's `sensitive` fields: masks them, and takes their values out of any text that quotes them."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from prefect_queue.core.matches import folded, values_in

MASK = "••••"
_STRETCH = 8
"""So many letters and digits in a row give a value away, as when an error shows only its beginning."""
_SIGNIFICANT = re.compile(r"[^\W_]")


class Secrets:
    """The values that some data has in the sensitive fields, at any depth. Case and punctuation are ignored."""

    def __init__(self, fields: Iterable[str], *data: Any) -> None:
        self._fields = set(map(field_key, fields))
        self._stretches: set[str] = set()
        self._short: set[str] = set()
        for letters in {_letters(text) for value in self._values(list(data)) for text in _spellings(value)}:
            if len(letters) >= _STRETCH:
                self._stretches.update(
                    letters[at : at + _STRETCH] for at in range(len(letters) - _STRETCH + 1)
                )
            elif letters:  # An amount may be written with cents.
                self._short |= {letters, letters + "0", letters + "00"} if letters.isdigit() else {letters}

    def include(self, other: "Secrets") -> None:
        self._fields |= other._fields
        self._stretches |= other._stretches
        self._short |= other._short

    def is_field(self, name: str) -> bool:
        return field_key(name) in self._fields

    def __bool__(self) -> bool:
        return bool(self._stretches or self._short)

    def _values(self, data: Any) -> Iterator[Any]:
        if isinstance(data, dict):
            for name, entry in data.items():
                found = values_in(entry) if self.is_field(name) else self._values(entry)
                yield from (value for value in found if not isinstance(value, bool))
        elif isinstance(data, list):
            for entry in data:
                yield from self._values(entry)

    def masked(self, data: Any) -> Any:
        """A copy of plain data, with neither the sensitive fields' values nor any quotation of them."""
        if isinstance(data, dict):
            return {
                self.redacted(name): MASK if self.is_field(name) else self.masked(entry)
                for name, entry in data.items()
            }
        if isinstance(data, list):
            return [self.masked(entry) for entry in data]
        if isinstance(data, int | float) and not isinstance(data, bool):
            return MASK if self.redacted(str(data)) == MASK else data
        return self.redacted(data) if isinstance(data, str) else data

    def redacted(self, text: str) -> str:
        if not self:
            return text
        places = [found.start() for found in _SIGNIFICANT.finditer(text)]
        letters, hidden = _letters(text), [False] * len(places)
        if self._stretches:
            for at in range(len(places)):
                if letters[at : at + _STRETCH] in self._stretches:
                    hidden[at : at + _STRETCH] = [True] * _STRETCH
        if self._short:
            for first in range(len(places)):
                if not _touches(text, places[first], -1):
                    for end in range(first + 1, min(first + _STRETCH + 1, len(places)) + 1):
                        if letters[first:end] in self._short and not _touches(text, places[end - 1], 1):
                            hidden[first:end] = [True] * (end - first)
        parts, shown_from = [], 0
        for run in re.finditer(b"\x01+", bytes(hidden)):
            parts += [text[shown_from : places[run.start()]], MASK]
            shown_from = places[run.end() - 1] + 1
        return "".join([*parts, text[shown_from:]])


def _spellings(value: Any) -> set[str]:
    """As it is, and as JSON, a URL or bytes would escape it. An amount may also lose its last zeros."""
    text = str(value)
    if re.fullmatch(r"-?\d+\.\d+", text):
        return {text, text.rstrip("0")} if isinstance(value, str) else {text.removesuffix(".0")}
    return {text, json.dumps(text), quote(text), repr(text.encode())[1:]}


def field_key(name: str) -> str:
    """How a setting knows a field. Case, accents and punctuation count for no more than in a column's name."""
    return _letters(folded(name))


def _letters(text: str) -> str:
    """One for each letter or digit of the text."""
    return "".join(letter.lower()[0] for letter in _SIGNIFICANT.findall(text))


def _touches(text: str, place: int, step: int) -> bool:
    """Whether the word or number at `place` goes on in that direction."""
    neighbour = text[place + step] if 0 <= place + step < len(text) else ""
    return neighbour.isdigit() if text[place].isdigit() else neighbour.isalpha()
