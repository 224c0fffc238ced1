"""The event loop of async handlers. Slots without sessions share one, so that they can share clients."""

import asyncio
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, suppress
from typing import Any

from prefect_queue.performer.async_work import thread_jobs, with_its_tasks
from prefect_queue.performer.failures import WorkGoesOn, has_timed_out
from prefect_queue.performer.forks import ChildrenEndHere

_WAKE_SECONDS = 0.2


class _Threads(ThreadPoolExecutor):
    """Remembers what each handler gave to `asyncio.to_thread`, which a cancellation does not stop."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        job = super().submit(function, *args, **kwargs)
        thread_jobs.get([]).append(job)
        return job


class EventLoop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._closing = threading.Lock()
        self._loop.set_default_executor(_Threads(thread_name_prefix="asyncio"))
        threading.Thread(target=self._serve, name="queue-async", daemon=True).start()

    def run(self, awaitable: Awaitable[Any]) -> Any:
        """Blocks until the awaitable has ended, and so have its tasks and what it runs in the loop's threads."""
        jobs: list[Future[Any]] = []

        async def result_or_error() -> tuple[Any, BaseException | None]:
            # Carried across by hand, since a future would pass off a cancellation as an ordinary error.
            thread_jobs.set(jobs)
            try:
                with ChildrenEndHere():
                    return await with_its_tasks(awaitable), None
            except BaseException as error:
                return None, error

        outcome = asyncio.run_coroutine_threadsafe(result_or_error(), self._loop)
        while sys.platform == "win32" and not outcome.done():  # There Ctrl-C does not end a wait.
            wait([outcome], _WAKE_SECONDS)
        result, error = outcome.result()
        if running := [job for job in jobs if not job.done()]:
            if has_timed_out(error):
                raise WorkGoesOn from error
            if isinstance(error, Exception | None):
                wait(running)
        if error is not None:
            raise error
        return result

    @contextmanager
    def holding(self, make: Callable[[], Any]) -> Iterator[Any]:
        """Enters a sync or async context manager on the loop. One task enters and leaves it, as anyio requires."""
        entered: Future[Any] = Future()
        needed: Future[None] = Future()

        async def hold() -> None:
            async with AsyncExitStack() as stack:
                if isinstance(manager := make(), AbstractAsyncContextManager):
                    entered.set_result(await stack.enter_async_context(manager))
                else:
                    entered.set_result(stack.enter_context(manager))
                with suppress(asyncio.CancelledError):
                    await asyncio.wrap_future(needed)

        held = asyncio.run_coroutine_threadsafe(hold(), self._loop)
        wait([entered, held], return_when=FIRST_COMPLETED)
        if not entered.done():
            held.result()
        try:
            yield entered.result()
        finally:
            needed.cancel()
            held.result()

    def close(self) -> None:
        """Cancels the handlers that are still running."""
        if self._closing.acquire(blocking=False):  # A second stop would cut their cleanup short.
            self._loop.call_soon_threadsafe(self._loop.stop)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_forever()
