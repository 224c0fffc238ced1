"""Commits and rolls back the steps of one item, where Prefect would go by the task around them.

When a step inside a task or a transaction raises, Prefect rolls back the steps before it. It does so also if the
error is caught or the step's retry succeeds, and tells nobody. So does a commit hook that raises.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from prefect.context import TaskRunContext
from prefect.transactions import AsyncTransaction, BaseTransaction, Transaction, get_transaction
from prefect.utilities.asyncutils import run_coro_as_sync

from prefect_queue.performer.failures import WorkGoesOn
from prefect_queue.runs.internals.patching import patch
from prefect_queue.runs.internals.works import is_for_item_elsewhere, works_in_hand

UNDONE = (
    "The handler returned, but Prefect had rolled back some of its steps, or left them uncommitted. It does so when "
    "another step in the same task or transaction raises, even if that is caught or retried, when a commit "
    "hook raises, and when a submitted step outlasts its transaction"
)


@cache
def install() -> None:
    patch(Transaction, "__exit__", _leave)
    patch(AsyncTransaction, "__aexit__", _leave_async)


def _leave(original: Callable[..., Any], transaction: BaseTransaction, *error: Any) -> None:
    with _noting_end(transaction, error[1]):
        original(transaction, *error)


async def _leave_async(original: Callable[..., Any], transaction: BaseTransaction, *error: Any) -> None:
    with _noting_end(transaction, error[1]):
        await original(transaction, *error)


@contextmanager
def _noting_end(transaction: BaseTransaction, error: BaseException | None) -> Iterator[None]:
    """The code knows of a rollback that an error shows it, and of one that no step has caused, which is its own.

    Nobody sees the error that closes a generator task, whose transaction holds the steps called between its yields.
    """
    is_own = transaction.is_rolled_back() and not _has_cause(transaction.children)
    is_shown = error is not None and not isinstance(error, GeneratorExit)
    was_rolled_back = transaction.is_rolled_back()
    vars(transaction)["_is_known"] = is_shown or is_own
    try:
        yield
    finally:
        vars(transaction)["_is_cause"] = transaction.is_rolled_back() and (is_own or not was_rolled_back)
        _note_rollbacks(transaction)


def _has_cause(steps: Iterable[BaseTransaction]) -> bool:
    return any(vars(step).get("_is_cause") or _has_cause(step.children) for step in steps)


def _note_rollbacks(left: BaseTransaction) -> None:
    """The outermost transaction decides, since an error may yet leave those around an inner one.

    A submitted task may outlast the one around it, and is then the outermost itself.
    """
    vars(left)["_ended_in"] = get_transaction()
    is_outermost = all("_ended_in" in vars(around) for around in enclosing_transactions())
    if is_outermost and _is_any_undone([left]):
        if is_for_item_elsewhere():  # Only its task's failure can tell that process.
            raise WorkGoesOn(UNDONE)
        for work in works_in_hand():
            work.is_undone = True


def _is_any_undone(steps: Iterable[BaseTransaction]) -> bool:
    unnoticed = (step for step in steps if not vars(step).get("_is_known"))
    return any(_is_undone(step) or _is_any_undone(step.children) for step in unnoticed)


def _is_undone(step: BaseTransaction) -> bool:
    """Prefect's engine gives every task a hook of its own, which only renames its state, and is not logged."""
    missed = [] if step.is_committed() else step.on_commit_hooks
    undoing = step.on_rollback_hooks if step.is_rolled_back() else []
    return any(getattr(hook, "log_on_run", True) for hook in (*missed, *undoing))


def enclosing_transactions() -> Iterator[BaseTransaction]:
    transaction = get_transaction()
    while transaction:
        yield transaction
        transaction = _parent_of(transaction)


def _parent_of(transaction: BaseTransaction) -> BaseTransaction | None:
    """Once it has ended, Prefect gives the current one, which in a task that has outlasted it is itself."""
    parent: BaseTransaction | None = vars(transaction).get("_ended_in", transaction.get_parent())
    return None if parent is transaction else parent


class LaterSteps:
    """The tasks that end from now on inside the current transactions, or inside those that are opened later."""

    def __init__(self) -> None:
        self._earlier = [(around, list(around.children)) for around in enclosing_transactions()]

    def are_left_open(self) -> bool:
        """Whether a transaction that was opened since is still current, as that of an unfinished generator is."""
        return get_transaction() is not (self._earlier[0][0] if self._earlier else None)

    def commit(self) -> bool:
        """Whether none of them is undone.

        They also leave those transactions, which would commit them again and so release a lock twice.
        """
        is_whole, at_first = True, {id(around) for around, _ in self._earlier}
        opened_since = [around for around in enclosing_transactions() if id(around) not in at_first]
        for around, earlier in [*self._earlier, *((around, []) for around in opened_since)]:
            known = set(map(id, earlier))
            steps: list[Any] = [step for step in around.children if id(step) not in known]
            around.children[:] = [step for step in around.children if id(step) in known]
            for step in steps:
                if not step.is_rolled_back() and inspect.iscoroutine(committing := step.commit()):
                    run_coro_as_sync(committing)
            is_whole = is_whole and not _is_any_undone(steps)
        return is_whole


def roll_back_task() -> Any:
    """For a verdict that reaches Prefect as a returned state, which would commit. The task keeps that state.

    In an async task, await what this returns.
    """
    if TaskRunContext.get() is None or (transaction := get_transaction()) is None:
        return None
    # A commit that met a step which was rolled back would rename the task's state.
    steps: Any = type(transaction)(logger=transaction.logger)
    steps.children, transaction.children = transaction.children, []
    transaction.on_commit_hooks.append(_drop_commit_hooks)
    return steps.rollback()


def _drop_commit_hooks(transaction: BaseTransaction) -> None:
    """Prefect adds the task's own hooks behind this one, once the task has returned."""
    transaction.on_commit_hooks.clear()


vars(_drop_commit_hooks)["log_on_run"] = False
