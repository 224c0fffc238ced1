"""What a copy of the source says beside each row."""

import pytest
from openpyxl import load_workbook
from pydantic import BaseModel

from prefect_queue.spreadsheets import BadRows, ReadOptions, SpreadsheetError, dispatch
from tests.support.exports import BY_NUMBER, TABLE, csv_rows, rows_of, work
from tests.support.sheets import HEADER, INVOICES, values, write_csv

BY_CONTENT = ReadOptions(reference=False)


def told(export, source, **options):
    return [(row["status"], row["error"]) for row in csv_rows(export("out.csv", source=source, **options))]


def statuses(export, source, **options):
    return [status for status, _ in told(export, source, **options)]


@pytest.mark.parametrize("options", [BY_NUMBER, BY_CONTENT, ReadOptions(again=True, fields=["monto:number"])])
def test_other_formats_give_a_plain_workbook(store, export, csv_file, options):
    work(store, csv_file(TABLE), options)
    rows = rows_of(export(source=csv_file([HEADER, *INVOICES[::-1]])), "Results")
    assert [row[:4] for row in rows[1:]] == [
        [*INVOICES[2], "new"],
        [*INVOICES[1], "failed"],
        [*INVOICES[0], "successful"],
    ]


@pytest.mark.parametrize("options", [BY_NUMBER, BY_CONTENT])
@pytest.mark.parametrize("name", ["out.xlsx", "out.csv"])
def test_dispatching_the_copy_with_results_adds_and_changes_nothing(store, export, sheet, options, name):
    texts = ["+34 Sol", "'=1+1", "''@a", "'-5", "'s-Gravenhage", "\uff1d1", "- x"]
    rows = [[f"G-{number}", text, -5] for number, text in enumerate(texts)]
    source = work(store, sheet([["numero", "@proveedor", "monto"], *INVOICES, *rows]), options)
    assert str(dispatch(store, export(name, source=source), "q", options)) == "0 added, 10 already there"


def test_no_status_is_given_to_rows_that_differ_under_one_reference(store, export, csv_file):
    work(store, csv_file(TABLE))
    rows = csv_rows(export("out.csv", source=csv_file([*TABLE, ["F-1", "Otro", "-5.00"], INVOICES[1]])))
    assert [row["status"] for row in rows] == ["unclear", "failed", "new", "unclear", "failed"]
    assert rows[3]["error"].endswith("queued once, and is successful.")
    assert rows[3]["monto"] == "-5.00"


@pytest.mark.parametrize("second", ["Febrero", "*"])
def test_every_sheet_that_was_dispatched_gets_its_results(store, export, xlsx, second):
    def add_february(sheet):
        february = sheet.parent.create_sheet("Febrero")
        for row in (HEADER, ["F-9", "Sol", 9]):
            february.append(row)

    source = work(store, xlsx(TABLE, add_february), ReadOptions(reference="numero", sheet="Facturas"))
    dispatch(store, source, "q", ReadOptions(reference="numero", sheet=second))
    path = export(source=source)
    assert [row[3] for row in rows_of(path, "Facturas")] == ["status", "successful", "failed", "new"]
    assert [row[3] for row in rows_of(path, "Febrero")] == ["status", "new"]


def test_rows_outside_a_selection_are_not_called_unqueued(store, export, csv_file):
    source = work(store, csv_file(TABLE))
    assert [row["status"] for row in csv_rows(export("out.csv", source=source, status="failed"))] == [
        "",
        "failed",
        "",
    ]


@pytest.mark.parametrize("amount", [9999.99, "pendiente", None, "#N/A"])
@pytest.mark.parametrize("fields", [[], ["monto:number"]])
def test_a_row_that_changed_since_is_marked(store, export, sheet, amount, fields):
    work(store, sheet(TABLE), ReadOptions(reference="numero", fields=fields))
    assert told(export, sheet([HEADER, [*INVOICES[0][:2], amount], *INVOICES[1:]])) == [
        ("differs (successful)", "The item has monto 100.5."),
        ("failed", "Sin pedido"),
        ("new", ""),
    ]


@pytest.mark.parametrize(
    ("content", "held"),
    [
        ({"numero": "F-2", "proveedor": "ACME", "monto": 20}, "monto 20"),
        ({"numero": "F-2", "proveedor": "ACME"}, "monto blank"),
        ({"numero": "F-2", "proveedor": "ACME", "monto": 200, "iban": "ES1"}, 'iban "ES1"'),
    ],
)
def test_the_row_of_an_edited_item_is_marked(store, export, csv_file, content, held):
    source = work(store, csv_file(TABLE))
    store.edit_item(store.find_item("q", "F-2"), content)
    assert told(export, source) == [
        ("successful", ""),
        ("differs (failed)", f"The item has {held}. Sin pedido"),
        ("new", ""),
    ]


