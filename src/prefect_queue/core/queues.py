"""A queue, and the named leases that are held on it."""

import unicodedata
from datetime import datetime
from typing import Any

from msgspec import Struct

from prefect_queue.core.errors import InvalidInput, NotAllowed
from prefect_queue.core.limits import MAX_QUEUE_NAME
from prefect_queue.core.self_pause import SelfPause
from prefect_queue.core.sensitive import field_key
from prefect_queue.core.settings import QueueSettings


class Queue(Struct):
    """A queue's settings and pauses, as they stood when the store returned it."""

    name: str
    settings: QueueSettings
    created_at: datetime
    paused: bool = False
    paused_until: datetime | None = None
    paused_by: str | None = None
    self_pause: SelfPause | None = None
    """Set while it has paused itself. Unless a person has paused it too, `paused_by` is then None."""
    is_sorting: bool = False
    """`exclusive_by` has changed, and some items have yet to be sorted by it."""
    is_sealing: bool = False
    """`encrypted`, or the data key, has changed, and some items have yet to be rewritten."""
    sealed_items: int = 0
    """Set by `configure_queue`: how many items its last commit rewrote."""
    lacks_key: bool = False
    """It is encrypted, and the process that answered does not have its key."""
    moved: bool = False
    """It was copied to another store. It stays paused and takes no items until it is resumed by force."""
    existed: bool = False
    """Set by `create_queue`: the queue was there already, and its settings were left alone."""


def check_queue_name(name: object) -> None:
    if not isinstance(name, str):  # Its value is not shown: with the arguments swapped, it is content.
        raise InvalidInput(f"A queue name must be text, not {type(name).__name__}.")
    if not name:
        raise InvalidInput("A queue name must be text, not ''.")
    if len(name) > MAX_QUEUE_NAME:
        raise InvalidInput(f"The queue name has {len(name)} characters; the limit is {MAX_QUEUE_NAME}.")
    if not name.isprintable() or name != name.strip():
        raise InvalidInput(f"The queue name {name!r} has a stray space or a control character.")
    if not unicodedata.is_normalized("NFC", name):  # It would look just like another queue's.
        raise InvalidInput(
            f"The queue name {name!a} has an accent as a character of its own. "
            f"Write {unicodedata.normalize('NFC', name)!r}."
        )


class Remembered(Struct):
    """The read options that a queue uses for files with these columns. `file` is the latest of them."""

    id: int
    columns: list[str]
    options: dict[str, Any]
    file: str | None
    used_at: datetime


class Claim(Struct):
    """A named lease on something other than an item, such as a performer's place."""

    name: str
    holder: str
    expires_at: datetime


def require_protection(queue_name: str, settings: QueueSettings, wanted: QueueSettings) -> None:
    """A queue that exists keeps its settings, but its creator is about to trust it with personal data."""
    masked = set(map(field_key, settings.sensitive or ()))
    lacks = [f"does not mask {name}" for name in wanted.sensitive or () if field_key(name) not in masked]
    if wanted.encrypted and not settings.encrypted:
        lacks.append("is not encrypted")
    if lacks:
        raise NotAllowed(
            f"The queue {queue_name!r} exists already, and {' and '.join(lacks)}. Configure it to change that."
        )
