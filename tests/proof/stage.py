"""One store and all that can fail around it: its disk, its servers, and the processes that use it."""

import itertools
import os
import random
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
import psycopg

from prefect_queue import StoreUnavailable, connect
from prefect_queue.store.outages import keep_trying
from tests.proof import intrusions, roles
from tests.proof.crew import PROCESSES, Crew
from tests.proof.disks import make_disk
from tests.proof.ledger import Ledger, Limits, Outage
from tests.proof.postgres_proxy import LossyPostgresProxy
from tests.support.ports import free_port
from tests.support.postgres import PostgresServer
from tests.support.service import LossyProxy, wait_until

STORES = ("sqlite", "postgres", "http", "http-sqlite")
"""`http` is the service over PostgreSQL."""


class Stage:
    """Each fault returns whether it took effect."""

    def __init__(self, stack, kind, items, *, may_mount, break_token_check):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pq-faults-")))
        folder.chmod(0o755)  # PostgreSQL may run as another user.
        self.disk = make_disk(folder / "disk", may_mount=may_mount)
        stack.callback(self.disk.release)
        self.postgres = self.service = self.proxy = None
        if kind.endswith("sqlite"):
            self.database_url = f"sqlite:///{self.disk.folder / 'queue.db'}"
        else:
            self.postgres = stack.enter_context(PostgresServer(self.disk.folder))
            self.database_url = self.postgres.url()
        self.store = stack.enter_context(connect(self.database_url))
        for name, settings in {
            **roles.QUEUES,
            roles.RECEIPTS: {},
            intrusions.FROM_CHILDREN: {},
            "ballast": {},
        }.items():
            self.store.create_queue(name, **settings)

        self.workplace = stack.enter_context(ExitStack())
        """Closing it ends the processes and completes the ledger, but leaves the database up."""
        self.ledger = self.workplace.enter_context(Ledger(folder / "ledger"))
        self._extra_numbers = itertools.count(-1, -1)
        self.change_limits()
        self.script = roles.Script(
            str(self.ledger.path),
            items_per_queue=-(-items // len(roles.QUEUES)),
            released=PROCESSES.RawValue("q"),
            closing=PROCESSES.RawValue("b"),
            outage=PROCESSES.RawValue("b"),
            intrusion=PROCESSES.RawArray("c", 20),
            break_token_check=break_token_check,
        )
        self.crew = self.workplace.enter_context(Crew(self.script, self.store.create_token("crew", "admin")))
        self.url = self.database_url
        if kind.startswith("http"):
            port = free_port()
            self.url = f"http://127.0.0.1:{port}"
            self.service = self.crew.hire(roles.serve, self.database_url, lambda: [port])
            wait_until(self._service_is_up)
        if kind != "sqlite":
            proxy = LossyProxy if self.service else LossyPostgresProxy
            self.proxy = self.workplace.enter_context(proxy(self.url))
        self._hire_clients()

    def faults(self):
        """By name: how to cause it, and its share."""
        faults = {
            "kill": (self.crew.kill, 36),
            "sigterm": (self.crew.terminate, 20),
            "freeze": (self.crew.freeze, 20),
            "full-disk": (self.fill_disk, 2),
            "new-limits": (self.change_limits, 6),
            "outage": (self.cause_outage, 2),
        }
        if self.url.startswith("sqlite"):
            faults |= {kind: (partial(self.intrude, kind), 6) for kind in intrusions.IN_HANDLERS}
        if self.script.break_token_check:
            faults[roles.OVERTAKE] = (partial(self.intrude, roles.OVERTAKE), 6)
        if not self.postgres:
            faults["outside-backup"] = (self.back_up_from_outside, 6)
        if self.proxy:
            faults["lost-reply"] = (self.lose_reply, 25)
        if self.service:
            faults["service-restart"] = (self.restart_service, 4)
        if self.postgres:
            faults["postgres-restart"] = (self.restart_postgres, 2)
        return faults

    def change_limits(self):
        limits = Limits(random.choice([3, 5, 8]), random.choice([100, 200, 400]), time.time())
        self.store.configure_queue(
            roles.LIMITED,
            max_in_progress=limits.places,
            rate_limit=f"{limits.rate}/s",
            exclusive_by=["account", "payee"][len(self.ledger.limits) % 2],
        )
        for earlier in self.ledger.limits[-1:]:
            earlier.replaced_by = time.time()
        self.ledger.limits.append(limits)
        return True

    def cause_outage(self):
        """The handlers' target is down until the queue has stayed paused through some trials."""

        def pause():
            self._keep_busy(roles.LIMITED)
            return self.store.get_queue(roles.LIMITED).self_pause

        def has_stayed_paused():
            now = time.time()
            return (found := pause()) and now > found.since.timestamp() + 1 and (found.since.timestamp(), now)

        self.ledger.outages.append(outage := Outage())
        self.script.outage.value = random.randrange(1, len(roles.OUTAGES))
        outage.paused_at, outage.still_paused_at = self.wait_for(has_stayed_paused)
        self.script.outage.value = 0
        outage.has_ended = self.wait_for(lambda: not pause())
        return True

    def intrude(self, kind):
        def has_happened():
            self._keep_busy("careful")
            return self.ledger.intrusions[kind] > before or time.monotonic() > give_up

        before, give_up = self.ledger.intrusions[kind], time.monotonic() + 5
        self.script.intrusion.value = kind.encode()
        self.wait_for(has_happened)
        return self.ledger.intrusions[kind] > before

    def back_up_from_outside(self):
        program = PROCESSES.Process(target=intrusions.back_up, args=[self.disk.folder / "queue.db"])
        program.start()
        self.wait_for(lambda: not program.is_alive())
        return program.exitcode == 0

    def lose_reply(self):
        before = len(self.proxy.dropped)
        self.proxy.drop_next()
        self.wait_for(lambda: len(self.proxy.dropped) > before)
        return True

    def restart_service(self):
        self.crew.replace(self.service)
        self.wait_for(self._service_is_up)
        return True

    def restart_postgres(self):
        self.postgres.restart()
        return True

    def fill_disk(self):
        """Counts only once the database has refused a write for lack of space."""
        self.store.get_queue("ballast")  # Reconnects, so that an earlier fault is not taken for this one.
        with self.disk.full(self._writers()):
            refused = self._add_ballast_until_refused()
            until = time.monotonic() + roles.LEASE
            self.wait_for(lambda: time.monotonic() > until)
        if self.postgres:
            self.wait_for(self._revive_postgres)
        return refused

    def wait_for(self, condition, seconds=120):
        if self.script.break_token_check:  # Such a run may never drain, and fails either way.
            seconds = min(seconds, 30)
        return wait_until(lambda: self.crew.tend() or condition(), seconds)

    def _keep_busy(self, queue):
        """Some faults need a handler to run. These items have negative numbers, which no dispatcher uses."""
        if not self.store.count_items(queue, status="new"):
            self.store.add_queue_item(queue, **roles.row_of(queue, next(self._extra_numbers)))

    def _hire_clients(self):
        lossy = self.proxy.url if self.proxy else self.url
        hire = self.crew.hire
        for queue in roles.QUEUES:
            hire(roles.dispatch, lossy, partial(lambda name: [name, self.ledger.added[name]], queue))
            hire(roles.explicit_loop, lossy, partial(tuple, [queue]))
            for url, concurrency in [(self.url, 1), (lossy, 4), (self.url, 16)]:
                hire(roles.process_queue, url, partial(tuple, [queue, concurrency]))
        hire(roles.operate, lossy)
        hire(roles.review, lossy)

    def _writers(self):
        if not self.postgres:
            return [os.getpid(), *(member.process.pid for member in self.crew.members)]
        with psycopg.connect(self.database_url) as connection:
            return [pid for (pid,) in connection.execute("SELECT pid FROM pg_stat_activity")]

    def _add_ballast_until_refused(self):
        for _ in range(100):
            self.crew.tend()
            try:
                with keep_trying(0):
                    self.store.add_queue_item("ballast", {"noise": os.urandom(100_000).hex()})
            except StoreUnavailable as error:
                if "locked" not in str(error):
                    return True
        return False

    def _revive_postgres(self):
        """It shuts down when it cannot write its log."""
        with suppress(psycopg.OperationalError), psycopg.connect(self.database_url):
            return True
        if not (self.postgres.folder / "data" / "postmaster.pid").exists():
            self.postgres.start()
        return False

    def _service_is_up(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/health", trust_env=False, verify=False)
        time.sleep(0.03)
        return False


@contextmanager
def set_stage(kind, items, **options):
    with ExitStack() as stack:
        yield Stage(stack, kind, items, **options)
