from datetime import timedelta

import pytest

from prefect_queue import BusinessError, InvalidInput, ItemNotFound, LockLost, QueuePaused
from prefect_queue.core.items import new_item
from prefect_queue.core.operations import AddAndTake, AddItem, Exchange, RenewLocks
from prefect_queue.core.reports import Report
from prefect_queue.store.backend import new_request_id
from tests.support.items import drain, events, fail, fill, statuses, take


def test_a_success_is_stored_with_its_attempt(store):
    fill(store, "AB")
    for _ in "AB":  # The second goes the quick way.
        item = store.get_queue_item("q", run_id="run-1")
        assert (item.status, item.attempts) == ("in_progress", 1)
        assert events(store, item) == ["added", "taken"]
        done = store.set_transaction_status(item.id, "successful", output={"ok": True})
        assert done == store.get_item(item.id)
        assert (done.status, done.output) == ("successful", {"ok": True})
        [_, attempt] = store.get_history(item)
        assert (attempt.event, attempt.attempt, attempt.run_id) == ("successful", 1, "run-1")
        assert attempt.started_at == item.started_at
        assert "@" in attempt.actor
    assert store.get_queue_item("q") is None


def test_retries_wait_longer_each_time_and_then_run_out(store, clock):
    store.configure_queue("q", max_retries=2, retry_delay=100, retry_backoff=3)
    assert fail(store).status == "new"
    for delay, status in ((100, "new"), (300, "failed")):
        clock.advance(delay - 20)
        assert store.get_queue_item("q") is None
        clock.advance(20)
        item = store.set_transaction_status(store.get_queue_item("q"), "failed", exception=OSError("down"))
        assert item.status == status
    assert (item.attempts, item.exception["message"], item.exception["class"]) == (3, "down", "OSError")


@pytest.mark.parametrize("exception", [BusinessError("no"), {"type": "business", "message": "no"}])
def test_a_business_error_is_never_retried(store, exception):
    store.configure_queue("q", max_retries=5)
    item = store.set_transaction_status(take(store), "failed", exception=exception)
    assert (item.status, item.exception["type"], item.exception["message"]) == ("failed", "business", "no")


def test_postponing_gives_the_attempt_back_and_retires_the_token(store, clock):
    first = take(store)
    assert store.postpone_transaction(first, timedelta(minutes=5)).attempts == 0
    assert store.get_queue_item("q") is None
    clock.advance(300)
    assert store.get_queue_item("q").attempts == first.attempts == 1
    with pytest.raises(LockLost):
        store.set_transaction_status(first, "successful")


def test_an_expired_lock_waits_for_a_decision(store, clock):
    store.configure_queue("q", max_retries=5)
    item = take(store)
    clock.advance(61)
    assert store.get_queue_item("q") is None
    assert store.get_item(item).status == "abandoned"
    assert store.retry_items("q").changed == 0
    assert store.retry_items("q", status="abandoned").changed == 1
    assert store.get_queue_item("q").attempts == 2


def test_retry_abandoned_counts_an_expiry_as_a_failure(store, clock):
    store.configure_queue("q", max_retries=1, retry_abandoned=True)
    take(store)
    clock.advance(61)
    assert store.get_queue_item("q").attempts == 2
    clock.advance(61)
    assert statuses(store) == {"A": "failed"}


@pytest.mark.parametrize("retried", [False, True])
def test_the_last_holder_may_report_late(store, clock, retried):
    item = take(store)
    clock.advance(61)
    assert statuses(store) == {"A": "abandoned"}
    if retried:
        store.retry_items("q", reference="A")
    assert store.set_transaction_status(item, "successful").status == "successful"
    assert store.get_history(item)[-1].detail == {"late": True}


@pytest.mark.parametrize("event", ["take", "cancel", "settle"])
def test_a_stale_holder_changes_nothing_but_is_heard(store, clock, event):
    stale = take(store)
    clock.advance(61)
    if event == "take":
        store.retry_items("q", reference="A")
        store.get_queue_item("q")
    else:
        getattr(store, f"{event}_items")("q", reference="A")
    before = store.get_item(stale)
    with pytest.raises(LockLost, match="A has moved on"):
        store.set_transaction_status(stale, "successful", output={"paid": True})
    with pytest.raises(LockLost):
        store.save_checkpoint(stale, "late")
    assert store.get_item(stale) == before
    assert store.get_history(stale)[-1].detail == {
        "tried": {"status": "successful", "output": {"paid": True}}
    }


