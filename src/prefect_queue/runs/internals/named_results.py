"""Keeps a task's `result_storage_key` from answering for one item with another's result."""

import copy
import re
from collections.abc import Callable
from typing import Any

from prefect import Task
from prefect.task_engine import AsyncTaskRunEngine, SyncTaskRunEngine

from prefect_queue.runs.internals.patching import patch
from prefect_queue.runs.internals.works import (
    has_item_in_hand,
    works_in_hand,
)

_OF_ONE_RUN = re.compile(r"{flow_run\.(?:id|name)\b")


def install() -> None:
    patch(Task, "__init__", _note_new_task)
    patch(Task, "with_options", _note_copy_of_task)
    for engine in (SyncTaskRunEngine, AsyncTaskRunEngine):
        patch(engine, "transaction_context", _overwrite_named_result)


def _overwrite_named_result(original: Callable[..., Any], engine: Any) -> Any:
    """Prefect takes a result's file name for a cache key, so a name that items share would run the task once."""
    task = engine.task
    if task.result_storage_key and not task.cache_policy and task.refresh_cache is None and _is_shared(task):
        engine.task = copy.copy(task)
        engine.task.refresh_cache = True
    return original(engine)


def _is_shared(task: Task[..., Any]) -> bool:
    """Whether several items would give its result the same name."""
    name = task.result_storage_key or ""
    if "parameters" in name or vars(task).get("_is_made_for_an_item"):
        return False
    return has_item_in_hand() or bool(works_in_hand() and not _OF_ONE_RUN.search(name))


def _note_new_task(original: Callable[..., None], task: Task[..., Any], *args: Any, **kwargs: Any) -> None:
    """As by `with_options(result_storage_key=f"pay-{item.reference}")`, which guards against paying twice."""
    original(task, *args, **kwargs)
    if task.result_storage_key and (works_in_hand() or has_item_in_hand()):
        vars(task)["_is_made_for_an_item"] = True


def _note_copy_of_task(original: Callable[..., Any], task: Task[..., Any], **options: Any) -> Any:
    """A copy that only gets another name or more retries has not been given a key for the item."""
    made = original(task, **options)
    if made.result_storage_key == task.result_storage_key:
        vars(made)["_is_made_for_an_item"] = vars(task).get("_is_made_for_an_item")
    return made
