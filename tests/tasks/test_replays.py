"""A flow that runs again must not be handed the results of earlier items."""

import asyncio
import os
import subprocess
import sys
from contextlib import suppress

import pytest
from prefect import flow, task
from prefect.cache_policies import DEFAULT, INPUTS, RUN_ID, TASK_SOURCE
from prefect.task_runners import TaskRunner

from prefect_queue.tasks import get_queue_item, process_queue, set_transaction_status
from tests.support.prefect_records import new_queue, statuses
from tests.support.prefect_server import changed_settings


@pytest.fixture(autouse=True)
def _results_are_persisted():
    with changed_settings({"PREFECT_RESULTS_PERSIST_BY_DEFAULT": True}):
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


@pytest.mark.parametrize("form", ["function", "task", "submitted", "method", "loop", "all taken first"])
def test_items_with_equal_content_share_only_a_cache_that_was_chosen(store, ran, form):
    queue = new_queue(store, "AB")
    pay = task(lambda amount: ran.append("paid"), persist_result=True)
    exchange_rate = task(lambda day: ran.append("rate"), cache_policy=INPUTS)

    def handler(item):
        exchange_rate(queue)
        return pay.submit(120).result() if form == "submitted" else pay(120)

    @flow
    def performer():
        if form == "method":
            store.process_queue(queue, handler)
        elif form in ("loop", "all taken first"):
            items = iter(lambda: get_queue_item(queue, store=store), None)
            for item in items if form == "loop" else list(items):
                set_transaction_status(item, "successful", output=handler(item))
        else:
            process_queue(queue, task(handler) if form == "task" else handler, store=store)
        pay(1), pay(1)  # With no item in hand, Prefect caches as usual.

    performer()
    assert ran == ["rate", "paid", "paid", "paid"]


def test_an_adjusted_default_policy_is_still_the_default(store, ran, tmp_path):
    policies = {
        "less": DEFAULT - "page",
        "configured": DEFAULT.configure(key_storage=tmp_path),
        "once a run": INPUTS + RUN_ID,
    }
    steps = {name: task(lambda name: ran.append(name), cache_policy=how) for name, how in policies.items()}

    def handler(item):
        for name, step in steps.items():
            step(name)

    flow(lambda: process_queue(new_queue(store, "AB"), handler, store=store))()
    assert ran == [*policies, "less", "configured"]


def test_a_task_worker_runs_a_default_task_for_each_item_and_keeps_a_chosen_cache(store, tmp_path):
    queue = new_queue(store, "AB")
    code = f"""
import os, prefect, prefect_queue
from prefect.cache_policies import INPUTS
from prefect.task_worker import serve

@prefect.task
def pay(amount):
    os.write(1, b"paid ")

@prefect.task(cache_policy=INPUTS)
def exchange_rate(day):
    os.write(1, b"rate ")

def handler(item):
    exchange_rate.delay({queue!r})
    pay.delay(120)

@prefect.flow
def performer():
    prefect_queue.connect({store.location!r}).process_queue({queue!r}, handler)

if os.environ["ROLE"] == "worker":
    serve(pay, exchange_rate)
else:
    performer()
"""
    (script := tmp_path / "job.py").write_text(code, encoding="utf-8")
    command = [sys.executable, script]
    with subprocess.Popen(
        command, env=os.environ | {"ROLE": "worker"}, stdout=subprocess.PIPE, text=True
    ) as worker:
        try:
            subprocess.run(command, env=os.environ | {"ROLE": "performer"}, check=True, timeout=180)
        finally:
            worker.kill()
        assert sorted(worker.stdout.read().split()) == ["paid", "paid", "rate"]
    assert statuses(store, queue) == {"A": "successful", "B": "successful"}


@pytest.mark.parametrize("in_executor", [False, True])
@pytest.mark.parametrize("decorator", [flow, task])
def test_a_retried_parent_is_not_handed_the_item_of_its_first_try(store, ran, decorator, in_executor):
    queue = new_queue(store, "AB")

    @decorator
    async def take():
        if in_executor:
            return await asyncio.get_running_loop().run_in_executor(None, store.get_queue_item, queue)
        return store.get_queue_item(queue)

    @flow
    async def pay(item):
        ran.append((item.reference, store.get_item(item).status))

    @flow(retries=1)
    async def parent():
        item = await take()
        await pay(item)
        store.set_transaction_status(item, "successful")
        assert len(ran) == 2

    asyncio.run(parent())
    assert ran == [("A", "in_progress"), ("B", "in_progress")]


