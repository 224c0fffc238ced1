"""Turns Prefect tasks and flows into the plain handlers that Process Queue runs.

An item's outcome is what the handler's own code did, seen from inside its run. Prefect's state for
that run only follows it, so neither a cached result nor a failed call to Prefect can change the outcome.
"""

import asyncio
import functools
import inspect
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, Self, cast
from weakref import WeakKeyDictionary

import httpx
from prefect import Flow, Task, get_client
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext, TagsContext, TaskRunContext
from prefect.exceptions import Abort, UnfinishedRun
from prefect.futures import PrefectFuture
from prefect.states import Completed, Failed

from prefect_queue.core.content import storable_text
from prefect_queue.core.errors import (
    BusinessError,
    LockLost,
    NeedsReview,
    Postpone,
    QueueError,
    Unavailable,
    Verdict,
)
from prefect_queue.core.items import QueueItem
from prefect_queue.core.limits import MAX_NOTE
from prefect_queue.core.operations import GetItem
from prefect_queue.core.reports import Success
from prefect_queue.performer.async_work import with_its_tasks
from prefect_queue.performer.failures import (
    WorkGoesOn,
    as_cut_off,
    gravest,
    is_cut_off,
    not_started,
    stop_behind,
    stopped_before_start,
    ungrouped,
)
from prefect_queue.performer.forks import ChildrenEndHere
from prefect_queue.performer.handlers import check_handler
from prefect_queue.performer.hooks import SessionHandler
from prefect_queue.performer.locks import holder_of, keeper_for
from prefect_queue.performer.results import check_done, is_flat
from prefect_queue.runs.busy_server import quick_async_client
from prefect_queue.runs.internals import (
    ensure_guards,
    name_runs,
    outside,
    prevent_replays,
    roll_back_task,
    run_coro_as_sync,
    visit_collection,
    with_code,
)
from prefect_queue.runs.links import QUEUE_TAG, item_url, log_link
from prefect_queue.runs.submitted_work import SubmittedWork
from prefect_queue.store.outages import REPORTING_SECONDS, keep_trying

_VERDICTS = (BusinessError, Postpone, Unavailable, NeedsReview, LockLost)
"""Prefect must not retry these. After `LockLost`, the item is no longer this handler's to work on."""

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 30


class _Run:
    """What one handler's code did with one item."""

    def __init__(self, item: QueueItem, session: tuple[Any, ...], as_subflow: bool, is_whole: bool) -> None:
        self.item = item
        self.session = session
        """The session's value, or nothing. It goes around Prefect, which would copy, check and record it."""
        self.as_subflow = as_subflow
        self.outer_tags = TagsContext.get().current_tags
        self.is_whole = is_whole
        """Only then can the attempt go back if it never starts. A step of a handler or loop may follow a payment."""
        self.started = False
        self.returned = False
        self.output: Any = None
        self.error: BaseException | None = None

    def __enter__(self) -> Self:
        self._token = _run.set(self)
        return self

    def __exit__(self, kind: object, stop: BaseException | None, trace: object) -> None:
        _run.reset(self._token)
        # The stop would otherwise abandon the item.
        if stop and self.is_whole and not self.started and (backend := holder_of(self.item)):
            with suppress(QueueError):
                keeper_for(backend).report(backend, self.item, stopped_before_start(self.item, stop))

    @contextmanager
    def code_runs(self) -> Iterator[SubmittedWork]:
        """Around each call of the code, of which Prefect's retries make several."""
        if isinstance(self.error, (WorkGoesOn, *_VERDICTS)):
            raise self.error  # Prefect could not be told to forgo its retries.
        if not self.started:
            log_link(item_url(self.item.queue_name, self.item.reference, self.item.id))
        elif backend := holder_of(self.item):  # A task in another process had only a copy of the item.
            with keep_trying(REPORTING_SECONDS):
                self.item.checkpoint = backend.run(GetItem(self.item.id)).checkpoint
        self.started, self.error = True, None
        context = FlowRunContext.get()
        if self.as_subflow and context and context.flow_run:
            self.item.run_id = str(context.flow_run.id)
        from_before = sys.exception()
        try:
            with self._tagged():  # The handler's own tasks must not inherit the queue's tag.
                yield SubmittedWork(None if self.as_subflow else context, self.item)
        except BaseException as error:
            if (stop := stop_behind(error)) and stop is not from_before:
                raise stop from None
            # Prefect's timeouts arrive as a cancellation.
            if isinstance(error, asyncio.CancelledError) or is_cut_off(error):
                self.error = as_cut_off(error)
                if self.as_subflow:
                    with suppress(httpx.HTTPError):
                        _forgo_retries()
            _raise_any_verdict(error)
            raise

    @contextmanager
    def in_prefect(self) -> Iterator[None]:
        """Around the call of the task or flow. What it raises counts only if the code has not decided."""
        try:
            if self.as_subflow:
                prevent_replays(FlowRunContext.get())
            # Inside a task, a subflow would log to that task and take over its result settings.
            with (
                outside(TaskRunContext) if self.as_subflow else nullcontext(),
                self._tagged(f"{QUEUE_TAG}{self.item.queue_name}"),
            ):
                yield
        except (Exception, Abort) as error:
            if isinstance(error, Abort) and not (self.returned or self.error):
                raise
            self.error = self.error or error

    def _tagged(self, *tags: str) -> AbstractContextManager[object]:
        return TagsContext(current_tags={*self.outer_tags, *tags}) if self.as_subflow else nullcontext()

    def finish(self, result: Any) -> Any:
        if is_flat(result):
            self.output, self.returned = result, True
            return result
        try:
            output = awaited(result)
        except Exception as error:
            if is_cut_off(error):
                raise
            _raise_any_verdict(error)
            self.error = error  # Prefect finds it in the result too.
            return result
        check_done(self.item.label, output)
        self.output, self.returned = output, True
        return result

    def state_for(self, verdict: Verdict | LockLost) -> State[Any]:
        self.error = verdict
        message = storable_text(str(verdict), MAX_NOTE)
        if isinstance(verdict, Postpone):
            return Completed(name="Postponed", message=message)
        if isinstance(verdict, NeedsReview):
            return Completed(name="InReview", message=message)
        if self.as_subflow:
            _forgo_retries()
        if isinstance(verdict, LockLost):
            return Failed(message=message)
        return Failed(name="Unavailable" if isinstance(verdict, Unavailable) else "Rejected", message=message)

    def outcome(self) -> Any:
        if self.returned:
            return self.output
        if self.is_whole and not self.started:
            raise not_started(_refusal(self.error), timedelta(minutes=1)) from self.error
        raise self.error or QueueError(f"The handler's run for {self.item.label} ended without a result.")


