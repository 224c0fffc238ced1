"""A flow that runs again must not be handed the results of earlier items."""

import pytest
from prefect import flow, task
from prefect.cache_policies import TASK_SOURCE
from prefect.settings import temporary_settings

from prefect_queue.tasks import get_queue_item, process_queue, set_transaction_status
from tests.support.prefect_records import new_queue, statuses


@pytest.fixture(autouse=True)
def _results_are_persisted():
    with temporary_settings({"PREFECT_RESULTS_PERSIST_BY_DEFAULT": True}):
        yield


def one_item_an_attempt(work):
    """Runs `work` in a flow that fails once after it, and is retried."""
    attempts = []

    @flow(retries=1)
    def performer():
        work()
        attempts.append(1)
        assert len(attempts) == 2

    performer()


@pytest.fixture
def ran():
    return []


@pytest.fixture
def validate(ran):
    @flow(persist_result=True, result_serializer="json")
    def validate(item):
        ran.append(str(getattr(item, "reference", item)))
        return ran[-1]

    return validate


def test_prefect_by_itself_replays_a_subflow_for_another_argument(validate, ran):
    references = iter("AB")
    one_item_an_attempt(lambda: validate(next(references)))
    assert ran == ["A"]


@pytest.mark.parametrize(
    "form", ["tasks", "store methods", "process task", "process method", "inside a function"]
)
def test_a_retried_performer_runs_every_item_that_it_reports(store, validate, ran, form):
    queue = new_queue(store, "AB")

    def with_tasks():
        item = get_queue_item(queue, store=store)
        set_transaction_status(item, "successful", output=validate(item))

    def with_methods():
        item = store.get_queue_item(queue)
        store.set_transaction_status(item, "successful", output=validate(item))

    forms = {
        "tasks": with_tasks,
        "store methods": with_methods,
        "process task": lambda: process_queue(queue, validate, max_items=1, store=store),
        "process method": lambda: store.process_queue(queue, validate, max_items=1),
        "inside a function": lambda: store.process_queue(queue, lambda item: validate(item), max_items=1),
    }
    one_item_an_attempt(forms[form])
    assert ran == ["A", "B"]
    assert [item.output for item in store.list_items(queue)] == ["A", "B"]


def test_get_queue_item_is_never_answered_from_the_cache(store, sqlite_url):
    queue = new_queue(store, "ABC")

    @flow
    def performer():
        return [get_queue_item(queue, store=sqlite_url).reference for _ in range(3)]

    assert performer() == ["A", "B", "C"]


def test_a_users_task_around_a_take_is_not_answered_from_the_cache(store):
    queue = new_queue(store, "ABC")

    @task
    def next_invoice():
        return get_queue_item(queue, store=store)

    assert flow(lambda: [next_invoice().reference for _ in range(3)])() == ["A", "B", "C"]


@pytest.mark.parametrize(
    "caching", [{"cache_policy": TASK_SOURCE}, {"result_storage_key": "always-the-same"}]
)
def test_a_task_handler_runs_for_each_item_whatever_its_caching(store, ran, caching):
    queue = new_queue(store, "AB")

    @task(**caching)
    def pay(item):
        ran.append(item.reference)

    flow(lambda: process_queue(queue, pay, store=store))()
    assert ran == ["A", "B"]


def test_items_with_equal_content_do_not_share_a_cached_step(store, ran):
    queue = new_queue(store, "AB")

    @task
    def pay(amount):
        ran.append(amount)

    flow(lambda: process_queue(queue, lambda item: pay(120), store=store))()
    assert ran == [120, 120]


def test_a_subflows_own_retry_still_skips_its_finished_steps(store):
    queue = new_queue(store, "A")
    steps = []

    @task
    def pay(item):
        steps.append("paid")

    @flow(retries=1)
    def pay_and_notify(item):
        pay(item)
        steps.append("notified")
        assert steps.count("notified") == 2

    flow(lambda: process_queue(queue, pay_and_notify, store=store))()
    assert steps == ["paid", "notified", "notified"]
    assert statuses(store, queue) == {"A": "successful"}
