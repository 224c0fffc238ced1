"""Failovers, silent connections, refusals, and a store's share of the server's connections."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import httpx
import psycopg
import pytest

from prefect_queue import StoreError, StoreUnavailable, connect
from prefect_queue.core.operations import RenewLocks
from prefect_queue.service import app
from prefect_queue.store import places, postgres_errors, postgres_pool, postgres_silence
from prefect_queue.store.outages import keep_trying
from tests.proof.postgres_proxy import LossyPostgresProxy
from tests.support.ports import free_port
from tests.support.postgres import on_a_standby, sessions
from tests.support.service import running_service, wait_until


class SilentProxy(LossyPostgresProxy):
    """After the reply that holds `silent_at`, a connection stays open and carries nothing back."""

    silent_at = None
    silenced = 0

    def _carry_replies(self, service, client, unanswered):
        is_silent = False
        with suppress(OSError):
            while data := service.recv(1 << 16):
                if self.silent_at is not None and self.silent_at in data:
                    is_silent, self.silent_at = True, None
                    self.silenced += 1
                if not is_silent:
                    client.sendall(data)


@pytest.fixture
def url(postgres_server):
    return postgres_server.new_database()


@pytest.fixture
def admin(postgres_server):
    with psycopg.connect(postgres_server.url(), autocommit=True) as connection:
        yield connection


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(postgres_silence, "SILENT_SECONDS", 0.2)
    monkeypatch.setattr(postgres_silence, "_LAST_CHANCE_SECONDS", 0.3)


@contextmanager
def long_calls(store, count):
    """That many calls hold a connection each, at the same time."""
    inside, done = threading.Semaphore(0), threading.Event()

    def hold(session):
        inside.release()
        done.wait()

    with ThreadPoolExecutor(count) as threads:
        try:
            for _ in range(count):
                threads.submit(store.backend.transact, hold, write=False)
                assert inside.acquire(timeout=30)
            yield
        finally:
            done.set()


@pytest.fixture
def crowd(postgres_server):
    """Leaves a newcomer no more than the fewest connections."""
    with ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(psycopg.connect(postgres_server.url()))
        yield


def test_a_read_only_connection_serves_reads_and_is_not_kept(url, admin):
    with connect(url) as store:
        store.create_queue("q")
        with on_a_standby(admin, url):
            assert len(store.list_queues()) == 1
            with keep_trying(0), pytest.raises(StoreUnavailable, match="read-only"):
                store.add_queue_item("q", {})
            store.list_queues()
        with keep_trying(0):
            assert store.add_queue_item("q", {}).status == "new"


def test_health_is_not_ok_while_the_database_cannot_be_written(url, admin, monkeypatch):
    monkeypatch.setattr(app, "HEALTH_WRITE_SECONDS", -1)
    with (
        running_service(url) as service,
        httpx.Client(base_url=service.url, trust_env=False, timeout=60) as client,
    ):
        assert client.get("/health").status_code == 200
        with on_a_standby(admin, url):
            assert [client.get("/health").status_code for _ in range(3)] == [503] * 3
        assert client.get("/health").status_code == 200


@pytest.mark.parametrize("moment", [b"", b"UPDATE 1", b"COMMIT"], ids=["idle", "mid-transaction", "commit"])
def test_a_call_on_a_silent_connection_is_repeated_on_a_fresh_one(url, impatient, moment):
    with SilentProxy(url) as proxy, connect(proxy.url) as store:
        store.create_queue("q")
        item = store.add_transaction_item("q", {})
        proxy.silent_at = moment
        store.save_checkpoint(item, "paid")
        assert proxy.silenced == 1
        assert store.get_item(item.id).checkpoint.note == "paid"
        store.set_transaction_status(item, "successful")


def test_silence_is_noticed_behind_a_pooler(pgbouncer_url, impatient):
    with SilentProxy(pgbouncer_url) as proxy, connect(proxy.url) as store:
        store.create_queue("q")
        proxy.silent_at = b""
        assert len(store.list_queues()) == proxy.silenced == 1


@pytest.mark.parametrize("fixture", ["postgres_url", "pgbouncer_url"])
def test_a_long_statement_is_left_to_finish(request, fixture, impatient):
    with connect(request.getfixturevalue(fixture)) as store:
        slow = "SELECT 7 FROM pg_sleep(1.5)"
        assert store.backend.transact(lambda session: session.value(slow), write=False) == 7


def test_idle_connections_are_given_back(url, admin, monkeypatch):
    monkeypatch.setattr(postgres_pool, "IDLE_SECONDS", 0.2)
    with connect(url) as store:
        with long_calls(store, places.MOST):
            assert len(sessions(admin, url)) == places.MOST
        wait_until(lambda: not sessions(admin, url))
        assert store.list_queues() == []


def test_on_a_crowded_server_two_connections_do_yet_nothing_starves(url, admin, crowd, monkeypatch):
    monkeypatch.setattr(places, "URGENT_WAIT_SECONDS", 0.01)
    with connect(url) as store:
        store.create_queue("q")
        item = store.add_transaction_item("q", {})
        with ThreadPoolExecutor(10) as threads:
            used = set(threads.map(lambda _: backend_pid(store), range(100)))
        assert len(used) <= places.FEWEST
        with long_calls(store, places.FEWEST):
            assert store.backend.run(RenewLocks(queue="q", locks={item.id: item.lock_token})).lost == []
        with long_calls(store, places.FEWEST - 1):
            assert store.backend.transact(lambda session: len(store.list_queues()), write=False) == 1
        wait_until(lambda: len(sessions(admin, url)) <= places.FEWEST)
        store.set_transaction_status(item, "successful")
    with running_service(url) as service:
        service.store.backend.close()
        with long_calls(service.store, places.MOST):
            assert len(sessions(admin, url)) >= places.MOST


def backend_pid(store):
    return store.backend.transact(lambda session: session.value("SELECT pg_backend_pid()"), write=False)


def failure(url):
    with keep_trying(0), pytest.raises(StoreError) as error, connect(url) as store:
        store.list_queues()
    return type(error.value)


def test_names_do_not_decide_what_is_an_outage(postgres_server, admin, tmp_path):
    url = postgres_server.url()
    assert failure(postgres_server.url("missing")) is StoreError
    assert failure(postgres_server.url("too%20many%20connections")) is StoreError
    assert failure(url.replace("queue@", "nobody@")) is StoreError
    assert failure(f"{url}?ssl=require") is StoreError
    assert failure(f"postgresql://password@127.0.0.1:{free_port()}/certificate") is StoreUnavailable
    assert failure(f"postgresql:///db?host={tmp_path}/invalid%20certificate") is StoreUnavailable
    admin.execute("CREATE ROLE certificate LOGIN CONNECTION LIMIT 0")
    assert failure(url.replace("queue@", "certificate@")) is StoreUnavailable


@pytest.mark.parametrize(
    ("words", "final"),
    [
        ("FATAL:  no existe la base de datos «erp»", True),
        ("FATAL:  Passwort-Authentifizierung für Benutzer »ana« fehlgeschlagen", True),
        ("FATAL:  la base de données « erp » n'existe pas", True),
        ("FATAL:  lo siento, ya tenemos demasiados clientes", False),
        ("FATAL:  das Datenbanksystem startet", False),
        ("SSL error: certificate verify failed", True),
    ],
)
def test_refusals_are_understood_in_other_languages(words, final):
    text = f'connection failed: connection to server at "erp", port 5432 failed: {words}'
    error = psycopg.OperationalError(text, pgconn=SimpleNamespace(user=b"ana", db=b"erp"))
    assert postgres_errors.is_final_refusal(error) is final


def test_commits_that_are_not_synced_are_refused_behind_a_pooler(postgres_server, pgbouncer):
    url = postgres_server.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET synchronous_commit = off")
    with connect(url) as store:
        assert (
            store.backend.transact(lambda session: session.value("SHOW synchronous_commit"), write=False)
            == "on"
        )
    with pytest.raises(StoreError, match="synchronous_commit off"), connect(pgbouncer.through(url)) as store:
        store.list_queues()