def test_a_purged_item_vouches_for_no_row(store, export, csv_file):
    source = work(store, csv_file(TABLE))
    store.purge_items("q", 0)
    assert told(export, source)[0] == (
        "unchecked (successful)",
        "Not compared with its item: that was purged.",
    )


def test_a_code_differs_from_the_number_without_its_zeros(store, export, csv_file):
    store.add_queue_item("q", {"cuenta": 49}, reference="F-1")
    source = csv_file([["numero", "cuenta"], ["F-1", "0049"]])
    assert statuses(export, source, options=BY_NUMBER) == ["differs (new)"]


def test_rows_that_can_no_longer_be_read_are_not_vouched_for(store, export, csv_file):
    work(store, csv_file(TABLE), ReadOptions(reference="numero", fields=["monto:number"]))
    status, why = told(export, csv_file([row[:2] for row in TABLE]))[0]
    assert (status, "no column 'monto'" in why) == ("unchecked (successful)", True)


def test_a_column_of_notes_is_no_difference_and_a_renamed_column_hides_none(store, export, csv_file):
    work(store, csv_file(TABLE))
    rows = [["numero", "PROVEEDOR", "importe", "nota"], ["F-1", "Ñandú S.A.", 1, "x"], [*INVOICES[1], "x"]]
    assert statuses(export, csv_file(rows)) == ["differs (successful)", "failed"]


def test_a_value_that_moved_to_another_renamed_column_is_a_difference(store, export, csv_file):
    work(store, csv_file([["numero", "debe", "haber"], ["F-1", 5, None], ["F-2", None, 7], ["F-3", None, 1]]))
    rows = [["numero", "debit", "credit", "nota"], ["F-1", None, 5], ["F-2", 2, 7], ["F-3", None, 1, "x"]]
    source = csv_file([[*row, None][:4] for row in rows])
    assert statuses(export, source) == ["differs (successful)", "differs (failed)", "new"]


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ({"date_order": "mdy"}, {"date_order": "dmy"}),
        ({"fields": ["monto=neto"]}, {"fields": ["monto=total"]}),
    ],
)
def test_a_file_is_read_with_the_options_that_corrected_it(store, export, csv_file, wrong, right):
    rows = [[f"F-{day}", f"0{day}/09/2026", day, 2 * day] for day in (1, 2, 3)]
    source = csv_file([["numero", "fecha", "neto", "total"], *rows])
    work(store, source, ReadOptions(reference="numero", **wrong))
    dispatch(store, source, "q", ReadOptions(**right), update_waiting=True)
    copy = source.with_name("copy.csv")
    copy.write_bytes(source.read_bytes())
    for file in (source, copy):
        assert statuses(export, file) == ["differs (successful)", "differs (failed)", "new"]


def test_notes_that_later_dispatches_read_are_no_difference_to_earlier_items(store, export, csv_file):
    work(store, csv_file(TABLE))
    source = csv_file([[*HEADER, "nota"], *([*row, "vista"] for row in INVOICES)])
    for _ in range(2):  # The second has the column's type from the first.
        dispatch(store, source, "q")
    assert statuses(export, source) == ["successful", "failed", "new"]


def test_rows_are_compared_as_the_transform_leaves_them(store, export, csv_file):
    def in_cents(row):
        return {
            **row,
            "monto": row["monto"] * 100 if row["numero"] == "F-1" else row["monto"],
            "moneda": "EUR",
        }

    dispatch(store, source := csv_file(TABLE), "q", BY_NUMBER, transform=in_cents)
    assert statuses(export, source, transform=in_cents) == ["new"] * 3
    assert statuses(export, source) == ["differs (new)", "new", "new"]


def test_items_that_came_from_no_file_are_matched_by_a_named_column(store, export, csv_file):
    store.add_queue_item("q", {"monto": "100.50", "origen": "api"}, reference="F-1")
    store.add_queue_item("q", {"monto": 2}, reference="F-2")
    with pytest.raises(SpreadsheetError, match="No file was dispatched") as refusal:
        export(source=csv_file(TABLE))
    assert refusal.value.option == "reference"
    assert statuses(export, csv_file(TABLE), options=BY_NUMBER) == ["new", "differs (new)", "not queued"]


