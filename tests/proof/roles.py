"""The processes of a fault run. They use the store as users' programs do, and tell the ledger."""

import logging
import random
import time
import traceback
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from prefect_queue import BusinessError, DuplicateReference, LockLost, Postpone, Success, connect
from prefect_queue.core import lifecycle
from prefect_queue.service.server import Server
from tests.proof.ledger import Pen

LEASE = 0.5
QUEUES = {
    "careful": {"lease": LEASE, "max_retries": 2},
    "retrying": {"lease": LEASE, "max_retries": 4, "retry_abandoned": True},
}
RECEIPTS = "receipts"
OUTCOMES = {"successful": 94, "chained": 2, "failed": 2, "business": 1, "postponed": 1}


def content_of(number):
    return {"number": number, "supplier": f"Ñandú {number % 97}", "amount": number / 8}


def reference_of(number):
    return None if number % 100 >= 95 else f"F-{number:06}"


@dataclass
class Script:
    """What every process is told."""

    ledger: str
    items_per_queue: int
    released: Any
    """Shared: how many items of each queue may be added so far, so that the work lasts as long as the faults."""
    closing: Any
    """Shared: set when performers should stop at an empty queue."""
    break_token_check: bool


def play(role, script, url, token, *arguments):
    """A process's whole life."""
    logging.lastResort.addFilter(lambda record: record.exc_info)  # Outages are expected; tracebacks are not.
    if script.break_token_check:
        lifecycle.may_report = lambda item, token: True
    pen = Pen(script.ledger)
    try:
        role(script, connect(url, token=token), pen, *arguments)
    except Exception:
        pen.write("crashed", f"{role.__name__}: {traceback.format_exc(limit=-3)[-600:]}")
        raise SystemExit(1) from None


def serve(script, store, pen, port):
    Server(store.backend, port=port).run()


def dispatch(script, store, pen, queue, number):
    """Of each hundred items: 90 in bulk, one as a transaction, four singly, five with no reference."""
    while number < script.items_per_queue:
        while number >= script.released.value:
            time.sleep(0.01)
        place, end = number % 100, number + 1
        if place < 90:
            end = min(number - place + 90, script.items_per_queue)
            store.add_queue_items(queue, map(_row, range(number, end)))
        elif place == 90:
            try:
                item = store.add_transaction_item(queue, content_of(number), reference=reference_of(number))
            except (DuplicateReference, LockLost):  # Either way, it is in the queue.
                pass
            else:
                _perform_by_hand(store, pen, item)
        else:
            if reference_of(number) is None:
                pen.write("offered", queue, number)
            store.add_queue_item(queue, content_of(number), reference=reference_of(number), priority="high")
        pen.write("added", queue, end)
        number = end


def _row(number):
    """Rising deadlines put an expired item first in line, so that it is retaken before its holder wakes."""
    deadline = datetime(2200, 1, 1, tzinfo=UTC) + timedelta(seconds=number)
    return {"specific_content": content_of(number), "reference": reference_of(number), "deadline": deadline}


def operate(script, store, pen):
    """Retries some abandoned items while their holders may still come back."""
    while script.released.value < script.items_per_queue:
        abandoned = store.list_items("careful", status="abandoned", newest_first=True, limit=50)
        if chosen := [item.id for item in abandoned if item.specific_content["number"] % 2]:
            store.retry_items("careful", ids=chosen)
        time.sleep(0.3)


def process_queue(script, store, pen, queue, concurrency):
    refused = 0

    def on_report(summary, item):
        nonlocal refused
        if item.run_id and item.run_id.startswith("run-") and summary.stop_reason != "interrupted":
            pen.write("answered", item.run_id, "refused" if summary.lock_lost > refused else "accepted")
        refused = summary.lock_lost

    while True:
        refused, closing = 0, script.closing.value
        store.process_queue(
            queue,
            lambda item: _handle(store, pen, item),
            concurrency=concurrency,
            wait=0.3,
            on_report=on_report,
        )
        if closing:
            return


def explicit_loop(script, store, pen, queue):
    while (item := store.get_queue_item(queue, wait=0.3)) or not script.closing.value:
        if item:
            _perform_by_hand(store, pen, item)


def _perform_by_hand(store, pen, item):
    try:
        try:
            result = _handle(store, pen, item)
        except Postpone as later:
            store.postpone_transaction(item, later.until)
        except (BusinessError, OSError) as error:
            store.set_transaction_status(item, "failed", exception=error)
        else:
            store.set_transaction_status(
                item, "successful", output=result.output, next_items=result.next_items
            )
    except LockLost:
        pen.write("answered", item.run_id, "refused")
    else:
        pen.write("answered", item.run_id, "accepted")


def _handle(store, pen, item):
    name = item.run_id = f"run-{uuid.uuid4().hex}"
    number = item.specific_content["number"]
    pen.write("started", name, item.id, number, item.started_at.isoformat())
    time.sleep(LEASE * 1.5 if random.random() < 0.001 else random.uniform(0, 0.006))
    [outcome] = random.choices(list(OUTCOMES), OUTCOMES.values())
    if random.random() < 0.01:
        try:
            store.save_checkpoint(item, "paid")
        except LockLost:
            outcome = "failed"
    pen.write("ended", name, outcome)
    if outcome == "postponed":
        raise Postpone(timedelta(seconds=0.05))
    if outcome in ("failed", "business"):
        raise (BusinessError if outcome == "business" else OSError)(name)
    return Success(
        name, [{"queue_name": RECEIPTS, "specific_content": {"run": name}}] * (outcome == "chained")
    )
