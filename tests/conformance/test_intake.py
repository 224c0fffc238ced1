from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from prefect_queue import InvalidInput, ItemNotFound, LockLost, NeedsReview, Success
from prefect_queue.core.items import ContentChange, RowsLeftOut, new_item

STARTED = datetime(2020, 3, 2, 9, tzinfo=UTC)
ENDED = STARTED + timedelta(minutes=2)


def past(reference, status, **more):
    times = {"started_at": STARTED, "finished_at": ENDED} if status != "new" else {}
    return {"specific_content": {"monto": 1}, "reference": reference, "status": status, **times, **more}


def statuses(store):
    return {item.reference: item.status for item in store.list_items("q")}


def test_imported_items_keep_their_fate_and_announce_nothing(store):
    store.configure_queue("q", exclusive_by="monto")
    items = [
        past("paid", "successful", output={"doc": 7}, attempts=3, created_at=STARTED - timedelta(days=1)),
        past("bad", "failed", exception={"type": "business", "message": "No such supplier"}),
        past("busy", "in_progress"),
        past("gone", "cancelled"),
        past("next", "new"),
    ]
    assert str(store.import_items("q", items)) == "5 imported, 0 already there"
    before = store.list_items("q")
    assert str(store.import_items("q", items)) == "0 imported, 5 already there"
    paid, bad, busy, *_ = store.list_items("q")
    assert store.list_items("q") == before
    assert (paid.output, paid.attempts, paid.started_at, paid.finished_at) == ({"doc": 7}, 3, STARTED, ENDED)
    assert [(entry.event, entry.attempt) for entry in store.get_history(paid)] == [
        ("added", None),
        ("successful", 3),
        ("imported", None),
    ]
    assert [entry.at for entry in store.get_history(paid)[:2]] == [STARTED - timedelta(days=1), ENDED]
    assert (bad.exception["message"], busy.status) == ("No such supplier", "abandoned")
    news = store.collect_announcements("q")
    assert (news.failed_items, news.abandoned_items) == ([], [])
    assert store.add_queue_item("q", {"monto": 1}, reference="paid").status == "successful"
    assert store.get_queue_item("q").reference == "next"


def test_an_import_ends_known_items_and_never_reopens_one(store):
    store.add_transaction_item("q", {}, reference="held")
    store.set_transaction_status(store.add_transaction_item("q", {}, reference="twice"), "successful")
    store.set_transaction_status(store.add_transaction_item("q", {}, reference="done"), "successful")
    for reference in ("waiting", "unsure", "rerun"):
        store.add_queue_item("q", {}, reference=reference)
    fates = {"done": "new", "unsure": "in_progress", "rerun": "failed"}
    result = store.import_items("q", [past(name, fates.get(name, "successful")) for name in statuses(store)])
    assert (result.settled, [clash.reference for clash in result.clashes]) == (2, ["held", "twice"])
    assert list(statuses(store).values()) == ["in_progress", *["successful"] * 3, "abandoned", "new"]


def test_an_import_does_not_settle_an_item_with_other_data(store):
    store.create_queue("in")
    content = {"total": 1234.5, "due": "2026-01-31", "supplier": "Muñoz", "note": None}
    store.add_queue_items("in", [{"specific_content": content, "reference": name} for name in "ABC"])
    respelled = {"total": "1.234,50", "due": "01/31/2026 00:00:00", "supplier": "MUNOZ", "note": "x"}
    entries = [
        {"reference": "A", "specific_content": respelled, "status": "successful"},
        {"reference": "B", "specific_content": content | {"total": 12345}, "status": "successful"},
        {"reference": "C", "specific_content": content | {"supplier": "Beta"}, "status": "new"},
    ]
    for settled in (1, 0):
        result = store.import_items("in", entries)
        assert result.settled == settled
        assert [(each.reference, each.status, each.fields) for each in result.clashes] == [
            ("B", "abandoned", ["total"]),
            ("C", "new", ["supplier"]),
        ]
    assert [item.status for item in store.list_items("in")] == ["successful", "abandoned", "new"]


