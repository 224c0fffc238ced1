"""What the performer does differently in a program that uses Prefect."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext
from prefect.futures import PrefectFuture
from prefect.transactions import Transaction

from prefect_queue.core.items import QueueItem, Status
from prefect_queue.core.reports import Receipt, Report
from prefect_queue.performer.failures import WorkGoesOn, is_cancellation_behind
from prefect_queue.performer.hooks import AllHooks, Handler, Hooks
from prefect_queue.performer.locks import keeper_for
from prefect_queue.performer.results import parts_of
from prefect_queue.runs import internals
from prefect_queue.runs.additions import note_added
from prefect_queue.runs.flow_tries import current_try
from prefect_queue.runs.handlers import awaited
from prefect_queue.runs.redaction import ensure_redaction
from prefect_queue.runs.submitted_work import (
    SubmittedWork,
    commit_loop_work,
    finish_before_report,
    start_loop_work,
)
from prefect_queue.store.backend import Backend


class PrefectHooks(AllHooks):
    def __init__(self, *members: Hooks, to_take: bool) -> None:
        super().__init__(*members)
        if to_take:  # A report is never refused.
            internals.ensure_guards()
        self._try = current_try() if to_take else None
        if self._try:
            self.longest_wait = min(self.longest_wait, 1)

    @contextmanager
    def slot(self, call: Handler) -> Iterator[Handler]:
        shared_run = FlowRunContext.get()
        internals.prevent_replays(shared_run)

        # In the enclosing task's transaction, one item's failed task would roll back those of all the others.
        with super().slot(call) as wrapped, internals.outside(Transaction):
            yield lambda item: SubmittedWork(shared_run, item).call(wrapped, item)

    def resolve(self, result: Any) -> Any:
        pending = [part for part in parts_of(result) if isinstance(part, PrefectFuture | State | FlowRun)]
        if not pending:
            return result
        awaited(pending)  # Prefect does not look into every part of a model.
        return awaited(result)

    def before_sensitive_work(self) -> None:
        ensure_redaction()

    def taken(self, backend: Backend, item: QueueItem) -> None:
        is_held = partial(keeper_for(backend).backend_of, item)
        internals.guard_take(is_held)
        start_loop_work(item, is_held)
        if self._try:
            self._try.take_charge(backend, item)

    def before_report(self, item: QueueItem, error: Exception | None) -> None:
        if error and is_cancellation_behind(error) and (taker := current_try()) and taker.is_cancelled():
            raise WorkGoesOn("The flow run was cancelled, and the item's cleanup then failed") from error
        finish_before_report(item, error)

    def reported(self, item: QueueItem, report: Report, receipt: Receipt) -> None:
        if receipt.status is Status.SUCCESSFUL and not receipt.lock_lost:
            commit_loop_work(item)
            for following in report.next_items:
                note_added(following.queue, 1)
        super().reported(item, report, receipt)

    def stop(self) -> Exception | None:
        return (self._try.stop() if self._try else None) or super().stop()
