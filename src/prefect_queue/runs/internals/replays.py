"""Keeps Prefect from answering for one item with what it stored or cached for another."""

import gc
import itertools
import os
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID, uuid4
from weakref import WeakValueDictionary

from prefect import Task
from prefect.cache_policies import DEFAULT
from prefect.context import ContextModel, FlowRunContext
from prefect.settings import PREFECT_TASKS_REFRESH_CACHE, temporary_settings
from prefect.transactions import AsyncTransaction, BaseTransaction, Transaction

from prefect_queue.runs.internals import final_states, named_results, transactions
from prefect_queue.runs.internals.access import enclosing_flow_runs, parent_of
from prefect_queue.runs.internals.patching import patch
from prefect_queue.runs.internals.works import has_item_in_hand, runs_with_items_elsewhere

# Starting from the clock, in microseconds, no process repeats the numbers of an earlier one.
_numbers = itertools.count(time.time_ns() // 1000)
_taking = threading.Lock()


class _NeverRepeating(dict[str, str | int]):
    """Stands in for Prefect's count of calls. Unlike that count, it is also safe between threads."""

    takes: tuple[Callable[[], object], ...] = ()
    """For each item taken within the flow run, whether it is still held."""

    def __contains__(self, key: object) -> bool:
        return True

    def __getitem__(self, key: str) -> int:
        return next(_numbers)


@cache
def install() -> None:
    """It changes nothing outside handlers and flow runs that hold items."""
    patch(type(DEFAULT), "compute_key", _key_for_one_call)
    patch(Task, "apply_async", _delay_uncached)
    named_results.install()


def prevent_replays(context: FlowRunContext | None) -> None:
    """From here on, every subflow that the flow run calls really runs.

    Prefect numbers a flow's subflow calls. When the flow runs again (a retry, a restart, a resumed
    suspension), call number 0 is given the persisted result of the earlier call number 0, or joins it if it
    was left running. A performer's call number 0 is about another item by then, which would be reported
    without having run.
    """
    if context and not isinstance(context.task_run_dynamic_keys, _NeverRepeating):
        context.task_run_dynamic_keys = _NeverRepeating()
        patch(context.task_runner, "submit", _submit_uncached)


def guard_take(is_held: Callable[[], object]) -> None:
    """Keeps an item out of the stored results of the runs around its take, which would hand it out again."""
    flow_runs, around = (
        list(enclosing_flow_runs(FlowRunContext.get())),
        list(transactions.enclosing_transactions()),
    )
    if not flow_runs and threading.current_thread() is not threading.main_thread():
        # As under `run_in_executor`: nothing says whose thread this is, so it may be any run's.
        live = [context for ref in _known_contexts().valuerefs() if (context := ref()) and context._token]
        flow_runs = [context for context in live if isinstance(context, FlowRunContext)]
        around = [context for context in live if isinstance(context, BaseTransaction)]
    for transaction in around:
        # One that a flow opened for itself is the user's own record, and logs to that flow.
        if "task_run_id" in getattr(transaction.logger, "extra", {}):
            transaction.write_on_commit = False
    for context in flow_runs:
        prevent_replays(context)
        calls: Any = context.task_run_dynamic_keys
        with _taking:
            calls.takes = (*(take for take in calls.takes if take()), is_held)
        # Prefect runs a subflow again if it finds no stored result.
        if context.persist_result and parent_of(context):
            context.persist_result = False


@cache
def _known_contexts() -> WeakValueDictionary[int, ContextModel]:
    """The flow runs and transactions of all threads. Prefect keeps no list, so the first ones are searched for."""
    known = WeakValueDictionary[int, ContextModel]()

    def remember(original: Callable[..., Any], context: ContextModel) -> Any:
        known[id(context)] = context
        return original(context)

    patch(FlowRunContext, "__enter__", remember)
    patch(BaseTransaction, "prepare_transaction", remember)
    kinds = {id(FlowRunContext), id(Transaction), id(AsyncTransaction)}
    known.update({id(found): found for found in gc.get_objects() if id(type(found)) in kinds})
    return known


def _includes_default(policy: object) -> bool:
    """`DEFAULT - "page"` only leaves out an argument that cannot be hashed, and asks for no sharing."""
    kinds, default_kinds = (set(map(type, getattr(each, "policies", ()))) for each in (policy, DEFAULT))
    return policy is DEFAULT or kinds >= default_kinds


def _key_for_one_call(original: Callable[..., Any], policy: object, *args: Any, **kwargs: Any) -> Any:
    """The default key is the same throughout a flow run, so `pay(120)` would run once for two invoices of 120."""
    if _includes_default(policy) and has_item_in_hand():
        return uuid4().hex
    return original(policy, *args, **kwargs)


def _submit_uncached(original: Callable[..., Any], task: Task[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The same for a task that starts later, or in another process."""
    if has_item_in_hand() and (context := FlowRunContext.get()) and context.flow_run:
        task = named_results.to_send(task)
        task.refresh_cache = _includes_default(task.cache_policy) or task.refresh_cache
        vars(task)["_guards"] = _GuardsOnArrival(context.flow_run.id)
    return original(task, *args, **kwargs)


class _GuardsOnArrival(NamedTuple):
    """Unpickled with its task, it guards the tasks that that one calls in the other process."""

    flow_run_id: UUID

    def __reduce__(self) -> tuple[Any, ...]:
        return _guard_run, (self.flow_run_id, os.getpid())


def _guard_run(flow_run_id: UUID, sender: int) -> None:
    if sender != os.getpid():
        install()
        final_states.install()
        transactions.install()
        runs_with_items_elsewhere.add(flow_run_id)


def _delay_uncached(original: Callable[..., Any], task: Task[..., Any], *args: Any, **kwargs: Any) -> Any:
    """A task worker always caches, and uses its own copy of the task. It does take the caller's settings."""
    named_results.refuse_if_unclear(task)
    if not (_includes_default(task.cache_policy) and has_item_in_hand()):
        return original(task, *args, **kwargs)
    with temporary_settings({PREFECT_TASKS_REFRESH_CACHE: True}):
        return original(task, *args, **kwargs)
