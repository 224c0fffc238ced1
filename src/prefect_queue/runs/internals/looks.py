"""Notes who has looked at how a submitted task ended, and who has given up waiting for it."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

import prefect.futures
from prefect.client.schemas.objects import State
from prefect.futures import (
    DoneAndNotDoneFutures,
    PrefectFuture,
    PrefectFutureList,
    PrefectTaskRunFuture,
)

from prefect_queue.performer.results import parts_of
from prefect_queue.runs.internals.patching import patch
from prefect_queue.runs.internals.works import works_in_hand

_handed_over = WeakValueDictionary[UUID | None, PrefectFuture[Any]]()
"""By task run, the futures whose states a subflow or task has returned."""
_watching = threading.RLock()
_read_state = State.__getattribute__
_QUESTIONS = {"is_completed", "is_failed", "is_final"}
_OUTCOME = {"type", "name", "message", "result", "aresult", *_QUESTIONS}
"""The attributes of a state that tell how its run ended."""
_LIBRARIES = {"prefect", "prefect_dask", "prefect_ray", "prefect_queue", "pydantic"}
"""By their whole names, since a user's own package may be called `prefect_flows`."""
ANY_ERROR = BaseException


def install() -> None:
    patch(PrefectTaskRunFuture, "__getattribute__", _note_look)
    patch(DoneAndNotDoneFutures, "__new__", _note_end_of_wait)
    patch(prefect.futures, "timeout_context", _note_late_wait)
    patch(PrefectFutureList, "result", _note_look_at_list)


def looks_at(future: PrefectFuture[Any]) -> set[str]:
    """What has been read since the future ended: "result", "state" by Prefect, or "own state" by the user's code.

    "returned" says that a call has given its state to the user's code, which may have checked only its type.
    "too early" says that a wait for it has timed out, or that the user's code has found it unfinished.
    """
    looks: set[str] = vars(future).setdefault("_looks", set())
    return looks


def is_answered(future: PrefectFuture[Any], failure: Exception) -> bool:
    """Whether the run that submitted it was tried again, or that run or its list raised such an error."""
    return not vars(future).get("_answers", set()).isdisjoint([type(failure), ANY_ERROR])


def answer(futures: Iterable[PrefectFuture[Any]], kind: type) -> None:
    for future in futures:
        vars(future).setdefault("_answers", set()).add(kind)


def futures_in(result: Any, futures: Iterable[PrefectFuture[Any]]) -> list[PrefectFuture[Any]]:
    """Those that a result holds, themselves or as their states."""
    parts = list(parts_of(result))
    runs = {part.state_details.task_run_id for part in parts if isinstance(part, State)}
    runs |= {part.task_run_id for part in parts if isinstance(part, PrefectTaskRunFuture)}
    return [future for future in futures if future.task_run_id in runs] if runs else []


def _note_look_at_list(original: Callable[..., Any], futures: Any, *args: Any, **kwargs: Any) -> Any:
    """It raises the first failure, and never reads the others."""
    try:
        return original(futures, *args, **kwargs)
    except Exception as error:
        answer(futures, type(error))
        _note_unfinished(futures if isinstance(error, TimeoutError) else [])
        raise


def _note_look(original: Callable[..., Any], future: PrefectFuture[Any], name: str) -> Any:
    """Prefect does not say whose failure was seen, and so perhaps dealt with."""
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