def test_a_bare_store_guards_tasks_in_other_processes_too_without_importing_the_activities(store):
    queue = new_queue(store, "AB")
    code = f"""
import sys, prefect, prefect_queue
from prefect import task_runners
# The oldest Prefect has no runner with processes.
Runner = getattr(task_runners, 'ProcessPoolTaskRunner', task_runners.ThreadPoolTaskRunner)
pay = prefect.task(lambda amount: print(amount, flush=True), persist_result=True)
post = prefect.task(lambda after: pay(7), name='post')

@prefect.flow(task_runner=Runner(max_workers=1))
def performer():
    store = prefect_queue.connect({store.location!r})
    store.process_queue({queue!r}, lambda item: pay(80) or post.submit(pay.submit(120)))

performer()
print("prefect_queue.tasks" in sys.modules)
"""
    program = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert program.stdout.split() == ["80", "120", "7", "80", "120", "7", "False"]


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


@pytest.mark.parametrize(
    ("name", "options", "expected", "last"),
    [
        ("receipt", {}, "A", "abandoned"),
        ("{flow_run.id}", {}, "A", "abandoned"),
        ("{flow_run.parameters[day]}", {}, "A", "abandoned"),
        ("{parameters[reference]}", {}, "AB", "successful"),
        ("receipt", {"refresh_cache": True}, "AB", "successful"),
        ("receipt", {"refresh_cache": False}, "A", "successful"),
    ],
)
def test_a_result_that_may_be_another_items_is_not_reused(store, ran, name, options, expected, last):
    queue = new_queue(store, "AB", max_retries=1)
    pay = task(lambda reference: ran.append(reference), result_storage_key=f"{queue}-{name}", **options)
    flow(lambda day: process_queue(queue, lambda item: pay(item.reference), store=store))("monday")
    assert ("".join(ran), statuses(store, queue)) == (expected, {"A": "successful", "B": last})


@pytest.mark.parametrize("name", ["{flow_run.flow_name}", "{task_run.task_name}", "receipt", "2027-01-15"])
def test_nor_is_one_that_subflows_share(store, ran, name):
    queue = new_queue(store, ["14", "15"], max_retries=0)

    @task(result_storage_key=f"{queue}-{name}")
    async def pay(reference):
        ran.append(reference)

    @flow
    async def handler(item):
        await pay(item.reference)

    flow(lambda: process_queue(queue, handler, store=store))()
    assert (ran, statuses(store, queue)) == (["14"], {"14": "successful", "15": "abandoned"})


@pytest.mark.parametrize("submitted", [False, True])
def test_a_name_that_may_be_the_items_own_never_pays_twice(store, ran, submitted):
    queue = new_queue(store, ["2027/001"], max_retries=1, retry_delay=0)
    pay = task(lambda: ran.append("paid"), result_storage_key=f"{queue}-2027-001")

    def handler(item):
        pay.submit().result() if submitted else pay()
        raise ConnectionError

    flow(lambda: process_queue(queue, handler, store=store))()
    (item,) = store.list_items(queue)
    assert (ran, item.status) == (["paid"], "abandoned")
    assert "Put the item's id in that key" in str(item.exception)


@pytest.mark.parametrize("decorator", [lambda handler: handler, task, flow])
def test_catching_that_refusal_makes_no_success(store, decorator):
    queue = new_queue(store, "AB")
    archive = task(lambda: None, result_storage_key=f"{queue}-receipt")

    @decorator
    def handler(item):
        with suppress(Exception):
            archive()

    flow(lambda: process_queue(queue, handler, store=store))()
    assert statuses(store, queue) == {"A": "successful", "B": "abandoned"}


def test_such_a_task_is_not_sent_to_another_process(store):
    class Elsewhere(TaskRunner):
        def duplicate(self):
            return Elsewhere()

        def submit(self, *args, **kwargs):
            raise AssertionError("It was sent")

    queue = new_queue(store, "A")
    pay = task(lambda: None, result_storage_key="receipt")
    handler = flow(lambda item: pay.submit(), task_runner=Elsewhere())
    flow(lambda: process_queue(queue, handler, store=store))()
    assert statuses(store, queue) == {"A": "abandoned"}


def test_such_a_task_is_not_sent_to_a_task_worker(store):
    queue = new_queue(store, "A", max_retries=0)
    pay = task(lambda: None, result_storage_key="receipt")
    flow(lambda: process_queue(queue, lambda item: pay.delay(), store=store))()
    assert "result_storage_key" in str(store.find_item(queue, "A").exception)


def test_a_name_that_the_handler_makes_for_its_item_spares_a_retry_the_payment(store, ran):
    queue = new_queue(store, "AB", max_retries=1, retry_delay=0)
    pay = task(lambda reference: ran.append(reference))

    def handler(item):
        pay.with_options(result_storage_key=f"{queue}-{item.reference}")(item.reference)
        assert item.attempts == 2

    flow(lambda: process_queue(queue, handler, store=store))()
    assert (sorted(ran), store.count_items(queue, status="successful")) == (["A", "B"], 2)
