"""Numbers, dates and JSON as an operator types them. What could only be stored as something else is refused."""

import json
import re
from collections import Counter
from decimal import Decimal
from itertools import zip_longest
from typing import Any

from prefect_queue.core.content import decode, encode, too_large
from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.limits import MAX_JSON_BYTES, MAX_JSON_SOURCE

NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_ISO_MOMENT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(T[0-9:.+Z-]+)?")
_YEAR_LAST = re.compile(r"\s*[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2}")


def parse_number(text: str) -> int | float:
    check_amount(text)
    number: int | float = parse_json(text)
    return number


def is_exact_amount(value: object) -> bool:
    """Whether this is text such as "10.50", which is how an amount keeps its digits."""
    return isinstance(value, str) and "." in value and NUMBER.fullmatch(value) is not None


def check_amount(text: str) -> None:
    if not NUMBER.fullmatch(text):
        raise InvalidInput(
            "Write a number such as 1234.56, with a decimal point and no thousands separator or leading zero."
        )
    _refuse_two_readings(text)


def is_number_or_date(value: object) -> bool:
    return isinstance(value, str) and bool(NUMBER.fullmatch(value) or _ISO_MOMENT.fullmatch(value))


def check_new_text(text: str, earlier: object) -> None:
    """What replaces a number or a date that is kept as text must have only one reading too."""
    if text == earlier or not is_number_or_date(earlier):
        return
    if _ISO_MOMENT.fullmatch(str(earlier)):
        if _YEAR_LAST.match(text):
            raise InvalidInput("Write a date with its year first, such as 2026-01-31.")
        return
    # Digits alone may be a code rather than an amount, and its successor may be 007 or A-7.
    like_an_amount = r"[0-9]" if is_exact_amount(earlier) else r"[0-9][.,][0-9]"
    if re.search(like_an_amount, text):
        check_amount(text)


def parse_typed_json(text: str, earlier: Any = None, name: str = "This") -> Any:
    """JSON that a person typed. Each value that differs from its place in `earlier` is checked as a field's is."""
    value = parse_json(text, name)
    unchecked = [(json.loads(text, parse_float=Decimal), earlier)]  # A Decimal keeps the zeros of 1.500.
    while unchecked:
        match unchecked.pop():
            case dict(fields), before:
                known = before if isinstance(before, dict) else {}
                unchecked += [(inner, known.get(key)) for key, inner in fields.items()]
            case list(entries), before:
                unchecked += zip_longest(entries, before if isinstance(before, list) else [])
            case Decimal() as number, before if str(number) != repr(before):
                _refuse_two_readings(str(number))
            case str(new_text), before:
                check_new_text(new_text, before)
    return value


def _refuse_two_readings(text: str) -> None:
    if _LIKE_THOUSANDS.fullmatch(text):
        raise InvalidInput(f"{text} can be read two ways. Write {text.replace('.', '')} or {text}0.")


def parse_json(source: str | bytes, name: str = "This") -> Any:
    """Bytes may be in any of the Unicode encodings that editors and shells write."""
    if len(source) > MAX_JSON_SOURCE or _is_too_large_to_store(source):
        raise too_large(name)
    try:
        return json.loads(source, parse_float=_exact, parse_constant=_exact, object_pairs_hook=_distinct)
    except InvalidInput:
        raise
    except UnicodeError:
        raise InvalidInput(f"{name} is not UTF-8 text. Save it again as UTF-8.") from None
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise InvalidInput(f"{name} is not valid JSON: {error.msg.lower()} ({where}).") from None
    except (ValueError, ArithmeticError, RecursionError):
        raise InvalidInput(f"{name} is too long a number, or is nested too deeply.") from None


def _is_too_large_to_store(source: str | bytes) -> bool:
    """Checking megabytes value by value takes seconds, so they are first measured by the quick parser."""
    try:
        return len(source) > MAX_JSON_BYTES and len(encode(decode(source))) > MAX_JSON_BYTES
    except (ValueError, RecursionError):
        return False


def _exact(text: str) -> float:
    number = float(text)
    if not Decimal(text).is_finite() or Decimal(repr(number)) != Decimal(text):
        raise InvalidInput(f"A number cannot hold {text[:40]} exactly. Store it as text.")
    return number


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidInput(f"The field {name[:100]!r} is given twice.")
    return fields
