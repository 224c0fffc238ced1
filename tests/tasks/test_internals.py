"""If Prefect changes so that a guard no longer works, nothing is performed."""

import logging

import pytest
from prefect.cache_policies import DEFAULT
from prefect.exceptions import UpstreamTaskError
from prefect.flow_engine import FlowRunEngine
from prefect.futures import PrefectTaskRunFuture
from prefect.states import State
from prefect.transactions import Transaction

from prefect_queue import QueueError
from prefect_queue.runs import internals
from tests.support.prefect_records import ENGINE_PARTS, new_queue, statuses


def commit_regardless(transaction):
    transaction.store.write(key=transaction.key, obj="an item")


CHANGES = {
    "a subflow could be": (f"{ENGINE_PARTS}.dynamic_key_for_task_run", lambda **given: 0),
    "handed out again": (Transaction, "commit", commit_regardless),
    "from a stored result": ("prefect.task_engine.task_run_logger", lambda **given: logging.getLogger()),
    "cached result of another": (type(DEFAULT), "compute_key", lambda *args, **kwargs: "the same"),
    "handler submitted": (PrefectTaskRunFuture, "__init__", lambda *args: None),
    "a task was skipped": (UpstreamTaskError, "__init__", lambda *args: None),
    "subflow or task returned": (FlowRunEngine, "result", lambda engine: engine._return_value),
    "returned failures": (State, "is_failed", lambda state: True),
    "steps were rolled back": (Transaction, "add_child", lambda around, step: None),
}


@pytest.mark.parametrize("danger", CHANGES)
def test_a_guard_that_no_longer_works_stops_takes_but_not_reports(store, monkeypatch, danger):
    queue = new_queue(store, "AB")
    item = store.get_queue_item(queue)
    monkeypatch.setattr(*CHANGES[danger])
    internals.ensure_guards.cache_clear()
    for take in (lambda: store.process_queue(queue, print), lambda: store.get_queue_item(queue)):
        with pytest.raises(QueueError, match=f"No items are taken, because with Prefect .*{danger}"):
            take()
    store.set_transaction_status(item, "successful")
    assert statuses(store, queue) == {"A": "successful", "B": "new"}
