"""Renews the locks that this process holds, for as long as it lives."""

import atexit
import math
import os
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from prefect_queue.core.errors import LockLost, QueueError, StoreUnavailable
from prefect_queue.core.items import QueueItem
from prefect_queue.core.operations import Exchange, Exchanged, RenewLocks
from prefect_queue.core.reports import Receipt, Report, abandonment_report
from prefect_queue.performer.failures import never_started
from prefect_queue.performer.secrets import seen
from prefect_queue.store.backend import Backend
from prefect_queue.store.outages import REPORTING_SECONDS, keep_trying, logger

RENEWALS_PER_LEASE = 3
FAREWELL_SECONDS = 5
"""How long a process that is stopping keeps trying to reach the store."""

_REMEMBERED = 1000

Observer = Callable[[QueueItem, Report, Receipt], None]
"""Told when the store has answered a report that was sent through the keeper."""


class _FormerTake(NamedTuple):
    token: str
    observer: Observer | None = None
    backend: weakref.ref[Backend] | None = None


class LockKeeper:
    """The locks held in one store, whichever `Store` object took them."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[Backend, QueueItem, Observer]] = {}
        self._former: dict[str, _FormerTake] = {}
        self._unsent_successes: dict[str, Report] = {}
        # Entered directly: a Ctrl-C inside the condition's own `with` could leave it held.
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._due = math.inf
        self._thread: threading.Thread | None = None

    def keep(self, backend: Backend, items: Iterable[QueueItem], lease: float, observer: Observer) -> None:
        for item in items:
            self._held[item.id] = (backend, item, observer)
        self._renew_within(lease / RENEWALS_PER_LEASE)

    def note_secrets(self, reply: Exchanged) -> None:
        for item in reply.items:
            data = [item.specific_content, item.checkpoint and item.checkpoint.state]
            # It is kept, and content may be large.
            bare = replace(item, specific_content={}, checkpoint=None)
            seen.add(reply.sensitive or (), data, is_in_hand=partial(self.backend_of, bare))

    def drop(self, item: QueueItem) -> None:
        if self.backend_of(item):
            self._held.pop(item.id, None)

    def backend_of(self, item: QueueItem) -> Backend | None:
        """None unless this very take is held: the item may have been taken again, under another token."""
        held = self._held.get(item.id)
        return held[0] if held and held[1].lock_token == item.lock_token else None

    def holds(self) -> list[tuple[Backend, QueueItem]]:
        return [held[:2] for held in list(self._held.values())]

    def holds_any(self) -> bool:
        return bool(self._held)

    def find(self, item_id: str) -> QueueItem | None:
        held = self._held.get(item_id)
        return held[1] if held else None

    def former_token(self, item_id: str) -> str | None:
        """Lets a report by id be repeated, or arrive late."""
        former = self._former.get(item_id)
        return former.token if former else None

    def former_backend(self, item: QueueItem) -> Backend | None:
        former = self._former.get(item.id)
        return former.backend() if former and former.backend and former.token == item.lock_token else None

    def report(
        self, backend: Backend, item: QueueItem, report: Report, observer: Observer | None = None
    ) -> Receipt:
        """Sends one report. A success that could not be sent is never replaced by a later failure.

        The observer of the take is told. `observer` stands in for it if another process took the item.
        """
        if not self.backend_of(item) and _is_held_by_parent(item):
            raise LockLost(
                f"{item.label} belongs to the process that forked this one. Only that one can report it."
            )
        if report.outcome == "successful":
            self._unsent_successes[report.lock_token] = report
        else:
            report = self._unsent_successes.get(report.lock_token, report)
        is_stopping = report.outcome == "abandoned" or never_started(report)
        with keep_trying(FAREWELL_SECONDS if is_stopping else REPORTING_SECONDS):
            receipt = backend.run(Exchange(queue=item.queue_name, reports=[report])).receipts[0]
        self._unsent_successes.pop(report.lock_token, None)
        if observer := self.retire(item) or observer:
            observer(item, report, receipt)
        return receipt

    def abandon(self, backend: Backend, item: QueueItem, reason: object) -> Receipt:
        self.retire(item)  # Should the store be away, the lock now runs out by itself.
        return self.report(backend, item, abandonment_report(item, reason))

    def retire(self, item: QueueItem) -> Observer | None:
        """Stops renewing a lock, but remembers its take, whose observer it returns."""
        with self._lock:
            former, token = self._former.get(item.id), item.lock_token or ""
            if (held := self._held.get(item.id)) and held[1].lock_token == item.lock_token:
                former = _FormerTake(token, held[2], weakref.ref(held[0]))
            elif former is None or former.token != token:
                former = _FormerTake(token)
            self._former[item.id] = former
            self.drop(item)
            if len(self._former) > _REMEMBERED:
                del self._former[next(iter(self._former))]
        return former.observer

    def _renew_within(self, seconds: float) -> None:
        due = time.monotonic() + seconds
        if due >= self._due:
            return
        with self._lock:
            self._due = min(self._due, due)
            if self._thread is None:
                self._thread = threading.Thread(target=self._renew_when_due, name="queue-locks", daemon=True)
                self._thread.start()
            self._changed.notify()

    def _renew_when_due(self) -> None:
        while True:
            with self._lock:
                if self._due == math.inf:  # Nothing is held. The next take starts another thread.
                    self._thread = None
                    return
                while (wait := self._due - time.monotonic()) > 0:
                    self._changed.wait(min(wait, 3600))
                self._due = math.inf
            self._renew_all()

    def _renew_all(self) -> None:
        groups: defaultdict[tuple[Backend, str], dict[str, QueueItem]] = defaultdict(dict)
        for backend, item in self.holds():
            groups[backend, item.queue_name][item.id] = item
        for (backend, queue), items in groups.items():
            locks = {item.id: item.lock_token or "" for item in items.values()}
            try:
                renewed = backend.run(RenewLocks(queue=queue, locks=locks))
            except Exception as error:
                logger.warning("Could not renew the locks on %s: %s", queue, error)
                is_temporary = isinstance(error, StoreUnavailable) or not isinstance(error, QueueError)
                lost = [] if is_temporary else list(items)
                pause = 1.0
            else:
                lost, pause = renewed.lost, renewed.lease / RENEWALS_PER_LEASE
            for item_id in lost:
                self.retire(items[item_id])
            self._renew_within(pause)


# By process id too: a forked child must not renew, or abandon, its parent's locks.
_keepers: dict[tuple[int, str], LockKeeper] = {}


def keeper_for(backend: Backend) -> LockKeeper:
    key = (os.getpid(), backend.location)
    return _keepers.get(key) or _keepers.setdefault(key, LockKeeper())


def all_keepers() -> list[LockKeeper]:
    return [keeper for (pid, _), keeper in list(_keepers.items()) if pid == os.getpid()]


def holder_of(item: QueueItem) -> Backend | None:
    """The store in which this process holds that very take, if it does."""
    return next(filter(None, (keeper.backend_of(item) for keeper in all_keepers())), None)


def source_of(item: QueueItem) -> Backend | None:
    """The store of that take, also once it is abandoned. Only the store knows whether its token still counts."""
    former = (keeper.former_backend(item) for keeper in all_keepers())
    return holder_of(item) or next(filter(None, former), None)


def is_still_held(item: QueueItem) -> bool:
    """Asks the store, since this process may have slept through the end of the lock."""
    backend, renewal = holder_of(item), RenewLocks(item.queue_name, {item.id: item.lock_token or ""})
    return backend is not None and not backend.run(renewal).lost


def _is_held_by_parent(item: QueueItem) -> bool:
    return any(pid != os.getpid() and keeper.backend_of(item) for (pid, _), keeper in list(_keepers.items()))


@atexit.register
def _abandon_unreported() -> None:
    for keeper in all_keepers():
        try:
            for backend, item in keeper.holds():
                keeper.abandon(backend, item, "The performer's process ended without reporting the item")
        except QueueError as error:
            logger.warning("Unreported items become abandoned when their locks expire: %s", error)
