"""Tells a handler that failed from one that was cut off, and from one that never started."""

import traceback
from collections.abc import Iterable, Iterator
from datetime import timedelta

from prefect_queue.core.errors import BusinessError, NeedsReview, Postpone, QueueError, Unavailable, Verdict
from prefect_queue.core.items import QueueItem
from prefect_queue.core.reports import Report, abandonment_report, failure_report

_NOT_STARTED = "The handler never started: "
_PREFECTS_TIMEOUTS = ("TaskRunTimeoutError", "FlowRunTimeoutError", "_WaitTimeoutError")
_LOST_PROCESSES = ("BrokenProcessPool", "CrashedRun", "CancelledRun")
_THREAD_RUNNERS = {"asyncio.threads", "anyio.to_thread"}
_HTTP_TRANSPORTS = ("httpcore", "urllib3")
"""Under httpx and requests. Their timeouts end one request, and give up on no other work."""


class WorkGoesOn(TimeoutError):
    """The handler has ended, but work of its may still be running, or may be partly done."""

    def __init__(self, why: str = "The handler timed out, and its work may have gone on") -> None:
        super().__init__(why)


def not_started(why: str, delay: timedelta) -> Postpone:
    """Gives the item its attempt back."""
    return Postpone(delay, _NOT_STARTED + why)


def stopped_before_start(item: QueueItem, stop: BaseException) -> Report:
    report = failure_report(
        item, not_started(f"the performer was stopped by {type(stop).__name__}", timedelta(0))
    )
    report.until = None  # So that it keeps its place in the queue.
    return report


def never_started(report: Report) -> bool:
    return report.outcome == "postponed" and (report.note or "").startswith(_NOT_STARTED)


def report_of_error(item: QueueItem, error: object) -> Report:
    """A retry could run beside work that was cut off, or repeat it, so a person must decide."""
    if is_cut_off(error):
        return abandonment_report(item, {"class": "TimeoutError", "message": str(as_cut_off(error))})
    report = failure_report(item, ungrouped(error) if isinstance(error, Exception) else error)
    if never_started(report):
        report.warning = report.note
    return report


def as_cut_off(error: object) -> WorkGoesOn:
    if isinstance(error, WorkGoesOn):
        return error
    if any(map(_is_lost_process, _with_earlier_errors(error))):
        return WorkGoesOn("A process or run of the handler's was stopped, perhaps with its work done")
    return WorkGoesOn()


def ungrouped(error: Exception) -> Exception:
    """A task group wraps what is raised inside it."""
    if not isinstance(error, ExceptionGroup) or is_cut_off(error):
        return error
    return gravest(error.exceptions)


def is_system_failure(error: Exception | None) -> bool:
    return error is not None and not isinstance(ungrouped(error), Verdict)


def gravest(errors: Iterable[Exception]) -> Exception:
    """Of several errors, the least likely to repeat work decides."""
    return min(map(ungrouped, errors), key=_readiness_to_repeat)


def _readiness_to_repeat(error: Exception) -> int:
    if is_cut_off(error):
        return -1
    if isinstance(error, Postpone | Unavailable):
        return 3
    if isinstance(error, NeedsReview):
        return 2
    return 0 if isinstance(error, BusinessError) else 1


def unheeded(failure: Exception) -> Exception:
    """What fails an item whose handler went on after one of its tasks had raised this."""
    if not isinstance(failure, Postpone | Unavailable | NeedsReview):
        return failure
    # These give the attempt back, which would repeat whatever was done meanwhile.
    error = QueueError(
        f"A submitted task raised {type(failure).__name__}, but the work on the item went on. "
        "Return the task's future, or ask for its result."
    )
    error.__cause__ = failure
    return error


def is_cut_off(error: object) -> bool:
    """Whether a timeout or a crash ended the wait for some work, so that nobody knows how far that got."""
    return any(_is_timeout_of_a_wait(each) or _is_lost_process(each) for each in _with_earlier_errors(error))


def has_timed_out(error: object) -> bool:
    """Whether the handler gave up waiting for something, which matters if work of its is still running."""
    timeouts = (each for each in _with_earlier_errors(error) if isinstance(each, TimeoutError))
    return any(not any(name.startswith(_HTTP_TRANSPORTS) for name in _modules_of(each)) for each in timeouts)


def stop_behind(error: object) -> BaseException | None:
    """The signal that was ending a handler when its cleanup, such as a logout, raised this error."""
    earlier = _with_earlier_errors(error, past_verdicts=True) if isinstance(error, Exception) else ()
    return next(filter(_is_signal, earlier), None)


def is_cancellation_behind(error: Exception) -> bool:
    return any(
        type(each).__name__ == "CancelledError" for each in _with_earlier_errors(error, past_verdicts=True)
    )


def _is_signal(error: BaseException) -> bool:
    if isinstance(error, SystemExit):  # A handler may well turn a script's own exit into a failure.
        return _modules_of(error)[-1:] == ["prefect_queue.performer.signals"]
    return isinstance(error, KeyboardInterrupt) or type(error).__name__ == "TerminationSignal"


def is_about_a_state(error: BaseException) -> bool:
    """Whether Prefect raised it for a state that holds no result or error, such as a skipped task's."""
    # The error of a task in another process seems to come from that module too.
    is_plain = type(error).__name__ in ("UnfinishedRun", "ValueError") and not is_cut_off(error)
    return is_plain and _modules_of(error)[-1:] == ["prefect.states"]


def _with_earlier_errors(error: object, *, past_verdicts: bool = False) -> Iterator[BaseException]:
    """After a timeout, a screenshot or a logout is likely to fail too. A verdict has the last word."""
    pending, seen = [error], set[int]()
    for each in pending:
        if isinstance(each, Verdict) and not past_verdicts:
            continue
        if isinstance(each, BaseException) and id(each) not in seen:
            seen.add(id(each))
            yield each
            pending += [each.__cause__, each.__context__]
            pending += each.exceptions if isinstance(each, BaseExceptionGroup) else ()


def _is_timeout_of_a_wait(error: BaseException) -> bool:
    kind = type(error)
    if kind.__name__ == "CancelledError" and kind.__module__.startswith("prefect."):
        return True  # Prefect's timeout, as the code that it interrupts sees it.
    if kind.__name__ == "FailedRun" and "exceeded timeout" in str(error):
        return True  # All that Prefect tells of a timeout in another process.
    if not isinstance(error, TimeoutError):
        return False
    if isinstance(error, WorkGoesOn) or kind.__name__ in _PREFECTS_TIMEOUTS:
        return True
    if any(map(_is_cancelled_thread, _with_earlier_errors(error))):
        return True
    # `future.result(timeout=…)` raises its own error, where a job's error comes from the job's code.
    return _modules_of(error)[-1:] == ["concurrent.futures._base"]


def _is_cancelled_thread(error: BaseException) -> bool:
    """A cancel ends the wait in `to_thread`, and never the thread."""
    return type(error).__name__ == "CancelledError" and not _THREAD_RUNNERS.isdisjoint(_modules_of(error))


def _is_lost_process(error: BaseException) -> bool:
    return type(error).__name__ in _LOST_PROCESSES


def _modules_of(error: BaseException) -> list[str]:
    """Those that it passed through, ending with the one that raised it."""
    return [str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_tb(error.__traceback__)]
