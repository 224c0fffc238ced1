"""Waits for the tasks that were submitted for an item, and notices the failures that nobody looked at."""

import asyncio
import itertools
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import httpx
from prefect import get_client
from prefect.context import FlowRunContext
from prefect.exceptions import UnfinishedRun
from prefect.futures import PrefectDistributedFuture, PrefectFuture

from prefect_queue.core.errors import QueueError
from prefect_queue.core.items import QueueItem
from prefect_queue.performer.failures import (
    WorkGoesOn,
    gravest,
    has_timed_out,
    is_about_a_state,
    is_cut_off,
    unheeded,
)
from prefect_queue.performer.results import NotDone
from prefect_queue.runs import internals

_WAKE_EVERY = 0.1
"""Outside the main thread, Prefect's timeouts cannot interrupt a wait."""
_WAKES_PER_QUESTION = 20
_RUN_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class SubmittedWork(internals.Work):
    """What one call of a handler submits. `shared_run` is the flow run that it shares with other items, if any."""

    def __init__(self, shared_run: FlowRunContext | None, item: QueueItem | None = None) -> None:
        self.shared_run, self.futures, self.by_run = shared_run, [], {}
        self.take = _take_of(item) if item else None
        self.steps = internals.LaterSteps()
        self.result: Any = None
        """What the handler returned, to be set inside an `async with` block."""

    def call(self, code: Callable[..., Any], *args: Any) -> Any:
        """Not a `with` block, whose exit a Ctrl-C can cut short. This would then own all later tasks."""
        outer = internals.current_work.get()
        try:
            try:
                internals.current_work.set(self)
                self.result = code(*args)
            finally:
                internals.current_work.set(outer)
        except Exception as error:
            self.finish(error)
            raise
        self.finish(None)
        return self.result

    async def __aenter__(self) -> None:
        self._token = internals.current_work.set(self)

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        internals.current_work.reset(self._token)
        if error is None and self.steps.are_left_open():  # Closing that generator would roll them back.
            self.is_undone |= not await asyncio.to_thread(self.steps.commit)
        if (self.futures or self.is_undone or self.skipped_calls) and isinstance(error, Exception | None):
            await asyncio.to_thread(self.finish, error)

    def finish(self, error: Exception | None) -> None:
        """Not after a stop, which abandons the item."""
        if self.futures:
            self._wait(error)
            self._raise_unseen_failure(error)
        if self.is_undone and error is None:
            raise WorkGoesOn(internals.UNDONE)
        if self.skipped_calls and error is None:
            # A handler that has seen its own task fail may have gone on to pay, so no retry follows.
            kind = NotDone if any(map(_failure_of, self.futures)) else QueueError
            raise kind("Prefect skipped a task, because a future or state that it was given had failed.")

    def _wait(self, error: Exception | None) -> None:
        for future in self.futures:  # The list grows while tasks submit further tasks.
            ended = _end_of(future)
            if has_timed_out(error) and not ended.is_set():
                raise WorkGoesOn from error
            wakes = itertools.count(1)
            while not ended.wait(_WAKE_EVERY):
                if next(wakes) % _WAKES_PER_QUESTION == 0 and _has_ended_elsewhere(future):
                    break

    def _raise_unseen_failure(self, error: Exception | None) -> None:
        looks = {future: set(internals.looks_at(future)) for future in self.futures}  # Before our own.
        failed = {future: failure for future in looks if (failure := _failure_of(future))}
        # A task that was skipped for another of the item's is no second failure.
        skipped = {future for future in failed if isinstance(failed[future], UnfinishedRun)}
        own_runs = {str(future.task_run_id) for future in failed}
        causes = [
            future for future in failed if future not in skipped or _upstream_of(future) not in own_runs
        ]
        # When Prefect skips a task, here or in another process, it has read the failed future's state itself.
        heeded = {"result", "own state"}
        caught = sum("result" in looks[future] for future in skipped) if error is None else 0
        if caught >= max(self.skipped, len(skipped)):
            heeded.add("state")
        unseen = [future for future in causes or failed if not heeded & looks[future]]
        if failure := next(filter(is_cut_off, map(failed.get, unseen)), None):
            raise failure
        if error is not None and not is_about_a_state(error):
            return
        if error is None:
            unseen = [future for future in unseen if not internals.is_answered(future, failed[future])]
        if failures := [failed[future] for future in unseen]:
            is_returned = bool(internals.futures_in(self.result, failed))
            raise gravest(failures) if is_returned else unheeded(gravest(failures))


class _LoopWork(SubmittedWork):
    """What an explicit loop submits between a take and its report."""

    def __init__(self, item: QueueItem) -> None:
        super().__init__(None, item)
        self.taken_in, self.taken_during = FlowRunContext.get(), internals.current_work.get()


def _take_of(item: QueueItem) -> tuple[str | None, int]:
    """With the thread, since one of an item's own tasks may report it, and would wait for itself."""
    return item.lock_token, threading.get_ident()


def start_loop_work(item: QueueItem, is_held: Callable[[], object]) -> None:
    held = [(holds, work) for holds, work in internals.loop_work.get() if holds()]
    internals.loop_work.set((*held, (is_held, _LoopWork(item))))


def finish_before_report(item: QueueItem, error: Exception | None) -> None:
    """For an explicit loop, and for a handler that reports its item itself."""
    works: list[SubmittedWork] = [work for is_held, work in _loop_work_for(item) if is_held()]
    handlers = internals.current_work.get()
    if isinstance(handlers, SubmittedWork) and handlers.take == _take_of(item):
        works.insert(0, handlers)
    for work in works:
        work.finish(error)
        if error is None and not work.steps.commit():
            raise WorkGoesOn(internals.UNDONE)


def commit_loop_work(item: QueueItem) -> None:
    """In a loop inside a task or a transaction, a later item's failure would undo the steps of a late success."""
    for _, work in _loop_work_for(item):
        work.steps.commit()


def _loop_work_for(item: QueueItem) -> Iterator[tuple[Callable[[], object], _LoopWork]]:
    for is_held, work in internals.loop_work.get():
        if isinstance(work, _LoopWork) and work.take == _take_of(item):
            yield is_held, work


def _upstream_of(skipped: PrefectFuture[Any]) -> str | None:
    """The id of the task run that it was skipped for, which only its state's message gives."""
    found = _RUN_ID.search(skipped.state.message or "")
    return found[0] if found else None


def _end_of(future: PrefectFuture[Any]) -> threading.Event:
    ended = threading.Event()
    future.add_done_callback(lambda _: ended.set())
    return ended


def _has_ended_elsewhere(future: PrefectFuture[Any]) -> bool:
    """Prefect calls nobody back when a task worker answers from its cache."""
    if isinstance(future, PrefectDistributedFuture):
        with suppress(httpx.HTTPError), get_client(sync_client=True) as client:
            state = client.read_task_run(future.task_run_id).state
            return bool(state and state.is_final())
    return False


def _failure_of(future: PrefectFuture[Any]) -> Exception | None:
    try:
        future.wait()
        if not future.state.is_completed():
            future.result()
    except asyncio.CancelledError:  # As when a subflow returns without waiting for it.
        return QueueError("A task that the handler submitted was cancelled before it ran.")
    except Exception as error:
        return error
    return None
