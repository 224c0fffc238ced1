"""A valid request for every operation, and a picture of a database to compare before and after."""

from prefect_queue.core.access import hash_secret
from prefect_queue.core.operations import Exchange
from prefect_queue.store.database import TABLES


def sample_requests(store, queue):
    """Creates `queue` and a spare one, and returns bodies that succeed there, in the order given."""
    spare = f"{queue}-spare"
    for name in (queue, spare):
        store.create_queue(name, lease=3600)
    store.add_queue_items(queue, [{"specific_content": {"monto": number}} for number in range(5)])
    held, reported = store.backend.run(Exchange(queue=queue, take=2)).items  # Nobody renews these.
    waiting = store.list_items(queue)[-1]
    store.attach_file(held, "screen.png", b"")
    batch = store.start_batch(queue).id
    item = {"specific_content": {"monto": 120}}
    lock = {"item_id": held.id, "lock_token": held.lock_token}
    report = {"item_id": reported.id, "lock_token": reported.lock_token, "outcome": "failed"}
    on_queue = {
        "create-queue": {"queue": f"{queue}-new"},
        "configure-queue": {"settings": {"retry_delay": 5}},
        "pause-queue": {},
        "resume-queue": {},
        "delete-queue": {"queue": spare},
        "get-queue": {},
        "add-item": {"item": item},
        "add-items": {"items": [item, item | {"reference": "F-1"}]},
        "add-and-take": {"item": item},
        "exchange": {"reports": [report], "take": 1},
        "await-item": {"seconds": 30},
        "renew-locks": {"locks": {held.id: held.lock_token}},
        "save-checkpoint": lock | {"note": "Posted"},
        "attach-file": lock | {"name": "screen.png", "data": "AAEC"},
        "review-items": {"action": "approve"},
        "list-items": {},
        "count-items": {},
        "change-items": {"action": "note", "note": "Checked"},
        "edit-item": {"item_id": waiting.id, "specific_content": {"monto": 7}},
        "get-status": {},
        "get-trends": {},
        "get-breakdown": {"by": "monto"},
        "get-batch-progress": {"batches": [batch]},
        "claim-news": {},
        "mark-announced": {},
        "start-batch": {},
        "mark-batch": {"batch": batch, "milestone": "sealed"},
        "list-batches": {},
        "get-batch": {"batch": batch},
        "compare-items": {"items": [item]},
        "find-items": {"references": ["F-1"]},
        "find-references": {"references": ["F-1"]},
        "list-dispatched": {"with_contents": True},
        "list-purged-rows": {"batch": 1},
        "import-items": {"items": [{"item": item | {"reference": "F-9"}, "status": "successful"}]},
        "remember-options": {"columns": ["numero"], "options": {"reference": "numero"}},
        "list-remembered": {},
        "forget-options": {},
        "keep-claim": {"name": "performer", "key": "k", "seconds": 3600},
        "list-claims": {},
        "record-access": {"action": "export"},
        "get-audit-log": {},
        "count-chained": {},
        "erase-items": {"selection": {"ids": [waiting.id]}},
        "report-outage": {"reason": "The ERP is down"},
    }
    return {name: {"queue": queue} | body for name, body in on_queue.items()} | {
        "sweep-deleted": {},
        "list-queues": {},
        "get-item": {"item_id": held.id},
        "get-history": {"item_id": held.id},
        "read-file": {"item_id": held.id, "name": "screen.png"},
        "add-note": {"item_id": held.id, "note": "Checked"},
        "create-token": {"name": queue, "role": "viewer", "secret_hash": hash_secret(queue)},
        "revoke-token": {"name": queue},
        "list-tokens": {},
    }


def every_row(store):
    def read(session):
        return {table: sorted(session.rows(f"SELECT * FROM {{{table}}}"), key=repr) for table in TABLES}

    return store.backend.transact(read, write=False)
