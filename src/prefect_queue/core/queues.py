"""A queue and its settings."""

import unicodedata
from datetime import datetime, timedelta
from typing import Annotated, Any, TypedDict

import msgspec
from msgspec import Meta, Struct

from prefect_queue.core.content import encode_json
from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.fields import Count, Seconds
from prefect_queue.core.limits import MAX_QUEUE_NAME, MAX_SECONDS
from prefect_queue.core.schemas import check_schema
from prefect_queue.core.times import Duration

_Positive = Annotated[float, Meta(gt=0, le=MAX_SECONDS)]


class QueueSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """Durations are in seconds."""

    max_retries: Count = 0
    retry_delay: Seconds = 0
    retry_backoff: Annotated[float, Meta(ge=1, le=100)] = 1
    """Each retry waits this many times as long as the one before, up to `max_retry_delay`."""
    max_retry_delay: Seconds = 86_400
    lease: _Positive = 60
    max_runtime: _Positive = 86_400
    retry_abandoned: bool = False
    fail_overdue: bool = False
    schema: dict[str, Any] | None = None

    def delay_after(self, failures: int) -> float:
        growth = self.retry_backoff ** min(max(failures - 1, 0), 100)
        return min(self.retry_delay * growth, max(self.max_retry_delay, self.retry_delay))

    def changed(self, changes: dict[str, Any]) -> "QueueSettings":
        try:
            settings = msgspec.convert(msgspec.structs.asdict(self) | changes, QueueSettings)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"A queue setting is wrong: {error}.") from None
        if changes.get("schema") is not None:
            encode_json(settings.schema, "schema")
            check_schema(changes["schema"])
        return settings


class SettingChanges(TypedDict, total=False):
    """`QueueSettings` as callers give them."""

    max_retries: int
    retry_delay: Duration
    retry_backoff: float
    max_retry_delay: Duration
    lease: Duration
    max_runtime: Duration
    retry_abandoned: bool
    fail_overdue: bool
    schema: dict[str, Any] | type | None
    """A JSON Schema, or a pydantic model to take one from."""


def plain_settings(changes: SettingChanges) -> dict[str, Any]:
    plain: dict[str, Any] = {
        name: value.total_seconds() if isinstance(value, timedelta) else value
        for name, value in changes.items()
    }
    if hasattr(plain.get("schema"), "model_json_schema"):
        plain["schema"] = plain["schema"].model_json_schema()
    QueueSettings().changed(plain)
    return plain


class Queue(Struct):
    name: str
    settings: QueueSettings
    created_at: datetime
    paused: bool = False
    paused_until: datetime | None = None
    paused_by: str | None = None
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


class Claim(Struct):
    """A named lease on something other than an item, such as a performer's place."""

    name: str
    holder: str
    expires_at: datetime
