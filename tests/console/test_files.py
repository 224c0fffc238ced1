import io
import json
import re
import tempfile

import openpyxl
import pytest

from prefect_queue.spreadsheets import dispatch
from tests.support.prefect_records import events, new_queue

GOOD = ("march.csv", b"number,amount\nA,10\nB,20\n")
BAD = ("march.csv", b"number,amount\nA,10\nB,twenty\n")
COLUMNS = {"reference": "number", "fields": ["number", "amount:number"]}


@pytest.fixture(autouse=True)
def nothing_is_left_on_disk(tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    assert not list(scratch.iterdir())


def preview(ana, file, options=COLUMNS):
    return ana.open("/queue/upload", name="invoices").press("Preview", {"answer": json.dumps(options)}, file)


def test_bad_cells_are_shown_and_left_out_only_on_request(store, ana):
    page = preview(ana, BAD)
    assert all(words in page.text for words in ("1 bad or doubtful row", "B3", "twenty"))

    page = page.press("Add 1 new", file=BAD)
    assert "Nothing was added" in page.text
    assert (store.list_items("invoices"), store.list_batches("invoices")) == ([], [])

    done = page.press("Add 1 new", {"skip_bad_rows": "on"}, BAD)
    assert all(words in done.text for words in ("1 added", "amount is not a number", "ana (console)"))
    assert [item.reference for item in store.list_items("invoices")] == ["A"]


def test_only_what_was_previewed_is_added(store, ana):
    for changes, file in (({}, ("march.csv", GOOD[1] + b"C,30\n")), ({"reference": "amount"}, GOOD)):
        assert "the file or the options changed" in preview(ana, GOOD).press("Add 2 new", changes, file).text
    page = preview(ana, GOOD)
    store.remember_options("invoices", ["number", "amount"], {"skip_where": ["number=B"]})
    assert "the file or the options changed" in page.press("Add 2 new", file=GOOD).text
    assert not store.list_items("invoices")


def test_rows_that_are_queued_again_on_purpose_are_not_added_twice_by_one_preview(store, ana):
    page = preview(ana, GOOD, {"reference": False}).press("Preview", {"again": "on"}, GOOD)
    page.press("Add 2 new", file=GOOD)

    assert "sent already" in page.press("Add 2 new", file=GOOD).text
    assert store.count_items("invoices") == 2


def test_changes_are_applied_only_on_request(store, ana):
    preview(ana, GOOD).press("Add 2 new", file=GOOD)
    corrected = ("march-2.csv", b"number,amount\nA,10\nB,25\n")

    assert "was left as it is" in preview(ana, corrected, {}).press("Record", file=corrected).text
    assert [item.specific_content["amount"] for item in store.list_items("invoices")] == [10, 20]


def test_another_reference_than_last_time_is_refused(ana):
    preview(ana, GOOD).press("Add 2 new", file=GOOD)

    page = preview(ana, GOOD, {"reference": "amount"})

    assert ("would run again" in page.text, "Add 2" in page.text) == (True, False)


@pytest.mark.parametrize("options", [{"files": "number"}, {"model": "models.py:Invoice"}, ["files"]])
def test_an_upload_names_nothing_on_the_server(ana, options):
    page = preview(ana, GOOD, options)

    assert (page.status, "Add 2" in page.text) == (400, False)


def test_a_remembered_column_of_files_stops_an_upload(store, ana):
    store.remember_options("invoices", ["number", "amount"], {"files": "number"})

    assert "an upload cannot bring those" in preview(ana, GOOD).text


def test_orchestrators_export_is_refused(ana):
    file = ("items.csv", b"Status,Reference,Specific Data\nSuccessful,A,{}\n")

    page = preview(ana, file, {})

    assert "Orchestrator's export" in page.text
    assert not any(words in page.text for words in ("--queue", "Add 1"))


def test_the_stored_values_of_sensitive_fields_are_masked(store, ana, visitor):
    store.configure_queue("invoices", sensitive=["iban"])
    first = ("a.csv", b"number,iban\nA,ES9121000418\nB,ES7700491500\n")
    second = ("a.csv", b"number,iban\nA,ES6000810216\nB,ES7700491500\n")
    options = {"reference": "number", "skip_where": ["iban=ES7700491500"]}
    preview(ana, first, options).press("Add 1 new", file=first)
    page = preview(ana, second, {})
    assert ("0 new" in page.text, 'iban "••••" → "••••"' in page.text) == (True, True)
    assert "ES9121000418" not in page.response.text
    page.press("Record", file=second)
    viewer = visitor().sign_in(store.create_token("bo", "viewer"))

    for path in ("batch", "remembered"):
        page = viewer.open(f"/queue/{path}", name="invoices", id=2)
        assert ("iban" in page.text, re.findall(r"ES\d{10}", page.response.text)) == (True, [])
    assert not any(button["text"] == "Forget" for form in page.forms for button in form["buttons"])


def test_a_batch_records_why_a_row_was_left_out_without_advice_on_options(store, ana):
    file = ("a.csv", b"number,amount\nA,10\nB,20\nC,35\nD,40\nE,n/d\n")

    preview(ana, file, {"reference": "number"}).press("Add 4 new", {"skip_bad_rows": "on"}, file)

    (rows,) = store.get_batch("invoices", 1).left_out
    assert (rows.first, rows.why) == (6, "amount is not a number like the rest of its column")


@pytest.mark.parametrize("file", [None, ("a.xlsx", b"PK\x03\x04 cut short"), ("a.csv", b""), ("..", b"\0")])
def test_an_unreadable_upload_is_explained(ana, file):
    page = preview(ana, file)

    assert page.status == 400
    assert re.search('class="alert problem"|id="question"', page.response.text)
    assert "prefect-queue-console-" not in page.text


@pytest.mark.parametrize(("sent", "kept"), [("../../año.csv", "año.csv"), ("NUL.csv", "_NUL.csv")])
def test_a_files_name_is_only_a_name(store, ana, sent, kept):
    preview(ana, (sent, GOOD[1])).press("Add 2 new", file=(sent, GOOD[1]))

    assert store.list_batches("invoices")[0].file == kept


def test_an_upload_tells_prefect_of_its_items(prefect_server, store, ana):
    queue = new_queue(store)
    page = ana.open("/queue/upload", name=queue).press("Preview", {"answer": json.dumps(COLUMNS)}, GOOD)

    page.press("Add 2 new", file=GOOD)

    [added] = events(queue)["items.added"]
    assert (added["added"], added["file"], added["batch"]) == (2, "march.csv", 1)


def test_a_download_holds_the_list_that_was_shown(ana, ended):
    ended("A", "failed")
    ended("B", "successful")
    page = ana.open("/queue/items", name="invoices", status="failed").follow("Download this list")

    response = page.follow("JSON Lines").response

    assert [json.loads(line)["reference"] for line in response.text.splitlines()] == ["A"]
    assert response.headers["content-disposition"].startswith('attachment; filename="invoices-')


def test_results_come_back_beside_the_original_rows(store, ana):
    preview(ana, GOOD).press("Add 2 new", file=GOOD)
    store.process_queue("invoices", lambda item: None, max_items=1)

    response = ana.open("/queue/download", name="invoices").press("Download the copy", file=GOOD).response

    _, first, second = openpyxl.load_workbook(io.BytesIO(response.content)).active.values
    assert (first[0], "successful" in first, second[0], "new" in second) == ("A", True, "B", True)


@pytest.mark.parametrize(
    ("role", "statuses"),
    [
        ("admin", ["differs (successful)", "successful"]),
        ("reviewer", ["differs (successful)", "successful"]),
        ("viewer", ["unchecked (successful)"] * 2),
    ],
)
def test_a_masked_copy_never_passes_a_changed_row_as_successful(store, visitor, tmp_path, role, statuses):
    paid, text = "ES9121000418450200051332", "Reference,iban,memo\nA,{0},To {0}\nB,ES7921000813610123,x\n"
    store.create_queue("pay", sensitive=["iban"])
    (source := tmp_path / "pay.csv").write_text(text.format(paid))
    dispatch(store, source, "pay")
    store.process_queue("pay", lambda item: None)

    page = visitor().sign_in(store.create_token("eva", role)).open("/queue/download", name="pay")
    changed = ("pay.csv", text.format("DE89370400440532013000").encode())
    copy = page.press("Download the copy", file=changed).response.content

    _, *rows = openpyxl.load_workbook(io.BytesIO(copy)).active.values
    assert [row[3] for row in rows] == statuses
    assert paid[4:12] not in repr(rows)