def _raise_any_verdict(error: BaseException) -> None:
    if isinstance(error, Exception) and isinstance(verdict := ungrouped(error), _VERDICTS):
        raise verdict


class _BackOff:
    """While Prefect starts no run, each pause is as long as the trouble has lasted, and so they double."""

    def __init__(self) -> None:
        self._since: float | None = None

    def pause_after(self, run: _Run) -> float:
        if run.started:
            self._since = None
            return 0
        since = self._since = self._since or time.monotonic()
        return min(max(time.monotonic() - since, _SHORTEST_PAUSE), _LONGEST_PAUSE)


_run: ContextVar[_Run] = ContextVar("prefect_queue_handler_run")
_wrapped = WeakKeyDictionary[SessionHandler, SessionHandler]()
"""The task or flow behind each function that `as_plain_handler` has made."""


def _current_run() -> _Run:
    """A handler is pickled along with a task for another process, and a context variable cannot be."""
    return _run.get()


def as_plain_handler(handler: SessionHandler) -> SessionHandler:
    """Wraps a Prefect task or flow as a function that runs it on one item. Others pass through.

    The run is named by the item's reference and is never answered from a cache. `BusinessError`, `Postpone`,
    `Unavailable` and `NeedsReview` end it in states of their own, without Prefect's retries, and are raised again.

    Example:
        ```python
        validate = as_plain_handler(validate_invoice)
        output = validate(item)
        ```
    """
    plain = _as_function(handler, is_whole=False)
    if plain is not handler:
        _wrapped[plain] = handler
    return plain


def as_whole_handler(handler: SessionHandler) -> SessionHandler:
    """For Process Queue, which does nothing for an item before it calls its handler."""
    original = _wrapped.get(handler, handler) if inspect.isfunction(handler) else handler
    return _as_function(original, is_whole=True)


def _as_function(handler: SessionHandler, is_whole: bool) -> SessionHandler:
    if not isinstance(handler, Flow | Task):
        return handler
    code = functools.partial(handler.fn, None) if _is_bound(handler) else handler.fn
    signature = inspect.signature(code, follow_wrapped=False)
    check_handler(code, has_session=_needs_session(signature))
    as_subflow = isinstance(handler, Flow)
    ensure_guards()
    alone, with_session, back_off = _observed(handler, False), _observed(handler, True), _BackOff()

    def handle(item: QueueItem, *session: Any) -> Any:
        with _Run(item, session, as_subflow, is_whole) as run:
            with run.in_prefect():
                (with_session if session else alone)(item)
            if pause := back_off.pause_after(run):
                time.sleep(pause)
        return run.outcome()

    async def handle_async(item: QueueItem, *session: Any) -> Any:
        with _Run(item, session, as_subflow, is_whole) as run:
            with run.in_prefect():
                async with quick_async_client() if as_subflow else nullcontext():
                    await (with_session if session else alone)(item)
            if pause := back_off.pause_after(run):
                await asyncio.sleep(pause)
        return run.outcome()

    plain: Any = handle_async if handler.isasync else handle
    plain.__signature__ = signature  # So that Process Queue can check it against `session=`.
    return cast(SessionHandler, plain)


def _is_bound(handler: Flow[..., Any] | Task[..., Any]) -> bool:
    return handler.ismethod or handler.isclassmethod


def _needs_session(signature: inspect.Signature) -> bool:
    second = list(signature.parameters.values())[1:2]
    return any(found.kind in _POSITIONAL and found.default is found.empty for found in second)


