"""What a spreadsheet makes of a CSV file's text when it saves it again, such as Jan-26 of 2026-01."""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from functools import cache
from itertools import permutations

from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.values.dates import ORDERS, is_date, months, read_date

SECONDS = re.compile(r"(?<=[0-9]:[0-9]{2}):(?!00(?![.0-9]))[0-9]{2}(?:\.[0-9]+)?")
"""Those that would be dropped."""

_NO_SECONDS = re.compile(r"(?<=[0-9]:[0-9]{2})(?::00)?(?![.:0-9])")
_PHONE = re.compile(r"(?<![\w+])\+?[1-9][0-9]{7,14}(?!\w)")
_DECIMAL = re.compile(r"(?<![0-9.,])[0-9]+[.,][0-9]*[1-9](?![.,]?[0-9])")
_WHOLE = re.compile(r"(?<![0-9.,])([0-9]+|[0-9]{1,3}(?:[.,][0-9]{3})+)[.,]00(?![.,]?[0-9])")
_SIXTEEN_DIGITS = re.compile(r"(?<![0-9])[1-9][0-9]{14}0(?![0-9])")
_CLOCK = re.compile(r"(?<![0-9:])([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?(?: ?([AaPp])[Mm])?(?![0-9:])")
_LIKE_A_DATE = re.compile(r"[0-9]{1,4}[-/. ]\w{1,10}[-/. ][0-9]")
_ISO_DATE = re.compile(r"(?<![0-9])([0-9]{4})-([0-9]{2})-([0-9]{2})(?![0-9])")
_ISO_FORM = "{0}-{1:02}-{2:02}"
_DAY_FOR_YEAR = "Jan-26"
"""Stands for the form of a month that is saved as a date, whose day was its year."""
_TEXT_DATE = re.compile(r"(?<![0-9])([0-9]{1,2})([-/.])([0-9]{1,2})\2([0-9]{4})( 00:00:00)?(?![0-9])")
_YEAR, _MONTH = r"20(?P<year>[0-9]{2})", r"(?P<month>0?[1-9]|1[0-2])"
_NAME = r"(?<![^\W\d_])(?P<month>[^\W\d_]{3,10})"
_MONTHS_AS_WRITTEN = (
    re.compile(rf"(?<![0-9]){_YEAR}[-/]{_MONTH}(?![0-9]|[-/][0-9]{{2}}(?![0-9]))"),
    re.compile(rf"(?<![0-9])(?<![0-9]/){_MONTH}[-/]{_YEAR}(?![0-9])"),
    re.compile(rf"{_NAME}\.?[- ]{_YEAR}(?![0-9])"),
)
_MONTHS_AS_SAVED = (
    re.compile(rf"{_NAME}\.?[-/ ](?P<year>[0-9]{{2}})(?![0-9])"),
    re.compile(rf"(?<![0-9]){_YEAR}-{_MONTH}-01(?![0-9])"),
    # Opened once more, Jan-26 is taken for a day of January.
    re.compile(rf"(?<![0-9])(?P<year>[23][0-9])-{_NAME}(?![^\W\d_]|\.?[-/ ][0-9])"),
)
_LONGEST_ABBREVIATION = 4
_THOUSAND = re.compile(r"[1-9][0-9]{0,2}")
_ALL_ZEROS = str.maketrans("123456789", "000000000")
_RESAVED_SHAPE = re.compile(r"0[-/.,:]0|0{8}|[^\W\d]{3}\.?[-/ ](?:00){1,2}(?!0)|00-[^\W\d]{3}|^0{1,3}$")
"""With its digits as zeros, each reference that is respelled here has this. Widen it for a new way."""


def may_be_resaved(references: Iterable[str]) -> bool:
    """A quick test, since a file's references have few shapes."""
    shapes = set("\0".join(references).translate(_ALL_ZEROS).split("\0"))
    return any(map(_RESAVED_SHAPE.search, shapes))


def as_time(text: str) -> str | None:
    """21:05:00, for 21:05 and 09:05:00 PM."""
    return _time(found) if (found := _CLOCK.fullmatch(text)) else None


def as_month(text: str) -> str | None:
    """2026-01, for each way in which that month is written or saved."""
    for pattern in (*_MONTHS_AS_WRITTEN, *_MONTHS_AS_SAVED):
        if (found := pattern.fullmatch(text)) and (month := _month(found["month"])):
            return f"20{found['year']}-{month:02}"
    return None


def as_dates(reference: str, *, without_seconds: bool) -> list[tuple[str, date]]:
    """What it says in each order of day and month, if it is a date and nothing else."""
    if not (_LIKE_A_DATE.match(reference) and is_date(reference)):
        return []
    text = SECONDS.sub(":00", reference) if without_seconds else reference
    readings = [(order, day) for order in ORDERS if (day := read_date(text, order))]
    # 01/31/2026 can only be that day, also among references that have the day first.
    return [(order, readings[0][1]) for order in ORDERS] if len(readings) == 1 else readings


