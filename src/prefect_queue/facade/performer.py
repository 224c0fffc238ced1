"""The performer's half: taking items and saying how they went."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Unpack

from msgspec.structs import replace

from prefect_queue.core.content import decode, encode_json
from prefect_queue.core.errors import BusinessError, InvalidInput, LockLost, QueueError
from prefect_queue.core.files import FileSource, as_bytes, checked_files, describe
from prefect_queue.core.items import Checkpoint, Content, QueueItem, Status, new_item
from prefect_queue.core.operations import (
    AddAndTake,
    AttachFile,
    CollectAnnouncements,
    Exchange,
    Exchanged,
    ListClaims,
    MarkAnnounced,
    QueueOperation,
    SaveCheckpoint,
)
from prefect_queue.core.queue_status import Announcements
from prefect_queue.core.queues import Claim, check_queue_name
from prefect_queue.core.reports import Report, Success, abandonment_report, postponement_report
from prefect_queue.core.times import Duration, Moment, to_seconds
from prefect_queue.facade.base import Connected, id_of
from prefect_queue.facade.prefect_bridge import plain_handler, with_prefects_hooks
from prefect_queue.performer.claims import hold_claim
from prefect_queue.performer.failures import is_cut_off, report_of_error, stop_behind
from prefect_queue.performer.hooks import AllHooks, Callback, Hooks, OnReport, SessionHandler
from prefect_queue.performer.locks import FAREWELL_SECONDS, Observer, keeper_for, source_of
from prefect_queue.performer.loop import Performer
from prefect_queue.performer.options import PerformerOptions
from prefect_queue.performer.presence import presence_of_loop
from prefect_queue.performer.results import report_of
from prefect_queue.performer.sessions import SessionFactory, check_job
from prefect_queue.performer.signals import exit_if_terminated, exit_on_sigterm
from prefect_queue.performer.slots import interruption
from prefect_queue.performer.summary import Summary
from prefect_queue.performer.waits import Wait
from prefect_queue.store.backend import new_request_id, with_readable_files
from prefect_queue.store.outages import REPORTING_SECONDS, keep_trying, logger


class _Unrecorded(InvalidInput, BusinessError):
    """No retry follows, since it would repeat the step."""


class Performing(Connected):
    __slots__ = ()

    def get_queue_item(
        self, queue_name: str, *, wait: Duration = 0, run_id: str | None = None, hooks: Sequence[Hooks] = ()
    ) -> QueueItem | None:
        """Get Queue Item: locks and returns the next item, or None if there is none within `wait`.

        It waits out a rate limit, a busy value or a full house for up to a minute. A paused queue gives None
        at once. The lock is renewed until you report the item.
        """
        check_queue_name(queue_name)
        seconds = to_seconds(wait, "wait")
        all_hooks = with_prefects_hooks(*hooks)
        run = _run_text(run_id)
        presence = None if all_hooks.shows_presence else presence_of_loop(self.backend, queue_name, run)
        idle = Wait(self.backend, queue_name, seconds, all_hooks, presence)
        while True:
            if stop := all_hooks.stop():
                raise stop
            if presence:
                presence.show()
            reply = self._take(Exchange(queue_name, take=1, run_id=run), all_hooks)
            if reply.items:
                return reply.items[0]
            if reply.paused or not (idle.for_item(reply.admission) or all_hooks.stop()):
                if reply.admission.obstacle and not reply.paused:
                    logger.warning("No item of %s may start. %s", queue_name, reply.admission.explain())
                return None

    def add_transaction_item(
        self,
        queue_name: str,
        specific_content: Content,
        *,
        reference: object = None,
        priority: str = "normal",
        deadline: Moment | None = None,
        files: Mapping[str, FileSource] | None = None,
        run_id: str | None = None,
        hooks: Sequence[Hooks] = (),
    ) -> QueueItem:
        """Add Transaction Item: adds an item and returns it locked.

        A known reference locks the earlier item if it is available, and otherwise raises
        `DuplicateReference`, which carries it.
        """
        item = new_item(
            specific_content, reference=reference, priority=priority, deadline=deadline, files=files
        ).loaded()
        operation = AddAndTake(queue_name, item, _run_text(run_id)).checked()
        return self._take(operation, with_prefects_hooks(*hooks)).items[0]

    def set_transaction_status(
        self,
        item: QueueItem | str,
        status: str,
        *,
        output: object = None,
        exception: BaseException | Mapping[str, Any] | str | None = None,
        next_items: Sequence[Mapping[str, Any]] = (),
    ) -> QueueItem:
        """Set Transaction Status: reports a held item "successful" or "failed".

        A failure uses the queue's retries, unless `exception` is a `BusinessError` or a mapping with
        `"type": "business"`. `next_items` are added to their queues in the same commit as a success.
        """
        held, hooks = self._as_held(item), with_prefects_hooks(to_take=False)
        outcome = str(status).lower()
        if outcome == Status.FAILED and not next_items:
            stop = stop_behind(exception)
            report = (
                abandonment_report(held, interruption(stop)) if stop else report_of_error(held, exception)
            )
            report.set_output(output)
        elif outcome == Status.SUCCESSFUL and exception is None:
            result = Success(output, next_items) if next_items else output
            report = report_of(held, result, hooks)
        else:
            given = repr(status) if isinstance(status, str) else f"a {type(status).__name__}"
            raise InvalidInput(
                "The status must be successful (with output and next_items) or failed (with exception); "
                f"{given} does not fit the arguments given."
            )
        if instead := _failure_of_started_work(held, report, exception, hooks):
            return self._report(held, instead, hooks.reported)
        reported = self._report(held, report, hooks.reported)
        if outcome == Status.SUCCESSFUL and reported.status is Status.ABANDONED:
            raise InvalidInput(str((self.get_item(held).exception or {}).get("message")))
        return reported

    def postpone_transaction(
        self, item: QueueItem | str, until: Moment, *, reason: str | None = None
    ) -> QueueItem:
        """Postpone Transaction: puts a held item back until a time, or for a timedelta. No attempt is used."""
        held = self._as_held(item)
        report, hooks = postponement_report(held, until, reason), with_prefects_hooks(to_take=False)
        return self._report(held, _failure_of_started_work(held, report, None, hooks) or report)

    def abandon_item(self, item: QueueItem | str, reason: str) -> QueueItem:
        """Gives up a held item whose outcome is unknown. An item that has moved on is left alone."""
        held = self._as_held(item)
        receipt = keeper_for(self.backend).abandon(self.backend, held, reason)
        return receipt.applied_to(held, abandonment_report(held, reason))

    def held_items(self) -> list[QueueItem]:
        """The items of this store that this process has taken and not yet reported."""
        return [item for _, item in keeper_for(self.backend).holds()]

    def save_checkpoint(self, item: QueueItem | str, note: str, state: object = None) -> None:
        """Records how far a held item has got. Its next attempt finds this in `item.checkpoint`."""
        held = self._as_held(item)
        try:
            saved = encode_json(state, "state")
            operation = SaveCheckpoint(held.queue_name, held.id, held.lock_token or "", note, saved).checked()
        except InvalidInput as error:
            raise _Unrecorded(f"A step is done, but its checkpoint was not saved: {error}") from None
        with keep_trying(REPORTING_SECONDS):
            self.backend.run(operation)
        held.checkpoint = Checkpoint(note, decode(saved))

    def attach_file(self, item: QueueItem | str, name: str, data: FileSource) -> None:
        """Adds a file, given as bytes or a path, or replaces the one of that name. It stays if the attempt fails.

        On an item that you do not hold this counts as a correction, and voids an approval.
        """
        [(name, source)] = checked_files({name: data}).items()
        keeper = keeper_for(self.backend)
        known = item if isinstance(item, QueueItem) else keeper.find(item) or self.get_item(item)
        content = as_bytes(name, source)
        with keep_trying(REPORTING_SECONDS) if known.lock_token else nullcontext():
            self.backend.run(AttachFile(known.queue_name, known.id, name, content, known.lock_token))
        known.files = known.files | {name: describe(name, content)}
        with_readable_files(self.backend, known)

    def process_queue(
        self,
        queue_name: str,
        handler: SessionHandler,
        *,
        session: SessionFactory | None = None,
        run_id: str | None = None,
        on_report: OnReport | None = None,
        hooks: Sequence[Hooks] = (),
        **options: Unpack[PerformerOptions],
    ) -> Summary:
        """Process Queue: runs `handler` on each item and reports the result.

        It stops when no item has been ready for `wait`, when the queue lets none start, or at a limit, and
        always finishes the items in hand first. Business errors do not count as consecutive failures.
        `on_report(summary, item)` is called after each report is on disk.

        `session` gives a context manager. Each slot enters its own before it takes an item, passes the value
        to the handler as a second argument, and starts afresh after a system failure.
        """
        check_queue_name(queue_name)
        handler = plain_handler(handler)
        check_job(handler, session)
        summary = Summary(queue_name)
        all_hooks = with_prefects_hooks(*hooks, *([Callback(on_report, summary)] if on_report else []))
        return Performer(self.backend, summary, handler, session, options, _run_text(run_id), all_hooks).run()

    def claim(self, queue_name: str, name: str, *, lease: Duration = 30) -> AbstractContextManager[bool]:
        """Holds a named lease during a `with` block, which receives False if someone else holds it."""
        return hold_claim(self.backend, queue_name, name, to_seconds(lease, "lease"))

    def list_claims(self, queue_name: str) -> list[Claim]:
        """The named leases that are held now."""
        return self._ask(ListClaims(queue_name))

    def collect_announcements(
        self, queue_name: str, *, at_risk: int | None = None, keep: bool = False
    ) -> Announcements:
        """The failures, abandonments, reviews and self-pause that have come since anyone last asked.

        Given a status's `at_risk`, it also says whether that risk is new or has doubled. With `keep`, they
        stay until `mark_announced`.
        """
        return self._ask(CollectAnnouncements(queue_name, at_risk, keep))

    def mark_announced(self, queue_name: str, sent: Announcements, *, at_risk: int | None = None) -> None:
        """Records that what was collected with `keep`, and with this `at_risk`, has been sent on."""
        since = sent.self_pause.since if sent.self_pause else None
        self._ask(MarkAnnounced(queue_name, dict(sent.ended_at), since, at_risk if sent.at_risk else None))

    def _take(self, operation: QueueOperation[Exchanged], hooks: AllHooks) -> Exchanged:
        exit_if_terminated()
        operation.request_id, reply = new_request_id(), None
        try:
            with exit_on_sigterm():
                reply = self.backend.run(operation)
                if reply.sensitive and reply.items:
                    hooks.before_sensitive_work()
                    keeper_for(self.backend).note_secrets(reply)
                if reply.items:
                    keeper_for(self.backend).keep(self.backend, reply.items, reply.lease, hooks.reported)
        except BaseException as error:  # Refused by a hook, or interrupted perhaps just after the commit.
            if isinstance(error, QueueError) and reply is None:
                raise
            with suppress(QueueError), keep_trying(FAREWELL_SECONDS):
                self.backend.run(Exchange(operation.queue, give_back=operation.request_id))
            raise
        for item in reply.items:
            hooks.taken(self.backend, item)
        return reply

    def _as_held(self, item: QueueItem | str) -> QueueItem:
        if isinstance(item, QueueItem) and item.lock_token:
            return item
        if item is None:
            raise InvalidInput("The item is None, which is what get_queue_item returns for an empty queue.")
        keeper = keeper_for(self.backend)
        if held := keeper.find(id_of(item)):
            return held
        current = self.get_item(item)
        if token := keeper.former_token(current.id):
            return replace(current, lock_token=token)
        raise LockLost(
            f"This process does not hold {current.label}. Only the one that took an item can report it."
        )

    def _report(self, item: QueueItem, report: Report, observer: Observer | None = None) -> QueueItem:
        receipt = keeper_for(self.backend).report(self.backend, item, report, observer)
        if receipt.lock_lost:
            raise LockLost(
                f"{item.label} has moved on and is now {receipt.status}. "
                f"The report of {report.outcome} changed nothing, and is kept in its history."
            )
        return receipt.applied_to(item, report)


def save_checkpoint(item: QueueItem, note: str, state: object = None) -> None:
    """`Store.save_checkpoint` for a handler, which has the item but not its store."""
    if backend := source_of(item):
        return Performing(backend).save_checkpoint(item, note, state)
    raise LockLost(f"This process no longer holds {item.label}, so its checkpoint was not saved.")


def attach(item: QueueItem, name: str, data: FileSource) -> None:
    """`Store.attach_file` for a handler, which has the item but not its store."""
    if backend := source_of(item):
        return Performing(backend).attach_file(item, name, data)
    raise LockLost(f"This process no longer holds {item.label}, so nothing was attached.")


def _failure_of_started_work(
    item: QueueItem, report: Report, error: object, hooks: AllHooks
) -> Report | None:
    """Waits for the tasks that were submitted for the item, as Process Queue does after a handler."""
    if not isinstance(error, Exception):
        is_system = report.outcome == "failed" and (report.exception or {}).get("type") != "business"
        if is_system and is_cut_off(being_handled := sys.exception()):  # As with `exception=str(error)`.
            return report_of_error(item, being_handled)
        stand_in = QueueError if is_system else BusinessError
        error = None if report.outcome == "successful" else stand_in(report.outcome)
    try:
        hooks.before_report(item, error)
    except Exception as failure:
        return report_of_error(item, failure)
    return None


def _run_text(run_id: object) -> str | None:
    """Prefect gives run ids as UUIDs as well as text."""
    if run_id is not None and not (0 < len(str(run_id)) <= 100 and str(run_id).isprintable()):
        raise InvalidInput("run_id must be a short text or a UUID.")
    return None if run_id is None else str(run_id)