def test_a_report_can_be_repeated_but_not_contradicted(store):
    item = take(store)
    for _ in range(2):
        assert store.set_transaction_status(item.id, "successful", output=1).status == "successful"
    for status, output in (("failed", None), ("successful", 2)):
        with pytest.raises(LockLost):
            store.set_transaction_status(item, status, output=output)
    assert store.get_item(item).output == 1


def test_only_the_taker_can_report(store):
    added = store.add_queue_item("q", {})
    with pytest.raises(LockLost, match="does not hold"):
        store.set_transaction_status(added, "successful")
    with pytest.raises(ItemNotFound):
        store.set_transaction_status("9-9", "successful")


def test_repeating_a_request_adds_and_takes_nothing_more(store):
    fill(store, "ABCDEF")
    store.get_queue_item("q")
    store.add_queue_item("q", {})
    for request in (
        Exchange("q", take=2),
        AddItem("q", item=new_item({})),
        AddItem("q", item=new_item({}, reference="G")),
    ):
        request.request_id = new_request_id()
        assert store.backend.run(request) == store.backend.run(request)
    assert (store.count_items("q", status="in_progress"), store.count_items("q")) == (3, 9)


def test_a_repeat_after_a_long_outage_never_hands_out_a_lost_lock(store, clock):
    store.backend.run(request := AddAndTake("q", new_item({}, reference="A")))
    clock.advance(61)
    assert store.backend.run(request).items[0].reference == "A"
    assert statuses(store) == {"A": "in_progress"}
    clock.advance(61)
    assert statuses(store) == {"A": "abandoned"}
    with pytest.raises(LockLost):
        store.backend.run(request)


def test_a_late_success_is_heard_before_its_item_could_be_taken_again(store, clock):
    store.configure_queue("q", max_retries=1, retry_abandoned=True)
    item = take(store)
    clock.advance(61)
    store.backend.run(Exchange("q"))
    reply = store.backend.run(Exchange("q", [Report(item.id, item.lock_token, "successful")], take=1))
    assert (reply.items, statuses(store)) == ([], {"A": "successful"})


def test_an_unseen_take_can_be_given_back(store):
    fill(store, "AB")
    store.backend.run(unseen := Exchange("q", take=2))
    store.backend.run(Exchange("q", give_back=unseen.request_id))
    assert [(item.status, item.attempts) for item in store.list_items("q")] == [("new", 0)] * 2


def test_renewal_stops_at_max_runtime(store, clock):
    store.configure_queue("q", max_runtime=100)
    item = take(store)
    for lost in ([], [], [item.id]):
        clock.advance(40)
        assert store.backend.run(RenewLocks("q", {item.id: item.lock_token})).lost == lost
    assert "max_runtime" in store.get_item(item).exception["message"]


def test_a_holders_writes_renew_its_lock_since_they_can_keep_renewals_out(store, clock):
    store.configure_queue("q", lease=1000)
    item = take(store)
    clock.advance(900)
    store.save_checkpoint(item, "half")
    clock.advance(900)
    store.attach_file(item, "screen.png", b"")
    clock.advance(900)
    assert store.get_item(item).status == "in_progress"
    clock.advance(200)
    store.save_checkpoint(item, "late")
    assert store.get_item(item).status == "abandoned"


def test_any_exception_text_can_be_stored(store):
    item = store.set_transaction_status(take(store), "failed", exception=ValueError("a\x00b\ud800" * 10**6))
    assert store.get_item(item).exception["message"].startswith("a\ufffdb\ufffd")


def test_an_output_that_cannot_be_stored_is_still_a_success(store):
    item = store.set_transaction_status(take(store), "successful", output={"file": object()})
    assert (item.status, store.get_item(item).output) == ("successful", None)
    assert "output.file" in store.get_history(item)[-1].detail["warning"]


