import csv
import json
from itertools import product

import pytest
from openpyxl import Workbook

from prefect_queue.spreadsheets.transactions import read_transactions
from tests.support.sheets import write_csv

HEADER = [
    *("Status", "Reference", "Exception", "Priority", "Robot", "Started", "Started (absolute)"),
    *("Ended (absolute)", "Retry No.", "Specific Data", "Exception Reason", "Output"),
]


def row(status, reference, day, retries=0, error=("", ""), monto=5, **fields):
    times = [f"01/{day:02}/2020 09:{minute}:00" if day else "" for minute in ("00", "05")]
    if status == "InProgress":
        times[1] = ""
    data = json.dumps({"DynamicProperties": {"monto": monto, **fields}})
    return [status, reference, error[0], "Normal", "bot1", "a year ago", *times, retries, data, error[1], ""]


def test_orchestrators_export_is_imported_and_never_dispatched(cli, store, tmp_path):
    store.create_queue("q")
    store.add_queue_item("q", {"monto": 5}, reference="F-7")
    rows = [
        row("Successful", "F-1", 3, 1),
        row("Retried", "F-1", 2, error=("ApplicationException", "Timeout")),
        row("Failed", "F-2", 20, error=("BusinessException", "No such supplier")),
        *(
            row("InProgress", "F-3", 4),
            row("Deleted", "F-4", 0),
            row("New", "F-5", 0),
            row("Retried", "F-6", 5),
        ),
        *(row("Successful", "F-7", 5), row("New", "F-7", 0)),
    ]
    path = write_csv(tmp_path / "t.csv", [HEADER, *rows])
    assert "prefect-queue import" in cli.error("dispatch", path, "-q", "q")
    assert cli("import", path, "-q", "q").stdout.startswith("6 imported, 1 already there, 1 of them settled")
    assert cli("import", path, "-q", "q").stdout == "0 imported, 7 already there\n"
    items = store.list_items("q")
    assert [item.status for item in items] == [
        *("successful", "successful", "failed", "abandoned", "cancelled", "new", "abandoned")
    ]
    assert (items[1].attempts, items[1].specific_content, items[2].exception["type"]) == (
        2,
        {"monto": 5},
        "business",
    )
    assert [entry.event for entry in store.get_history(items[1])] == [
        "added",
        "failed",
        "successful",
        "imported",
    ]


def test_an_unfinished_row_is_not_merged_into_another_with_its_reference(cli, store, tmp_path):
    store.create_queue("q")
    path = write_csv(
        tmp_path / "t.csv", [HEADER, row("Successful", "Acme", 20), row("New", "Acme", 0, monto=9)]
    )
    assert "would be lost" in cli.error("import", path, "-q", "q")
    assert cli("import", path, "-q", "q", "--reference", "{Reference}-{monto}").stdout.startswith(
        "2 imported"
    )


def test_a_field_named_reference_does_not_take_the_place_of_the_column(cli, store, tmp_path):
    store.create_queue("q")
    store.add_queue_item("q", {"monto": 5}, reference="F-1")
    store.add_queue_item("q", {"monto": 9}, reference="F-2")
    rows = [row("Successful", "F-1", 20, Reference="F-2"), row("Successful", "", 20, Reference="F-3")]
    path = write_csv(tmp_path / "t.csv", [HEADER, *rows])
    assert "has no reference" in cli("import", path, "-q", "q", "--skip-bad-rows").output
    statuses = {item.reference: item.status for item in store.list_items("q")}
    assert statuses == {"F-1": "successful", "F-2": "new"}


@pytest.mark.parametrize("status", ["Successful", "New"])
def test_a_row_that_the_queue_has_but_for_zeros_is_not_imported_beside_it(cli, store, tmp_path, status):
    store.create_queue("q")
    store.add_queue_item("q", {"monto": 5}, reference="00123")
    rows = [row(status, "123", 20), row("Successful", "124", 20)]
    path = write_csv(tmp_path / "t.csv", [HEADER, *rows])
    assert "may be in the queue already, as 00123" in cli.error("import", path, "-q", "q")
    assert cli("import", path, "-q", "q", "--skip-bad-rows").stdout == "1 imported, 0 already there\n"
    both = write_csv(tmp_path / "both.csv", [HEADER, *rows, row("New", "00123", 0)])
    assert cli("import", both, "-q", "q", "--keep-rows", "2").stdout == "1 imported, 2 already there\n"


def test_a_column_that_only_resembles_one_of_the_imports_own_stays_in_the_content(cli, store, tmp_path):
    store.create_queue("q")
    content = {"Reference": "PO-7", "due date": "2099-03-01"}
    store.add_queue_item("q", content, reference="F-1")
    cli("export", "q", tmp_path / "q.csv")
    store.create_queue("other")
    cli("import", tmp_path / "q.csv", "-q", "other")
    assert [(item.reference, item.specific_content) for item in store.list_items("other")] == [
        ("F-1", content)
    ]


def test_what_is_remembered_and_left_out_can_be_seen(cli, store, tmp_path):
    store.create_queue("q")
    path = write_csv(tmp_path / "t.csv", [["numero", "monto"], ["F-1", 2], ["F-2", 3], ["Total", 5]])
    cli("dispatch", path, "-q", "q", "--reference", "numero")
    assert "--reference numero" in cli("remembered", "q").stdout
    assert cli.json("dispatch", path, "-q", "q", "--dry-run")[0]["reference"] == "F-1"
    assert "a total" in cli("batches", "q", 1).stdout
    cli("forget", "q")
    assert cli.json("remembered", "q") == []


@pytest.mark.parametrize("name", ["q.xlsx", "q.csv"])
def test_an_export_comes_back_with_all_its_fields(cli, store, tmp_path, name):
    store.create_queue("q")
    content = {"ID": 7, "Priority": "low", "robot": "r2", "status": "open", "output data": "x"}
    content |= {"lines": [{"sku": "007", "monto": 5.5}], "nota": "[urgente]", "tallas": "[1, 2]"}
    store.add_queue_item("q", content, reference="F-1", priority="high")
    store.add_queue_item("q", content, reference="F-2")
    store.settle_items("q", reference="F-2", output={"doc": 7})
    cli("export", "q", tmp_path / name)
    store.create_queue("other")
    cli("import", tmp_path / name, "-q", "other")
    assert [
        (item.reference, item.status, item.priority, item.specific_content, item.output)
        for item in store.list_items("other")
    ] == [("F-1", "new", "high", content, None), ("F-2", "successful", "normal", content, {"doc": 7})]


def test_the_answers_that_an_import_suggests_can_be_given(cli, store, tmp_path):
    store.create_queue("q")
    rows = [["Status", "Reference", "n"], ["Successful", "A", "x"], [], [], ["Status", "Reference", "m"]]
    path = write_csv(tmp_path / "t.csv", [*rows, ["New", "B", "y"]])
    assert "--range A1:C2. If that row is one of this table's, give --keep-rows 5" in cli.error(
        "import", path, "-q", "q"
    )
    assert "t.csv!5" in cli.error("import", path, "-q", "q", "--keep-rows", "5")
    assert cli("import", path, "-q", "q", "--range", "A1:C2").stdout == "1 imported, 0 already there\n"