@pytest.mark.parametrize(
    ("here", "there", "status"),
    [
        (120.25, "120.2500", "successful"),
        ("2026-01-31", "31-Jan-2026", "successful"),
        ("2026-01-31", "30-Jan-2026", "abandoned"),
        ("2026-01-02", "2026-02-01", "abandoned"),
        ("2026-02-15", "15-Jan-2026", "abandoned"),
        ("2026-INV-0105", "2026-INV-0205", "abandoned"),
        ("20-45-77 12345678", "20-45-77 87654321", "abandoned"),
    ],
)
def test_an_imports_values_are_compared_apart_from_their_spelling_and_that_of_names(
    store, here, there, status
):
    store.create_queue("in")
    store.add_queue_item("in", {"Due date": here}, reference="A")
    store.import_items(
        "in", [{"reference": "A", "specific_content": {"DueDate": there}, "status": "successful"}]
    )
    assert store.find_item("in", "A").status == status


def test_a_success_of_what_an_item_held_before_an_edit_does_not_settle_it(store):
    store.create_queue("in")
    item = store.edit_item(store.add_queue_item("in", {"total": 100}, reference="A"), {"total": 900})
    entry = {"reference": "A", "specific_content": {"total": 100}}
    assert store.import_items("in", [entry | {"status": "new"}]).clashes == []
    assert store.import_items("in", [entry | {"status": "successful"}]).clashes
    assert store.get_item(item).status == "abandoned"


@pytest.mark.parametrize(
    ("dispatched", "edited", "done"),
    [
        ({"lines": [{"debe": 5, "haber": None}]}, None, {"lines": [{"debe": None, "haber": 5}]}),
        ({"debe": 5, "haber": None}, None, {"haber": 5}),
        ({"total": 9, "rebate": None}, {"total": 9, "rebate": 2}, {"total": 9, "rebate": None}),
        ({"total": 9, "rebate": 2}, {"total": 9}, {"total": 9, "rebate": 2}),
        ({"total": 9}, {"total": 9, "rebate": 2}, {"total": 9}),
        ({"lines": [{"a": "x", "b": None}]}, {"lines": [{"a": "x", "b": "y"}]}, {"lines": [{"a": "x"}]}),
    ],
    ids=[
        "in lines",
        "left out",
        "filled by an edit",
        "removed by an edit",
        "added by an edit",
        "edited in a line",
    ],
)
def test_a_blank_that_makes_it_other_work_is_a_clash(store, dispatched, edited, done):
    store.create_queue("in")
    item = store.add_queue_item("in", dispatched, reference="A")
    if edited:
        store.edit_item(item, edited)
    store.import_items("in", [{"reference": "A", "specific_content": done, "status": "successful"}])
    assert store.get_item(item).status == "abandoned"


def test_other_work_under_a_purged_reference_is_a_clash(store, clock):
    store.create_queue("in")
    entry = {"reference": "A", "specific_content": {"total": 100}, "status": "new"}
    store.import_items("in", [entry | {"status": "successful"}])
    clock.advance(1)
    assert store.purge_items("in", 0).changed == 1
    assert store.import_items("in", [entry]).clashes == []
    assert store.import_items("in", [entry | {"specific_content": {"total": 999}}]).clashes


def test_an_imported_credit_does_not_settle_a_debit(store):
    store.create_queue("in")
    store.add_queue_item("in", {"debe": 500, "haber": None}, reference="A")
    credit = {"reference": "A", "specific_content": {"debe": None, "haber": "200"}, "status": "successful"}
    assert [clash.fields for clash in store.import_items("in", [credit]).clashes] == [["haber", "debe"]]


def test_a_success_with_other_data_waits_for_a_person_whatever_is_imported_next(store):
    def bring(status, total):
        entry = {"reference": "A", "specific_content": {"total": total}, "status": status}
        return len(store.import_items("in", [entry]).clashes), store.find_item("in", "A").status

    store.create_queue("in")
    assert bring("abandoned", 120) == (0, "abandoned")
    store.retry_items("in", reference="A")
    assert bring("successful", 125) == (1, "abandoned")
    assert bring("failed", 120) == (0, "abandoned")
    store.settle_items("in", reference="A")
    assert bring("successful", 125) == (0, "successful")


