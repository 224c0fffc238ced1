"""Waits for the tasks that were submitted for an item, before it is reported."""

import asyncio
import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import httpx
from prefect import get_client
from prefect.context import FlowRunContext
from prefect.futures import PrefectDistributedFuture, PrefectFuture

from prefect_queue.core.items import QueueItem
from prefect_queue.performer.failures import WorkGoesOn, has_timed_out
from prefect_queue.runs import internals
from prefect_queue.runs.unseen_failures import Failures

_WAKE_EVERY = 0.1
"""Outside the main thread, Prefect's timeouts cannot interrupt a wait."""
_WAKES_PER_QUESTION = 20


class SubmittedWork(internals.Work):
    """What one call of a handler submits. `shared_run` is the flow run that it shares with other items, if any."""

    def __init__(self, shared_run: FlowRunContext | None, item: QueueItem | None = None) -> None:
        self.shared_run, self.futures, self.by_run = shared_run, [], {}
        self.lock_token = item.lock_token if item else None
        self.names = (item.id, item.label) if item else ()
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
        if self._has_loose_ends() and isinstance(error, Exception | None):
            await asyncio.to_thread(self.finish, error)

    def can_wait_for(self, item: QueueItem) -> bool:
        """Not from within one of the item's own submitted tasks, which would wait for itself."""
        submitted = {future.task_run_id for future in self.futures}
        return self.lock_token == item.lock_token and submitted.isdisjoint(internals.enclosing_task_runs())

    def finish(self, error: Exception | None) -> None:
        """Not after a stop, which abandons the item."""
        if not self._has_loose_ends():
            return
        self._wait(error)
        if self.refusal:
            raise WorkGoesOn(self.refusal)
        failures = Failures(self)
        try:
            failures.raise_unseen(error, self.result)
            if self.is_undone and error is None:
                raise WorkGoesOn(internals.UNDONE)
            if self.skipped_calls and error is None:
                failures.raise_skipped_call()
        except Exception as failure:
            failures.refuse_retry_of_cut_off(failure)
            raise
        failures.refuse_retry_of_cut_off(error, self.result)

    def _has_loose_ends(self) -> bool:
        return bool(
            self.futures or self.is_undone or self.skipped_calls or self.timed_out_runs or self.refusal
        )

    def _wait(self, error: Exception | None) -> None:
        for future in self.futures:  # The list grows while tasks submit further tasks.
            ended = _end_of(future)
            if has_timed_out(error) and not ended.is_set():
                raise WorkGoesOn from error
            wakes = itertools.count(1)
            while not ended.wait(_WAKE_EVERY):
                if next(wakes) % _WAKES_PER_QUESTION == 0 and _has_ended_elsewhere(future):
                    break


class _LoopWork(SubmittedWork):
    """What an explicit loop submits between a take and its report."""

    def __init__(self, item: QueueItem) -> None:
        super().__init__(None, item)
        self.taken_in, self.taken_during = FlowRunContext.get(), internals.current_work.get()
        self._thread = threading.get_ident()

    def can_wait_for(self, item: QueueItem) -> bool:
        """A loop that reports in another thread has gone on meanwhile, perhaps to other work."""
        return self._thread == threading.get_ident() and super().can_wait_for(item)


def start_loop_work(item: QueueItem, is_held: Callable[[], object]) -> None:
    held = [(holds, work) for holds, work in internals.loop_work.get() if holds()]
    internals.loop_work.set((*held, (is_held, _LoopWork(item))))


def finish_before_report(item: QueueItem, error: Exception | None) -> None:
    """For an explicit loop, and for a handler that reports its item itself."""
    works: list[SubmittedWork] = [work for is_held, work in _loop_work_for(item) if is_held()]
    handlers = internals.current_work.get()
    if isinstance(handlers, SubmittedWork) and handlers.can_wait_for(item):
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
        if isinstance(work, _LoopWork) and work.can_wait_for(item):
            yield is_held, work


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