def test_a_checkpoint_reaches_the_next_attempt(store, clock):
    store.save_checkpoint(take(store), "paid", {"transfer": 7})
    clock.advance(61)
    store.retry_items("q", status="abandoned")
    checkpoint = store.get_queue_item("q").checkpoint
    assert (checkpoint.note, checkpoint.state) == ("paid", {"transfer": 7})


def test_a_success_adds_its_next_items_once(store):
    store.create_queue("emails")
    item = take(store)
    for _ in range(2):
        store.set_transaction_status(
            item, "successful", next_items=[{"queue_name": "emails", "specific_content": {}}]
        )
    assert [child.parent_id for child in store.list_items("emails")] == [item.id]


def test_next_items_that_are_refused_leave_the_item_for_a_person(store):
    store.configure_queue("q", max_retries=3, retry_abandoned=True)
    item = take(store)
    following = [{"queue_name": name, "specific_content": {}} for name in ("q", "missing")]
    with pytest.raises(InvalidInput, match=r"The work was done.*'missing'"):
        store.set_transaction_status(item, "successful", next_items=following)
    assert statuses(store) == {"A": "abandoned"}
    store.create_queue("missing")
    assert store.set_transaction_status(item, "successful", next_items=following).status == "successful"


@pytest.mark.parametrize(
    "following", [{"queue_name": "missing", "specific_content": {}}, {"queue_name": "q"}]
)
def test_a_refusal_of_next_items_that_is_reported_as_a_failure_does_not_repeat_the_work(store, following):
    store.configure_queue("q", max_retries=3)
    item = take(store)
    with pytest.raises(InvalidInput) as refusal:
        store.set_transaction_status(item, "successful", next_items=[following])
    with pytest.raises(LockLost):
        store.set_transaction_status(item, "failed", exception=refusal.value)
    assert statuses(store) == {"A": "abandoned"}
    assert store.set_transaction_status(item, "successful").status == "successful"


@pytest.mark.parametrize("is_queued", [True, False], ids=["in the queue", "in the same report"])
def test_a_next_item_whose_reference_has_other_content_is_not_dropped(store, is_queued):
    store.create_queue("pay")
    first, second = ({"queue_name": "pay", "specific_content": {"n": n}, "reference": "P"} for n in (1, 2))
    if is_queued:
        store.add_queue_item(**first)
    item = take(store)
    with pytest.raises(InvalidInput, match="other content has the reference P"):
        store.set_transaction_status(
            item, "successful", next_items=[second] if is_queued else [first, second]
        )
    assert statuses(store) == {"A": "abandoned"}
    assert store.set_transaction_status(item, "successful", next_items=[first, first]).status == "successful"
    assert [each.specific_content for each in store.list_items("pay")] == [{"n": 1}]


def test_an_output_keeps_the_fields_that_can_be_stored(store):
    item = store.set_transaction_status(take(store), "successful", output={"payment": "P-7", "raw": object()})
    assert store.get_item(item).output == {"payment": "P-7"}
    assert "Part of the output was not stored" in store.get_history(item)[-1].detail["warning"]


def test_a_pause_stops_takes_but_not_reports_or_adds(store, clock):
    fill(store, "AB")
    held = store.get_queue_item("q")
    store.pause_queue("q", timedelta(minutes=10))
    assert store.get_queue_item("q", wait=30) is None
    with pytest.raises(QueuePaused):
        take(store, "C")
    store.set_transaction_status(held, "successful")
    fill(store, "D")
    clock.advance(600)
    assert drain(store) == ["B", "D"]


def test_a_queue_can_fail_overdue_items(store, clock):
    fill(store, "AB", deadline=timedelta(seconds=30))
    fill(store, "C")
    clock.advance(31)
    assert store.get_status("q").overdue == store.count_items("q", overdue=True) == 2
    store.configure_queue("q", fail_overdue=True)
    assert drain(store) == ["C"]
    store.retry_items("q", reference="B")
    assert drain(store) == ["B"]
    assert statuses(store)["A"] == "failed"