def test_a_repeated_import_leaves_an_operators_decision_and_a_later_one_is_followed(store):
    first = [past("a", "in_progress"), past("b", "new")]
    store.import_items("q", first)
    store.retry_items("q", reference="a")
    store.import_items("q", first)
    assert statuses(store) == {"a": "new", "b": "new"}
    store.import_items("q", [past("a", "successful"), past("b", "cancelled")])
    store.import_items("q", first)
    assert statuses(store) == {"a": "successful", "b": "cancelled"}


def test_an_import_cannot_say_how_an_attempt_that_was_abandoned_here_ended(store):
    store.import_items("q", [past("a", "in_progress")])
    store.retry_items("q", reference="a")
    store.abandon_item(store.get_queue_item("q"), "The browser hung")
    store.import_items("q", [past("a", "failed")])
    assert store.retry_items("q").changed == 0


def test_an_item_in_review_that_may_have_been_done_elsewhere_cannot_be_approved(store):
    held = store.add_transaction_item("q", {}, reference="a")
    store.set_transaction_status(held, "failed", exception=NeedsReview("Large"))
    store.import_items("q", [past("a", "in_progress")])
    assert (store.approve_items("q").changed, statuses(store)) == (0, {"a": "abandoned"})


def play(store, steps):
    """A mapping is imported, and a word is done here. Returns the status and the last import's clashes."""
    store.create_queue("q")
    for step in steps:
        if isinstance(step, dict):
            result = store.import_items("q", [{"specific_content": {}, "reference": "F-1"} | step])
        elif step == "retry":
            store.retry_items("q", reference="F-1", force=True)
        elif step == "cancel":
            store.cancel_items("q", reference="F-1")
        elif step == "edit":
            store.edit_item(store.find_item("q", "F-1"), {"monto": 5})
        elif step == "postpone":
            store.postpone_transaction(store.get_queue_item("q"), timedelta(days=1))
        elif step == "abandon":
            store.abandon_item(store.get_queue_item("q"), "The robot was stopped")
        else:
            store.set_transaction_status(store.get_queue_item("q"), "failed", exception={"type": "business"})
    return store.find_item("q", "F-1").status, len(result.clashes)


def there(status, year=None):
    return {"status": status, "started_at": year and f"{year}-01-20T09:00"}


@pytest.mark.parametrize(
    ("steps", "status", "clashes"),
    [
        ([there("in_progress", 2020), "retry", "postpone", there("in_progress", 2021)], "abandoned", 0),
        ([there("in_progress", 2020), "retry", "postpone", there("in_progress", 2020)], "new", 0),
        ([there("in_progress", 2020), "retry", there("in_progress", 2200)], "abandoned", 0),
        ([there("in_progress", 2200), "retry", there("in_progress", 2200)], "new", 0),
        ([there("new"), "fail", there("in_progress")], "abandoned", 0),
        ([there("abandoned"), "retry", "abandon", "edit", there("failed")], "abandoned", 0),
        ([there("cancelled"), "retry", "cancel", there("failed")], "cancelled", 0),
        ([there("failed"), "retry", "fail", there("cancelled")], "failed", 0),
        ([there("new"), "cancel", "retry", there("cancelled")], "new", 0),
        (
            [there("new"), there("successful"), "retry", there("abandoned"), there("successful")],
            "abandoned",
            1,
        ),
    ],
)
def test_an_import_heeds_what_was_done_here_since_the_last(store, steps, status, clashes):
    assert play(store, steps) == (status, clashes)


def test_an_unknown_attempt_elsewhere_clashes_with_one_under_way_here(store):
    store.add_queue_item("q", {}, reference="a")
    item, begun = store.get_queue_item("q"), [past("a", "in_progress")]
    [clash] = store.import_items("q", begun).clashes
    assert "Import again once it has ended" in str(clash)
    store.set_transaction_status(item, "failed", exception={"type": "system", "message": "Timed out"})
    assert store.import_items("q", begun).settled == 1
    store.retry_items("q", reference="a")
    store.get_queue_item("q")
    assert store.import_items("q", begun).clashes == []