@pytest.mark.parametrize("most", [0, 500])
def test_a_second_batch_shows_the_rows_that_it_knew_already(store, export, csv_file, monkeypatch, most):
    monkeypatch.setattr("prefect_queue.spreadsheets.export._MOST_LOOKED_UP", most)
    work(store, csv_file(TABLE))
    dispatch(store, csv_file([*TABLE, ["F-4", "Sol", 4]]), "q", BY_NUMBER)
    source = csv_file([*TABLE, ["F-4", "Sol", 4], ["F-5", "Sol", 5]])
    assert statuses(export, source, batch=2) == ["successful", "failed", "new", "new", "not queued"]
    assert statuses(export, source, batch=2, status="failed") == ["", "failed", "", "", ""]


def test_the_batch_chooses_among_runs_of_the_same_rows(store, export, csv_file):
    again = ReadOptions(again=True)
    dispatch(store, work(store, csv_file(TABLE), again), "q", again)
    assert statuses(export, csv_file(TABLE), batch=1) == ["successful", "failed", "new"]
    assert statuses(export, csv_file(TABLE)) == ["new"] * 3


@pytest.mark.parametrize("most", [0, 500])
@pytest.mark.parametrize("names", ["aaaaa", "abbcc", "abcde"])
def test_a_batch_that_added_a_late_row_shows_its_own_periods_results(
    store, export, tmp_path, monkeypatch, most, names
):
    def send(name, rows, **options):
        dispatch(store, write_csv(tmp_path / f"{name}.csv", rows), "q", ReadOptions(**options))

    monkeypatch.setattr("prefect_queue.spreadsheets.export._MOST_LOOKED_UP", most)
    february = [*TABLE, ["F-4", "Sol", 4]]
    longer = [*february, ["F-5", "Sol", 5]]
    send(names[0], TABLE, reference=False)
    store.cancel_items("q")
    send(names[1], february, again=True)
    send(names[2], longer)
    send(names[3], longer, again=True)
    store.cancel_items("q", batch=4)
    assert statuses(export, write_csv(tmp_path / f"{names[4]}.csv", longer), batch=3) == ["new"] * 5


@pytest.mark.parametrize("name", ["month.csv", "renamed.csv"])
@pytest.mark.parametrize("selection", [{}, {"batch": 1}])
def test_a_file_is_read_with_the_options_of_its_own_batch(store, export, tmp_path, name, selection):
    january = [HEADER, ["F-1", "Sol", "1.234"], ["F-2", "Mar", "2.000"]]
    month = tmp_path / "month.csv"
    work(store, write_csv(month, january), ReadOptions(reference="numero", decimal=","))
    later = ReadOptions(reference="numero", decimal=".")
    dispatch(store, write_csv(month, [HEADER, ["F-3", "Sol", "1.234"]]), "q", later)
    assert statuses(export, write_csv(tmp_path / name, january), **selection) == ["successful", "failed"]


@pytest.mark.parametrize("name", ["again.csv", "again.xlsx"])
def test_the_results_in_a_plain_copy_are_replaced(store, export, csv_file, name):
    first = export("first.csv", source=work(store, csv_file(TABLE)))
    store.set_transaction_status(store.get_queue_item("q"), "successful")
    path = export(name, source=first)
    assert values(path, fields=["status"]) == [["successful"], ["failed"], ["successful"]]
    assert str(dispatch(store, path, "q", BY_NUMBER)) == "0 added, 3 already there"


@pytest.mark.parametrize("options", [BY_NUMBER, BY_CONTENT])
def test_a_copy_without_durations_adds_nothing_either(store, export, sheet, options):
    work(store, sheet(TABLE), options)
    rows = [[*HEADER, "status", "attempts", "error", "output"], *([*row, "new", 0] for row in INVOICES)]
    assert str(dispatch(store, sheet(rows), "q", options)) == "0 added, 3 already there"


def test_a_source_that_is_saved_during_the_export_stops_it(store, export, csv_file):
    source = work(store, csv_file(TABLE))

    def save_meanwhile(row):
        csv_file(TABLE[:2])
        return row

    with pytest.raises(SpreadsheetError, match="was changed during the export"):
        export(source=source, transform=save_meanwhile)


def test_a_batch_that_does_not_exist_is_refused(store, export, csv_file):
    with pytest.raises(SpreadsheetError, match="has no batch 2"):
        export(source=work(store, csv_file(TABLE)), batch=2)


def test_a_sheet_that_was_renamed_still_gets_its_results(store, export, xlsx):
    work(store, xlsx(TABLE))
    source = xlsx(TABLE, lambda sheet: setattr(sheet, "title", "Enero"))
    assert statuses(export, source) == ["successful", "failed", "new"]


