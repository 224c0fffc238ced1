"""Reads and sets what Prefect keeps to itself about flows and their runs."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar
from uuid import UUID

from prefect import Flow, Task
from prefect.client.orchestration import PrefectClient, SyncPrefectClient
from prefect.client.schemas.objects import State
from prefect.context import (
    AsyncClientContext,
    ContextModel,
    FlowRunContext,
    SyncClientContext,
    TaskRunContext,
)
from prefect.task_runners import ThreadPoolTaskRunner

from prefect_queue.runs.internals.patching import patch

_Runnable = TypeVar("_Runnable", bound=Flow[..., Any] | Task[..., Any])
_ClientContext = TypeVar("_ClientContext", AsyncClientContext, SyncClientContext)


@cache
def install() -> None:
    for client in (SyncPrefectClient, PrefectClient):
        patch(client, "create_flow_run", _create_named)


def enclosing_flow_runs(context: FlowRunContext | None) -> Iterator[FlowRunContext]:
    """A flow run and its parents in this process. Prefect shows only the innermost."""
    while context:
        yield context
        context = parent_of(context)


def parent_of(context: FlowRunContext) -> FlowRunContext | None:
    parent = context._token and context._token.old_value
    return parent if isinstance(parent, FlowRunContext) else None


def enclosing_task_runs() -> Iterator[UUID]:
    """The ids of the running task and of those that called it."""
    context: object = TaskRunContext.get()
    while isinstance(context, TaskRunContext):
        yield context.task_run.id
        context = context._token and context._token.old_value


def variables_in(context: FlowRunContext) -> Context:
    """A copy of the context variables in which that flow run is the current one."""
    variables = copy_context()
    variables.run(FlowRunContext.__var__.set, context)
    return variables


def is_closing(runner: ThreadPoolTaskRunner[Any]) -> bool:
    """A stopped flow waits for its submitted tasks before it changes its state, and tells them nothing."""
    executor = runner._executor
    return executor is None or executor._shutdown


def result_in(state: State[Any]) -> Any:
    """What a run returned. `State.result` would go to the result storage, or raise."""
    return getattr(state.data, "result", None)


@contextmanager
def outside(kind: type[ContextModel]) -> Iterator[None]:
    """Hides the enclosing context of one kind. Prefect can only enter contexts, not step out of them."""
    variable: ContextVar[Any] = kind.__var__
    token = variable.set(None)
    try:
        yield
    finally:
        variable.reset(token)


def client_context(kind: type[_ClientContext], client: object) -> _ClientContext:
    """Prefect would not share a client whose settings were given to the context's constructor."""
    return kind.model_construct(client=client)


def add_state_hook(flow: Flow[..., Any], hook: Callable[..., None]) -> None:
    """Adds a hook for every state, once. The flow's decorators would add it again on each run."""
    for state in ("completion", "failure", "crashed", "cancellation", "running"):
        if hook not in (hooks := getattr(flow, f"on_{state}_hooks")):
            hooks.append(hook)


def with_code(runnable: _Runnable, code: Callable[..., Any]) -> _Runnable:
    """A copy that runs other code. `with_options` cannot change that, and would lose a subclass."""
    changed = copy.copy(runnable)
    changed.fn = code
    return changed


def name_runs(flow: Flow[..., Any], name: Callable[[], str]) -> None:
    """Names each run as it is created. `flow_run_name`, which still has the last word, costs a further request."""
    vars(flow)["_name_of_run"] = name


def _create_named(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if name := getattr(kwargs.get("flow"), "_name_of_run", None):
        kwargs["name"] = name()
    return original(*args, **kwargs)


def change_recorded_parameters(change: Callable[[Any, dict[str, Any]], dict[str, Any]]) -> None:
    """For every flow of this process. Prefect has no hook between a call and the record of its parameters."""
    patch(
        Flow,
        "serialize_parameters",
        lambda original, flow, parameters: original(flow, change(flow, parameters)),
    )