@pytest.mark.parametrize(
    ("field", "here", "there"),
    [
        ("monto", "1000.50", 1000.5),
        ("fecha", "2026-01-30", "30/01/2026"),
        ("fecha", "2026-01-30", "01/30/2026 00:00:00"),
        ("fecha", "3.1.2026", "2026-01-03T00:00:00Z"),
        ("mes", "2026-01", "Jan-26"),
    ],
)
def test_a_row_whose_reference_is_spelled_otherwise_is_not_imported_beside_its_item(
    cli, store, tmp_path, field, here, there
):
    store.create_queue("q")
    store.add_queue_item("q", {}, reference=f"acme {here}")
    path = write_csv(tmp_path / "t.csv", [HEADER, row("Successful", "acme", 20, **{field: there})])
    refusal = cli.error("import", path, "-q", "q", "--reference", f"{{Reference}} {{{field}}}")
    assert f"already, as acme {here}," in refusal


@pytest.mark.parametrize("there", ["30/01/2026", "01/30/2026 00:00:00"])
def test_a_dispatch_asks_about_a_row_that_was_imported_with_its_date_as_text(cli, store, tmp_path, there):
    store.create_queue("q")
    words = ("-q", "q", "--reference", "{prov}-{fecha}")
    cli(
        "import",
        write_csv(tmp_path / "t.csv", [HEADER, row("Successful", "", 20, prov="a", fecha=there)]),
        *words,
    )
    path = write_csv(tmp_path / "d.csv", [["prov", "fecha"], ["a", "30/01/2026"], ["a", "31/01/2026"]])
    assert f"already, as a-{there}," in cli.error("dispatch", path, *words)
    assert "1 added" in cli("dispatch", path, *words, "--skip-rows", "2").stdout


def test_a_kept_row_is_another_item_than_its_twin(cli, store, tmp_path):
    store.create_queue("q")
    store.add_queue_item("q", {}, reference="00123")
    path = write_csv(tmp_path / "t.csv", [HEADER, row("Retried", "123", 19), row("Successful", "123", 20)])
    assert "as a new item with --keep-rows 2" in cli.error("import", path, "-q", "q")
    cli("import", path, "-q", "q", "--keep-rows", "2")
    statuses = {item.reference: item.status for item in store.list_items("q")}
    assert statuses == {"00123": "new", "123": "successful"}


def test_a_line_whose_values_have_slipped_is_a_bad_row(cli, store, tmp_path):
    store.create_queue("q")
    lines = ["Status,Supplier,Reference,monto", "Successful,Acme, Inc,F-1,5", "New,Beta,F-2,1,500"]
    path = tmp_path / "t.csv"
    path.write_text("\n".join([*lines, *(f"New,Beta,F-{n},4" for n in (3, 4, 5))]), encoding="utf-8")
    assert cli.error("import", path, "-q", "q").count("has more fields than the header") == 2
    cli("import", path, "-q", "q", "--skip-bad-rows")
    assert [item.reference for item in store.list_items("q")] == ["F-3", "F-4", "F-5"]


def test_the_apostrophes_that_an_export_adds_are_not_imported(cli, store, tmp_path):
    store.create_queue("q")
    store.add_queue_item("q", {"nota": "- urgente"}, reference="+34 600 111 222")
    cli("export", "q", tmp_path / "q.csv")
    store.create_queue("other")
    cli("import", tmp_path / "q.csv", "-q", "other")
    [item] = store.list_items("other")
    assert (item.reference, item.specific_content) == ("+34 600 111 222", {"nota": "- urgente"})


def test_a_copy_with_results_is_imported_by_them_and_not_by_its_own_status(cli, store, tmp_path):
    store.create_queue("q")
    rows = [["Reference", "Status", "monto"], ["@ana", "New", 5], ["F-2", "Successful", 6]]
    source = write_csv(tmp_path / "d.csv", rows)
    cli("dispatch", source, "-q", "q")
    store.settle_items("q", reference="@ana")
    cli("export", "q", tmp_path / "copy.csv", "--source", source)
    store.create_queue("other")
    cli("import", tmp_path / "copy.csv", "-q", "other", "--keep-rows", "3")
    assert [
        (item.reference, item.status, item.specific_content["Status"]) for item in store.list_items("other")
    ] == [("@ana", "successful", "New"), ("F-2", "new", "Successful")]


def test_a_column_can_be_given_the_type_that_an_import_suggests(cli, store, tmp_path):
    store.create_queue("q")
    rows = [["Status", "Reference", "cita", "monto"], ["New", "F-1", "2026-01-30 09:00-10:00", "5.50 CR"]]
    words = ("import", write_csv(tmp_path / "t.csv", rows), "-q", "q")
    assert "--type cita=text" in cli.error(*words)
    words += ("--type", "cita=text", "--type", "monto=number")
    assert "--negative cr" in cli.error(*words)
    cli(*words, "--negative", "cr")
    assert store.find_item("q", "F-1").specific_content == {"cita": "2026-01-30 09:00-10:00", "monto": -5.5}


SHEET = ["Reference", "prov", "monto", "Status"]


@pytest.mark.parametrize("name", ["q.xlsx", "q.csv"])
def test_an_export_keeps_a_deferral_and_fields_that_are_named_like_its_columns(cli, store, tmp_path, name):
    store.create_queue("q")
    content = {"output": "a", "output.tray": 2, "Output: y": 1, "content.type": "x", "defer_until": "b"}
    due = store.add_queue_item("q", content, reference="F-1", defer_until="2099-01-01T09:00").defer_until
    cli("export", "q", tmp_path / name)
    store.create_queue("other")
    cli("import", tmp_path / name, "-q", "other")
    [item] = store.list_items("other")
    assert (item.defer_until, item.specific_content) == (due, content)


@pytest.mark.parametrize("name", ["q.csv", "q.xlsx"])
def test_an_item_is_not_imported_without_its_checkpoint(cli, store, tmp_path, name):
    store.create_queue("q")
    store.create_queue("other")
    for reference, status in (("F-1", "successful"), ("F-2", "failed")):
        store.add_queue_item("q", {"checkpoint": "Berlin"}, reference=reference)
        store.save_checkpoint(item := store.get_queue_item("q"), "paid")
        store.set_transaction_status(item, status, exception=OSError() if status == "failed" else None)
    cli("export", "q", path := tmp_path / name)
    assert cli.error("import", path, "-q", "other").count("has a checkpoint") == 1
    assert store.count_items("other") == 0
    cli("import", path, "-q", "other", "--keep-rows", "3")
    assert [item.specific_content for item in store.list_items("other")] == [{"checkpoint": "Berlin"}] * 2


def test_a_queues_own_export_does_not_clash_with_it(cli, store, tmp_path):
    store.create_queue("q")
    store.add_queue_item("q", {"monto": 5}, reference="F-1")
    store.set_transaction_status(store.get_queue_item("q"), "successful")
    cli("export", "q", tmp_path / "q.csv")
    assert cli("import", tmp_path / "q.csv", "-q", "q").stdout == "0 imported, 1 already there\n"


