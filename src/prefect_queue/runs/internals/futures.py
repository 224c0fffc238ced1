"""Notes which tasks are submitted or called for an item, and which of them fail or are skipped."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any
from uuid import UUID

from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext, TaskRunContext
from prefect.exceptions import UpstreamTaskError
from prefect.flow_engine import AsyncFlowRunEngine, FlowRunEngine
from prefect.futures import (
    PrefectConcurrentFuture,
    PrefectFuture,
    PrefectTaskRunFuture,
)
from prefect.task_engine import AsyncTaskRunEngine, SyncTaskRunEngine

from prefect_queue.performer.failures import is_cut_off
from prefect_queue.runs.internals import looks
from prefect_queue.runs.internals.access import enclosing_flow_runs
from prefect_queue.runs.internals.looks import ANY_ERROR, answer, hand_over, looks_at
from prefect_queue.runs.internals.patching import patch
from prefect_queue.runs.internals.works import works_in_hand


@cache
def install() -> None:
    """It changes nothing outside handlers and loops that hold items."""
    patch(PrefectTaskRunFuture, "__init__", _note_future)
    looks.install()
    patch(UpstreamTaskError, "__init__", _note_skip)
    for engine in (FlowRunEngine, SyncTaskRunEngine):
        patch(engine, "result", lambda original, *args, **kwargs: hand_over(original(*args, **kwargs)))
    for async_engine in (AsyncFlowRunEngine, AsyncTaskRunEngine):
        patch(async_engine, "result", _hand_over_async)
    for flow_engine, task_engine in (
        (FlowRunEngine, SyncTaskRunEngine),
        (AsyncFlowRunEngine, AsyncTaskRunEngine),
    ):
        patch(task_engine, "result", _note_skipped_call)
        patch(task_engine, "result", _note_returned_failure)
        patch(flow_engine, "call_flow_fn", _note_new_try)
        patch(task_engine, "call_task_fn", _note_new_try)
        patch(flow_engine, "handle_exception", _note_error_of_run)
        patch(task_engine, "handle_exception", _note_error_of_run)
        patch(flow_engine, "handle_timeout", _note_timeout)
        patch(task_engine, "handle_timeout", _note_timeout)


def _note_future(
    original: Callable[..., None], future: PrefectFuture[Any], *args: Any, **kwargs: Any
) -> None:
    """Prefect does not say which tasks a piece of code has submitted."""
    original(future, *args, **kwargs)
    for work in works_in_hand():
        work.futures.append(future)
        for run in _running_now():
            work.by_run.setdefault(run, []).append(future)


def _running_now() -> set[UUID]:
    task, flows = TaskRunContext.get(), enclosing_flow_runs(FlowRunContext.get())
    return {flow.flow_run.id for flow in flows if flow.flow_run} | ({task.task_run.id} if task else set())


def _note_new_try(original: Callable[..., Any], engine: Any, *args: Any, **kwargs: Any) -> Any:
    """What an earlier try submitted must not fail an item that a later one has finished."""
    answer(_submitted_by(engine), ANY_ERROR)
    for work in works_in_hand():
        work.skipped_calls = tuple(runs for runs in work.skipped_calls if _run_of(engine) not in runs)
        work.timed_out_runs -= {_run_of(engine)}
    return original(engine, *args, **kwargs)


def _note_error_of_run(
    original: Callable[..., Any], engine: Any, exc: Exception, *args: Any, **kwargs: Any
) -> Any:
    answer(_submitted_by(engine), type(exc))
    for work in works_in_hand():
        work.failed_runs |= {_run_of(engine)}
    return original(engine, exc, *args, **kwargs)


def _note_timeout(original: Callable[..., Any], engine: Any, exc: Exception) -> Any:
    for work in works_in_hand() if is_cut_off(exc) else ():
        work.timed_out_runs |= {_run_of(engine)}
    return original(engine, exc)


def _submitted_by(engine: Any) -> list[PrefectFuture[Any]]:
    return [
        future for work in works_in_hand() if work.futures for future in work.by_run.get(_run_of(engine), ())
    ]


def _run_of(engine: Any) -> UUID:
    run: UUID = (getattr(engine, "task_run", None) or engine.flow_run).id
    return run


def _note_skipped_call(original: Callable[..., Any], engine: Any, *args: Any, **kwargs: Any) -> Any:
    if (run := getattr(engine, "task_run", None)) and run.state and run.state.is_pending():
        for work in works_in_hand():
            work.skipped_calls += (_running_now(),)
    return original(engine, *args, **kwargs)


def _note_returned_failure(original: Callable[..., Any], engine: Any, *args: Any, **kwargs: Any) -> Any:
    """A called task that returns `Failed()` raises nothing, so it is treated as if it had been submitted."""
    state = engine._return_value
    if isinstance(state, State) and state.is_final() and not state.is_completed() and works_in_hand():
        run = state.state_details.task_run_id = state.state_details.task_run_id or _run_of(engine)
        if run == _run_of(engine):
            ended = Future[Any]()
            ended.set_result(state)
            (future := PrefectConcurrentFuture(run, ended)).wait()
            looks_at(future).add("returned")
    return original(engine, *args, **kwargs)


async def _hand_over_async(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return hand_over(await original(*args, **kwargs))


def _note_skip(original: Callable[..., None], error: Exception, *args: Any) -> None:
    """Prefect reads the state of a future that is passed to a task, and if it failed tells the caller nothing."""
    original(error, *args)
    for work in works_in_hand():
        work.skipped += 1
