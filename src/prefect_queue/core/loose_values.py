"""What a purged item keeps of a row that had no reference, so that the row is known when it comes again."""

import hashlib
import re
from typing import Any

from prefect_queue.core.content import encode
from prefect_queue.core.matches import folded, values_in

ROW_PREFIX = "row-"
"""Starts the reference that such a row is given."""

_IDLE = re.compile(r"^\+|\s|(?<![0-9.])0+(?=[0-9])|\.0+$|(?<=\.[1-9])0+$")


def values_digest(content: dict[str, Any]) -> str:
    """The same whatever the fields' names, and the values' types, case, spaces, plus signs and idle zeros."""
    texts = (folded(str(value)).replace(",", ".") for value in values_in(content))
    return hashlib.sha256(encode(sorted(_IDLE.sub("", text) for text in texts))).hexdigest()[:32]