@pytest.mark.parametrize(
    ("last", "problem"),
    [(["Total", "", 21, "New"], "looks like a total"), (["F-4", "d", "n/a", "New"], "is not a number")],
)
def test_a_row_that_a_dispatch_would_not_queue_is_not_imported(cli, store, tmp_path, last, problem):
    store.create_queue("q")
    rows = [["F-1", "a", 5, "New"], ["F-2", "b", 7, "New"], ["F-3", "c", 9, "New"], last]
    path = write_csv(tmp_path / "t.csv", [SHEET, *rows])
    assert problem in cli.error("import", path, "-q", "q")
    cli("import", path, "-q", "q", "--skip-rows", "5")
    assert [item.specific_content["monto"] for item in store.list_items("q")] == [5, 7, 9]


def test_a_merged_amount_is_not_imported_to_be_paid_for_each_row(cli, store, tmp_path):
    store.create_queue("q")
    book = Workbook()
    for cells in [SHEET, ["F-1", "a", 500, "Successful"], ["F-2", "a", None, "New"], ["F-3", "c", 9, "New"]]:
        book.active.append(cells)
    book.active.merge_cells("C2:C3")
    book.create_sheet("Paid").append(["numero"])
    book.save(path := tmp_path / "t.xlsx")
    assert cli.error("import", path, "-q", "q").count("is merged across several rows") == 1
    assert "has the sheets" in cli("import", path, "-q", "q", "--keep-rows", "3").stderr


@pytest.mark.parametrize(("key", "cells"), [("Reference", ["123.0", "124.0"]), ("lote", ["1.10", "1.1"])])
def test_a_sheets_references_are_those_that_a_dispatch_gives(cli, store, tmp_path, key, cells):
    path = write_csv(tmp_path / "t.csv", [[key, "monto", "Status"], *([cell, 5, "New"] for cell in cells)])
    references = []
    for command in ("dispatch", "import"):
        store.create_queue(command)
        cli(command, path, "-q", command, "--reference", key)
        references.append([item.reference for item in store.list_items(command)])
    assert references[0] == references[1]


@pytest.mark.parametrize(
    ("way", "problem"),
    [
        (["--reference", "{prov}-{Reference}"], "is in the queue as a-F-1; give --reference"),
        (["--no-reference"], "has the values of row 2 of d.csv"),
    ],
)
def test_a_row_that_was_dispatched_under_another_reference_is_not_imported(
    cli, store, tmp_path, way, problem
):
    store.create_queue("q")
    cli("dispatch", write_csv(tmp_path / "d.csv", [SHEET[:3], ["F-1", "a", 5]]), "-q", "q", *way)
    path = write_csv(tmp_path / "t.csv", [SHEET, ["F-1", "a", 5, "Successful"], ["F-2", "b", 7, "New"]])
    assert problem in cli.error("import", path, "-q", "q")
    assert cli("import", path, "-q", "q", "--skip-bad-rows").stdout == "1 imported, 0 already there\n"


@pytest.mark.parametrize(
    ("template", "fields", "twin"),
    [
        ("Invoice No.", {"InvoiceNo": "0049"}, "0049; give --reference InvoiceNo"),
        ("Invoice No.", {"Invoice No.": 49}, "0049"),
        ("{prov}-{Invoice No.}", {"Prov": "ACME", "invoice_no": "0049"}, "acme-0049"),
    ],
)
def test_an_imported_row_is_known_by_fields_that_are_spelled_otherwise(
    cli, store, tmp_path, template, fields, twin
):
    store.create_queue("q")
    path = write_csv(tmp_path / "d.csv", [["Invoice No.", "prov"], ["0049", "acme"]])
    cli("dispatch", path, "-q", "q", "--reference", template)
    done = write_csv(tmp_path / "t.csv", [HEADER, row("Successful", "job-1", 20, **fields)])
    assert f"is in the queue as {twin}" in cli.error("import", done, "-q", "q")


def test_a_file_without_a_header_is_told_to_get_one(cli, store, tmp_path):
    store.create_queue("q")
    path = write_csv(tmp_path / "t.csv", [["F-1", "a", 5, "New"], ["F-2", "b", 7, "New"]])
    assert "no header. Give it one" in cli.error("import", path, "-q", "q")


def test_an_earlier_failure_does_not_say_how_a_retry_ended(cli, store, tmp_path):
    store.create_queue("q")
    rows = [row("Retried", "F-1", 20), row("Failed", "F-1", 2, 1)]
    rows += [row("Failed", "F-2", 21, 1), row("Retried", "F-2", 20)]
    cli("import", write_csv(tmp_path / "t.csv", [HEADER, *rows]), "-q", "q")
    assert [item.status for item in store.list_items("q")] == ["abandoned", "failed"]


def test_a_new_row_does_not_run_what_another_row_may_have_done(cli, store, tmp_path):
    store.create_queue("q")
    rows = [row("New", "F-1", 0), row("Abandoned", "F-1", 20)]
    rows += [row("New", "F-2", 0, 1), row("Retried", "F-2", 20)]
    cli("import", write_csv(tmp_path / "t.csv", [HEADER, *rows]), "-q", "q")
    assert [item.status for item in store.list_items("q")] == ["abandoned", "new"]


def test_an_older_export_does_not_say_how_a_later_attempt_ended(cli, store, tmp_path):
    store.create_queue("q")
    older, newer = [row("Failed", "F-1", 20)], [row("Retried", "F-1", 20), row("InProgress", "F-1", 21, 1)]
    statuses = []
    for rows in (older, newer, older, [row("Failed", "F-1", 21, 1)]):
        cli("import", write_csv(tmp_path / "t.csv", [HEADER, *rows]), "-q", "q")
        statuses.append(store.find_item("q", "F-1").status)
    assert statuses == ["failed", "abandoned", "abandoned", "failed"]


def test_an_export_from_before_a_retry_does_not_say_how_its_copy_ended(cli, store, tmp_path):
    store.create_queue("q")
    for status in ("Retried", "Failed"):
        cli("import", write_csv(tmp_path / "t.csv", [HEADER, row(status, "F-1", 20)]), "-q", "q")
    assert store.find_item("q", "F-1").status == "abandoned"


def test_a_jsonl_export_is_refused_by_its_kind(cli, store, tmp_path):
    store.create_queue("q")
    store.add_queue_item("q", {"monto": 5}, reference="F-1")
    cli("export", "q", path := tmp_path / "q.jsonl")
    assert "is JSON" in cli.error("import", path, "-q", "q")


def status_by_the_rule(rows):
    """A copy is a row that is not itself retried, and did not end before the retried one."""
    words = {word for word, _ in rows}
    others = [day or 99 for word, day in rows if word != "Retried"]
    if "Successful" in words:
        return "successful"
    if words & {"Abandoned", "InProgress"} or any(
        word == "Retried" and day > max(others, default=0) for word, day in rows
    ):
        return "abandoned"
    return "new" if "New" in words else "failed" if "Failed" in words else "cancelled"


