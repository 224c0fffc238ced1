"""Numbers and JSON as an operator types them. What could only be stored as something else is refused."""

import json
import re
from collections import Counter
from decimal import Decimal
from typing import Any

from prefect_queue.core.errors import InvalidInput

NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


def parse_number(text: str) -> int | float:
    if not NUMBER.fullmatch(text):
        raise InvalidInput(
            "Write a number such as 1234.56, with a decimal point and no thousands separator or leading zero."
        )
    _refuse_two_readings(text)
    number: int | float = parse_json(text)
    return number


def check_new_text(text: str, earlier: object) -> None:
    """An exact amount is kept as text, so what replaces one must not have two readings either."""
    if isinstance(earlier, str) and NUMBER.fullmatch(earlier):
        _refuse_two_readings(text)


def _refuse_two_readings(text: str) -> None:
    if _LIKE_THOUSANDS.fullmatch(text):
        raise InvalidInput(f"{text} can be read two ways. Write {text.replace('.', '')} or {text}0.")


def parse_json(source: str | bytes, name: str = "This") -> Any:
    """Bytes may be in any of the Unicode encodings that editors and shells write."""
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