def test_a_formula_without_a_result_is_still_a_bad_row_in_a_plain_copy(store, export, xlsx):
    source = xlsx([*TABLE, ["F-4", "Sol", "=2+3"]])
    work(store, source, ReadOptions(reference="numero", skip_bad_rows=True))
    with pytest.raises(BadRows, match="F-4"):
        dispatch(store, export("out.csv", source=source), "q", BY_NUMBER)


def test_an_item_with_lines_has_its_result_beside_each_of_its_rows(store, export, sheet):
    rows = [
        HEADER,
        ["F-1", "Sol", 1],
        [None, None, 2],
        ["F-2", "Mar", 3],
        ["F-1", "Sol", 4],
        ["F-3", "Río", 5],
    ]
    options = ReadOptions(reference="numero", lines=["monto"])
    path = export(source=work(store, sheet(rows), options))
    assert [row[3] for row in load_workbook(path).worksheets[0].values] == [
        *("status", "successful", "successful", "failed", "successful", "new")
    ]
    assert str(dispatch(store, path, "q", options)) == "0 added, 3 already there"
    rows[2][2] = 20
    changed = ("differs (successful)", "The item has monto 2 on line 2.")
    longer = ("differs (new)", "The item has 1 line.")
    assert told(export, sheet([*rows, ["F-3", "Río", 6]])) == [
        *(changed, changed, ("failed", "Sin pedido"), changed, longer, longer)
    ]


@pytest.mark.parametrize("name", ["out.xlsx", "out.csv"])
def test_a_file_read_from_every_sheet_has_results_on_each(store, export, xlsx, name):
    def add_february(sheet):
        february = sheet.parent.create_sheet("Febrero")
        for row in (["Febrero"], [*HEADER, "nota"], ["F-8", "Sol", 8, "a"], ["F-9", "Mar", 9, "b"]):
            february.append(row)

    options = ReadOptions(reference="numero", sheet="*")
    dispatch(store, source := xlsx(TABLE, add_february), "q", options)
    store.process_queue("q", lambda item: {item.source_sheet: 1}, max_items=4)
    path = export(name, source=source)
    assert values(path, sheet="*", fields=["status"]) == [["successful"]] * 4 + [["new"]]
    again = dispatch(store, path, "q", options)
    assert (again.added, again.existing, again.changed) == (0, 5, 0)


def test_rows_are_compared_with_items_that_a_model_shaped(store, export, csv_file):
    class Invoice(BaseModel):
        numero: str
        net_amount: float
        discount: float = 0

    rows = [["numero", "Net amount", "Discount"], ["F-1", 10, None], ["F-2", 20, 2], ["F-3", 30, None]]
    source = work(store, csv_file(rows), ReadOptions(reference="numero", model=Invoice))
    assert statuses(export, source) == ["successful", "failed", "new"]
    rows[1][2], rows[2][1] = 5, 21
    assert statuses(export, csv_file(rows)) == ["differs (successful)", "differs (failed)", "new"]


@pytest.mark.parametrize(
    ("header", "lines", "name"),
    [
        ([["Invoice", "Supplier", "Net", "Tax"], [None, None, "EUR", "EUR"]], 2, "out.xlsx"),
        ([[None, None, "Net", "Tax"], ["Invoice", "Supplier", "EUR", "EUR"]], None, "out.xlsx"),
        ([[None, None, "Net", "Tax"], ["Invoice", "Supplier", "EUR", "EUR"]], None, "out.csv"),
    ],
)
def test_the_copy_of_a_table_with_two_lines_of_header_adds_nothing(store, export, xlsx, header, lines, name):
    options = ReadOptions(reference=False, header_rows=lines)
    source = work(store, xlsx([*header, *([f"F-{n}", "Sol", 10.5 * n, n] for n in (1, 2, 3))]), options)
    again = dispatch(store, export(name, source=source), "q", options)
    assert (again.added, again.existing) == (0, 3)


def test_results_do_not_change_which_rows_of_a_copy_are_data(store, export, xlsx):
    rows = [*TABLE, HEADER, ["F-4", "Sol", 4], ["Total", None, 354.75]]
    path = export(source=work(store, xlsx(rows)))
    assert str(dispatch(store, path, "q", BY_NUMBER)) == "0 added, 4 already there"


