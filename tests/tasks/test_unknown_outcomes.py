"""Work that Prefect undid or cut off is no success, and a failure that was overcome repeats no payment."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from datetime import timedelta
from uuid import uuid4

import anyio
import pytest
from prefect import allow_failure, flow, task, task_runners
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import UnfinishedRun
from prefect.futures import as_completed, wait
from prefect.states import Cancelled, Crashed, Failed
from prefect.transactions import CommitMode, transaction

from prefect_queue import BusinessError, Success
from prefect_queue.tasks import (
    as_plain_handler,
    get_queue_item,
    postpone_transaction,
    process_queue,
    set_transaction_status,
)
from tests.support.prefect_records import new_queue, statuses


def perform(store, handler):
    queue = new_queue(store, "A", max_retries=1, retry_delay=0)
    flow(lambda: process_queue(queue, handler, store=store))()
    return store.find_item(queue, "A")


def loop(store, queue, handler):
    while item := get_queue_item(queue, store=store):
        handler(item)
        with suppress(Exception):
            set_transaction_status(item, "successful", store=store)


def failing(times, **options):
    calls = []

    def call(*_):
        calls.append(1)
        if len(calls) <= times:
            raise ConnectionError("The line is busy")

    return task(call, **options)


def awaitable(code):
    async def call():
        code()

    return call


@pytest.fixture
def erp():
    return []


@pytest.fixture
def post(erp):
    step = task(lambda: erp.append("posted"), name="post")
    step.on_rollback(lambda _: erp.pop())
    return step


@pytest.mark.parametrize("way", ["task", "async task", "transaction", "loop in a task"])
def test_an_item_whose_step_was_rolled_back_behind_its_handler_is_no_success(store, erp, post, way):
    notify = failing(1, retries=1)

    def steps(item):
        post()
        notify()

    async def async_steps(item):
        async_post = task(awaitable(post.fn), name="post")
        async_post.on_rollback(lambda _: erp.pop())
        await async_post()
        await task(awaitable(notify.fn), name="notify", retries=1)()

    def in_transaction(item):
        with transaction():
            steps(item)

    if way == "loop in a task":
        queue = new_queue(store, "A")
        flow(lambda: task(lambda: loop(store, queue, steps))())()
        item = store.find_item(queue, "A")
    else:
        handlers = {"task": task(steps), "async task": task(async_steps), "transaction": flow(in_transaction)}
        item = perform(store, handlers[way])
    assert (item.status, item.attempts, erp) == ("abandoned", 1, [])
    assert "rolled back" in item.exception["message"]


@pytest.mark.parametrize(
    ("failures", "status", "books"), [(1, "abandoned", []), (0, "successful", ["posted"])]
)
def test_a_report_inside_a_transaction_settles_the_steps_before_it(store, erp, post, failures, status, books):
    queue = new_queue(store, "A")

    @flow
    def performer():
        item = get_queue_item(queue, store=store)
        with suppress(Exception), transaction():
            post()
            failing(failures, retries=1)()
            set_transaction_status(item, "successful", store=store)
            failing(1)()

    performer()
    assert (statuses(store, queue), erp) == ({"A": status}, books)


@pytest.mark.parametrize("way", ["after a retry", "outlasting its block"])
def test_an_item_whose_commit_hook_never_ran_is_no_success(store, way):
    booked, draft = [], task(lambda: time.sleep(0.3), name="draft")
    draft.on_commit(booked.append)

    def handler(item):
        with transaction():
            if way == "after a retry":
                failing(1, retries=1)()
                draft()
            else:
                draft.submit()

    item = perform(store, flow(handler))
    assert (item.status, len(booked)) in [("abandoned", 0), ("successful", 1)]


def test_a_rollback_in_another_process_is_no_success(store):
    # The oldest Prefect has no runner with processes.
    runner = getattr(task_runners, "ProcessPoolTaskRunner", task_runners.ThreadPoolTaskRunner)(max_workers=1)
    queue, url = new_queue(store, "A"), store.location

    @task
    def steps():
        post = task(lambda: None, name="post")
        post.on_rollback(lambda _: None)
        post()
        with suppress(ZeroDivisionError):
            task(lambda: 1 / 0, name="notify")()

    flow(lambda: process_queue(queue, lambda item: steps.submit(), store=url), task_runner=runner)()
    assert statuses(store, queue) == {"A": "abandoned"}


def test_a_caught_error_of_a_list_hides_no_other_kind_of_failure(store):
    @task
    def post_line(number):
        time.sleep(0.2 * number)
        raise (KeyError, ConnectionError)[number]

    def handler(item):
        with suppress(KeyError):
            post_line.map([0, 1]).result()

    assert perform(store, handler).exception["class"] == "ConnectionError"


def test_a_task_group_that_cancels_its_wait_for_a_thread_fails_with_its_own_error(store):
    async def validate():
        raise BusinessError("No such supplier")

    async def handler(item):
        async with asyncio.TaskGroup() as group:
            group.create_task(validate())
            await asyncio.to_thread(time.sleep, 0.2)

    item = perform(store, handler)
    assert (item.status, item.exception["message"]) == ("failed", "No such supplier")


def test_an_item_whose_commit_hook_raised_is_no_success(store):
    draft = task(lambda item: None, name="draft")
    draft.on_commit(lambda _: 1 / 0)
    assert perform(store, draft).status == "abandoned"


def test_a_rollback_whose_error_the_handler_caught_is_its_own_affair(store, erp, post):
    def handler(item):
        with suppress(ConnectionError), transaction():
            post()
            failing(1)()
        post()

    assert (perform(store, flow(handler)).status, erp) == ("successful", ["posted"])


def test_steps_without_hooks_have_nothing_to_undo(store):
    def handler(item):
        failing(0)()
        failing(1, retries=1)()

    assert perform(store, task(handler)).status == "successful"


@pytest.mark.parametrize("way", ["subflow", "returning subflow", "task", "caught list", "caught skip"])
def test_a_failure_that_the_handler_overcame_does_not_fail_its_item(store, way):
    lookup, use, paid = failing(1 if "subflow" in way else 2), failing(0), []

    def handler(item):
        if way == "subflow":
            flow(lambda: use.submit(lookup.submit()).result(), retries=1)()
        elif way == "returning subflow":
            flow(lambda: (lookup.submit(), use.submit())[0], retries=1)()
        elif way == "task":
            task(lambda: lookup.map([1, 2]).result(), retries=1)()
        elif way == "caught list":
            with suppress(ConnectionError):
                lookup.map([1, 2]).result()
        else:
            with suppress(UnfinishedRun):
                use.submit(lookup.submit()).result()
        paid.append(item.reference)

    assert (perform(store, handler).status, paid) == ("successful", ["A"])


@pytest.mark.parametrize(
    "state", [Crashed(), Cancelled(), Failed(name="TimedOut")], ids=lambda state: state.name
)
def test_a_returned_run_that_was_cut_off_is_not_run_again(store, state):
    item = perform(store, lambda item: FlowRun(flow_id=uuid4(), state=state))
    assert (item.status, item.attempts) == ("abandoned", 1)


def test_nor_is_work_whose_process_died(store):
    def handler(item):
        raise BrokenProcessPool

    item = perform(store, handler)
    assert (item.status, item.attempts) == ("abandoned", 1)
    assert "was stopped" in item.exception["message"]


@pytest.mark.parametrize("way", ["own pool", "own loop"])
def test_nor_is_a_thread_that_a_timeout_left_at_work(store, way):
    async def in_pool(item):
        await asyncio.wait_for(asyncio.get_running_loop().run_in_executor(pool, time.sleep, 0.5), 0.1)

    def in_own_loop(item):
        asyncio.run(asyncio.wait_for(asyncio.to_thread(time.sleep, 0.5), 0.1))

    with ThreadPoolExecutor() as pool:
        item = perform(store, in_pool if way == "own pool" else in_own_loop)
    assert (item.status, item.attempts) == ("abandoned", 1)


@pytest.mark.parametrize("way", ["handler", "plain handler", "loop in a handler"])
def test_a_report_inside_a_handler_waits_for_the_tasks_of_its_item(store, way):
    queue, pay = new_queue(store, "A"), failing(1)

    def report(item):
        pay.submit()
        with suppress(Exception):
            set_transaction_status(item, "successful", store=store)

    if way == "handler":
        flow(lambda: process_queue(queue, report, store=store))()
    elif way == "plain handler":
        flow(lambda: as_plain_handler(flow(report))(get_queue_item(queue, store=store)))()
    else:
        perform(store, lambda item: flow(lambda: loop(store, queue, lambda _: pay.submit()))())
    assert statuses(store, queue) == {"A": "failed"}


@pytest.mark.parametrize("way", ["loop", "function", "async flow"])
def test_a_task_that_is_skipped_for_a_failure_from_before_the_take_fails_the_item(store, way):
    queue, pay = new_queue(store, "A"), failing(0)

    @flow
    async def with_state(item):
        pay(wait_for=[failing(1)(return_state=True)])
        return "paid"

    @flow
    def performer():
        token = failing(1).submit()
        if way == "loop":
            loop(store, queue, lambda item: pay(token))
        else:
            process_queue(queue, with_state if way == "async flow" else lambda item: pay(token), store=store)

    performer()
    item = store.find_item(queue, "A")
    assert (item.status, item.exception["message"][:15]) == ("failed", "Prefect skipped")


@pytest.mark.parametrize(
    ("way", "status"), [("read", "failed"), ("state", "successful"), ("retry", "successful")]
)
def test_a_skipped_call_counts_unless_its_state_is_asked_for_or_its_run_is_retried(store, way, status):
    log_in, post, posted = failing(1), failing(0), []

    @flow(retries=1)
    def subflow():
        if not (state := log_in(return_state=True)).is_completed():
            post(wait_for=[state])
            raise ConnectionError

    def handler(item):
        posted.append(item.reference)
        if way == "retry":
            return subflow()
        login = log_in.submit()
        login.wait()
        assert login.state.is_failed()
        post(login, return_state=way == "state")
        return None

    assert (perform(store, handler).status, posted) == (status, ["A"])


def test_a_rollback_that_the_handler_asks_for_is_its_own_affair(store, erp, post):
    def handler(item):
        with transaction() as block:
            post()
            block.rollback()
        post()

    assert (perform(store, flow(handler)).status, erp) == ("successful", ["posted"])


def test_a_thread_that_anyio_gave_up_on_is_not_run_again(store):
    async def handler(item):
        with anyio.fail_after(0.1):
            await anyio.to_thread.run_sync(time.sleep, 0.5, abandon_on_cancel=True)

    assert perform(store, handler).status == "abandoned"


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_step_is_not_undone_unnoticed_by_leaving_a_generator_task(store, erp, post, asynchronous):
    @task
    def orders():
        yield from "AB"

    @task
    async def async_orders():
        yield "A"
        yield "B"

    @task
    async def async_post():
        erp.append("posted")

    async_post.on_rollback(lambda _: erp.pop())

    def handler(item):
        for _ in orders():
            return post()
        return None

    async def async_handler(item):
        async for _ in async_orders():
            break
        await async_post()

    item = perform(store, flow(async_handler if asynchronous else handler))
    assert item.status == "abandoned" or (item.status, erp) == ("successful", ["posted"])


def test_an_eager_commit_that_fails_is_no_success(store):
    draft = task(lambda: None, name="draft")
    draft.on_commit(lambda _: 1 / 0)

    def handler(item):
        with transaction(commit_mode=CommitMode.EAGER):
            draft()

    assert perform(store, flow(handler)).status == "abandoned"


def test_a_failure_that_was_handled_hides_no_task_that_was_skipped_for_another(store):
    def handler(item):
        login = failing(1)(return_state=True)
        with suppress(ConnectionError):
            failing(1).submit().result()
        failing(0).submit(wait_for=[login]).wait()

    assert perform(store, handler).status == "failed"


def chain(length):
    future = failing(1).submit()
    for _ in range(length - 1):
        future = failing(0).submit(future)
    return future


def two_failures():
    return [failing(1).submit(), failing(1).submit()]


OPTIONAL_STEPS = {
    "result of a chain": (lambda: chain(3).result(), "successful"),
    "state of a chain": (lambda: ((last := chain(2)).wait(), last.state), "failed"),
    "two inputs": (lambda: failing(0).submit(two_failures()).result(), "failed"),
    "state of a call": (lambda: failing(0)(chain(1), return_state=True), "failed"),
    "allowed to fail": (lambda: (failing(0)(allow_failure(chain(1))), chain(2)), "failed"),
    "subflow": (lambda: flow(lambda: chain(2))(), "failed"),
    "subflow's state": (lambda: flow(lambda: chain(2))(return_state=True), "failed"),
    "subflow's own error": (lambda: flow(lambda: failing(0)(chain(1))["total"])(), "failed"),
    "state given to a call": (lambda: failing(0)(failing(1)(return_state=True)), "failed"),
}


@pytest.mark.parametrize("way", OPTIONAL_STEPS)
def test_a_handler_that_pays_after_a_failure_that_it_met_is_not_retried(store, way):
    (optional, status), paid = OPTIONAL_STEPS[way], []

    def handler(item):
        with suppress(Exception):
            optional()
        paid.append(item.reference)

    assert (perform(store, handler).status, paid) == (status, ["A"])


@pytest.mark.parametrize("length", [1, 3])
def test_a_failed_login_that_nobody_met_is_retried(store, length):
    item = perform(store, lambda item: failing(0)(chain(length)))
    assert (item.status, item.attempts, item.exception["type"]) == ("failed", 2, "system")


@pytest.mark.parametrize("in_thread", [False, True])
def test_an_async_handler_that_reports_itself_waits_for_its_tasks(store, in_thread):
    async def handler(item):
        failing(0)(chain(1))
        if in_thread:
            await asyncio.to_thread(set_transaction_status, item, "successful")
        else:
            set_transaction_status(item, "successful")

    assert perform(store, handler).status == "failed"


def test_a_submitted_task_that_reports_its_item_does_not_wait_for_itself(store):
    report = task(lambda item: task(lambda: set_transaction_status(item, "successful"))())
    assert perform(store, lambda item: report.submit(item).wait()).status == "successful"


def state_after_waiting(step):
    (future := step.submit()).wait()
    return future.state


STATES = {
    "submitted": lambda pay: state_after_waiting(task(pay, timeout_seconds=0.2)),
    "called": lambda pay: task(pay, timeout_seconds=0.2)(return_state=True),
    "subflow": lambda pay: flow(pay, timeout_seconds=0.5)(return_state=True),
}


def raising():
    raise RuntimeError("The payment failed")


@pytest.mark.parametrize(
    ("way", "fail"),
    [
        *((way, raising) for way in STATES),
        ("called", lambda: Failed(message="The payment failed")),
        ("called", lambda: RuntimeError("The payment failed")),
        ("submitted", lambda: failing(1).submit().wait()),
    ],
)
def test_a_timeout_that_the_handler_turns_into_its_own_error_is_not_retried(store, way, fail):
    def pay():
        for _ in range(200):
            time.sleep(0.02)

    def handler(item):
        return fail() if STATES[way](pay).is_failed() else None

    item = perform(store, handler)
    assert (item.status, item.attempts) == ("abandoned", 1)


@task
def refused():
    return Failed(message="The bank refused it")


@pytest.mark.parametrize("kind", [lambda code: code, task, flow])
@pytest.mark.parametrize(
    ("handler", "status"),
    [
        (lambda item: (refused(), None)[1], "failed"),
        (lambda item: refused(), "failed"),
        (lambda item: refused().is_failed(), "successful"),
    ],
)
def test_a_failure_that_a_called_task_returns_counts_unless_it_is_read(store, kind, handler, status):
    item = perform(store, kind(handler))
    assert item.status == status
    assert status == "successful" or "The bank refused it" in item.exception["message"]


def test_a_handler_that_pays_after_a_returned_failure_is_not_retried(store):
    item = perform(store, lambda item: isinstance(refused(), dict))
    assert (item.status, item.attempts) == ("failed", 1)


def test_a_loop_may_postpone_after_a_timeout(store):
    queue = new_queue(store, "A")

    @flow
    def performer():
        item = get_queue_item(queue, store=store)
        STATES["called"](lambda: [time.sleep(0.02) for _ in range(200)])
        postpone_transaction(item, timedelta(hours=1), store=store)

    performer()
    assert store.find_item(queue, "A").status == "new"


def slow_payment():
    return task(lambda: time.sleep(0.5)).submit()


def gives_up_and_returns_failed(item):
    try:
        return slow_payment().result(timeout=0.05)
    except TimeoutError:
        return Failed(message="Too slow")


def gives_up_and_raises(item):
    failing(0).submit(payment := slow_payment())
    payment.wait(timeout=0.05)
    raising()


def gives_up_on_several(item):
    if wait([slow_payment()], timeout=0.05).not_done:
        raising()


def gives_up_on_a_list(item):
    with suppress(TimeoutError):
        task(lambda seconds: time.sleep(seconds)).map([0.5]).result(timeout=0.05)
    raising()


def gives_up_on_the_next_to_end(item):
    with suppress(TimeoutError):
        list(as_completed([slow_payment()], timeout=0.05))
    raising()


def gives_up_polling(item):
    if not slow_payment().state.is_final():
        raising()


def gives_up_on_a_thread_and_reports_text(item):
    try:
        ThreadPoolExecutor().submit(time.sleep, 0.5).result(timeout=0.05)
    except TimeoutError:
        set_transaction_status(item, "failed", exception="Too slow")


@pytest.mark.parametrize(
    "handler",
    [
        gives_up_on_several,
        gives_up_on_a_list,
        gives_up_polling,
        gives_up_on_the_next_to_end,
        gives_up_and_returns_failed,
        gives_up_and_raises,
        gives_up_on_a_thread_and_reports_text,
    ],
)
def test_work_that_the_handler_gave_up_waiting_for_is_not_retried(store, handler):
    item = perform(store, handler)
    assert (item.status, item.attempts) == ("abandoned", 1)


@pytest.mark.parametrize("to_the_end", [lambda each: each.result(), lambda each: wait([each])])
def test_a_failure_after_polling_to_the_end_is_retried(store, to_the_end):
    def handler(item):
        (payment := slow_payment()).wait(timeout=0.05)
        to_the_end(payment)
        raising()

    assert perform(store, handler).attempts == 2


def test_a_returned_failure_beside_a_payment_is_not_retried(store):
    item = perform(store, lambda item: {"check": refused(), "payment": 7})
    assert (item.status, item.attempts) == ("failed", 1)


def test_next_items_may_be_mapped(store):
    following = new_queue(store, "")
    build = task(lambda n: {"queue_name": following, "specific_content": {"n": n}})
    assert perform(store, lambda item: Success(None, build.map([1, 2]))).status == "successful"
    assert store.count_items(following) == 2
