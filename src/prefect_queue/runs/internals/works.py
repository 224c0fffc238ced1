"""What has been started for each item in hand, and which items the running code is at work on."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from prefect.context import FlowRunContext
from prefect.futures import PrefectFuture


class Work:
    """What was started for one item. The guards fill it in."""

    shared_run: FlowRunContext | None
    names: tuple[str, ...] = ()
    """The item's id and label."""
    futures: list[PrefectFuture[Any]]
    by_run: dict[UUID, list[PrefectFuture[Any]]]
    """The same, under the task and each of the flow runs in which they were submitted."""
    taken_in: FlowRunContext | None = None
    """The flow run of an explicit take. Its tasks are for that item, not for one that was taken outside it."""
    taken_during: "Work | None" = None
    """That of the handler that made an explicit take."""
    skipped = 0
    """How many tasks Prefect has skipped, because a future that they were given had failed."""
    skipped_calls: tuple[set[UUID], ...] = ()
    """For each of those that was called for its result, and so just gave None: the runs that it was called in."""
    failed_runs: frozenset[UUID] = frozenset()
    """The tasks and subflows whose code has raised."""
    timed_out_runs: frozenset[UUID] = frozenset()
    """Those whose last try was cut off. One that was called for its state raises nothing."""
    is_undone = False
    """Prefect has rolled back a step that has hooks, and the code around it went on."""
    refusal = ""
    """Why a task was kept from running, which stands even if the code around it caught the error."""


current_work: ContextVar[Work | None] = ContextVar("prefect_queue_work", default=None)
"""That of the handler that is running."""
loop_work: ContextVar[tuple[tuple[Callable[[], object], Work], ...]] = ContextVar(
    "prefect_queue_loop_work", default=()
)
"""For each item that the running code has taken itself: whether it is still held, and its work."""
runs_with_items_elsewhere: set[UUID] = set()
"""The flow runs that have sent an item's tasks to this process from another."""


def works_in_hand() -> list[Work]:
    """That of the running handler, and that of the item which it, or a loop, has taken itself.

    When a loop holds several items, nothing says which of them a task is for.
    """
    handlers = current_work.get()
    held = [work for is_held, work in loop_work.get() if work.taken_during is handlers and is_held()]
    held = [work for work in held if work.taken_in is FlowRunContext.get()] or held
    return ([handlers] if handlers else []) + (held if len(held) == 1 else [])


def is_for_item_elsewhere() -> bool:
    context = FlowRunContext.get()
    return bool(context and context.flow_run and context.flow_run.id in runs_with_items_elsewhere)


def has_item_in_hand() -> bool:
    """Whether the current flow run is at work on one of its many items."""
    if is_for_item_elsewhere():
        return True
    context, work = FlowRunContext.get(), current_work.get()
    takes = getattr(context.task_run_dynamic_keys, "takes", ()) if context else ()
    return bool(work and work.shared_run is context) or any(is_held() for is_held in takes)