def test_a_late_failure_does_not_requeue_what_may_have_been_done_elsewhere(store):
    store.add_queue_item("q", {}, reference="a")
    item = store.get_queue_item("q")
    store.abandon_item(item, "It hangs")
    for _ in range(2):
        store.import_items("q", [past("a", "in_progress")])
    with suppress(LockLost):
        store.set_transaction_status(item, "failed", exception={"type": "system", "message": "Timed out"})
    store.import_items("q", [past("a", "failed", finished_at=datetime(2100, 1, 1, tzinfo=UTC))])
    assert statuses(store) == {"a": "abandoned"}
    assert [entry.event for entry in store.get_history(item)].count("noted") == 1


def test_a_wrong_item_stops_the_whole_import_but_what_has_ended_need_not_fit(store):
    store.configure_queue("q", schema={"required": ["iban"]})
    for wrong in (past(None, "failed"), past("b", "paid"), past("a", "failed"), past("b", "new")):
        with pytest.raises(InvalidInput, match="Item 2"):
            store.import_items("q", [past("a", "successful"), wrong])
    assert store.import_items("q", [past("a", "successful")]).added == 1


def test_references_and_contents_are_read_in_pages(store, monkeypatch):
    monkeypatch.setattr("prefect_queue.store.dispatched.MAX_PAGE", 2)
    store.add_queue_item("q", {"monto": 0}, reference="z")
    batch = store.start_batch("q", file="f.xlsx").id
    store.add_queue_items("q", [new_item({"monto": 1}, reference=name) for name in "abc"], batch=batch)
    store.edit_item(store.find_item("q", "c"), {"monto": 2})
    assert store.find_references("q", "azy") == {"a", "z"}
    assert [label for page in store.iter_dispatched("q") for label in page.labels] == list("zabc")
    pages = store.iter_dispatched("q", batch=batch, with_contents=True)
    pairs = [pair for page in pages for pair in zip(page.labels, page.contents, strict=True)]
    amounts = sorted((label, content["monto"]) for label, content in pairs)
    assert amounts == [("a", 1), ("b", 1), ("c", 1), ("c", 2)]


def test_imported_items_are_listed_apart_and_their_record_is_no_remembered_set(store):
    def imported():
        return [label for page in store.iter_dispatched("q", imported=True) for label in page.labels]

    store.add_queue_item("q", {}, reference="before")
    assert imported() == []
    for name in "ab":
        store.import_items("q", [{"specific_content": {}, "reference": name, "status": "successful"}])
        store.add_queue_item("q", {}, reference=f"after {name}")
    assert (store.list_remembered("q"), store.forget_options("q"), imported()) == ([], 0, ["a", "b"])


def test_a_batch_keeps_its_rows_left_out_its_changes_and_its_items_origins(store):
    store.add_queue_item("q", {"monto": 1}, reference="a")
    total = RowsLeftOut("Enero", 9, 9, "total", "a total")
    batch = store.start_batch("q", file="f.xlsx", left_out=[total]).id
    offered = [new_item({"monto": 2}, reference=name) for name in "ab"]
    offered[1].source_sheet, offered[1].source_rows = "Enero", [3, 4]
    assert store.compare_items("q", offered) == store.add_queue_items("q", offered, batch=batch)
    found = store.get_batch("q", batch)
    assert (found.left_out, found.changes) == ([total], [ContentChange("a", ["monto"])])
    [item] = store.find_items("q", ["b", "c"]).values()
    assert (item.source_file, item.source_sheet, item.source_rows) == ("f.xlsx", "Enero", [3, 4])
    with pytest.raises(ItemNotFound):
        store.get_batch("q", 9)


