"""A viewer can neither see nor confirm the value of a sensitive field."""

import json
from urllib.parse import quote

import pytest

from prefect_queue import AccessDenied, InvalidInput, connect
from prefect_queue.core.sensitive import MASK, Secrets
from prefect_queue.spreadsheets import (
    BadRows,
    ReadOptions,
    dispatch,
    export_items,
    preview,
    read_transactions,
)
from tests.support.exports import csv_rows

IBAN, EARLIER = "ES9121000418450200051332", "DE89370400440532013000"


@pytest.fixture
def viewer(service):
    store = service.store
    store.configure_queue("facturas", sensitive=["iban", "salary"], pause_after_failures=1)
    item = store.add_queue_item("facturas", {"iban": EARLIER}, reference="A", files={"a.pdf": IBAN.encode()})
    store.edit_item(item, {"name": "Ana", "bank": {"IBAN": IBAN}, "salary": 52000.5, "memo": f"To {IBAN}"})
    store.set_transaction_status(
        store.get_queue_item("facturas"),
        "failed",
        exception=ValueError(f"{IBAN.lower()}, once {EARLIER}, refuses 52.000,50"),
    )
    with connect(service.url, token=store.create_token("looker", "viewer")) as viewer:
        yield viewer


def test_no_answer_to_a_viewer_holds_a_value(viewer, service):
    item = viewer.find_item("facturas", "A")
    status = viewer.get_status("facturas")
    seen = repr(
        [
            item.specific_content,
            item.exception,
            viewer.get_history(item),
            status,
            viewer.get_breakdown("facturas", "memo"),
        ]
    )
    assert not any(part in seen.upper() for part in (IBAN[4:12], EARLIER[4:12], "52000", "52.000"))
    assert (item.specific_content["name"], item.specific_content["bank"]) == ("Ana", {"IBAN": MASK})
    assert IBAN.lower() not in repr(service.store.collect_announcements("facturas"))
    for call in (
        lambda: item.read_file("a.pdf"),
        lambda: viewer.get_breakdown("facturas", "salary"),
        lambda: viewer.record_access("facturas", "reveal", 1),
    ):
        with pytest.raises(AccessDenied):
            call()
    with pytest.raises(InvalidInput, match="masked"):
        service.store.edit_item(item, item.specific_content)


@pytest.mark.parametrize(
    "guess",
    [{"content": IBAN[:6]}, {"text": "0418"}, {"error": "0418"}, {"where": {"salary": 52000.5}}],
    ids=str,
)
def test_a_search_confirms_nothing_to_a_viewer(viewer, service, guess):
    assert (service.store.count_items("facturas", **guess), viewer.count_items("facturas", **guess)) == (1, 0)
    assert viewer.count_items("facturas", content="ana") == 1


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Bad IBAN ES91 2100 0418 4502 0005 1332.", f"Bad IBAN {MASK}."),
        ("input_value='ES91210004...50200051332'", f"input_value='{MASK}'"),
        ("Ana earns 1,200.00, Anabel 31200", f"{MASK} earns {MASK}, Anabel 31200"),
    ],
)
def test_a_value_is_taken_out_however_it_is_written(text, left):
    assert Secrets(["iban", "who"], {"iban": IBAN, "who": ["Ana", 1200]}).redacted(text) == left


def test_nor_does_a_cause_from_before_the_field_was_sensitive(viewer, service):
    store = service.store
    store.resume_queue("facturas")
    item = store.add_transaction_item("facturas", {"illness": "Asthma"})
    store.set_transaction_status(item, "failed", exception="No cover for ASTHMA")
    store.start_batch("facturas", options={"skip_where": ["Illness=Asthma", "Details=Total"]})
    store.configure_queue("facturas", sensitive=["illness"])
    counts = [viewer.count_items("facturas", cause=f"No cover for {guess}") for guess in ("ASTHMA", MASK)]
    assert (store.count_items("facturas", cause="No cover for ASTHMA"), counts) == (1, [0, 1])
    assert viewer.list_batches("facturas")[0].options["skip_where"] == [f"Illness={MASK}", "Details=Total"]


