"""The content of an imported item that must arrive, although its values are not fit to be performed.

Left out, it would be queued as new by the next dispatch. So its values move under one field, where a person
can read them and a handler finds none of the fields that it works with.
"""

from typing import Any

from msgspec.structs import replace

from prefect_queue.core.content import decode, encode_content
from prefect_queue.core.items import NewItem

FIELD = "imported row"


def set_aside(item: NewItem) -> NewItem:
    return replace(item, specific_content=encode_content({FIELD: decode(item.specific_content)}))


def values_of(content: dict[str, Any]) -> dict[str, Any]:
    """The row's values, whether or not they were set aside."""
    values = content.get(FIELD)
    return values if len(content) == 1 and isinstance(values, dict) else content
