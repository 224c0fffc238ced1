"""Decides which failures of an item's submitted tasks nobody has looked at, once all of them have ended."""

import asyncio
import re
from typing import Any

from prefect.client.schemas.objects import State
from prefect.exceptions import UnfinishedRun
from prefect.futures import PrefectFuture

from prefect_queue.core.errors import BusinessError, QueueError
from prefect_queue.performer.failures import (
    WorkGoesOn,
    gravest,
    is_about_a_state,
    is_cut_off,
    is_system_failure,
    unheeded,
)
from prefect_queue.performer.results import NotDone, parts_of
from prefect_queue.runs import internals

_RUN_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_BY_THE_HANDLER = {"result", "own state"}
"""The looks that count. Prefect reads a failed future's "state" itself, to skip a task that was given it."""

Future = PrefectFuture[Any]


class Failures:
    def __init__(self, work: internals.Work) -> None:
        self._work = work
        self._looks = {future: set(internals.looks_at(future)) for future in work.futures}  # Before our own.
        self._failed = {future: failure for future in self._looks if (failure := _failure_of(future))}
        by_run = {str(future.task_run_id): future for future in self._failed}
        self._skipped = {
            future: by_run.get(_upstream_of(future))
            for future, failure in self._failed.items()
            if isinstance(failure, UnfinishedRun)
        }
        """Each task that Prefect skipped, with the item's own task that it was skipped for, if any."""
        self._skips = max(work.skipped, len(self._skipped))  # Those in another process are not counted.

    def raise_unseen(self, error: Exception | None, result: Any) -> None:
        """`error` is what the handler raised, and `result` what it returned."""
        failed, heeded = self._failed, _BY_THE_HANDLER
        if error is None and len(self._skips_read()) >= self._skips:
            heeded = heeded | {"state"}
        # A task that was skipped for another of the item's is no second failure.
        causes = [future for future in failed if not self._skipped.get(future)]
        unseen = [future for future in causes if not heeded & self._looks[future]]
        if failure := next(filter(is_cut_off, map(failed.get, unseen)), None):
            raise failure
        if error is not None and not is_about_a_state(error):
            return
        if error is None:
            unseen = [future for future in unseen if not internals.is_answered(future, failed[future])]
        if not unseen:
            return
        worst = gravest(failed[future] for future in unseen)
        is_beside_other_work = self._was_given_a_state() and not isinstance(result, State)
        if internals.futures_in(result, failed) and not is_beside_other_work:
            raise worst
        if error is None and self._knew_of_one() and not isinstance(worst, BusinessError):
            raise NotDone(f"The handler went on after a task's {type(worst).__name__}: {worst}")
        raise unheeded(worst)

    def raise_skipped_call(self) -> None:
        """For a handler that has returned. If it saw a task of its own fail, it may have gone on to pay."""
        kind = NotDone if self._failed or self._work.failed_runs else QueueError
        raise kind("Prefect skipped a task, because a future or state that it was given had failed.")

    def refuse_retry_of_cut_off(self, error: Exception | None, result: Any = None) -> None:
        """Raises if a system failure would repeat work that timed out, though the handler saw that."""
        if is_cut_off(error) or not self._has_cut_off_work():
            return
        returned = [self._failed[future] for future in internals.futures_in(result, self._failed)]
        for part in parts_of(result):
            if isinstance(part, Exception):
                returned.append(part)
            elif isinstance(part, State) and not part.is_completed():
                returned.append(QueueError(part.message or "A run failed"))
        if failure := next(filter(is_system_failure, [error] if error else returned), None):
            raise WorkGoesOn from failure

    def _skips_read(self) -> set[Future]:
        """The skipped tasks whose result the handler has asked for, and the skipped ones that led to them.

        A look at the state is not enough: that of a skipped task is pending, so `is_failed` says no.
        """
        found: set[Future] = set()
        for last in self._skipped:
            future = last if "result" in self._looks[last] else None
            while future and future in self._skipped and future not in found:
                found.add(future)
                future = self._skipped[future]
        return found

    def _was_given_a_state(self) -> bool:
        return any("returned" in self._looks[future] for future in self._failed)

    def _has_cut_off_work(self) -> bool:
        """Also a task that the handler gave up waiting for, and whose outcome it never saw."""
        gave_up = any("too early" in each and not _BY_THE_HANDLER & each for each in self._looks.values())
        return bool(gave_up or self._work.timed_out_runs or any(map(is_cut_off, self._failed.values())))

    def _knew_of_one(self) -> bool:
        """Whether the handler may have met a failure and gone on to pay, which a retry would do again."""
        work, looks = self._work, [self._looks[future] for future in self._failed]
        if self._was_given_a_state():
            return True
        if not self._skips:
            return False
        has_read_one = any(_BY_THE_HANDLER & each for each in looks)
        has_passed_one_on = sum("state" in each for each in looks) > self._skips
        has_called_one = bool(work.failed_runs - {future.task_run_id for future in work.futures})
        has_asked_for_state = work.skipped > len(self._skipped) + len(work.skipped_calls)
        return has_read_one or has_passed_one_on or has_called_one or has_asked_for_state


def _upstream_of(skipped: Future) -> str:
    """The id of the task run that it was skipped for, which only its state's message gives."""
    found = _RUN_ID.search(skipped.state.message or "")
    return found[0] if found else ""


def _failure_of(future: Future) -> Exception | None:
    try:
        future.wait()
        if not future.state.is_completed():
            future.result()
    except asyncio.CancelledError:  # As when a subflow returns without waiting for it.
        return QueueError("A task that the handler submitted was cancelled before it ran.")
    except Exception as error:
        return error
    return None
