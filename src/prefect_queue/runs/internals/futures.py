"""Notes which tasks are submitted for an item, and who has looked at how they ended."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from types import FrameType
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

import prefect.futures
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext, TaskRunContext
from prefect.exceptions import UpstreamTaskError
from prefect.flow_engine import AsyncFlowRunEngine, FlowRunEngine
from prefect.futures import (
    DoneAndNotDoneFutures,
    PrefectConcurrentFuture,
    PrefectFuture,
    PrefectFutureList,
    PrefectTaskRunFuture,
)
from prefect.task_engine import AsyncTaskRunEngine, SyncTaskRunEngine

from prefect_queue.performer.failures import is_cut_off
from prefect_queue.performer.results import parts_of
from prefect_queue.runs.internals.access import enclosing_flow_runs
from prefect_queue.runs.internals.patching import patch

_handed_over = WeakValueDictionary[UUID | None, PrefectFuture[Any]]()
"""By task run, the futures whose states a subflow or task has returned."""
_watching = threading.RLock()
_read_state = State.__getattribute__
_ANY_ERROR = BaseException
_QUESTIONS = {"is_completed", "is_failed", "is_final"}
_OUTCOME = {"type", "name", "message", "result", "aresult", *_QUESTIONS}
"""The attributes of a state that tell how its run ended."""
_LIBRARIES = {"prefect", "prefect_dask", "prefect_ray", "prefect_queue", "pydantic"}
"""By their whole names, since a user's own package may be called `prefect_flows`."""


class Work:
    """What was started for one item. The guards fill it in."""

    shared_run: FlowRunContext | None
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


current_work: ContextVar[Work | None] = ContextVar("prefect_queue_work", default=None)
"""That of the handler that is running."""
loop_work: ContextVar[tuple[tuple[Callable[[], object], Work], ...]] = ContextVar(
    "prefect_queue_loop_work", default=()
)
"""For each item that the running code has taken itself: whether it is still held, and its work."""
runs_with_items_elsewhere: set[UUID] = set()
"""The flow runs that have sent an item's tasks to this process from another."""


@cache
def install() -> None:
    """It changes nothing outside handlers and loops that hold items."""
    patch(PrefectTaskRunFuture, "__init__", _note_future)
    patch(PrefectTaskRunFuture, "__getattribute__", _note_look)
    patch(UpstreamTaskError, "__init__", _note_skip)
    for engine in (FlowRunEngine, SyncTaskRunEngine):
        patch(engine, "result", lambda original, *args, **kwargs: hand_over(original(*args, **kwargs)))
    for async_engine in (AsyncFlowRunEngine, AsyncTaskRunEngine):
        patch(async_engine, "result", _hand_over_async)
    patch(DoneAndNotDoneFutures, "__new__", _note_end_of_wait)
    patch(prefect.futures, "timeout_context", _note_late_wait)
    patch(PrefectFutureList, "result", _note_look_at_list)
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


def looks_at(future: PrefectFuture[Any]) -> set[str]:
    """What has been read since the future ended: "result", "state" by Prefect, or "own state" by the user's code.

    "returned" says that a call has given its state to the user's code, which may have checked only its type.
    "too early" says that a wait for it has timed out, or that the user's code has found it unfinished.
    """
    looks: set[str] = vars(future).setdefault("_looks", set())
    return looks


def is_answered(future: PrefectFuture[Any], failure: Exception) -> bool:
    """Whether the run that submitted it was tried again, or that run or its list raised such an error."""
    return not vars(future).get("_answers", set()).isdisjoint([type(failure), _ANY_ERROR])


def futures_in(result: Any, futures: Iterable[PrefectFuture[Any]]) -> list[PrefectFuture[Any]]:
    """Those that a result holds, themselves or as their states."""
    parts = list(parts_of(result))
    runs = {part.state_details.task_run_id for part in parts if isinstance(part, State)}
    runs |= {part.task_run_id for part in parts if isinstance(part, PrefectTaskRunFuture)}
    return [future for future in futures if future.task_run_id in runs] if runs else []


def _note_future(
    original: Callable[..., None], future: PrefectFuture[Any], *args: Any, **kwargs: Any
) -> None:
    """Prefect does not say which tasks a piece of code has submitted."""
    original(future, *args, **kwargs)
    for work in works_in_hand():
        work.futures.append(future)
        for run in _running_now():
            work.by_run.setdefault(run, []).append(future)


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


def _running_now() -> set[UUID]:
    task, flows = TaskRunContext.get(), enclosing_flow_runs(FlowRunContext.get())
    return {flow.flow_run.id for flow in flows if flow.flow_run} | ({task.task_run.id} if task else set())


