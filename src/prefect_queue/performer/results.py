"""Tells a result that merely cannot be stored from one that stands for work not yet done."""

import dataclasses
import inspect
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any

from prefect_queue.core.errors import BusinessError
from prefect_queue.core.items import QueueItem
from prefect_queue.core.limits import MAX_NESTING
from prefect_queue.core.models import is_model
from prefect_queue.core.reports import Report, Success, abandonment_report, success_report, unchained
from prefect_queue.performer.failures import gravest
from prefect_queue.performer.hooks import AllHooks

_LAZY = (map, filter, zip, enumerate)
_SCALARS = frozenset({str, int, float, bool, type(None)})


class NotDone(BusinessError):
    """No retry follows, since the rest of the handler did run."""


def report_of(item: QueueItem, result: Any, hooks: AllHooks) -> Report:
    """The report of a success. Raises instead if the result shows that there was none."""
    while isinstance(result, Future):
        result = result.result()
    report = success_report(item, result)
    if is_flat(result):
        return report
    resolved = hooks.resolve(result)
    check_done(item.label, resolved)
    if (report.warning or report.exception) and _hides_next_items(resolved):  # A `Success` is no JSON.
        reason = "they are in a Success inside the result. Return one Success with all of them."
        return abandonment_report(item, unchained(reason))
    if resolved is result:
        return report
    if isinstance(result, Success) and _is_used_up(result.next_items):
        report.warning = None
        report.set_output(resolved.output)
        return report
    return success_report(item, resolved)


def _is_used_up(next_items: Any) -> bool:
    """By the report, which reads them. Prefect's list of futures calls itself an iterator too."""
    return isinstance(next_items, Iterator) and not isinstance(next_items, list)


def _hides_next_items(result: Any) -> bool:
    return any(
        isinstance(part, Success) and part is not result and part.next_items
        for part in parts_of(result, await_jobs=True)
    )


def is_flat(result: Any) -> bool:
    """Most results are, and need no looking into."""
    return (
        _SCALARS.issuperset(map(type, result.values())) if type(result) is dict else type(result) in _SCALARS
    )


def check_done(label: str, result: Any) -> None:
    """Raises if the result is an error, or holds work that failed or has not run."""
    if isinstance(result, Exception):  # Returned where it was meant to be raised.
        raise result
    if inspect.isroutine(result) or isinstance(result, partial):  # As from a decorator that lacks its `()`.
        raise NotDone(f"The work for {label} was not done: the result is a function that nobody called.")
    parts = list(parts_of(result, await_jobs=True))
    futures = [part for part in parts if isinstance(part, Future)]
    if errors := [error for future in futures if isinstance(error := future.exception(), Exception)]:
        raise gravest(errors)
    for future in futures:  # One may have ended with a stop, such as `SystemExit`.
        future.result()
    for part in parts:
        if problem := _undone(part):
            raise NotDone(f"The work for {label} was not all done: {problem}.")


def _undone(part: Any) -> str | None:
    if isinstance(part, BaseException):
        return f"the result holds the error {type(part).__name__}"
    if inspect.iscoroutine(part):
        if inspect.getcoroutinestate(part) != inspect.CORO_CREATED:
            return None
        part.close()
        return f"{part.__qualname__}() was never awaited"
    if hasattr(type(part), "__await__") and hasattr(part, "cancelled"):  # An asyncio task or future.
        if not part.done() or part.cancelled():
            return "an asyncio task was never awaited"
        return _undone(part.exception())
    if type(part).__module__ == "contextlib":  # `@contextmanager` wraps a generator.
        part = getattr(part, "gen", None)
    is_lazy = isinstance(part, _LAZY) or type(part).__module__ == "itertools" or _is_pydantics_iterator(part)
    is_unread = (inspect.isgenerator(part) and part.gi_frame) or (inspect.isasyncgen(part) and part.ag_frame)
    if is_lazy or is_unread:
        return f"the result holds a lazy {type(part).__name__}, which runs nothing until it is read. Return a list"
    return None


def _is_pydantics_iterator(part: Any) -> bool:
    """What a model keeps of a generator that was given for an `Iterable`."""
    return type(part).__module__.startswith("pydantic") and isinstance(part, Iterator)


def _attributes(model: Any) -> list[Any]:
    """As they are. `model_dump` would turn a Prefect state into plain data."""
    if dataclasses.is_dataclass(model):
        return [getattr(model, field.name, None) for field in dataclasses.fields(model)]
    return [getattr(model, "__dict__", None), getattr(model, "model_extra", None)]


def parts_of(result: Any, *, await_jobs: bool = False) -> Iterator[Any]:
    """The result and whatever its containers and models hold, each once. Plain scalars are left out.

    With `await_jobs`, it waits for a pool's futures and looks into their results too.
    """
    level, seen = [result], set[int]()
    for _ in range(MAX_NESTING):
        below: list[Any] = []
        for part in level:
            if type(part) not in _SCALARS and id(part) not in seen:
                seen.add(id(part))
                yield part
                if isinstance(part, Success):
                    below += [part.output, None if _is_used_up(part.next_items) else part.next_items]
                elif isinstance(part, dict | list | tuple | set | frozenset | deque):
                    below += part.values() if isinstance(part, dict) else part
                elif await_jobs and isinstance(part, Future):
                    below += [] if part.cancelled() or part.exception() else [part.result()]
                elif is_model(part):
                    below += _attributes(part)
        level = below