def test_other_values_from_a_batch_are_noted_once_and_erased_with_the_item(store):
    store.create_queue("other")
    item = store.add_queue_item("other", {"monto": 1, "cif": "B1"}, reference="F-1")
    for monto in (2, 2, 3):
        row = {"specific_content": {"monto": monto, "cif": "B1"}, "reference": "F-1"}
        store.add_queue_items("other", [row], batch=store.start_batch("other").id)
    assert [entry.detail for entry in store.get_history(item) if entry.event == "differed"] == [
        {"batch": 1, "queued": {"monto": 1}, "offered": {"monto": 2}},
        {"batch": 3, "queued": {"monto": 1}, "offered": {"monto": 3}},
    ]
    store.erase_items("other", reference="F-1")
    assert "offered" not in str(store.get_history(item))


def test_options_are_remembered_for_each_set_of_columns(store):
    store.remember_options("q", ["a", "b"], {"reference": "a"})
    store.remember_options("q", ["c"], {"reference": "c"})
    store.remember_options("q", ["b", "a"], {"reference": "b"})
    assert {entry.id: entry.options["reference"] for entry in store.list_remembered("q")} == {1: "b", 2: "c"}
    assert store.forget_options("q", 1) == 1
    with pytest.raises(ItemNotFound):
        store.forget_options("q", 1)
    assert [store.forget_options("q"), store.forget_options("q"), store.list_remembered("q")] == [1, 0, []]


def test_what_is_left_of_purged_rows_is_read_by_batch(store):
    store.create_queue("rows")
    empty, batch = (store.start_batch("rows", file="a.csv").id for _ in range(2))
    rows = [{"specific_content": {"n": "007"}, "reference": name} for name in ("row-a-1", "row-b-1", "F-1")]
    store.add_queue_items("rows", rows, batch=batch)
    store.erase_items("rows", ids=[store.find_item("rows", name).id for name in ("row-a-1", "F-1")])
    assert list(store.iter_purged_rows("rows", batch)) == [("row-a-1", [])]
    assert list(store.iter_purged_rows("rows", empty)) == []
    assert [each.id for each in store.list_batches("rows", with_items=True)] == [batch]


@pytest.mark.parametrize(
    ("here", "there", "fields"),
    [
        ({"VAT": 120, "VAT %": 21}, {"VAT": 999, "VAT %": 21}, ["VAT"]),
        ({"VAT": 120, "VAT %": 21}, {"vat_%": 21, "vat": 120}, []),
        ({"monto": 1.1 * 3}, {"monto": "3.30"}, []),
        ({"imported row": {"monto": 120}}, {"monto": 999}, ["monto"]),
    ],
)
def test_an_import_compares_each_field_with_its_like(store, here, there, fields):
    store.add_queue_item("q", here, reference="a")
    result = store.import_items("q", [past("a", "successful", specific_content=there)])
    assert [name for clash in result.clashes for name in clash.fields] == fields
    assert statuses(store) == {"a": "abandoned" if fields else "successful"}


def test_a_failed_or_cancelled_row_with_other_data_changes_nothing(store):
    store.import_items("q", [past("a", "in_progress"), past("b", "new")])
    other = {"specific_content": {"monto": 999}, "finished_at": ENDED + timedelta(days=1)}
    result = store.import_items("q", [past("a", "failed", **other), past("b", "cancelled", **other)])
    assert (len(result.clashes), statuses(store)) == (2, {"a": "abandoned", "b": "new"})


def test_work_whose_next_items_were_refused_clashes_with_a_success_elsewhere(store):
    store.add_queue_item("q", {"monto": 1}, reference="a")
    store.process_queue("q", lambda item: Success(None, [{"queue_name": "none", "specific_content": {}}]))
    result = store.import_items("q", [past("a", "successful")])
    assert (len(result.clashes), statuses(store)) == (1, {"a": "abandoned"})


def test_an_older_export_undoes_no_cancel(store):
    store.import_items("q", [past("a", "cancelled", started_at=STARTED, finished_at=ENDED)])
    store.import_items("q", [past("a", "failed", started_at=STARTED, finished_at=ENDED)])
    assert statuses(store) == {"a": "cancelled"}
