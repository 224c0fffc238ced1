"""Keeps a task's `result_storage_key` from answering for one item with another's result.

Prefect takes that name for a cache key. One that items share would run the task once for all of them, and one
that is an item's own rightly spares its retry a payment. Where the name does not say which it is, running the
task could pay twice and skipping it could pay nothing, so a person must decide.
"""

import copy
import re
from collections.abc import Callable
from typing import Any

from prefect import Task
from prefect.context import FlowRunContext
from prefect.task_engine import AsyncTaskRunEngine, SyncTaskRunEngine
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.transactions import BaseTransaction

from prefect_queue.performer.failures import WorkGoesOn
from prefect_queue.runs.internals.patching import patch
from prefect_queue.runs.internals.works import has_item_in_hand, works_in_hand

_OF_ONE_CALL = re.compile(r"{(?:task_run\.)?parameters\b")
_OF_ONE_RUN = re.compile(r"{flow_run\.(?:id|name)\b")
_PART_OF_A_DATE = re.compile(r"\d{1,4}")


def install() -> None:
    for engine in (SyncTaskRunEngine, AsyncTaskRunEngine):
        patch(engine, "call_task_fn", _before_reusing)
    for method in ("submit", "map"):
        patch(Task, method, _before_submitting)


def to_send(task: Task[..., Any]) -> Task[..., Any]:
    """A copy for another process, which cannot tell by itself that the name is the item's own."""
    task = copy.copy(task)
    if _is_left_to_us(task) and _is_the_items_own(task):
        task.refresh_cache = False
    return task


def refuse_if_unclear(task: Task[..., Any]) -> None:
    if not _is_left_to_us(task) or _is_the_items_own(task):
        return
    why = (
        f"Task {task.name} was not run: a result under its result_storage_key may be this item's or "
        "another's. Put the item's id in that key, or give the task refresh_cache=True to always run it, "
        "or refresh_cache=False to reuse the result."
    )
    for work in works_in_hand():
        work.refusal = why
    raise WorkGoesOn(why)


def _is_left_to_us(task: Task[..., Any]) -> bool:
    is_open = task.result_storage_key and not task.cache_policy and task.refresh_cache is None
    return bool(is_open and (works_in_hand() or has_item_in_hand()))


def _is_the_items_own(task: Task[..., Any]) -> bool:
    key = task.result_storage_key or ""
    is_of_its_subflow = _OF_ONE_RUN.search(key) and not has_item_in_hand()
    names = (name for work in works_in_hand() for name in work.names if not _PART_OF_A_DATE.fullmatch(name))
    has_its_name = any(re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", key) for name in names)
    return bool(_OF_ONE_CALL.search(key) or is_of_its_subflow or has_its_name)


def _before_submitting(original: Callable[..., Any], task: Task[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Another process may have no guard to look at the result."""
    context = FlowRunContext.get() if task.result_storage_key else None
    if context and not isinstance(context.task_runner, ThreadPoolTaskRunner):
        refuse_if_unclear(task)
    return original(task, *args, **kwargs)


def _before_reusing(original: Callable[..., Any], engine: Any, transaction: BaseTransaction) -> Any:
    if transaction.is_committed():
        refuse_if_unclear(engine.task)
    return original(engine, transaction)