def test_every_mix_of_rows_gives_its_reference_the_documented_status(tmp_path):
    kinds = [*product(("Successful", "Failed", "Retried", "Abandoned"), (19, 20))]
    kinds += [("InProgress", 20), ("New", 0), ("Deleted", 0)]
    mixes = {f"F-{n}": mix for n, mix in enumerate(m for k in (1, 2, 3) for m in product(kinds, repeat=k))}
    rows = [row(word, reference, day) for reference, mix in mixes.items() for word, day in mix]
    items = read_transactions(write_csv(tmp_path / "t.csv", [HEADER, *rows])).items
    assert {mixes[entry.item.reference]: entry.status for entry in items} == {
        mix: status_by_the_rule(mix) for mix in mixes.values()
    }


def test_no_order_of_exports_hides_that_the_last_attempt_is_unknown(store):
    def at(day):
        return f"2020-01-{day}T09:00"

    exports = [
        {"status": "new"},
        {"status": "cancelled", "created_at": at(18)},
        {"status": "in_review", "started_at": at(19)},
        {"status": "in_progress", "started_at": at(20)},
        {"status": "failed", "started_at": at(20), "finished_at": at(21)},
        last := {"status": "in_progress", "started_at": at(22)},
    ]
    orders = [order for order in product(exports, repeat=3) if last in order]
    store.create_queue("q")
    for step in range(3):
        entries = [
            order[step] | {"specific_content": {}, "reference": f"F-{n}"} for n, order in enumerate(orders)
        ]
        store.import_items("q", entries)
    assert [
        [entry["status"] for entry in order]
        for n, order in enumerate(orders)
        if store.find_item("q", f"F-{n}").status != "abandoned"
    ] == []


def test_a_retry_here_does_not_answer_for_a_later_attempt_there(cli, store, tmp_path):
    store.create_queue("q")
    older = write_csv(tmp_path / "a.csv", [HEADER, row("Abandoned", "F-1", 20)])
    newer = write_csv(tmp_path / "b.csv", [HEADER, row("Retried", "F-1", 20), row("InProgress", "F-1", 21)])
    statuses = []
    for path in (older, older, newer, newer, older):
        cli("import", path, "-q", "q")
        statuses.append(store.find_item("q", "F-1").status)
        store.retry_items("q", reference="F-1")
    assert statuses == ["abandoned", "new", "abandoned", "new", "new"]


@pytest.mark.parametrize("way", ["performed", "settled"])
def test_an_import_does_not_undo_a_forced_retry_of_what_succeeded_here(store, way):
    store.create_queue("q")
    store.add_queue_item("q", {}, reference="F-1")
    if way == "performed":
        store.set_transaction_status(store.get_queue_item("q"), "successful")
    else:
        store.settle_items("q", reference="F-1")
    store.retry_items("q", reference="F-1", force=True)
    result = store.import_items("q", [{"specific_content": {}, "reference": "F-1", "status": "successful"}])
    assert (store.find_item("q", "F-1").status, len(result.clashes)) == ("new", 1)


def exports_of_two_attempts(cli, store, tmp_path):
    """An item's export while each attempt is under way and when it has ended. The second is abandoned."""
    store.create_queue("q")
    store.add_queue_item("q", {"monto": 5}, reference="F-1")
    paths = [tmp_path / f"{name}.csv" for name in ("begun", "failed", "begun again", "abandoned")]
    item = store.get_queue_item("q")
    cli("export", "q", paths[0])
    store.set_transaction_status(item, "failed", exception=OSError())
    cli("export", "q", paths[1])
    store.retry_items("q")
    item = store.get_queue_item("q")
    cli("export", "q", paths[2])
    store.abandon_item(item, "The robot was stopped")
    cli("export", "q", paths[3])
    return paths


def test_an_older_export_of_a_queue_does_not_say_how_its_later_attempt_ended(cli, store, tmp_path):
    begun, failed, *later = exports_of_two_attempts(cli, store, tmp_path)
    for number, (first, second) in enumerate(product((begun, failed, *later), later)):
        store.create_queue(name := f"other-{number}")
        for path in (first, second, failed):
            cli("import", path, "-q", name)
        assert store.find_item(name, "F-1").status == "abandoned", (first, second)


def test_a_retry_here_does_not_answer_for_a_later_attempt_in_another_queue(cli, store, tmp_path):
    begun, _, begun_again, abandoned = exports_of_two_attempts(cli, store, tmp_path)
    store.create_queue("other")
    statuses = []
    for path in (begun, begun, begun_again, abandoned, begun):
        cli("import", path, "-q", "other")
        statuses.append(store.find_item("other", "F-1").status)
        store.retry_items("other", reference="F-1")
    assert statuses == ["abandoned", "new", "abandoned", "new", "new"]


@pytest.mark.parametrize("name", ["copy.csv", "copy.xlsx"])
def test_a_copy_with_results_brings_no_unfinished_item_unasked(cli, store, tmp_path, name):
    store.create_queue("q")
    store.create_queue("other")
    source = write_csv(tmp_path / "d.csv", [["Reference", "monto"], ["F-1", 5], ["F-2", 6]])
    cli("dispatch", source, "-q", "q")
    store.set_transaction_status(store.get_queue_item("q"), "successful")
    store.save_checkpoint(item := store.get_queue_item("q"), "paid")
    store.postpone_transaction(item, "1h")
    cli("export", "q", path := tmp_path / name, "--source", source)
    assert cli.error("import", path, "-q", "other").count("may have a checkpoint") == 1
    cli("import", path, "-q", "other", "--keep-rows", "3")
    assert [item.specific_content for item in store.list_items("other")] == [{"monto": 5}, {"monto": 6}]


def test_an_export_without_its_column_of_checkpoints_brings_no_unfinished_item_unasked(cli, store, tmp_path):
    store.create_queue("q")
    header = ["reference", "status", "attempts", "error", "monto", "file", "sheet", "row", "id"]
    path = write_csv(tmp_path / "q.csv", [header, ["F-1", "failed", 1, "No mail", 5, "", "", "", "1-1"]])
    assert "may have a checkpoint" in cli.error("import", path, "-q", "q")


def test_a_value_that_a_workbook_cut_short_is_not_imported(cli, store, tmp_path):
    store.create_queue("q")
    store.create_queue("other")
    store.add_queue_item("q", {"lines": [{"monto": n} for n in range(3000)]}, reference="F-1")
    store.add_queue_item("q", {"nota": "Y así…"}, reference="F-2")
    cli("export", "q", path := tmp_path / "q.xlsx")
    assert cli.error("import", path, "-q", "other").count("was cut short") == 1


def test_a_sheets_own_reference_and_due_date_stay_in_its_content(cli, store, tmp_path):
    store.create_queue("q")
    rows = [["numero", "Reference", "Due date", "Status"], ["F-1", "PO-7", "2099-03-01", "new"]]
    cli("import", write_csv(tmp_path / "t.csv", rows), "-q", "q", "--reference", "numero")
    [item] = store.list_items("q")
    assert item.specific_content == {"numero": "F-1", "Reference": "PO-7", "Due date": "2099-03-01"}
    assert item.deadline is None