def test_a_copy_with_no_header_and_no_reference_is_not_queued_again(store, export, xlsx):
    options = ReadOptions(reference=False, header=False)
    path = export(source=work(store, xlsx(INVOICES), options))
    with pytest.raises(SpreadsheetError, match="range='A:C'"):
        dispatch(store, path, "q", options)
    own = ReadOptions(reference=False, header=False, range="A:C")
    assert str(dispatch(store, path, "q", own)) == "0 added, 3 already there"


@pytest.mark.parametrize("numbers", [("101", "102"), ("007", "102")])
def test_a_workbook_copy_of_a_csv_file_keeps_the_type_of_its_references(store, export, csv_file, numbers):
    source = work(store, csv_file([["numero", "monto"], *([number, 5] for number in numbers)]))
    again = dispatch(store, export(source=source), "q")
    assert (again.added, again.changed) == (0, 0)


@pytest.mark.parametrize("name", ["out.xlsx", "out.csv"])
@pytest.mark.parametrize("own", [[], ["zona"]])
def test_a_plain_copy_keeps_the_groups_of_rows_without_a_reference(store, export, csv_file, name, own):
    first, second, third = ([None] * len(own) + row for row in INVOICES)
    source = work(store, csv_file([own + HEADER, ["Norte"], first, second, ["Sur"], third]), BY_CONTENT)
    copy = export(name, source=source)
    assert str(dispatch(store, copy, "q", BY_CONTENT)) == "0 added, 3 already there"
    assert statuses(lambda _, **how: export("again.csv", **how), copy) == ["successful", "failed", "new"]


def test_rows_that_were_queued_again_are_not_given_an_earlier_periods_results(store, export, csv_file):
    source = work(store, csv_file(TABLE), ReadOptions(reference="{numero}-enero"))
    dispatch(store, source, "q", ReadOptions(reference="{numero}-febrero", skip_rows=[4]))
    with pytest.raises(SpreadsheetError, match="several results"):
        export(source=source)
    assert statuses(lambda _, **how: export("out.csv", batch=2, **how), source) == ["new", "new"]


def test_a_file_that_is_sent_once_more_without_its_period_gets_no_earlier_results(store, export, csv_file):
    # After a first file, batches have the same remembered types.
    dispatch(store, csv_file([HEADER, ["F-0", "Sol", 1.5]]), "q", BY_NUMBER)
    store.cancel_items("q")
    source = work(store, csv_file(TABLE))
    dispatch(store, source, "q", ReadOptions(reference="{numero}-febrero"))
    assert dispatch(store, source, "q", BY_NUMBER).added == 0
    with pytest.raises(SpreadsheetError, match="several results"):
        export(source=source)
    assert statuses(export, source, batch=2) == ["successful", "failed", "new"]
    assert statuses(export, source, batch=3) == ["new"] * 3


def test_rows_that_had_a_reference_get_the_results_of_a_dispatch_with_again(store, export, csv_file):
    source = work(store, csv_file(TABLE))
    dispatch(store, source, "q", ReadOptions(again=True))
    assert statuses(export, source) == ["new"] * 3
    assert statuses(export, source, batch=1) == ["successful", "failed", "new"]


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (BY_NUMBER, {"again": True}),
        (BY_CONTENT, {"again": True, "fields": ["numero", "monto"]}),
        (BY_NUMBER, {"reference": "{proveedor}-{numero}", "keep_rows": ["2-3"]}),
    ],
)
def test_some_rows_that_were_queued_under_another_reference_get_no_earlier_results(
    store, export, csv_file, first, later
):
    source = work(store, csv_file(TABLE), first)
    dispatch(store, source, "q", ReadOptions(skip_rows=[4], **later))
    with pytest.raises(SpreadsheetError, match="several results"):
        export(source=source)
    assert statuses(export, source, batch=2) == ["new", "new"]


def test_a_file_that_was_not_dispatched_gets_no_result_of_an_earlier_period(store, export, csv_file):
    january = work(store, csv_file(TABLE), ReadOptions(reference="{numero}-2026-01"))
    february = january.rename(january.with_name("febrero.csv"))
    with pytest.raises(SpreadsheetError, match=r"No file named febrero\.csv was dispatched"):
        export(source=february)
    assert statuses(export, february, batch=1) == ["successful", "failed", "new"]


@pytest.mark.parametrize("repeated", [TABLE, TABLE[:2]])
def test_a_copy_gets_no_results_of_another_period_that_again_queued(
    store, export, csv_file, tmp_path, repeated
):
    january = export("enero.csv", source=work(store, csv_file(TABLE), BY_CONTENT))
    dispatch(store, write_csv(tmp_path / "febrero.csv", repeated), "q", ReadOptions(again=True))
    for source in (january, write_csv(tmp_path / "marzo.csv", TABLE)):
        with pytest.raises(SpreadsheetError, match=f"No file named {source.name} was dispatched"):
            export(source=source)
    assert statuses(export, january, batch=1) == ["successful", "failed", "new"]


