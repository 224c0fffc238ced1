"""Queues themselves, and who may reach them."""

import math
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import cast

from msgspec.structs import replace

from prefect_queue.core.access import Role, Token, hash_secret
from prefect_queue.core.audit import Action, AuditEntry
from prefect_queue.core.errors import AccessDenied, InvalidInput, QueueNotFound
from prefect_queue.core.limits import MAX_PAGE
from prefect_queue.core.operations import (
    ConfigureQueue,
    CreateQueue,
    CreateToken,
    DeleteQueue,
    GetAuditLog,
    GetQueue,
    ListQueues,
    ListTokens,
    PauseQueue,
    ResumeQueue,
    RevokeToken,
    SweepDeleted,
)
from prefect_queue.core.queues import Queue, check_queue_name, require_protection
from prefect_queue.core.settings import QueueSettings, checked_settings
from prefect_queue.core.times import Moment, to_when
from prefect_queue.facade.base import Connected
from prefect_queue.facade.operator import OnProgress
from prefect_queue.store.encryption import rotate_key
from prefect_queue.store.queue_copy import Copied, copy_queues
from prefect_queue.store.sql_backend import SqlBackend


class Administering(Connected):
    __slots__ = ()

    def create_queue(self, name: str, **settings: object) -> Queue:
        """Creates a queue. One that exists keeps its settings, so this never undoes `configure_queue`.

        It raises `NotAllowed` if that queue lacks the `encrypted` or `sensitive` that is asked for.
        """
        plain = checked_settings(settings)
        check_queue_name(name)
        try:
            return self._ask(CreateQueue(name, plain))
        except AccessDenied:
            # A dispatcher that starts by creating its queue needs no right to, once it exists.
            with suppress(QueueNotFound):
                queue = self.get_queue(name)
                require_protection(queue.name, queue.settings, QueueSettings().changed(plain))
                return replace(queue, existed=True)
            raise

    def configure_queue(self, name: str, *, on_progress: OnProgress = None, **settings: object) -> Queue:
        """Changes the settings given. Running performers follow from their next item.

        `on_progress` is told how many items have been encrypted or decrypted.
        """
        queue = self._ask(ConfigureQueue(name, checked_settings(settings)))
        return self._finish_rewriting(queue, on_progress)

    def _finish_rewriting(self, queue: Queue, on_progress: OnProgress) -> Queue:
        """In short commits. If this is cut short, the next `configure_queue` does the rest."""
        done = 0
        while queue.is_sorting or queue.is_sealing:
            if on_progress:
                on_progress(done := done + queue.sealed_items)
            queue = self._ask(ConfigureQueue(queue.name, {}))
        return queue

    def rotate_key(self, new_key: str, *, reencrypt: bool = False) -> list[str]:
        """Moves every encrypted queue to another key, at once, and returns their names. It is safe to repeat.

        Running processes carry on. `reencrypt` also rewrites all data under fresh data keys, which shuts out
        someone who has the old key and an old backup, and also every process that lacks the new key.
        """
        if not isinstance(backend := self.backend, SqlBackend):
            raise InvalidInput("No key is ever sent to the service. Give the URL of the database behind it.")
        backend.keyring.add(new_key)
        names = backend.transact(partial(rotate_key, reencrypt=reencrypt), write=True)
        return [self.configure_queue(name).name for name in names]

    def get_audit_log(
        self,
        queue_name: str | None = None,
        *,
        action: str | None = None,
        by: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        before: int | None = None,
        limit: int | None = None,
    ) -> list[AuditEntry]:
        """Newest first. `by` is part of an actor's name, and `before` the id of an entry."""
        entries: list[AuditEntry] = []
        request = GetAuditLog(
            queue_name, cast(Action, action), by, to_when(since, "since"), to_when(until, "until"), before
        )
        while (room := min(MAX_PAGE, math.inf if limit is None else limit - len(entries))) > 0:
            entries += (page := self._ask(replace(request, limit=int(room))))
            if len(page) < room:
                break
            request.before = page[-1].id
        return entries

    def get_queue(self, name: str) -> Queue:
        """A queue's settings and pauses. `get_status` has its counts."""
        check_queue_name(name)
        return self._ask(GetQueue(name))

    def list_queues(self) -> list[Queue]:
        """Every queue that the caller may see."""
        return self._ask(ListQueues())

    def pause_queue(self, name: str, until: Moment | None = None, *, shorten: bool = False) -> Queue:
        """Performers finish the item in hand and stop. Items can still be added.

        A longer pause that is in force stays, as the queue that is returned shows, unless you pass `shorten`.
        """
        return self._ask(PauseQueue(name, to_when(until, "until", ahead=True), shorten))

    def resume_queue(self, name: str, *, force: bool = False) -> Queue:
        """Ends a pause, also one of the queue's own making. A queue that was copied to another store needs `force`."""
        return self._ask(ResumeQueue(name, force))

    def delete_queue(
        self, name: str, *, created_at: datetime | None = None, items: int | None = None
    ) -> None:
        """Deletes a queue for good, references included. Refused while any item is in progress.

        After asking a person, give the `created_at` and the number of `items` that they saw: it is then also
        refused if either has changed.
        """
        self._ask(DeleteQueue(name, created_at, items))
        while not self._ask(SweepDeleted()):
            pass

    def copy_to(
        self,
        target: Connected,
        queue_names: Sequence[str] | None = None,
        *,
        on_progress: Callable[[int], None] | None = None,
    ) -> list[Copied]:
        """Copies queues, with their history, to another database.

        The originals are left paused, so that no item can be performed in both places.
        """
        names = [queue.name for queue in self.list_queues()] if queue_names is None else queue_names
        return copy_queues(self.backend, target.backend, names, on_progress)

    def create_token(
        self, name: str, role: str, *, queues: Sequence[str] | None = None, expires: Moment | None = None
    ) -> str:
        """Makes a token for the HTTP service and returns its secret, which cannot be read again."""
        if role not in list(Role):
            raise InvalidInput(f"The role must be one of {', '.join(Role)}, not {role!r}.")
        secret = f"pq_{secrets.token_urlsafe(32)}"
        covered = None if queues is None else [queues] if isinstance(queues, str) else list(queues)
        self._ask(
            CreateToken(
                name, Role(role), hash_secret(secret), covered, to_when(expires, "expires", ahead=True)
            )
        )
        return secret

    def revoke_token(self, name: str) -> Token:
        """Ends a token at once, and the console sessions that it opened."""
        return self._ask(RevokeToken(name))

    def list_tokens(self) -> list[Token]:
        """Every token, also the expired and the revoked, without its secret."""
        return self._ask(ListTokens())
