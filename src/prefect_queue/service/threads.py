"""Blocking calls from async code, cheaper than `run_in_executor`, since every request makes one."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

_Value = TypeVar("_Value")
_Job = tuple[asyncio.Future[Any], Callable[..., Any], tuple[Any, ...]]


class Threads:
    """Starts threads as they are needed, up to `most`. Use it from the event loop only."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._started = self._unfinished = 0

    def run(self, work: Callable[..., _Value], *arguments: Any) -> asyncio.Future[_Value]:
        if self._started <= self._unfinished and self._started < self._most:
            threading.Thread(target=self._work, name="queue-service", daemon=True).start()
            self._started += 1
        self._unfinished += 1
        future = asyncio.get_running_loop().create_future()
        self._jobs.put((future, work, arguments))
        return future

    def close(self) -> None:
        for _ in range(self._started):
            self._jobs.put(None)
        self._started = 0

    def _work(self) -> None:
        while job := self._jobs.get():
            self._do(*job)
            del job  # An idle thread would otherwise keep a request's body in memory.

    def _do(self, future: asyncio.Future[Any], work: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        settle: Callable[[Any], None]
        try:
            settle, outcome = future.set_result, work(*arguments)
        except Exception as error:
            settle, outcome = future.set_exception, error
        with suppress(RuntimeError):  # The loop has closed.
            future.get_loop().call_soon_threadsafe(self._finish, future, settle, outcome)

    def _finish(self, future: asyncio.Future[Any], settle: Callable[[Any], None], outcome: Any) -> None:
        self._unfinished -= 1
        if not future.cancelled():
            settle(outcome)
