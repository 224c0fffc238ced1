"""Each condition of the fault run can fail."""

import sqlite3
from contextlib import closing

import pytest

from tests.proof import roles, verdict
from tests.proof.ledger import Ledger, Run


@pytest.fixture
def ledger(store):
    """The true story of one item that was added, handled and acknowledged."""
    for name, settings in {**roles.QUEUES, roles.RECEIPTS: {}}.items():
        store.create_queue(name, **settings)
    item = store.add_transaction_item("careful", roles.content_of(0), reference=roles.reference_of(0))
    item.run_id = "run-1"
    store.set_transaction_status(item, "successful", output="run-1")
    ledger = Ledger(None)
    ledger.added["careful"] = 1
    ledger.runs[item.id].append(Run("run-1", 0, item.started_at.isoformat(), 1, 2, "successful", "accepted"))
    return ledger


def breached(store, ledger):
    result = verdict.Verdict()
    result.compare(store, ledger)
    result.check_files(store.location)
    return {condition for condition, breaches in result.breaches.items() if breaches}


def test_a_true_story_passes(store, ledger):
    assert breached(store, ledger) == set()


def test_an_acknowledged_item_is_missing(store, ledger):
    ledger.added["careful"] = 2
    assert breached(store, ledger) == {verdict.LOST}


def test_an_acknowledged_result_is_undone(store, ledger):
    store.retry_items("careful", status="successful", force=True)
    assert breached(store, ledger) == {verdict.LOST, verdict.STUCK}


def test_one_take_reached_two_handlers(store, ledger):
    [runs] = ledger.runs.values()
    runs.insert(0, Run("run-2", 0, runs[0].take, 0))
    assert breached(store, ledger) == {verdict.TWO_HOLDERS}


def test_a_handler_ran_without_a_recorded_take(store, ledger):
    [runs] = ledger.runs.values()
    runs.append(Run("run-2", 0, "some other time", 3))
    assert breached(store, ledger) == {verdict.RAN_TWICE}


def test_a_successful_items_handler_never_finished(store, ledger):
    [[run]] = ledger.runs.values()
    run.ended = run.outcome = run.answer = None
    assert breached(store, ledger) == {verdict.FALSE_SUCCESS}


def test_an_index_disagrees_with_its_table(store, ledger):
    with closing(sqlite3.connect(store.location.removeprefix("sqlite:///"))) as connection:
        connection.executescript(
            """CREATE TABLE pairs (a, b); INSERT INTO pairs VALUES (1, 2); CREATE INDEX by_a ON pairs (a);
            PRAGMA writable_schema = ON;
            UPDATE sqlite_master SET sql = 'CREATE INDEX by_a ON pairs (b)' WHERE name = 'by_a';"""
        )
    assert breached(store, ledger) == {verdict.DAMAGED}
