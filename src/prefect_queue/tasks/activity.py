"""What all of the queue's Prefect tasks have in common."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext

from prefect_queue.core.content import storable_text
from prefect_queue.core.limits import MAX_REFERENCE

P = ParamSpec("P")
R = TypeVar("R")


def activity(run_name: Callable[[dict[str, Any]], str]) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Makes a task that always really runs, once, and stores no result, whatever Prefect's defaults are."""

    def task_run_name(parameters: dict[str, Any]) -> str:
        return storable_text(run_name(parameters), 2 * MAX_REFERENCE)

    def decorate(function: Callable[P, R]) -> Task[P, R]:
        named: Any = task_run_name  # Prefect's annotation leaves out the function that its docs describe.
        return Task(function, task_run_name=named, cache_policy=NO_CACHE, persist_result=False, retries=0)

    return decorate


def flow_run_id() -> str | None:
    context = FlowRunContext.get()
    return str(context.flow_run.id) if context and context.flow_run else None


def label_of(item: object) -> str:
    return str(getattr(item, "label", item))