def test_an_export_of_the_first_release_comes_back_as_it_was(cli, store, tmp_path):
    store.create_queue("q")
    header = ["reference", "status", "attempts", "error", "lines", "Priority"]
    header += ["priority", "deadline", "added", "finished", "file", "sheet", "row", "id"]
    cells = ["'+34 600", "successful", 1, "", '[{"monto":5}]', "low", "high", *[""] * 6, "1-1"]
    cli("import", write_csv(tmp_path / "q.csv", [header, cells]), "-q", "q")
    [item] = store.list_items("q")
    assert (item.reference, item.priority) == ("+34 600", "high")
    assert item.specific_content == {"lines": [{"monto": 5}], "Priority": "low"}


def test_an_export_without_its_last_columns_still_shows_a_checkpoint(cli, store, tmp_path):
    store.create_queue("q")
    header = ["reference", "status", "attempts", "error", "monto", "added", "finished", "checkpoint"]
    path = write_csv(tmp_path / "q.csv", [header, ["F-1", "new", 1, "", 5, "", "", "paid"]])
    assert "has a checkpoint" in cli.error("import", path, "-q", "q")


def test_an_exported_decimal_is_not_read_as_thousands_for_a_text_beside_it(cli, store, tmp_path):
    store.create_queue("q")
    store.create_queue("other")
    store.add_queue_item("q", {"monto": 1.125}, reference="F-1")
    store.add_queue_item("q", {"monto": "12,50"}, reference="F-2")
    cli("export", "q", path := tmp_path / "q.csv")
    assert "read as thousands" in cli.error("import", path, "-q", "other", "--type", "monto=number")
    cli("import", path, "-q", "other", "--type", "monto=text")
    assert [item.specific_content["monto"] for item in store.list_items("other")] == ["1.125", "12,50"]


def test_an_older_export_is_known_as_such_when_its_clock_is_ahead(store):
    store.create_queue("q")
    first = {"status": "failed", "started_at": "2100-01-20T09:00", "finished_at": "2100-01-20T09:05"}
    second = {"status": "in_progress", "started_at": "2100-01-20T09:30"}
    statuses = []
    for fate in (second, first, second | {"status": "failed", "finished_at": "2100-01-20T09:35"}):
        store.import_items("q", [fate | {"specific_content": {}, "reference": "F-1"}])
        statuses.append(store.find_item("q", "F-1").status)
    assert statuses == ["abandoned", "abandoned", "failed"]


def test_a_field_named_reference_does_not_merge_items_that_have_none(cli, store, tmp_path):
    store.create_queue("q")
    store.create_queue("other")
    for _ in range(2):
        store.add_queue_item("q", {"Reference": "rent", "monto": 5})
    cli("export", "q", path := tmp_path / "q.csv")
    assert "has no reference" in cli.error("import", path, "-q", "other")
    cli("import", path, "-q", "other", "--reference", "id")
    assert store.count_items("other") == 2


@pytest.mark.parametrize("is_queued", [False, True])
def test_an_unfinished_row_is_not_imported_beside_its_twin_in_the_file(cli, store, tmp_path, is_queued):
    store.create_queue("q")
    if is_queued:
        store.add_queue_item("q", {"monto": 5}, reference="49")
    rows = [row("New", "49", 0), *(row("Successful", name, 20) for name in ("0049", "F-1", "f-1"))]
    path = write_csv(tmp_path / "t.csv", [HEADER, *rows])
    asked = "3" if is_queued else "2"
    assert f"--keep-rows {asked}" in cli.error("import", path, "-q", "q")
    cli("import", path, "-q", "q", "--keep-rows", asked)
    cli("import", path, "-q", "q")
    assert store.count_items("q") == 4


@pytest.mark.parametrize("name", ["Status", "status"])
def test_an_import_does_not_choose_between_two_columns_of_statuses(cli, store, tmp_path, name):
    store.create_queue("q")
    rows = [["Reference", "Status", "monto", name], ["F-1", "New", 5, "successful"], ["F-2", "New", 7, "new"]]
    assert "Rename" in cli.error("import", write_csv(tmp_path / "t.csv", rows), "-q", "q")


@pytest.mark.parametrize("column", ["lote", "Specific Data: lote"])
def test_a_code_that_makes_the_reference_is_not_read_as_a_number(cli, store, tmp_path, column):
    store.create_queue("q")
    rows = [["Status", "Reference", column], ["Successful", "a", "2026.10"], ["New", "b", "2026.20"]]
    cli("import", write_csv(tmp_path / "t.csv", rows), "-q", "q", "--reference", "lote")
    assert [(item.reference, item.specific_content["lote"]) for item in store.list_items("q")] == [
        ("2026.10", "2026.10"),
        ("2026.20", "2026.20"),
    ]


def test_an_exported_field_makes_the_reference_as_it_is_written(cli, store, tmp_path):
    store.create_queue("q")
    store.create_queue("other")
    store.add_queue_item("q", {"lote": "2026.10"})
    cli("export", "q", path := tmp_path / "q.csv")
    cli("import", path, "-q", "other", "--reference", "lote")
    assert [item.reference for item in store.list_items("other")] == ["2026.10"]


@pytest.mark.parametrize("reference", ["fecha", "{prov}-{fecha}"])
@pytest.mark.parametrize("there", ["2026-01-31T00:00:00Z", "01/31/2026 00:00:00"])
@pytest.mark.parametrize("in_columns", [False, True])
def test_a_day_that_orchestrator_gave_a_time_is_not_queued_again(
    cli, store, tmp_path, reference, there, in_columns
):
    store.create_queue("q")
    rows = [HEADER, row("Successful", "", 20, prov="a", fecha=there)]
    if in_columns:
        rows = [
            ["Status", "Reference", "Specific Data: prov", "Specific Data: fecha"],
            ["Successful", "", "a", there],
        ]
    words = ("-q", "q", "--reference", reference)
    cli("import", write_csv(tmp_path / "t.csv", rows), *words)
    path = write_csv(tmp_path / "d.csv", [["prov", "fecha"], ["a", "2026-01-31"], ["b", "2026-01-30"]])
    cli("dispatch", path, *words, "--skip-bad-rows")
    assert [item.specific_content["prov"] for item in store.list_items("q")] == ["a", "b"]


def test_a_workbooks_text_is_in_a_reference_as_a_dispatch_puts_it(cli, store, tmp_path):
    store.create_queue("q")
    book = Workbook()
    for cells in [["prov", "fecha", "Status"], ["a", "2026-01-31T00:00:00", "Successful"]]:
        book.active.append(cells)
    book.save(path := tmp_path / "t.xlsx")
    for command in ("import", "dispatch"):
        cli(command, path, "-q", "q", "--reference", "{prov}-{fecha}")
    assert store.count_items("q") == 1


def test_every_question_that_keeping_a_row_would_answer_is_asked_at_once(cli, store, tmp_path):
    store.create_queue("q")
    store.add_queue_item("q", {"monto": 5}, reference="0049")
    header = ["reference", "status", "attempts", "error", "iban", "added", "finished", "checkpoint"]
    path = write_csv(tmp_path / "q.csv", [header, ["49", "new", 1, "", "••••", "", "", "paid"]])
    refusal = cli.error("import", path, "-q", "q")
    assert all(
        words in refusal for words in ("was masked", "has a checkpoint", "already, as 0049", "1 bad row")
    )