@pytest.mark.parametrize("reference", ["numero", "{fecha}-{numero}", False])
def test_a_file_that_was_saved_in_another_country_keeps_its_results(store, export, csv_file, reference):
    header, options = (
        ["numero", "fecha", "importe"],
        ReadOptions(reference=reference, date_order="dmy", decimal=","),
    )
    work(store, csv_file([header, [1, "31/01/2026", "1.234,50"], [2, "01/02/2026", "5,25"]]), options)
    source = csv_file([header, [1, "1/31/2026", "1,234.50"], [2, "2/1/2026", "5.25"]])
    assert statuses(export, source) == ["successful", "failed"]


def test_an_export_is_not_queued_again_by_its_content(store, export, csv_file):
    work(store, csv_file(TABLE), BY_CONTENT)
    with pytest.raises(SpreadsheetError, match="would run again"):
        dispatch(store, export("out.csv"), "q", BY_CONTENT)


@pytest.mark.parametrize("reference", ["numero", False])
def test_a_row_that_is_sorted_into_the_place_of_a_skipped_one_keeps_its_result(
    store, export, csv_file, reference
):
    source = csv_file(TABLE)
    dispatch(store, source, "q", ReadOptions(reference=reference, skip_rows=[2]))
    assert statuses(export, source) == ["new", "new"]
    assert statuses(export, csv_file([HEADER, *INVOICES[::-1]])) == ["new", "new", "not queued"]


@pytest.mark.parametrize("area", ["A1:C4", "A:C"])
def test_results_beside_a_range_are_brought_up_to_date(store, export, xlsx, area):
    source = xlsx(TABLE)
    dispatch(store, source, "q", ReadOptions(reference="numero", range=area))
    copy = export("first.xlsx", source=source)
    store.cancel_items("q", reference="F-2")
    rows = rows_of(export(source=copy), "Facturas")
    assert rows[0].count("status") == 1
    assert [row[3] for row in rows[1:]] == ["new", "cancelled", "new"]


def test_the_results_next_to_a_table_are_its_own_and_not_those_of_one_on_its_left(store, export, xlsx):
    source = xlsx([["numero", "monto", None, "pedido", "unidades"], ["F-1", 5, None, "P-1", 6]])
    dispatch(store, source, "q", ReadOptions(reference="pedido", range="D1:E"))
    dispatch(store, source, "q", ReadOptions(reference="numero", range="A1:B"))
    store.cancel_items("q", reference="F-1")
    assert rows_of(export(source=source), "Facturas")[1][5::5] == ["new", "cancelled"]


def hiding(row):
    return lambda sheet: setattr(sheet.row_dimensions[row], "hidden", True)


@pytest.mark.parametrize(
    ("above", "adjust", "again"), [([], hiding(2), True), ([["Enero"]], hiding(3), False), ([], None, False)]
)
def test_a_hidden_row_does_not_get_the_result_of_its_like(store, export, xlsx, above, adjust, again):
    rows = [HEADER, INVOICES[0], *INVOICES]
    dispatch(store, xlsx(rows, hiding(2)), "q", ReadOptions(reference=False, hidden="skip", again=again))
    assert statuses(export, xlsx([*above, *rows], adjust)) == ["not queued", "new", "new", "new"]


def test_like_rows_of_different_groups_get_their_own_results(store, export, csv_file):
    def rents(*tenants):
        groups = ([[name], [None, "Alquiler", 500]] for name in tenants)
        return csv_file([["inquilino", "concepto", "importe"], *(row for rows in groups for row in rows)])

    work(store, rents("Ana", "Luis"), BY_CONTENT)
    assert statuses(export, rents("Eva", "Ana", "Luis")) == ["not queued", "successful", "failed"]
    dispatch(store, rents("Eva", "Ana", "Luis"), "q", BY_CONTENT)
    assert statuses(export, rents("Eva", "Ana", "Luis")) == ["new", "successful", "failed"]
    assert statuses(export, rents("Eva", "Luis")) == ["new", "failed"]
    assert statuses(export, rents("Eva", "Ana Paz", "Luis")) == ["new", "differs (successful)", "failed"]


def months(xlsx, first, *others):
    rows = [["concepto", "importe"], ["Alquiler", 500]]

    def add_others(sheet):
        sheet.title = first
        for name in others:
            sheet.parent.copy_worksheet(sheet).title = name

    return xlsx(rows, add_others)