def test_a_viewers_export_is_masked_and_confirms_no_guess(viewer, service, tmp_path):
    source, copy = tmp_path / "staff.csv", tmp_path / "copy.csv"
    source.write_text(f"Reference,iban,town\nB,{IBAN},Lugo\nC,{IBAN},Lugo\n")
    dispatch(service.store, source, "facturas")
    source.write_text(f"Reference,iban,town\nB,{EARLIER},Lugo\nC,{EARLIER},Vigo\n")
    export_items(viewer, "facturas", copy, source=source)
    assert [row["status"] for row in csv_rows(copy)] == ["unchecked (new)", "differs (new)"]
    export_items(viewer, "facturas", tmp_path / "all.csv")
    assert IBAN not in copy.read_text("utf-8") + (tmp_path / "all.csv").read_text("utf-8")
    assert [entry.actor[:6] for entry in service.store.get_audit_log(action="export")] == ["looker"] * 2


def test_a_viewer_exports_rows_that_were_queued_again_without_a_reference(viewer, service, tmp_path):
    source, copy = tmp_path / "staff.csv", tmp_path / "copy.csv"
    for towns, again in ((["Lugo"], True), (["Lugo", "Vigo", "Vigo"], False)):
        source.write_text("iban,town\n" + "".join(f"{IBAN},{town}\n" for town in towns))
        dispatch(service.store, source, "facturas", ReadOptions(reference=False, again=again))
    export_items(viewer, "facturas", copy, source=source)
    assert copy.read_text("utf-8").count('"unchecked (new)"') == 3


@pytest.mark.parametrize("spell", [json.dumps, quote, str.encode])
def test_an_escaped_value_is_taken_out_too(spell):
    left = Secrets(["full_name"], {"Full name": "Íñigo Muñoz"}).redacted(str(spell("Íñigo Muñoz")))
    assert MASK in left and "igo" not in left and "oz" not in left


def test_a_dispatch_warns_of_a_reference_that_gives_a_value_away(store, tmp_path):
    (source := tmp_path / "staff.csv").write_text(f"n,iban\nA,{IBAN}\n")
    for reference, warnings in (("n", 0), ("{n}-{iban}", 1), (False, 1)):
        store.create_queue(name := f"by {reference}", sensitive=["iban"])
        store.add_queue_item(name, {}, reference="earlier")  # An empty queue refuses such a reference.
        notes = dispatch(store, source, name, ReadOptions(reference=reference)).notes
        assert sum("sensitive" in note for note in notes) == warnings


def test_a_preview_masks_what_has_changed(store, tmp_path):
    store.create_queue("staff", sensitive=["iban"])
    store.add_queue_item("staff", {"n": "A", "iban": EARLIER}, reference="A")
    (source := tmp_path / "staff.csv").write_text(f"n,iban\nA,{IBAN}\n")
    [change] = preview(store, source, "staff", ReadOptions(reference="n")).changes
    assert change.fields == {"iban": (MASK, MASK)}


@pytest.mark.parametrize("fields", [{"iban": "Cuenta:text"}, ["iban=Cuenta"]])
def test_a_rule_is_masked_when_its_column_fills_a_sensitive_field(viewer, service, fields):
    service.store.start_batch("facturas", options={"fields": fields, "skip_where": [f"Cuenta={IBAN}"]})
    assert viewer.list_batches("facturas")[0].options["skip_where"] == [f"Cuenta={MASK}"]


@pytest.mark.parametrize("name", ["Nómina", "no\u0301mina"])
def test_a_sensitive_field_is_known_whatever_its_accents(name):
    assert Secrets(["nomina"]).masked({name: 2400}) == {name: MASK}


@pytest.mark.parametrize("name", ["all.csv", "all.xlsx"])
def test_masks_are_not_imported_for_a_handler_to_use(viewer, service, tmp_path, name):
    service.store.add_queue_item("facturas", {"payee": {"iban": IBAN}}, reference="waits")
    export_items(viewer, "facturas", tmp_path / name, reference="waits")
    with pytest.raises(BadRows, match="masked"):
        read_transactions(tmp_path / name)


def test_a_mask_makes_no_imported_reference(viewer, service, tmp_path):
    service.store.add_queue_item("facturas", {"iban": IBAN}, reference="paid")
    service.store.settle_items("facturas", reference="paid")
    export_items(viewer, "facturas", path := tmp_path / "all.csv", reference="paid")
    with pytest.raises(BadRows, match="masked"):
        read_transactions(path, ReadOptions(reference="{iban}-2026-01"))