def test_a_failed_total_is_not_imported_to_be_retried(cli, store, tmp_path):
    store.create_queue("q")
    rows = [["F-1", "a", 5], ["F-2", "b", 7], ["F-3", "c", 9], ["Total", "", 21]]
    path = write_csv(tmp_path / "t.csv", [SHEET, *([*cells, "Failed"] for cells in rows)])
    assert "looks like a total" in cli.error("import", path, "-q", "q")


def test_one_line_of_an_invoice_is_not_imported_as_the_whole(cli, store, tmp_path):
    store.create_queue("q")
    rows = [
        ["F-1", "a", 5, "New"],
        ["F-1", "a", 7, "New"],
        ["F-2", "b", 9, "Successful"],
        ["F-2", "b", 4, "New"],
    ]
    cli("import", write_csv(tmp_path / "t.csv", [SHEET, *rows]), "-q", "q", "--skip-bad-rows")
    assert [(item.reference, item.status) for item in store.list_items("q")] == [("F-2", "successful")]


def test_a_sheets_other_columns_join_its_specific_content(cli, store, tmp_path):
    store.create_queue("q")
    rows = [
        ["F-1", "new", '{"monto": 5}', "ES1"],
        ["F-2", "new", "", "ES2"],
        ["F-3", "new", '{"iban": "ES9"}', "ES3"],
    ]
    path = write_csv(tmp_path / "t.csv", [["reference", "status", "specific_content", "iban"], *rows])
    assert "another in the JSON" in cli("import", path, "-q", "q", "--skip-bad-rows").stderr
    assert [item.specific_content for item in store.list_items("q")] == [
        {"monto": 5, "iban": "ES1"},
        {"iban": "ES2"},
    ]


def test_a_column_added_to_orchestrators_export_is_not_left_out_unsaid(cli, store, tmp_path):
    store.create_queue("q")
    path = write_csv(tmp_path / "t.csv", [[*HEADER, "iban"], [*row("New", "F-1", 0), "ES1"]])
    assert "without these columns: iban." in cli("import", path, "-q", "q").stderr


def test_a_log_with_a_robot_and_its_times_is_a_sheet_of_ones_own(cli, store, tmp_path):
    store.create_queue("q")
    header = ["Reference", "Status", "Robot", "Started", "Ended", "ID", "Due date"]
    cli(
        "import",
        write_csv(tmp_path / "t.csv", [header, ["F-1", "New", "", "", "", 7, "2099-03-01"]]),
        "-q",
        "q",
    )
    assert store.find_item("q", "F-1").specific_content == {"ID": 7, "Due date": "2099-03-01"}


def test_an_import_does_not_choose_between_two_columns_for_one_field(cli, store, tmp_path):
    store.create_queue("q")
    rows = [["Reference", "Status", "Content: kind", "kind"], ["F-1", "New", "a", "b"]]
    assert "Rename one" in cli.error("import", write_csv(tmp_path / "t.csv", rows), "-q", "q")


def test_an_export_that_was_tidied_still_shows_a_checkpoint(cli, store, tmp_path):
    store.create_queue("q")
    rows = [["reference", "status", "monto", "checkpoint"], ["F-1", "failed", 5, "paid"]]
    assert "has a checkpoint" in cli.error("import", write_csv(tmp_path / "t.csv", rows), "-q", "q")


@pytest.mark.parametrize("reference", ["numero", "{prov} {Numero}"])
def test_a_dispatch_asks_about_a_row_that_was_imported_under_another_reference(
    cli, store, tmp_path, reference
):
    store.create_queue("q")
    rows = [row("Successful", f"job-{n}", 20, prov="acme", numero=f"F-{n}") for n in range(120)]
    cli("import", write_csv(tmp_path / "t.csv", [HEADER, *rows]), "-q", "q")
    path = write_csv(tmp_path / "d.csv", [["prov", "Numero"], ["acme", "F-119"], ["acme", "F-120"]])
    words = ("dispatch", path, "-q", "q", "--reference", reference)
    assert "d.csv!2: may be in the queue already, as job-119" in cli.error(*words)
    assert "1 added" in cli(*words, "--skip-rows", "2").stdout
    assert "1 added" in cli(*words, "--keep-rows", "2").stdout
    assert "0 added" in cli(*words).stdout


@pytest.mark.parametrize("reference", [("--reference", "Invoice No."), ("--no-reference",)])
def test_an_imported_field_is_known_without_its_columns_spaces(cli, store, tmp_path, reference):
    store.create_queue("q")
    rows = [row("Successful", "job-1", 20, InvoiceNo="F-1", vendor_name="acme")]
    cli("import", write_csv(tmp_path / "t.csv", [HEADER, *rows]), "-q", "q")
    rows = [["Invoice No.", "Vendor Name", "monto"], ["F-1", "acme", 5], ["F-2", "acme", 5]]
    words = ("dispatch", write_csv(tmp_path / "d.csv", rows), "-q", "q", *reference)
    assert "d.csv!2: may be in the queue already, as job-1" in cli.error(*words)
    assert "1 added" in cli(*words, "--skip-rows", "2").stdout


@pytest.mark.parametrize(("there", "here"), [(49, "0049"), ("f-7", "F-7")])
def test_an_imported_field_is_known_without_its_zeros_and_case(cli, store, tmp_path, there, here):
    store.create_queue("q")
    rows = [row("Successful", "job-1", 20, numero=there)]
    cli("import", write_csv(tmp_path / "t.csv", [HEADER, *rows]), "-q", "q")
    path = write_csv(tmp_path / "d.csv", [["numero", "monto"], [here, 5]])
    assert "already, as job-1" in cli.error("dispatch", path, "-q", "q", "--reference", "numero")


def test_an_imported_reference_is_known_within_a_longer_one(cli, store, tmp_path):
    store.create_queue("q")
    rows = [["Reference", "prov", "Status"], ["F-1", "acme", "successful"]]
    cli("import", write_csv(tmp_path / "t.csv", rows), "-q", "q")
    path = write_csv(tmp_path / "d.csv", [["Reference", "prov"], ["F-1", "acme"], ["F-1", "beta"]])
    words = ("dispatch", path, "-q", "q", "--reference", "{prov}-{Reference}")
    assert "d.csv!2: may be in the queue already, as F-1" in cli.error(*words)
    assert "1 added" in cli(*words, "--skip-rows", "2").stdout


def test_an_imported_day_with_a_time_is_known_within_a_reference(cli, store, tmp_path):
    store.create_queue("q")
    rows = [row("Successful", "job-1", 20, prov="acme", fecha="01/31/2020 00:00:00")]
    cli("import", write_csv(tmp_path / "t.csv", [HEADER, *rows]), "-q", "q")
    path = write_csv(tmp_path / "d.csv", [["prov", "fecha"], ["acme", "31/01/2020"]])
    assert "already, as job-1" in cli.error("dispatch", path, "-q", "q", "--reference", "{prov}-{fecha}")


def test_a_new_period_is_not_taken_for_what_was_imported(cli, store, tmp_path):
    store.create_queue("q")
    rows = [row("Successful", "acme-2026-01", 20, prov="acme")]
    cli("import", write_csv(tmp_path / "t.csv", [HEADER, *rows]), "-q", "q")
    path = write_csv(tmp_path / "d.csv", [["prov", "monto"], ["acme", 5]])
    assert "1 added" in cli("dispatch", path, "-q", "q", "--reference", "{prov}-2026-02").stdout


