"""What can go wrong, and the two exceptions by which a handler decides an item's fate."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prefect_queue.core.items import QueueItem


class QueueError(Exception):
    """The root of every error that this package raises."""


class InvalidInput(QueueError, ValueError):
    """An argument is wrong or past a limit. Nothing was changed."""


class QueueNotFound(QueueError):
    """The store has no queue of that name."""


class ItemNotFound(QueueError):
    """The store has no such item or batch."""


class QueuePaused(QueueError):
    """The queue hands out no items until it is resumed."""


class NotAllowed(QueueError):
    """The item or queue is not in a state that permits the change."""


class LockLost(QueueError):
    """The item has moved on, so its former holder can no longer change it."""


class DuplicateReference(QueueError):
    """The reference belongs to an item that cannot be locked. `item` is that item."""

    def __init__(self, message: str, item: QueueItem | None = None) -> None:
        super().__init__(message)
        self.item = item


class NotAuthenticated(QueueError):
    """The token is missing, unknown, expired or revoked."""


class AccessDenied(QueueError):
    """The token's role or list of queues does not cover the request."""


class StoreError(QueueError):
    """The store cannot be used."""


class StoreUnavailable(StoreError):
    """The store cannot be reached or written just now. The call is safe to repeat."""


class BusinessError(QueueError):
    """Raise this in a handler when the item itself is wrong. It fails at once, with no retry."""


class Postpone(QueueError):
    """Raise this in a handler to put the item back until a time, without using up an attempt."""

    def __init__(self, until: datetime | timedelta, reason: str | None = None) -> None:
        super().__init__(until, reason)
        self.until = until
        self.reason = reason

    def __str__(self) -> str:
        span = f"for {self.until}" if isinstance(self.until, timedelta) else f"until {self.until}"
        return f"Postponed {span}" + (f": {self.reason}" if self.reason else "")
