"""Keeps a task's `result_storage_key` from answering for one item with another's result.

Prefect takes that name for a cache key. One that items share would run the task once for all of them, and one
that is an item's own rightly spares its retry a payment.
"""

import copy
import re
from collections.abc import Callable
from typing import Any

from prefect import Task
from prefect.task_engine import AsyncTaskRunEngine, SyncTaskRunEngine

from prefect_queue.runs.internals.patching import patch
from prefect_queue.runs.internals.works import has_item_in_hand, works_in_hand

_OF_ONE_RUN = re.compile(r"{flow_run\.(?:id|name)\b")


def install() -> None:
    for engine in (SyncTaskRunEngine, AsyncTaskRunEngine):
        patch(engine, "transaction_context", _before_looking_up)


def decided(task: Task[..., Any]) -> Task[..., Any]:
    """A copy that says whether it must run anew, if its result has a name and its author has not said."""
    if not task.result_storage_key or task.cache_policy or task.refresh_cache is not None:
        return task
    if not (works_in_hand() or has_item_in_hand()):
        return task
    task = copy.copy(task)
    task.refresh_cache = not _is_the_items_own(task.result_storage_key or "")
    return task


def _is_the_items_own(key: str) -> bool:
    is_of_its_subflow = _OF_ONE_RUN.search(key) and not has_item_in_hand()
    names = (re.escape(name) for work in works_in_hand() for name in work.names)
    has_its_name = any(re.search(rf"(?<![^\W_]){name}(?![^\W_])", key) for name in names)
    return bool("parameters" in key or is_of_its_subflow or has_its_name)


def _before_looking_up(original: Callable[..., Any], engine: Any) -> Any:
    engine.task = decided(engine.task)
    return original(engine)