def test_like_rows_of_different_sheets_get_their_own_results(store, export, xlsx):
    options = ReadOptions(reference=False, sheet="*")
    work(store, months(xlsx, "Enero", "Febrero"), options)
    assert statuses(export, months(xlsx, "Marzo", "Febrero")) == ["differs (successful)", "failed"]
    assert statuses(export, months(xlsx, "Febrero")) == ["failed"]
    with pytest.raises(BadRows, match="differs only in its sheet"):
        dispatch(store, months(xlsx, "Marzo", "Febrero"), "q", options)
    source = months(xlsx, "Marzo", "Enero", "Febrero")
    assert statuses(export, source) == ["not queued", "successful", "failed"]
    assert dispatch(store, source, "q", options).added == 1
    assert statuses(export, source) == ["new", "successful", "failed"]
    assert dispatch(store, source, "q", options).added == 0


@pytest.mark.parametrize(("again", "second"), [(False, "not queued"), (True, "new")])
def test_like_rows_of_sheets_that_were_dispatched_one_by_one(store, export, xlsx, again, second):
    dispatch(
        store, source := months(xlsx, "Enero", "Febrero"), "q", ReadOptions(reference=False, sheet="Enero")
    )
    store.set_transaction_status(store.get_queue_item("q"), "successful")
    dispatch(store, source, "q", ReadOptions(reference=False, sheet="Febrero", again=again))
    copy = export(source=source)
    assert [rows_of(copy, name)[1][2] for name in ("Enero", "Febrero")] == ["successful", second]


@pytest.mark.parametrize("is_group", [True, False])
def test_like_rows_that_differ_in_what_was_not_queued_claim_no_result(store, export, csv_file, is_group):
    def rents(*tenants):
        groups = (
            [[name], [None, "Alquiler", 500]] if is_group else [[name, "Alquiler", 500]] for name in tenants
        )
        return csv_file([["inquilino", "concepto", "importe"], *(row for rows in groups for row in rows)])

    options = ReadOptions(reference=False, fields=["concepto", "importe"])
    assert statuses(export, work(store, rents("Ana", "Luis"), options)) == ["successful", "failed"]
    assert statuses(export, rents("Luis")) == ["unclear"]
    assert statuses(export, source := rents("Eva", "Ana", "Luis")) == ["unclear"] * 3
    assert dispatch(store, source, "q", options).added == 1
    assert statuses(export, source) == ["unclear"] * 3


def test_a_row_does_not_get_the_result_of_an_identical_one_that_has_left_the_file(store, export, csv_file):
    header, rent, water = ["concepto", "importe"], ["Alquiler", 500], ["Agua", 20]
    source = work(store, csv_file([header, rent, rent, water]), BY_CONTENT)
    assert statuses(export, source) == ["successful", "failed", "new"]
    assert statuses(export, csv_file([header, rent, water])) == ["unclear", "new"]
    dispatch(store, source := csv_file([header, water, rent]), "q", ReadOptions(again=True))
    assert statuses(export, source) == ["new", "new"]
    assert statuses(export, csv_file([header, rent, water])) == ["new", "new"]


def test_a_group_that_again_left_out_is_not_called_unqueued(store, export, csv_file):
    def rents(*names):
        rows = ([[name], [None, "Alquiler", 500], [None, "Agua", 20]] for name in names)
        return csv_file([["inquilino", "concepto", "importe"], *(row for group in rows for row in group)])

    work(store, rents("Ana", "Luis"), BY_CONTENT)
    dispatch(store, rents("Luis", "Eva"), "q", ReadOptions(again=True))
    told = statuses(export, rents("Ana", "Luis", "Eva", "Sol"))
    assert told == ["unclear"] * 2 + ["new"] * 4 + ["not queued"] * 2


def test_no_group_claims_the_result_of_a_like_row_that_was_queued_without_one(store, export, csv_file):
    work(store, csv_file([["concepto", "importe"], ["Alquiler", 500], ["Agua", 20]]), BY_CONTENT)
    groups = (row for name in ("Eva", "Ana") for row in ([name], [None, "Alquiler", 500]))
    assert statuses(export, csv_file([["inquilino", "concepto", "importe"], *groups])) == ["unclear"] * 2