def _note_new_try(original: Callable[..., Any], engine: Any, *args: Any, **kwargs: Any) -> Any:
    """What an earlier try submitted must not fail an item that a later one has finished."""
    _answer(_submitted_by(engine), _ANY_ERROR)
    for work in works_in_hand():
        work.skipped_calls = tuple(runs for runs in work.skipped_calls if _run_of(engine) not in runs)
        work.timed_out_runs -= {_run_of(engine)}
    return original(engine, *args, **kwargs)


def _note_error_of_run(
    original: Callable[..., Any], engine: Any, exc: Exception, *args: Any, **kwargs: Any
) -> Any:
    _answer(_submitted_by(engine), type(exc))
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


def _note_look_at_list(original: Callable[..., Any], futures: Any, *args: Any, **kwargs: Any) -> Any:
    """It raises the first failure, and never reads the others."""
    try:
        return original(futures, *args, **kwargs)
    except Exception as error:
        _answer(futures, type(error))
        _note_unfinished(futures if isinstance(error, TimeoutError) else [])
        raise


def _answer(futures: Iterable[PrefectFuture[Any]], kind: type) -> None:
    for future in futures:
        vars(future).setdefault("_answers", set()).add(kind)


def _note_look(original: Callable[..., Any], future: PrefectFuture[Any], name: str) -> Any:
    """Nor does it say whose failure was seen, and so perhaps dealt with."""
    value = original(future, name)
    if name == "result":
        return partial(_look, future, name, value)
    if name == "wait" and _is_users(sys._getframe(2)):
        return partial(_wait, future, value)
    if name == "state":
        reader = sys._getframe(2)  # Beyond `patch`.
        return _look(future, "own state" if _is_users(reader) else "state", lambda: value)
    return value


def _is_users(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES


def _look(future: PrefectFuture[Any], name: str, read: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        value = read(*args, **kwargs)
        _note_unfinished([future] if name == "own state" else [])
        return value
    except TimeoutError:
        _note_unfinished([future])
        raise
    finally:
        if future._final_state:
            looks_at(future).add(name)


def _wait(future: PrefectFuture[Any], wait: Callable[..., None], timeout: float | None = None) -> None:
    wait(timeout)
    looks_at(future).discard("too early")
    _note_unfinished([] if timeout is None else [future])


def _note_end_of_wait(original: Callable[..., Any], kind: type, done: Any, not_done: Any) -> Any:
    for future in done:
        looks_at(future).discard("too early")
    _note_unfinished(not_done)
    return original(kind, done, not_done)


@contextmanager
def _note_late_wait(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Iterator[None]:
    """As that of `as_completed`, which does not say for which futures it waited."""
    try:
        with original(*args, **kwargs):
            yield
    except TimeoutError:
        _note_unfinished(future for work in works_in_hand() for future in work.futures)
        raise


def _note_unfinished(futures: Iterable[PrefectFuture[Any]]) -> None:
    for future in futures:
        if not future._final_state:
            looks_at(future).add("too early")


def hand_over(result: Any) -> Any:
    """A run that returns several futures or states raises nothing. Prefect has looked, but its caller may not."""
    if futures := [future for work in works_in_hand() for future in work.futures]:
        for future in futures_in(result, futures):
            looks_at(future).discard("state")
            if future._final_state:  # One that is still running reads its own states.
                _watch_states(future)
    return result


async def _hand_over_async(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return hand_over(await original(*args, **kwargs))


def _watch_states(handed_over: PrefectFuture[Any] | None = None) -> None:
    """Only while some are handed over, since watching slows every task run of the process."""
    with _watching:
        if handed_over:
            _handed_over[handed_over.task_run_id] = handed_over
        kind: Any = State
        kind.__getattribute__ = _note_look_at_state if _handed_over else _read_state


def _note_look_at_state(state: State[Any], name: str) -> Any:
    if name in _OUTCOME:
        if not _handed_over:
            _watch_states()
        elif future := _handed_over.get(state.state_details.task_run_id):
            if _is_users(reader := sys._getframe(1)):
                looks_at(future).add("own state")
            elif reader.f_code.co_name in _QUESTIONS:  # As for `allow_failure`, and not just to print it.
                looks_at(future).add("state")
    return _read_state(state, name)


def _note_skip(original: Callable[..., None], error: Exception, *args: Any) -> None:
    """Prefect reads the state of a future that is passed to a task, and if it failed tells the caller nothing."""
    original(error, *args)
    for work in works_in_hand():
        work.skipped += 1
