"""Erasure, retention and the audit log."""

from datetime import timedelta

import pytest

from prefect_queue import InvalidInput, NotAllowed, Success
from tests.support.items import events, fail, fill, offered, statuses, take


def chain(store):
    store.create_queue("next")
    for name in ("Ana", "Luis"):
        store.add_queue_item("q", {"name": name}, reference=name[0])
    store.process_queue(
        "q",
        lambda item: Success(
            "done", [{"queue_name": "next", "specific_content": {"pay": 1}, "reference": item.reference}]
        ),
    )


def test_erasure_follows_the_chain_and_keeps_who_did_what(store):
    chain(store)
    store.add_note(store.find_item("q", "A"), "Ana rang")
    assert store.erase_items("q", where={"name": "Ana"}).changed == 2
    parent, child = store.find_item("q", "A"), store.find_item("next", "A")
    assert (parent.status, parent.specific_content, parent.output, child.status, child.specific_content) == (
        "successful",
        {},
        None,
        "cancelled",
        {},
    )
    assert events(store, parent) == ["added", "successful", "noted", "erased"]
    assert not any(entry.detail for entry in store.get_history(parent))
    assert store.add_queue_item("q", {"name": "Ana"}, reference="A").existed
    assert store.find_item("next", "L").specific_content == {"pay": 1}
    assert [(entry.queue_name, entry.detail["items"]) for entry in store.get_audit_log(action="erase")] == [
        ("next", 1),
        ("q", 1),
    ]


def test_erasure_waits_for_a_chained_item_in_progress_and_needs_a_selection(store):
    chain(store)
    held = store.get_queue_item("next")
    assert (store.erase_items("q", content="ana").skipped, store.count_items("q", purged=True)) == (1, 0)
    store.set_transaction_status(held, "failed")
    assert store.erase_items("q", content="ana").changed == 2
    with pytest.raises(InvalidInput, match="which items"):
        store.erase_items("q")


def test_erasure_waits_also_when_the_selection_holds_a_parent_and_its_child(store):
    store.create_queue("next")
    store.add_queue_item("q", {"name": "Ana"})
    for following, content in (("q", {"name": "Ana"}), ("next", {"iban": "ES12"})):
        entry = {"queue_name": following, "specific_content": content}
        store.set_transaction_status(store.get_queue_item("q"), "successful", next_items=[entry])
    held = store.get_queue_item("next")
    assert store.erase_items("q", content="ana").skipped == 2
    store.set_transaction_status(held, "successful")
    assert store.erase_items("q", content="ana").changed == 3


def test_sensitive_fields_stay_so_in_the_queue_that_items_are_chained_to(store):
    store.configure_queue("q", sensitive=["iban"])
    store.create_queue("next", sensitive=["salary"])
    for _ in range(2):
        entry = {"queue_name": "next", "specific_content": {"iban": "ES12"}}
        store.set_transaction_status(
            store.add_transaction_item("q", {"n": 1}), "successful", next_items=[entry]
        )
    assert store.get_queue("next").settings.sensitive == ["salary", "iban"]
    assert [entry.action for entry in store.get_audit_log("next")].count("configure") == 1


def test_retention_purges_on_ordinary_calls(store, clock):
    def purged():
        return [item.reference for item in store.list_items("q", purged=True)]

    store.set_transaction_status(take(store, "early"), "successful")
    clock.advance(timedelta(days=20))
    store.configure_queue("q", retention="30d")
    fail(store, "failed")
    fill(store, ["cancelled", "waiting"])
    store.cancel_items("q", reference="cancelled")
    assert purged() == []
    clock.advance(timedelta(days=11))
    assert purged() == ["early"]
    clock.advance(timedelta(days=20))
    offered(store)
    assert [entry.actor for entry in store.get_audit_log("q", action="purge")] == ["retention"] * 2
    assert (purged(), statuses(store)["failed"]) == (["early", "cancelled"], "failed")


def test_the_audit_log_outlives_the_queue_and_holds_no_content(store):
    store.configure_queue("q", max_retries=2, schema={"properties": {"n": {"not": {"const": "SECRET"}}}})
    store.create_token("robot", "viewer", queues=["q"])
    store.revoke_token("robot")
    fail(store, message="SECRET")
    store.record_access("q", "export", 1)
    store.erase_items("q", error="SECRET")
    store.delete_queue("q")
    log = store.get_audit_log()[::-1]
    assert [entry.action for entry in log[-7:]] == [
        "create",
        "configure",
        "create_token",
        "revoke_token",
        "export",
        "erase",
        "delete",
    ]
    assert log[-6].detail["settings"]["max_retries"] == [0, 2] and "SECRET" not in repr(log)
    assert [entry.action for entry in store.get_audit_log("q", limit=2, by=log[-1].actor)] == [
        "delete",
        "erase",
    ]
    assert store.get_audit_log(by="%") == []


def test_erasure_leaves_batches_only_the_rules_that_the_queue_remembers(store):
    store.start_batch("q", options={"skip_where": {"name": "Ana", "note": "Opening balance"}})
    store.remember_options("q", ["name", "note"], {"skip_where": ["note=Opening balance"]})
    store.add_queue_item("q", {"name": "Ana"}, reference="A")
    store.erase_items("q", reference="A")
    assert store.get_batch("q", 1).options == {"skip_where": ["note=Opening balance"]}
    store.forget_options("q")
    store.erase_items("q", reference="A")
    assert store.get_batch("q", 1).options == {"skip_where": []}


def test_creating_a_queue_that_exists_without_its_protection_is_refused(store):
    store.create_queue("people", sensitive=["IBAN"])
    assert store.create_queue("people", sensitive=["iban"], max_retries=3).existed
    with pytest.raises(NotAllowed, match="does not mask dni and is not encrypted"):
        store.create_queue("people", sensitive=["iban", "dni"], encrypted=True)