@pytest.mark.parametrize("name", ["q.csv", "q.xlsx"])
def test_a_purged_item_comes_back_purged_and_is_not_retried_without_its_content(cli, store, tmp_path, name):
    store.create_queue("q")
    store.create_queue("other")
    source = write_csv(tmp_path / "d.csv", [["Reference", "monto"], *([f"F-{n}", n] for n in range(4))])
    cli("dispatch", source, "-q", "q")
    store.set_transaction_status(store.get_queue_item("q"), "successful")
    store.set_transaction_status(store.get_queue_item("q"), "failed", exception=OSError())
    store.cancel_items("q", status="new")
    cli("purge", "q", "F-0", "F-1", "F-2", "--yes")
    cli("export", "q", path := tmp_path / name)
    cli("import", path, "-q", "other")
    store.retry_items("other", status=["failed", "cancelled"])
    assert [(item.status, item.purged) for item in store.list_items("other")] == [
        *(("successful", True), ("failed", True), ("cancelled", True), ("new", False))
    ]
    assert cli("dispatch", source, "-q", "other").stdout.startswith("0 added, 4 already there\n")


def test_a_sheets_columns_have_the_types_that_the_queue_remembers(cli, store, tmp_path):
    store.create_queue("q")
    header = ["numero", "banco", "tarifa", "monto"]
    first = write_csv(tmp_path / "d.csv", [header, ["F-1", "0049", "1.10", "10.25"]])
    types = "--type", "tarifa=text", "--type", "monto=decimal"
    cli("dispatch", first, "-q", "q", "--reference", "numero", *types)
    for number, given, bank in (("F-2", (), "1049"), ("F-3", ("--type", "Banco=number"), 1049)):
        log = write_csv(tmp_path / "t.csv", [[*header, "status"], [number, "1049", "1.20", "7.25", "new"]])
        cli("import", log, "-q", "q", "--reference", "numero", *given)
        content = store.find_items("q", [number])[number].specific_content
        assert content == {"numero": number, "banco": bank, "tarifa": "1.20", "monto": "7.25"}


def test_a_code_is_not_imported_as_the_number_that_the_queue_remembers(cli, store, tmp_path):
    store.create_queue("q")
    cli("dispatch", write_csv(tmp_path / "d.csv", [["reference", "banco"], ["F-1", "2100"]]), "-q", "q")
    log = write_csv(tmp_path / "t.csv", [["reference", "banco", "status"], ["F-2", "0049", "new"]])
    assert "--type banco=text" in cli.error("import", log, "-q", "q")
    write_csv(log, [["reference", "banco", "status"], ["F-2", "n/a", "successful"]])
    assert "--type banco=any" in cli.error("import", log, "-q", "q")


def test_orchestrators_columns_are_text_where_the_queue_remembers_that(cli, store, tmp_path):
    store.create_queue("q")
    first = write_csv(tmp_path / "d.csv", [["reference", "banco", "monto"], ["F-1", "0049", "5"]])
    cli("dispatch", first, "-q", "q")
    header = ["Status", "Reference", "Specific Data: banco", "Specific Data: monto"]
    cli("import", write_csv(tmp_path / "t.csv", [header, ["Failed", "F-2", "1049", "n/a"]]), "-q", "q")
    assert store.list_items("q")[1].specific_content == {"banco": "1049", "monto": "n/a"}


@pytest.mark.parametrize("day", ["2020-01-20T00:00:00Z", "01/20/2020 00:00:00"])
def test_a_row_without_a_reference_is_not_queued_beside_its_transaction(cli, store, tmp_path, day):
    done = write_csv(tmp_path / "t.csv", [HEADER, row("Successful", "A_0120", 20, prov="A", fecha=day)])
    rows = [["Prov", "fecha", "monto"], ["A", "2020-01-20", "5"], ["A", "2020-01-21", "5"]]
    dispatch = "dispatch", write_csv(tmp_path / "d.csv", rows), "--no-reference", "-q"
    for name in ("before", "after"):
        store.create_queue(name)
    cli("import", done, "-q", "before")
    assert "d.csv!2: may be in the queue already, as A_0120" in cli.error(*dispatch, "before")
    assert cli(*dispatch, "before", "--skip-rows", "2").stdout.startswith("1 added")
    cli(*dispatch, "after")
    assert "has the values of row 2 of d.csv" in cli.error("import", done, "-q", "after")


def test_a_waiting_row_is_left_to_the_dispatch_that_would_defer_it(cli, store, tmp_path):
    store.create_queue("q")
    first = write_csv(tmp_path / "d.csv", [["reference", "pago"], ["F-1", "2099-03-01"]])
    cli("dispatch", first, "-q", "q", "--defer-until", "pago")
    statuses = {"F-1": "New", "F-2": "New", "F-3": "Successful", "F-4": "Failed"}
    rows = [[reference, "2099-03-01", status] for reference, status in statuses.items()]
    log = write_csv(tmp_path / "t.csv", [["reference", "pago", "status"], *rows])
    assert "F-2: is waiting, and an import does not apply a not-before" in cli.error("import", log, "-q", "q")
    cli("import", log, "-q", "q", "--skip-bad-rows")
    assert [item.reference for item in store.list_items("q")] == ["F-1", "F-3", "F-4"]


def test_an_imported_amount_is_known_within_a_reference_however_it_is_spelled(cli, store, tmp_path):
    store.create_queue("q")
    done = write_csv(tmp_path / "t.csv", [HEADER, row("Successful", "job-1", 20, prov="acme", importe=22.5)])
    cli("import", done, "-q", "q")
    path = write_csv(tmp_path / "d.csv", [["prov", "importe"], ["acme", "22,50"]], ";")
    assert "already, as job-1" in cli.error("dispatch", path, "-q", "q", "--reference", "{prov}-{importe}")


@pytest.mark.parametrize("status", ["Failed", "Abandoned", "Retried"])
def test_a_row_that_did_not_succeed_is_not_merged_into_another_invoice(cli, store, tmp_path, status):
    store.create_queue("q")
    rows = [row("Successful", "F-1", 20), row(status, "F-1", 21, monto=999)]
    words = ("import", write_csv(tmp_path / "t.csv", [HEADER, *rows]), "-q", "q")
    assert "would be lost" in cli.error(*words)
    for answer in (["--skip-bad-rows"], ["--skip-rows", "3"]):
        cli(*words, *answer)
        [item] = store.list_items("q")
        assert (item.status, item.specific_content) == ("successful", {"monto": 5})


def test_a_question_about_a_failed_row_does_not_keep_out_the_successful_one(cli, store, tmp_path):
    store.create_queue("q")
    rows = [["F-1", "successful", 10, ""], ["F-1", "failed", 999, "paid"]]
    path = write_csv(tmp_path / "t.csv", [["reference", "status", "monto", "checkpoint"], *rows])
    cli("import", path, "-q", "q", "--skip-bad-rows")
    assert store.find_item("q", "F-1").status == "successful"