def awaited(result: Any) -> Any:
    """The result with its futures and states replaced by their values. Raises if one of them failed."""

    def value_of(part: Any) -> Any:
        if isinstance(part, FlowRun):  # As from `run_deployment`, which raises nothing, however the run ends.
            if not (part.state and part.state.is_final()):
                raise WorkGoesOn(f"The flow run {part.id} had not ended when it was returned")
            if part.state.is_completed():  # Its result may be stored on another machine.
                return str(part.id)
            if part.state.name == "TimedOut" or not part.state.is_failed():
                raise WorkGoesOn(
                    f"The flow run {part.id} ended as {part.state.name}, perhaps with its work done"
                )
            part = part.state
        if isinstance(part, PrefectFuture):
            part.wait()
            part = part.state
        if not isinstance(part, State):
            return part
        return None if part.is_completed() and part.data is None else run_coro_as_sync(part.aresult())

    def resolved(whole: Any) -> Any:
        if isinstance(whole, Success):
            return Success(resolved(whole.output), resolved(whole.next_items))
        return visit_collection(whole, value_or_note_error, return_data=True)

    def value_or_note_error(part: Any) -> Any:
        try:
            return value_of(part)
        except Exception as error:
            errors.append(error)
            return None

    errors: list[Exception] = []
    values = resolved(result)
    if errors:  # A task that was skipped for another's failure is no second failure.
        raise gravest([error for error in errors if not isinstance(error, UnfinishedRun)] or errors)
    return values


def _refusal(error: BaseException | None) -> str:
    if isinstance(error, httpx.HTTPStatusError):
        return f"Prefect's API answered with HTTP {error.response.status_code}"
    if isinstance(error, httpx.TransportError):
        return "Prefect's API did not answer"
    return f"Prefect raised {type(error).__name__}" if error else "Prefect did not run it"


def _observed(handler: Flow[..., Any] | Task[..., Any], has_session: bool) -> Callable[..., Any]:
    """A copy of the task or flow whose code reports to the current `_Run`."""
    code = _without_session(handler.fn, 1 + _is_bound(handler)) if has_session else handler.fn

    def run_code(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with ChildrenEndHere():
            return code(*args, **kwargs)

    def body(*args: Any, **kwargs: Any) -> Any:
        run = _current_run()
        if run.returned:  # Prefect retries a run whose timeout passed just as its code ended.
            return run.output
        try:
            with run.code_runs() as work:
                return run.finish(work.call(run_code, args, kwargs))
        except _VERDICTS as verdict:
            roll_back_task()
            return run.state_for(verdict)

    async def body_async(*args: Any, **kwargs: Any) -> Any:
        run = _current_run()
        if run.returned:
            return run.output
        try:
            with run.code_runs() as work:
                async with work:
                    with ChildrenEndHere():
                        work.result = await with_its_tasks(code(*args, **kwargs))
                return run.finish(work.result)
        except _VERDICTS as verdict:
            if inspect.iscoroutine(rollback := roll_back_task()):
                await rollback
            return run.state_for(verdict)

    observed = with_code(handler, functools.wraps(code)(body_async if handler.isasync else body))
    if isinstance(observed, Flow):
        name_runs(observed, _label)
    else:
        observed.task_run_name = observed.task_run_name or _label
        observed.cache_policy, observed.result_storage_key = NO_CACHE, None
        observed.retry_condition_fn = _unless_decided(observed.retry_condition_fn)
    return observed


def _without_session(code: Callable[..., Any], position: int) -> Callable[..., Any]:
    """The code as Prefect is to see it: without the parameter at `position`, which the current `_Run` fills."""
    whole = inspect.signature(code)
    parameters = enumerate(whole.parameters.values())
    kept = [each for index, each in parameters if index != position or each.kind not in _POSITIONAL]
    shown = whole.replace(parameters=kept)

    @functools.wraps(code)
    def with_session(*args: Any, **kwargs: Any) -> Any:
        given = shown.bind(*args, **kwargs)
        return code(*given.args[:position], *_current_run().session, *given.args[position:], **given.kwargs)

    vars(with_session)["__signature__"] = shown
    return with_session


def _label() -> str:
    return _current_run().item.label


def _unless_decided(condition: Callable[..., Any] | None) -> Callable[..., Any]:
    """A retry condition. Older Prefects call only a real function, and give it a state without its name."""

    def may_retry(task: Any, task_run: Any, state: State[Any]) -> Any:
        if isinstance(error := _current_run().error, _VERDICTS) or is_cut_off(error):
            return False
        answer = condition is None or condition(task, task_run, state)
        return run_coro_as_sync(answer) if inspect.iscoroutine(answer) else answer

    return may_retry


def _forgo_retries() -> None:
    """The server retries any failed flow run that has retries left, so take them away."""
    context = FlowRunContext.get()
    if context and context.flow_run and context.flow_run.empirical_policy.retries:
        policy = context.flow_run.empirical_policy.model_copy(update={"retries": 0})
        with get_client(sync_client=True) as client:
            client.update_flow_run(context.flow_run.id, empirical_policy=policy)