def resavings(reference: str) -> Iterator[str]:
    """The reference as it may be saved again, or may have been before that."""
    for pattern in (*_MONTHS_AS_WRITTEN, *_MONTHS_AS_SAVED):
        for found in pattern.finditer(reference):
            if month := _month(found["month"]):
                written = _written(found["year"], month) if pattern in _MONTHS_AS_SAVED else []
                yield from (_replaced(found, text) for text in _saved(found["year"], month) + written)
    for found in _PHONE.finditer(reference):
        yield _replaced(found, found[0][1:] if found[0][0] == "+" else f"+{found[0]}")
    for found in _DECIMAL.finditer(reference):  # Not the other way, since 1.10 follows 1.1 in any outline.
        yield from (_replaced(found, found[0] + zeros) for zeros in ("0", "00"))
    if _THOUSAND.fullmatch(reference):  # Its thousands were taken for decimals.
        yield from (f"{reference}.000", f"{reference},000")
    for found in _WHOLE.finditer(reference):
        yield _replaced(found, re.sub("[.,]", "", found[1]))
    for found in _SIXTEEN_DIGITS.finditer(reference):  # Its last was cut, or rounded.
        yield from (_replaced(found, str(int(found[0]) + step)) for step in range(-5, 10))
    for found in () if _ISO_DATE.search(reference) else _CLOCK.finditer(reference):
        times = {time := _time(found), time.removesuffix(":00")}
        yield from (_replaced(found, text) for time in times for text in {time, time.removeprefix("0")})


def date_forms(text: str) -> set[str]:
    """How the dates within it may be written, as formats of a year, a month and a day."""
    forms = {_ISO_FORM} if _ISO_DATE.search(text) else set()
    for mark, midnight in {(found[2], found[5] or "") for found in _TEXT_DATE.finditer(text)}:
        pairs = [*permutations(["{1}", "{2}"]), *permutations(["{1:02}", "{2:02}"])]
        forms.update(mark.join([*pair, "{0}"]) + midnight for pair in pairs)
    named = {found["month"] for found in _MONTHS_AS_SAVED[0].finditer(text)}
    return forms | ({_DAY_FOR_YEAR} if any(map(_month, named)) else set())


def with_other_dates(reference: str, forms: set[str]) -> Iterator[str]:
    """A date within a reference is 2026-01-30 if it was read as one, and stays as written if it was text."""
    if _ISO_FORM in forms and (found := _TEXT_DATE.search(reference)):
        for month, day in permutations([int(found[1]), int(found[3])]):
            yield _replaced(found, _ISO_FORM.format(found[4], month, day))
    if _DAY_FOR_YEAR in forms and (found := _ISO_DATE.search(reference)):
        yield from (_replaced(found, f"{name}-{found[3]}") for name in _names(int(found[2])))
    if (others := forms - {_ISO_FORM, _DAY_FOR_YEAR}) and (found := _ISO_DATE.search(reference)):
        yield from (_replaced(found, form.format(*map(int, found.groups()))) for form in others)


def with_other_seconds(reference: str) -> list[str]:
    """Without the seconds of its time, or else with any."""
    if not SECONDS.search(reference) and (found := _NO_SECONDS.search(reference)):
        return [_replaced(found, f":{second:02}") for second in range(1, 60)]
    return [SECONDS.sub(":00", reference)]


def _replaced(found: re.Match[str], text: str) -> str:
    return found.string[: found.start()] + text + found.string[found.end() :]


def _time(found: re.Match[str]) -> str:
    hour = int(found[1]) % 12 + (12 if found[4] in "Pp" else 0) if found[4] else int(found[1])
    return f"{hour:02}:{found[2]}:{found[3] or '00'}"


def _month(text: str) -> int | None:
    return int(text) if text.isdecimal() else months().get(fold(text))


@cache
def _saved(year: str, month: int) -> list[str]:
    short = (name for name in _names(month) if len(name) <= _LONGEST_ABBREVIATION)
    return [f"20{year}-{month:02}-01", *(f"{name}-{year}" for name in short)]


@cache
def _written(year: str, month: int) -> list[str]:
    pairs = [(f"20{year}", f"{month:02}"), (f"{month:02}", f"20{year}"), (str(month), f"20{year}")]
    named = (f"{name} 20{year}" for name in _names(month))
    return [*(separator.join(pair) for pair in pairs for separator in "-/"), *named]


@cache
def _names(month: int) -> list[str]:
    return [each for name, number in months().items() if number == month for each in (name, name.title())]