@pytest.fixture
def log_of(cli, store, tmp_path):
    """A log of one row, for a queue whose handler gets the column monto as importe."""
    store.create_queue("q")
    first = write_csv(tmp_path / "d.csv", [["reference", "monto"], ["F-1", 5]])
    cli("dispatch", first, "-q", "q", "--field", "importe=monto")
    return lambda status: write_csv(
        tmp_path / "t.csv", [["reference", "monto", "status"], ["F-2", 7, status]]
    )


def test_a_failed_row_is_left_to_the_dispatch_that_would_name_its_fields(cli, store, log_of):
    words = ("import", log_of("failed"), "-q", "q")
    assert "F-2: has failed, and an import does not apply chosen fields" in cli.error(*words)
    assert cli(*words, "--skip-bad-rows").stdout.startswith("0 imported")
    cli(*words, "--keep-rows", "2")
    assert store.find_item("q", "F-2").specific_content == {"monto": 7}


@pytest.mark.parametrize("status", ["abandoned", "in_progress", "cancelled", "in_review"])
def test_a_row_that_a_dispatch_must_not_queue_arrives_with_its_values_set_aside(
    cli, store, tmp_path, log_of, status
):
    assert "need an edit" in cli("import", log_of(status), "-q", "q").stderr
    assert store.find_item("q", "F-2").specific_content == {"imported row": {"monto": 7}}
    later = write_csv(tmp_path / "d.csv", [["reference", "monto"], ["F-2", 7]])
    assert cli("dispatch", later, "-q", "q").stdout.startswith("0 added")


def test_a_failed_row_that_is_read_in_python_has_its_values_set_aside(store, log_of):
    store.import_items("q", read_transactions(log_of("failed"), remembered=store.list_remembered("q")).items)
    assert store.find_item("q", "F-2").specific_content == {"imported row": {"monto": 7}}


@pytest.mark.parametrize("name", ["q.csv", "q.xlsx"])
def test_an_export_gives_its_values_back_as_they_were(cli, store, tmp_path, name):
    store.create_queue("q")
    store.create_queue("other")
    values = ["100 EUR", "123", 123, "31/01/2026", "2026-01-31", 1.125, "12,50", "10.50", -5.5, "-5", 1e-07]
    values += [True, "True", "0049", 'a "True",\n5', None]
    contents = [{"mixed": value, "code": "123", "day": "03/04/2026", "monto": 1.125} for value in values]
    for number, content in enumerate(contents):
        store.add_queue_item("q", content, reference=f"F-{number}")
    cli("export", "q", path := tmp_path / name)
    cli("import", path, "-q", "other")
    assert repr([item.specific_content for item in store.list_items("other")]) == repr(contents)


def resaved_export(cli, tmp_path, quoting=csv.QUOTE_MINIMAL):
    cli("export", "q", path := tmp_path / "q.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=quoting).writerows(rows)
    return path


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("value", ["31/01/2026", "12,5", "100 EUR", "1.125", "TRUE"])
def test_an_export_that_lost_its_quotes_asks_about_a_value_in_another_form(
    cli, store, tmp_path, quoting, value
):
    store.create_queue("q")
    store.create_queue("other")
    content = {"dato": value, "monto": 10.5, "fecha": "2026-01-31"}
    for reference in ("F-1", "F-2", "F-3"):
        store.add_queue_item("q", content, reference=reference)
    store.set_transaction_status(store.get_queue_item("q"), "successful")
    store.abandon_item(store.get_queue_item("q"), "The robot was stopped")
    words = ("import", resaved_export(cli, tmp_path, quoting), "-q", "other")
    assert cli.error(*words).count("--type dato=text") == 1
    cli(*words, "--skip-bad-rows")
    cli(*words, "--type", "dato=text")
    contents = [item.specific_content for item in store.list_items("other")]
    assert contents == [content, {"imported row": content}, content]


def test_an_export_that_lost_its_quotes_has_text_where_the_queue_remembers_that(cli, store, tmp_path):
    store.create_queue("q")
    store.create_queue("other")
    store.remember_options("other", ["banco", "monto"], {"types": {"banco": "text"}})
    store.add_queue_item("q", {"banco": "123", "monto": 123}, reference="F-1")
    cli("import", resaved_export(cli, tmp_path), "-q", "other")
    assert store.find_item("other", "F-1").specific_content == {"banco": "123", "monto": 123}


@pytest.mark.parametrize(
    "way", [("--reference", "{prov}-{fecha}"), ("--reference", "fecha"), ("--no-reference",)]
)
@pytest.mark.parametrize(
    ("there", "here"),
    [
        ("31/01/2026", "2026-01-31"),
        ("31/01/2026", "31/01/2026"),
        ("2026-01-31", "31/01/2026"),
        ("01/31/2026", "31/01/2026"),
        ("03/04/2026", "2026-03-04"),
        ("03/04/2026", "2026-04-03"),
    ],
)
def test_an_imported_date_is_known_however_it_is_written(cli, store, tmp_path, way, there, here):
    store.create_queue("q")
    done = write_csv(tmp_path / "t.csv", [HEADER, row("Successful", "job-1", 20, prov="acme", fecha=there)])
    cli("import", done, "-q", "q")
    path = write_csv(tmp_path / "d.csv", [["prov", "fecha"], ["acme", here], ["acme", "2026-05-20"]])
    words = ("dispatch", path, "-q", "q", *way)
    assert "d.csv!2: may be in the queue already, as job-1" in cli.error(*words)
    assert "1 added" in cli(*words, "--skip-rows", "2").stdout


@pytest.mark.parametrize("blank", [{}, {"numero": None}])
def test_an_imported_item_without_the_references_field_is_known_by_its_values(cli, store, tmp_path, blank):
    store.create_queue("q")
    done = write_csv(tmp_path / "t.csv", [HEADER, row("Successful", "job-1", 20, prov="acme", **blank)])
    cli("import", done, "-q", "q")
    path = write_csv(
        tmp_path / "d.csv", [["numero", "prov", "monto"], ["F-1", "acme", 5], ["F-2", "acme", 6]]
    )
    words = ("dispatch", path, "-q", "q", "--reference", "numero")
    assert "d.csv!2: may be in the queue already, as job-1" in cli.error(*words)
    assert "1 added" in cli(*words, "--skip-rows", "2").stdout


@pytest.mark.parametrize(
    ("way", "asked"), [(("--reference", "numero"), "as job-1"), (("--no-reference",), "--reference job")]
)
def test_an_import_is_known_wherever_it_lies_in_the_queue(cli, store, tmp_path, way, asked):
    store.create_queue("q")
    paid = {"status": "successful"}
    for name, numero in (("F-0", "F-0"), ("job-1", "F-1"), ("F-2", "F-2")):
        rows = [["reference", "nota"], *([f"{name}/{n}", "x"] for n in range(120))]
        cli("dispatch", write_csv(tmp_path / "e.csv", rows), "-q", "q")
        store.import_items("q", [paid | {"specific_content": {"numero": numero}, "reference": name}])
    cli("forget", "q")
    path = write_csv(tmp_path / "d.csv", [["numero", "job", "monto"], ["F-1", "job-1", 5]])
    assert asked in cli.error("dispatch", path, "-q", "q", *way)
