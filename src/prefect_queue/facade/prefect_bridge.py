"""Gives a store that is used inside a Prefect flow the same protection as the tasks have.

This is the one call upwards, made by name and only when the program has loaded Prefect itself.
"""

import sys
from importlib import import_module
from typing import Any

from prefect_queue.core.items import QueueItem
from prefect_queue.performer.handlers import Handler


def as_plain_handler(handler: Handler) -> Handler:
    """Called as it is, a task or a flow could answer from Prefect's cache without running."""
    if any(kind.__module__.startswith("prefect.") for kind in type(handler).__mro__):
        handler = import_module("prefect_queue.tasks").as_plain_handler(handler)
    return handler


def guard(store: Any, item: QueueItem | None) -> None:
    """Ties a take to the flow run around it, if there is one."""
    if "prefect.context" in sys.modules:
        import_module("prefect_queue.tasks.attempts").guard(store, item)