@pytest.mark.parametrize("options", [{"skip_where": ["proveedor=pagada"]}, {"range": "A1:C4"}])
def test_a_row_that_is_no_longer_read_keeps_no_old_result(store, export, xlsx, options):
    dispatch(store, source := xlsx(TABLE), "q", ReadOptions(reference="numero", **options))
    book = load_workbook(copy := export("first.xlsx", source=source))
    book.active.insert_rows(4)
    book.active["A4"], book.active["B4"], book.active["C4"], book.active["B5"] = "F-9", "Sol", 9, "pagada"
    book.save(copy)
    rows = rows_of(export(source=copy), "Facturas")
    assert [row[3] for row in rows[1:]] == ["new", "new", "not queued", None]
    assert rows[4][:5] == ["F-3", "pagada", 50.25, None, None]


def test_the_results_of_a_table_further_down_that_is_not_read_are_emptied(store, export, xlsx):
    source = xlsx([*TABLE, [], HEADER, ["F-9", "Sol", 9]])
    for area in ("A1:C4", "A6:C7"):
        dispatch(store, source, "q", ReadOptions(reference="numero", range=area))
    copy = export("first.xlsx", source=source)
    rows = rows_of(export(source=copy, options=ReadOptions(range="A1:C4")), "Facturas")
    assert [row[3] for row in rows[4:]] == [None, "status", None]


def test_dots_that_are_no_mask_are_compared(store, export, csv_file):
    dispatch(store, csv_file([["numero", "tarjeta"], ["A", "•••• 1234"], ["B", "•••• 5678"]]), "q", BY_NUMBER)
    changed = csv_file([["numero", "tarjeta"], ["A", "•••• 9999"], ["B", "•••• 5678"]])
    assert statuses(export, changed) == ["differs (new)", "new"]


@pytest.mark.parametrize("same_sheet", [False, True])
def test_old_results_beside_rows_that_are_not_read_are_emptied(store, export, sheet, same_sheet):
    copy = export("resultados.xlsx", source=work(store, sheet(TABLE)))
    book = load_workbook(copy)
    january = book.active
    january["C2"], january["J2"] = 900, "mine"
    february = january if same_sheet else book.create_sheet("Febrero")
    for row, cells in enumerate([HEADER, ["G-1", "Sol", 300]], 10):
        for column, cell in enumerate(cells, 1):
            february.cell(row, column, cell)
    book.save(copy)
    dispatch(store, copy, "q", ReadOptions(reference="numero", sheet=february.title, range="A10:C"))

    refreshed = export(source=copy)

    header, *rows = rows_of(refreshed, january.title)[:4]
    assert header[3:6] == ["status", "attempts", "error"]
    assert [row[3:8] for row in rows] == [[None] * 5] * 3
    assert (rows[0][2], rows[0][9]) == (900, "mine")
    assert "new" in rows_of(refreshed, february.title)[10]


@pytest.mark.parametrize("area", [None, "A1:C2", "A10:C"])
def test_a_typed_status_is_kept_and_old_results_below_it_are_emptied(store, export, xlsx, area):
    copy = export("resultados.xlsx", source=work(store, xlsx(TABLE)))
    book = load_workbook(copy)
    book.active["D3"] = "paid by hand"
    if area:
        for row, cells in enumerate([[*HEADER, "fase", "nota"], ["G-1", "Sol", 300, "new", "mine"]], 10):
            for column, cell in enumerate(cells, 1):
                book.active.cell(row, column, cell)
    book.save(copy)

    rows = rows_of(export(source=copy, options=ReadOptions(reference="numero", range=area)), "Facturas")

    assert rows[2][3:5] == ["paid by hand", 1]
    assert rows[3][3:8] == [None] * 5
    if area:
        assert rows[10][3:5] == ["new", "mine"]
    else:
        assert [row[8] for row in rows] == ["queue status", "successful", "failed", "new"]


@pytest.mark.parametrize(("first", "second"), [("csv", "csv"), ("csv", "xlsx"), ("xlsx", "csv")])
def test_old_results_around_a_typed_status_are_emptied_in_a_plain_copy(store, export, xlsx, first, second):
    copy = export(f"first.{first}", source=work(store, xlsx(TABLE)))
    if first == "csv":
        copy.write_bytes(copy.read_bytes().replace(b"failed", b"paid by hand"))
    else:
        book = load_workbook(copy)
        book.active["D3"] = "paid by hand"
        book.save(copy)

    path = export(f"second.{second}", source=copy, options=BY_NUMBER)

    rows = [list(row.values()) for row in csv_rows(path)] if second == "csv" else rows_of(path, "Results")[1:]
    assert not any(rows[0][3:8] + rows[2][3:8])
    assert (rows[1][3], str(rows[1][4])) == ("paid by hand", "1")
    assert [row[8] for row in rows] == ["successful", "failed", "new"]
