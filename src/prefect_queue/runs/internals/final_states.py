"""Keeps what a flow last returned or raised. Without it, a payment could look like a failure, and be retried."""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import Any

from prefect.client.schemas.objects import State
from prefect.flow_engine import AsyncFlowRunEngine, FlowRunEngine
from prefect.utilities.annotations import NotSet

from prefect_queue.runs.internals.access import result_in
from prefect_queue.runs.internals.looks import hand_over
from prefect_queue.runs.internals.patching import patch


@cache
def install() -> None:
    """For every flow of this process."""
    flow_engine = resolve_name("prefect.flow_engine")
    patch(flow_engine, "propose_state_sync", _propose)
    patch(flow_engine, "propose_state", _propose_async)
    for engine in (FlowRunEngine, AsyncFlowRunEngine):
        patch(engine, "handle_success", _forget_earlier_error)


def _propose(
    original: Callable[..., Any], client: object, state: State[Any], *args: Any, **kwargs: Any
) -> Any:
    return _after_proposal(state, original(client, state, *args, **kwargs))


async def _propose_async(
    original: Callable[..., Any], client: object, state: State[Any], *args: Any, **kwargs: Any
) -> Any:
    return _after_proposal(state, await original(client, state, *args, **kwargs))


def _after_proposal(proposed: State[Any], answer: State[Any]) -> State[Any]:
    """A state that is sent twice, as after a lost reply, comes back as the server's copy, with no result or error.

    Newer Prefects put that back, but not if the message has changed, as it does when it is redacted.
    """
    if answer.type == proposed.type and proposed.data is not None:
        answer.data = proposed.data
    if answer.is_completed():  # With `return_state=True`, nothing else hands over the failures in a dict.
        hand_over(result_in(answer))
    return answer


def _forget_earlier_error(original: Callable[..., Any], engine: Any, *args: Any, **kwargs: Any) -> Any:
    """When a flow's retry returns a future or a state, Prefect raises the error of the try before it."""
    engine._raised = NotSet
    return original(engine, *args, **kwargs)
