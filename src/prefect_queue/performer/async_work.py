"""Waits for the asyncio tasks that a handler starts, and notices the failures that nobody looked at.

A library's own tasks are left alone: a client that connects on first use keeps its reader running for good.
"""

import asyncio
import sys
import sysconfig
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from types import FrameType
from typing import Any

from prefect_queue.performer.failures import WorkGoesOn, has_timed_out, is_cancellation_behind, is_cut_off
from prefect_queue.performer.results import NotDone
from prefect_queue.store.outages import logger

_WARN_AFTER_SECONDS = 10
_SECONDS_AFTER_ERROR = 60
"""An error may have skipped the line that cancels an endless task, such as a heartbeat."""
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class _Started:
    def __init__(self, handler: Awaitable[Any]) -> None:
        self.package = _package_of(getattr(handler, "cr_frame", None))
        self.is_open = True
        self.futures: dict[asyncio.Future[Any], object] = {}
        """Each with the task that started it."""

    def running(self) -> list[asyncio.Future[Any]]:
        return [future for future in self.futures if not future.done()]

    async def wait(self, seconds: float | None) -> bool:
        """Whether all ended in time, with those that they started in turn."""
        try:
            async with asyncio.timeout(seconds):
                while running := self.running():
                    await asyncio.wait(running)
        except TimeoutError:
            return False
        return True


_started: ContextVar[_Started | None] = ContextVar("prefect_queue_async_work", default=None)
thread_jobs: ContextVar[list[Future[Any]]] = ContextVar("prefect_queue_thread_jobs")


async def with_its_tasks(handler: Awaitable[Any]) -> Any:
    """Awaits the handler, and then whatever it left running."""
    _watch(asyncio.get_running_loop())
    token = _started.set(started := _Started(handler))
    cancels = _cancels()
    try:
        try:
            result = await handler
        except Exception as error:
            if _cancels() > cancels and is_cancellation_behind(error):  # Its cleanup failed.
                raise asyncio.CancelledError from error
            gave_up = has_timed_out(error) and _goes_on(started)
            if gave_up or not await started.wait(_SECONDS_AFTER_ERROR):
                for future in started.running():
                    future.cancel()
                raise WorkGoesOn from error
            raise
        if started.futures:
            await _finish(started, result)
        return result
    finally:
        started.is_open = False
        _started.reset(token)


def _cancels() -> int:
    """How often the current task was cancelled from outside. A timeout within it takes its own cancel back."""
    task = asyncio.current_task()
    return task.cancelling() if task else 0


async def _leave_group(group: Any, *error: Any) -> None:
    """A task group cancels the task that waits for it when one of its own fails.

    Before Python 3.13 it does not take that cancel back if its block had ended by then. The handler or flow
    would count as cancelled for good, and nothing in the task tells that from a real cancel.
    """
    had_cancelled, task = group._parent_cancel_requested, group._parent_task
    try:
        await _leave_group_as_python_does(group, *error)
    finally:
        if group._parent_cancel_requested and not had_cancelled:
            task.uncancel()


_leave_group_as_python_does = asyncio.TaskGroup.__aexit__
if sys.version_info < (3, 13):
    asyncio.TaskGroup.__aexit__ = _leave_group  # type: ignore[method-assign, assignment]


def _goes_on(started: _Started) -> bool:
    """Threads count here already, since Prefect would retry a task or flow beside them."""
    has_jobs = not all(job.done() for job in thread_jobs.get([]))
    # Cancelling the future of `run_in_executor` does not stop its job.
    has_left_jobs = any(each.cancelled() and not isinstance(each, asyncio.Task) for each in started.futures)
    return has_jobs or has_left_jobs or not all(map(_is_cancelled, started.running()))


def _is_cancelled(future: asyncio.Future[Any]) -> bool:
    """A task that was cancelled in a `finally` has not had its turn to end yet."""
    return isinstance(future, asyncio.Task) and future.cancelling() > 0


async def _finish(started: _Started, result: object) -> None:
    left = {future for future in started.running() if started.futures[future] is asyncio.current_task()}
    if not await started.wait(_WARN_AFTER_SECONDS):
        tasks = (future.get_coro() for future in started.running() if isinstance(future, asyncio.Task))
        logger.warning(
            "The handler has returned, and its item waits for what it started: %s. "
            "Cancel a task that never ends, or start it in the session.",
            ", ".join(getattr(task, "__qualname__", "a task") for task in tasks) or "a thread's job",
        )
        await started.wait(None)
    for future in started.futures:
        # asyncio's own mark of an error that nobody has retrieved. A forgotten `gather` clears it too.
        is_unseen = future in left or future._log_traceback
        if is_unseen and not future.cancelled() and (failure := future.exception()):
            if future is result or is_cut_off(failure):
                raise failure
            # It may be only the loser of a race, so the handler may well have paid.
            kind = type(failure).__name__
            raise NotDone(
                f"The handler returned, but an asyncio task of its raised {kind}: {failure}"
            ) from failure


def _watch(loop: asyncio.AbstractEventLoop) -> None:
    factory = loop.get_task_factory()
    if getattr(factory, "func", None) is not _noting:
        loop.set_task_factory(partial(_noting, factory or _new_task))
        with suppress(AttributeError):  # A loop that is written in C may take no attributes.
            setattr(loop, "run_in_executor", partial(_noting, loop.run_in_executor))  # noqa: B010


def _new_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
    return asyncio.Task(coroutine, loop=loop, **options)


def _noting(start: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls `start`, and counts the future that it gives as the handler's if the user's code asked for it."""
    future = start(*args, **kwargs)
    if (started := _started.get()) and started.is_open and _is_users(sys._getframe(1), started.package):
        started.futures[future] = asyncio.current_task(future.get_loop())
    return future


def _is_users(caller: FrameType | None, handlers_package: str) -> bool:
    while caller and _package_of(caller) == "asyncio":
        if caller.f_globals["__name__"] == "asyncio.events":  # The loop itself, as for a new connection.
            return False
        caller = caller.f_back
    file = caller.f_code.co_filename if caller else _STANDARD_LIBRARY
    is_library = file.startswith(_STANDARD_LIBRARY) or "site-packages" in file or "dist-packages" in file
    return not is_library or _package_of(caller) == handlers_package


def _package_of(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0] if frame else ""
