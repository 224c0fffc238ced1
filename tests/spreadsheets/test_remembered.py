from dataclasses import dataclass
from datetime import date

import pytest
from pydantic import BaseModel, Field, field_validator

from prefect_queue.core.items import new_item
from prefect_queue.spreadsheets import ReadOptions, SpreadsheetError, dispatch, preparation, preview
from prefect_queue.spreadsheets.recognition import respelled_rows

HEADER = "numero;fecha;importe;nota\n"


@pytest.fixture
def send(store, saved):
    store.create_queue("q")

    def run(rows, header=HEADER, written="utf-8", **options):
        return dispatch(store, saved((header + rows).encode(written)), "q", ReadOptions(**options))

    return run


def last(store):
    return list(store.list_items("q")[-1].specific_content.values())


def test_a_date_as_the_reference_is_known_with_its_month_first(store, send):
    store.add_queue_item("q", {}, reference="01/31/2026")
    with pytest.raises(SpreadsheetError, match="keep_rows"):
        send("F-1;31/01/2026;5;a\n", reference="fecha")


@pytest.mark.parametrize("step", [1, -1], ids=["workbook last", "workbook first"])
@pytest.mark.parametrize("day", ["31/01/26", "31-JAN-2026", "31/01/2026 09:05"])
def test_a_date_within_a_reference_is_known_as_a_workbooks_text(store, csv_file, xlsx, day, step):
    store.create_queue("q")
    rows = [["proveedor", "fecha", "importe"], ["Acme", day, 5]]
    first, second = (csv_file, xlsx)[::step]
    dispatch(store, first(rows), "q", ReadOptions(reference="{proveedor}-{fecha}"))
    path = second([*rows, ["Beta", day, 5]])
    summary = dispatch(store, path, "q", ReadOptions(skip_bad_rows=True))
    assert (summary.added, [fault.row for fault in summary.faults]) == (1, [2])
    assert dispatch(store, path, "q", ReadOptions(keep_rows=[2])).added == 1
    assert dispatch(store, path, "q").existing == 2


@pytest.mark.parametrize("step", [1, -1], ids=["workbook last", "workbook first"])
@pytest.mark.parametrize("reference", ["{fecha}-{cliente}", "{cliente}-{fecha}"])
def test_a_date_and_a_code_that_one_save_respelled_are_known(store, csv_file, xlsx, reference, step):
    store.create_queue("q")
    header = ["fecha", "cliente", "importe"]
    first, second = (
        csv_file([header, ["31/01/2026", "007", 5], ["02/01/2026", "008", 6]]),
        xlsx([header, ["31/01/2026", 7, 5], ["02/01/2026", 8, 6]]),
    )[::step]
    dispatch(store, first, "q", ReadOptions(reference=reference))
    summary = dispatch(store, second, "q", ReadOptions(skip_bad_rows=True))
    assert (summary.added, [fault.row for fault in summary.faults]) == (0, [2, 3])


@pytest.mark.parametrize(
    ("header", "before", "saved_as", "other"),
    [
        ("cuenta;fecha;importe", "007;2026-01-31;1,200.50", "7;2026-01-31;1200.5", "7;2026-01-31;1200.05"),
        ("fecha;importe", "2026-01-31;($50.00)", "2026-01-31;-50", "2026-01-31;50"),
        ("cuenta;importe", "007;12.50", "7;12.5", "7;12500"),
        ("empleado;mes", "007;2026-01", "7;Jan-26", "7;Feb-26"),
        ("fecha;hora", "2026-01-31;21:05", "2026-01-31;09:05:00 PM", "2026-01-31;09:05:00 AM"),
        ("fecha;hora", "2026-01-31;09:10:12", "2026-01-31;09:10", "2026-01-31;09:11"),
        ("fecha;hora", "2026-01-31;09:10", "2026-01-31;09:10:12", "2026-01-31;09:11:12"),
        ("empleado;entrada", "007;2026-01-31 09:05:12", "7;2026-01-31 09:05", "7;2026-01-31 09:06"),
    ],
)
def test_a_reference_is_known_though_one_save_respelled_all_its_cells(send, header, before, saved_as, other):
    reference = "-".join(f"{{{name}}}" for name in header.split(";"))
    send(f"a;{before}\n", f"nota;{header}\n", reference=reference, fields=["nota=nota"])
    summary = send(f"a;{saved_as}\nb;{other}\n", f"nota;{header}\n", skip_bad_rows=True)
    assert (summary.added, [fault.row for fault in summary.faults]) == (1, [2])


def test_a_dispatch_without_a_reference_stops_and_proposes_one(store, send):
    rows = "F-1;31/01/2026;5;a\nF-2;31/01/2026;5;a\n"
    with pytest.raises(SpreadsheetError, match=r"reference='numero'.*reference=False"):
        send(rows)
    assert store.list_batches("q") == store.list_remembered("q") == []
    assert send(rows, reference=False).added == 2
    assert send(rows + "F-3;31/01/2026;5;a\n").added == 1
    with pytest.raises(SpreadsheetError, match="would run again"):
        send(rows.replace("\n", ";x\n"), HEADER.replace("\n", ";obra\n"))


def test_next_months_file_needs_no_option_and_gets_the_same_types(store, send):
    send("F-1;31/01/2026;1.200,50;año\n", written="cp1252", reference="numero", encoding="cp1252")
    send("F-2;02/03/2026;1.200;7\n")
    assert last(store) == ["F-2", "2026-03-02", 1200, "7"]
    for number, written in (("F-3", "utf-8"), ("F-4", "cp1252")):
        summary = send(f"{number};02/03/2026;3;ñu;Sur\n", HEADER.replace("\n", ";obra\n"), written)
        assert last(store) == [number, "2026-03-02", 3, "ñu", "Sur"]
        assert ("the column obra" in " ".join(summary.notes)) == (number == "F-3")
    store.forget_options("q")
    with pytest.raises(SpreadsheetError, match="no reference"):
        send("F-5;31/01/2026;5;a\n")


def test_a_file_with_a_byte_order_mark_leaves_the_remembered_encoding_alone(store, send):
    send("F-1;31/01/2026;5;año\n", written="cp1252", reference="numero", encoding="cp1252")
    send("F-2;31/01/2026;5;año\n", written="utf-16")
    send("F-3;31/01/2026;5;ñu\n", written="cp1252")
    assert last(store) == ["F-3", "2026-01-31", 5, "ñu"]


def test_each_set_of_columns_keeps_its_own_encoding(store, send):
    send("P-1;Łódź\n", "nr;miasto\n", "cp1250", reference="nr", encoding="cp1250")
    send("F-1;31/01/2026;5;año\n", written="cp1252", reference="numero", encoding="cp1252")
    send("P-2;Łomża\n", "nr;miasto\n", "cp1250")
    assert last(store) == ["P-2", "Łomża"]


def test_the_note_on_what_is_remembered_quotes_no_cell(send):
    send("F-1;31/01/2026;5;a\n", reference="numero", skip_where=["nota=Ana Ruiz"])
    [note] = send("F-2;31/01/2026;5;a\n").notes
    assert ("skip_where" in note, "Ana Ruiz" in note) == (True, False)


def test_a_file_that_contradicts_what_is_remembered_speaks_for_itself(store, send):
    send("F-1;31/01/2026;1.200,50;a\n", reference="numero")
    send("F-2;01/15/2026;12.50;a\nF-3;02/03/2026;0.250;a\n", skip_bad_rows=True)
    assert last(store) == ["F-3", "2026-02-03", 0.25, "a"]


@pytest.mark.parametrize(
    ("odd", "unclear", "answer"),
    [
        ("02/15/2026;5", "02/03/2026;1200", {"date_order": "dmy"}),
        ("15/02/2026;6.50", "02/03/2026;1.200", {"decimal": ","}),
    ],
)
def test_a_file_in_another_spelling_does_not_speak_for_the_next(store, send, odd, unclear, answer):
    send("F-1;31/01/2026;1.200,50;a\n", reference="numero")
    for _ in range(2):
        send(f"F-2;{odd};a\n")
    with pytest.raises(SpreadsheetError, match="Say which"):
        send(f"F-3;{unclear};a\n")
    send(f"F-3;{unclear};a\n", **answer)
    send(f"F-4;{unclear};a\n")
    assert last(store) == ["F-4", "2026-03-02", 1200, "a"]


def test_what_holds_for_one_file_is_not_remembered(store, send):
    rows = "F-1;31/01/2026;5;a\nF-2;31/01/2026;5;a\n"
    send(rows, reference="{numero}-enero", skip_rows=[2], range="A1:D3")
    assert set(store.list_remembered("q")[0].options) == {"types", "date_order"}
    assert [(rows.first, rows.rule) for rows in store.get_batch("q", 1).left_out] == [(2, "skip_rows")]


def test_a_preview_counts_and_compares_and_stores_nothing(store, send, saved):
    send("F-1;31/01/2026;5;a\nF-2;31/01/2026;6;a\n", reference="numero")
    before = store.list_remembered("q"), store.list_batches("q")
    seen = preview(store, saved(HEADER + "F-1;31/01/2026;5;a\nF-2;31/01/2026;7;a\nF-3;31/01/2026;8;a\n"), "q")
    assert (seen.new, seen.known, seen.changed, seen.options.reference) == (1, 2, 1, "numero")
    assert seen.changes == [("F-2", 3, "new", {"importe": (6, 7)})]
    assert (store.list_remembered("q"), store.list_batches("q")) == before


def test_a_changed_reference_is_checked_on_every_row_with_one_call_of_the_transform(store, send, saved):
    send("F-77;31/01/2026;5;a\n", reference="numero")
    path, calls = saved(HEADER + "".join(f"F-{n};31/01/2026;5;a\n" for n in range(300))), []
    with pytest.raises(SpreadsheetError, match="!79: is in the queue as"):
        dispatch(store, path, "q", ReadOptions(reference=False), transform=lambda row: calls.append(1) or row)
    assert len(calls) == 300


@dataclass
class Invoice:
    numero: str
    due_date: date


def test_the_names_that_a_model_gave_are_remembered(store, send):
    header = "Número;Due date\n"
    send("001;31/01/2026\n", header, reference="numero", model=Invoice)
    summary = send("001;31/01/2026\n002;01/02/2026\n", header)
    assert (summary.added, summary.changed) == (1, 0)
    assert store.find_item("q", "002").specific_content == {"numero": "002", "due_date": "2026-02-01"}
    send("003;01/02/2026;Sur\n", "Número;Due date;obra\n", model=Invoice)
    assert last(store) == ["003", "2026-02-01", "Sur"]


def test_a_file_that_lacks_the_transform_of_the_one_before_is_stopped(store, send, saved):
    def in_cents(row):
        return row | {"importe": row["importe"] * 100}

    path = saved(HEADER + "F-1;31/01/2026;5;a\n")
    dispatch(store, path, "q", ReadOptions(reference="numero"), transform=in_cents)
    with pytest.raises(SpreadsheetError, match=r"with a transform.*forget q 1"):
        send("F-2;31/01/2026;6;a\n")
    assert preview(store, path, "q", transform=in_cents).new == 1
    assert dispatch(store, path, "q", transform=in_cents).added == 1
    store.forget_options("q", 1)
    assert send("F-3;31/01/2026;7;a\n", reference="numero").added == 1


class Limited(BaseModel):
    importe: float = Field(ge=0)


class Validated(BaseModel):
    importe: float

    @field_validator("importe")
    @classmethod
    def check(cls, value):
        return value


@dataclass
class Initialised:
    importe: float

    def __post_init__(self):
        assert self.importe > 0


@pytest.mark.parametrize("model", [Limited, Validated, Initialised])
def test_a_file_that_lacks_a_model_with_rules_of_its_own_is_stopped(send, model):
    send("F-1;31/01/2026;5;a\n", reference="numero", model=model)
    with pytest.raises(SpreadsheetError, match=f"with the model {model.__name__}"):
        send("F-2;31/01/2026;-5;a\n")
    assert send("F-2;31/01/2026;5;a\n", model=model).added == 1


def test_a_remembered_answer_that_does_not_fit_is_named(send):
    send("F-1;31/01/2026;5;3\n", reference="numero")
    notes = " ".join(send("F-2;02/13/2026;5;3B\nF-3;02/14/2026;5;4\n", skip_bad_rows=True).notes)
    assert "Set aside the remembered date_order='dmy'" in notes
    assert "nota=any" in notes
    assert send("F-2;02/13/2026;5;3B\n", types={"nota": "any"}).added == 1


def test_what_was_imported_is_not_queued_again_without_a_reference(store, send):
    store.import_items("q", [{"specific_content": {}, "reference": "F-1", "status": "successful"}])
    with pytest.raises(SpreadsheetError, match=r"as F-1.*reference='numero'"):
        send("F-1;31/01/2026;5;a\nF-2;31/01/2026;5;a\n", reference=False)
    assert send("F-2;31/01/2026;5;a\n", reference=False).added == 1


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Status;Reference;Robot;Started;Ended\n", "Successful;F-1;r;2026-01-02 09:00;2026-01-02 09:01\n"),
        ("Estado;Referencia;Datos\n", 'Correcto;F-1;"{""DynamicProperties"":{""a"":1}}"\n'),
    ],
)
def test_a_short_or_translated_export_of_orchestrator_is_not_dispatched(send, header, row):
    with pytest.raises(SpreadsheetError, match="Orchestrator's export"):
        send(row, header, reference=False)


def test_a_row_that_only_heads_its_item_is_no_line(store, send):
    rows = "F-1;31/01/2026;;\n;;5;a\n;;7;b\nF-2;31/01/2026;;\n;;9;c\n"
    send(rows, reference="numero", lines=["importe", "nota"])
    assert last(store) == ["F-2", "2026-01-31", [{"importe": 9, "nota": "c"}]]


@pytest.mark.parametrize(
    ("reference", "before", "now", "known"),
    [
        ("numero", "00123;31/01/2026;5;a", "123;31/01/2026;5;a", "00123"),
        ("numero", "123;31/01/2026;5;a", "00123;31/01/2026;5;a", "123"),
        ("{nota}-{numero}", "00123;31/01/2026;5;007", "123;31/01/2026;5;7", "007-00123"),
        ("numero", "F-1;31/01/2026;5;a", "f-1;31/01/2026;5;a", "F-1"),
        ("{fecha}-{importe}", "1;31/01/2026;100,50;a", "1;31/01/2026;100,5;a", "2026-01-31-100,50"),
        ("{importe}-{nota}", "1;31/01/2026;20,00;a", "1;31/01/2026;20;a", "20,00-a"),
    ],
)
def test_a_reference_that_differs_only_by_zeros_or_case_is_asked_about(send, reference, before, now, known):
    send(f"{before}\n", reference=reference)
    rows = f"{now}\n124;31/01/2026;5;8\n"
    with pytest.raises(SpreadsheetError, match=f"!2: may be in the queue already, as {known},"):
        send(rows)
    assert send(rows, skip_rows=[2]).added == 1
    assert send(rows, keep_rows=[2]).added == 1
    assert send(rows).existing == 2


@pytest.mark.parametrize(
    ("first", "later"), [("F-1", "f-1"), ("Fa-1", "FA-1"), ("00123", "123"), ("7", "07")]
)
def test_two_spellings_of_a_reference_in_one_file_are_asked_about(send, first, later):
    others = ["9", "10", "011", "5Gv7qJ", "5Gv7qj"]  # Some systems' ids do differ by one letter's case.
    rows = "".join(f"{number};31/01/2026;5;a\n" for number in (first, later, *others))
    with pytest.raises(SpreadsheetError, match=f"(?s)1 bad row.*!3: may repeat {first} of this file"):
        send(rows, reference="numero")
    assert send(rows, reference="numero", skip_rows=[3]).added == 6
    assert send(rows, keep_rows=[3]).added == 1
    assert send(rows).existing == 7


@pytest.mark.parametrize("others", [0, 6000], ids=["short queue", "long queue"])
@pytest.mark.parametrize(("before", "now"), [("F-00002", "F-2"), ("f-2", "F-2"), ("Fac-2", "FAC-2")])
def test_one_respelled_reference_is_found_in_a_long_file(store, send, monkeypatch, others, before, now):
    monkeypatch.setattr(respelled_rows, "_ALWAYS_READ", 0)
    store.add_queue_items("q", [new_item({}, reference=f"X{n}") for n in range(others)])
    send(f"{before};31/01/2026;5;a\n", reference="numero")
    numbers = ["G-0", now, *(f"G-{n}" for n in range(1, 1100))]
    with pytest.raises(
        SpreadsheetError, match=f"(?s)1 bad row.*!3: may be in the queue already, as {before},"
    ):
        send("".join(f"{number};31/01/2026;5;a\n" for number in numbers))


@pytest.mark.parametrize(
    ("before", "now"),
    [("Acme-INV-1", "acme-INV-1"), ("Alfa SA-FV1", "Alfa Sa-FV1"), ("McKay-1", "MCKAY-1"), ("f-001", "F-1")],
)
def test_a_reference_with_one_word_in_another_case_is_asked_about(send, before, now):
    numbers = [before, *(f"G-{n}" for n in range(20))]
    send("".join(f"{number};31/01/2026;5;a\n" for number in numbers), reference="numero")
    with pytest.raises(SpreadsheetError, match=f"may be in the queue already, as {before},"):
        send(f"{now};31/01/2026;5;a\n")


def test_amounts_that_a_workbook_had_as_text_do_not_make_text_of_the_next_ones(store, xlsx):
    store.create_queue("q")
    for number, amount in (("F-1", "1.234,56"), ("F-2", "5,50"), ("F-3", 1234.5)):
        summary = dispatch(store, xlsx([["n", "importe"], [number, amount]]), "q", ReadOptions(reference="n"))
        assert last(store) == [number, amount]
        assert ("queued as text" in " ".join(summary.notes)) == (number != "F-3")


def test_amounts_in_a_reference_differ_by_the_zero_of_their_cents(send):
    rows = "1;31/01/2026;10,5;a\n2;31/01/2026;10,05;a\n3;31/01/2026;7,5;a\n"
    assert send(rows, reference="{nota}-{importe}").added == 3
    assert send("4;31/01/2026;7,05;a\n").added == 1


@pytest.mark.parametrize(("first", "second"), [("1.234,50", "1234,5"), ("1234.5", "1,234.50")])
def test_an_amount_in_a_reference_is_known_whatever_separates_its_thousands(send, first, second):
    send(f"1;31/01/2026;{first};a\n", reference="{nota}-{importe}")
    with pytest.raises(SpreadsheetError, match="may be in the queue already"):
        send(f"1;31/01/2026;{second};a\n")


def test_a_column_that_was_said_to_hold_numbers_is_not_asked_about_again(store, send):
    send("F-1;31/01/2026;5;+100\n", reference="numero", types={"nota": "number"})
    send("F-2;31/01/2026;5;-5\n")
    send("F-3;31/01/2026;5;+20\n")
    assert last(store) == ["F-3", "2026-01-31", 5, 20]


@pytest.mark.parametrize("code", ["0049", "+34600111222"])
def test_a_remembered_number_does_not_cost_a_code_its_zeros(store, send, code):
    send("F-1;31/01/2026;5;2100\n", reference="numero")
    rows = f"F-2;31/01/2026;0005;{code}\n"
    with pytest.raises(SpreadsheetError, match=r"D2.*nota=text.*nota=number"):
        send(rows)
    send(rows, types={"nota": "text"})
    assert last(store) == ["F-2", "2026-01-31", 5, code]


@dataclass
class Fee:
    supplier_name: str
    note: str = ""


def test_rows_known_by_content_are_known_when_a_models_file_gains_a_column(send):
    send("Sol;a\nMar;b\n", "Supplier name;note\n", reference=False, model=Fee)
    with pytest.raises(SpreadsheetError, match="would run again"):
        send("Sol;a;Sur\nMar;b;Sur\n", "Supplier name;note;site\n", reference=False, model=Fee)


def test_a_blank_that_a_model_leaves_out_is_no_lost_column(send):
    for rows in ("Sol;a\nMar;b\n", "Luna;\nSol;c\n"):
        assert send(rows, "Supplier name;note\n", reference=False, model=Fee).added == 2


def test_letters_are_not_remembered_for_a_file_without_a_header_that_gains_a_column(store, saved):
    store.create_queue("q")

    def send(rows, **options):
        return dispatch(store, saved(rows), "q", ReadOptions(**options))

    send("F-1;Sol;10\nF-2;Mar;20\n", header=False, reference="A", fields=["importe=C:number"])
    for given in ({}, {"header": False}):
        with pytest.raises(SpreadsheetError, match=r"header=False|has no reference"):
            send("F-3;Sol;2;30\nF-4;Mar;1;40\n", **given)
    send("F-3;Sol;2;30\nF-4;Mar;1;40\n", header=False, reference="A", fields=["importe=D:number"])
    send("F-5;Sol;50\nF-6;Mar;60\n")
    send("F-7;Sol;3;70\nF-8;Mar;3;80\n")
    assert [item.specific_content["importe"] for item in store.list_items("q")] == [*range(10, 90, 10)]


def test_a_rate_settles_no_decimal_mark_for_next_months_amounts(send):
    header = "numero;cambio;importe\n"
    send("F-1;1.08;900\n", header, reference="numero")
    with pytest.raises(SpreadsheetError, match="Say which"):
        send("F-2;1.08;1.200\n", header)


def test_a_file_without_a_reference_keeps_its_other_options_when_a_column_goes(store, send):
    send("F-1;31/01/2027;5;a\n", reference=False, skip_where="importe=0", defer_until="fecha")
    rows, header = "F-2;01/02/2027;0\nF-3;02/03/2027;7\n", "numero;fecha;importe\n"
    with pytest.raises(SpreadsheetError, match="has no reference"):
        send(rows, header)
    assert send(rows, header, reference=False).added == 1
    assert last(store) == ["F-3", "2027-03-02", 7]
    assert store.list_items("q")[-1].defer_until is not None


def test_a_much_wider_file_is_still_skipped_and_scheduled_by_the_columns_that_it_has(store, send):
    fields = ["numero", "importe"]
    send(
        "F-1;31/01/2027;5;a\n", reference="numero", skip_where="nota=pagada", deadline="fecha", fields=fields
    )
    header = "numero;fecha;importe;nota;centro;moneda;iva\n"
    summary = send(
        "F-2;28/02/2027;6;b;A;EUR;1\nF-3;28/02/2027;6;PAGADA;A;EUR;1\n", header, reference="numero"
    )
    assert summary.added == 1
    assert store.find_item("q", "F-2").deadline
    assert [note for note in summary.notes if note.endswith("with that file's skip_where, deadline.")]
    assert [note for note in summary.notes if note.endswith("without that file's fields.")]
    assert send("7;Ana\n", "numero;cliente\n", reference="numero").notes == []


@pytest.mark.parametrize("reference", [None, "by phone"])
def test_a_row_without_a_reference_is_asked_about_after_it_was_added_by_hand(store, send, reference):
    send("".join(f"F-{n};31/01/2026;5;a\n" for n in range(101)), reference=False)
    typed = {"numero": "G-1", "fecha": "2026-02-20", "importe": 7, "nota": None}
    store.add_queue_item("q", typed, reference=reference)
    summary = send("G-1;20/02/2026;7;\nG-2;20/02/2026;7;\n", skip_bad_rows=True)
    assert (summary.added, [fault.row for fault in summary.faults]) == (1, [2])


def test_dispatches_that_add_nothing_do_not_make_the_queue_forget_a_batch(send, monkeypatch):
    monkeypatch.setattr(preparation, "RECENT_BATCHES", 3)
    for _ in range(5):
        send("007;31/01/2027;5;a\n", reference=False, types={"numero": "text"})
    with pytest.raises(SpreadsheetError, match="would run again"):
        send("7;31/01/2027;5;a\n")


def test_an_update_from_a_file_with_fewer_columns_removes_no_field(store, saved, send):
    send("F-1;31/01/2027;5;ES12\n", reference="numero")
    corrections = saved("numero;importe\nF-1;6\n")
    with pytest.raises(SpreadsheetError, match="F-1 has fecha, nota, which"):
        dispatch(store, corrections, "q", ReadOptions(reference="numero"), update_waiting=True)
    assert last(store) == ["F-1", "2027-01-31", 5, "ES12"]
    options = ReadOptions(reference="numero", fields=["numero", "importe"])
    assert dispatch(store, corrections, "q", options, update_waiting=True).updated == 1


def test_a_sensitive_column_is_no_reference_unless_the_queue_has_such_items(store, send):
    store.configure_queue("q", sensitive=["Nota"])
    with pytest.raises(SpreadsheetError, match="nota is sensitive"):
        send("F-1;31/01/2027;5;ES12\n", reference="{numero}-{nota}")
    store.add_queue_item("q", {}, reference="F-0-ES11")
    summary = send("F-1;31/01/2027;5;ES12\n", reference="{numero}-{nota}")
    assert [note for note in summary.notes if "never masked" in note]


def test_what_to_skip_is_remembered_from_a_file_that_has_nothing_else(send):
    send("F-1;31/01/2026;5;a\n", reference="numero")
    send("F-2;31/01/2026;5;anulada\n", skip_where=[f"{HEADER.strip().split(';')[3]}=anulada"])
    assert send("F-2;31/01/2026;5;anulada\nF-3;31/01/2026;7;a\n").added == 1


def test_a_file_with_many_new_columns_still_needs_the_transform(store, send, saved):
    dispatch(
        store, saved(HEADER + "F-1;31/01/2026;5;a\n"), "q", ReadOptions(reference="numero"), transform=dict
    )
    with pytest.raises(SpreadsheetError, match="with a transform"):
        send("F-2;31/01/2026;5;a;x;y;z\n", HEADER.strip() + ";x;y;z\n", reference="numero")


def test_an_update_with_a_transform_may_drop_its_own_field_but_no_column(store, send, saved):
    def update(text):
        def flag(row):
            return row | {"grande": True} if row["importe"] > 100 else row

        return dispatch(
            store, saved(text), "q", ReadOptions(reference="numero"), transform=flag, update_waiting=True
        )

    update("numero;importe;obra;iban\nF-1;500;a;ES12\n")
    assert update("numero;importe;obra;iban\nF-1;50;a;ES12\n").updated == 1
    with pytest.raises(SpreadsheetError, match=r"has .?iban.*an update would remove"):
        update("numero;importe;obra\nF-1;60;a\n")


def test_a_file_with_no_row_to_queue_settles_no_type(store, send):
    send("1;31/01/2026;5;a\n", reference="numero", skip_where=["nota=anulada"])
    send("1;31/01/2026;5;anulada\n")
    send("2;31/01/2026;7;a\n")
    assert store.find_item("q", "2").specific_content["numero"] == 2


def test_a_column_that_only_the_queue_asks_for_is_blamed_on_its_memory(send):
    send("F-1;31/01/2026;5;a\n", reference="numero", skip_where=["nota=anulada"])
    with pytest.raises(SpreadsheetError, match=r"no column 'nota'.*as the queue remembers.*forget"):
        send("F-2;31/01/2026;5;a\n", HEADER.replace("nota", "estado"))


def test_an_update_drops_no_column_that_its_transform_renames(store, send, saved):
    def update(text):
        def renamed(row):
            return {f"in_{name}": value for name, value in row.items()}

        dispatch(
            store, saved(text), "q", ReadOptions(reference="numero"), transform=renamed, update_waiting=True
        )

    update("numero;importe;obra;iban\nF-1;500;a;ES12\n")
    with pytest.raises(SpreadsheetError, match=r"has .?in_iban.*an update would remove"):
        update("numero;importe;obra\nF-1;60;a\n")


WIDER = HEADER.strip() + ";extra\n"


def test_what_to_skip_and_when_to_start_also_hold_for_a_similar_set(store, send):
    send("F-1;31/01/2026;5;a\n", reference="numero")
    send("F-2;31/01/2026;5;a;x\n", WIDER, skip_where=["nota=pagada"], defer_until="fecha")
    assert send("F-3;31/01/2026;6;pagada\nF-4;31/01/2040;7;a\n").added == 1
    assert store.find_item("q", "F-4").defer_until.year == 2040


def test_similar_sets_that_spell_differently_are_each_asked_once(store, send):
    send("F-1;31/01/2026;5.50;a\n", reference="numero")
    send("F-2;31/01/2026;1.250;a;x\n", WIDER, decimal=",")
    with pytest.raises(SpreadsheetError, match="decimal point or a decimal comma"):
        send("F-3;31/01/2026;1.300;a\n")
    send("F-3;31/01/2026;1.300;a\n", decimal=".")
    send("F-4;31/01/2026;1.400;a;x\n", WIDER)
    send("F-5;31/01/2026;1.500;a\n")
    assert [item.specific_content["importe"] for item in store.list_items("q")] == [5.5, 1250, 1.3, 1400, 1.5]


def test_a_reference_that_was_changed_for_a_similar_set_is_asked_for(send):
    send("1;31/01/2026;5;a\n", reference="numero")
    send("2;31/01/2026;6;b;x\n", WIDER, reference="{nota}-{numero}")
    with pytest.raises(SpreadsheetError, match="keep theirs with reference='numero'"):
        send("3;31/01/2026;7;c\n")
    assert send("3;31/01/2026;7;c\n", reference="numero").added == 1
    assert send("4;31/01/2026;8;d;x\n", WIDER).added == send("5;31/01/2026;9;e\n").added == 1


def test_a_group_to_skip_also_holds_for_a_similar_set(send):
    rows = "Abiertas;;;\nF-{};31/01/2026;5;a\nPagadas;;;\nF-{};31/01/2026;7;b\n"
    send(rows.format(1, 2), reference="numero")
    send(rows.format(3, 4).replace("\n", ";\n"), WIDER, skip_where=["group=pagadas"])
    assert send(rows.format(5, 6)).added == 1


def test_a_waiting_item_whose_row_is_now_skipped_is_listed(store, send):
    send("F-1;31/01/2026;5;a\nF-2;31/01/2026;7;a\n", reference="numero", skip_where=["nota=pagada"])
    store.settle_items("q", reference="F-1")
    summary = send("F-1;31/01/2026;5;pagada\nF-2;31/01/2026;7;pagada\n")
    assert (summary.still_waiting, str(summary)) == (
        ["F-2"],
        "0 added, 0 already there, 1 left out but still to run",
    )
    assert any(note.endswith("prefect-queue cancel q F-2") for note in summary.notes)


def test_a_skipped_row_is_listed_though_the_save_dropped_its_zeros(send):
    send("0999;31/01/2026;5;a\n1000;31/01/2026;7;a\n", reference="numero", skip_where=["nota=pagada"])
    assert send("999;31/01/2026;5;pagada\n1000;31/01/2026;7;a\n").still_waiting == ["0999"]


def test_a_command_that_cancels_only_some_says_so(send):
    rows = "".join(f"F-{n};31/01/2026;{n};a\n" for n in range(101))
    send(rows, reference="numero", skip_where=["nota=pagada"])
    assert any(
        "the first 100, and dispatch again" in note for note in send(rows.replace(";a", ";pagada")).notes
    )


def test_first_fields_and_a_new_type_also_hold_for_a_similar_set(store, send):
    send("F-1;31/01/2026;5.10;a\n", reference="numero")
    send("F-2;31/01/2026;6.10;a;x\n", WIDER, fields=["lote=importe"], types=["importe=text"])
    send("F-3;31/01/2026;7.10;a\n")
    assert store.find_item("q", "F-3").specific_content == {"lote": "7.10"}


def test_a_column_is_skipped_by_whichever_near_set_knows_it(send):
    other = WIDER.replace("extra", "otra")
    send("F-1;31/01/2026;5;a;x\n", other, reference="numero")
    send("F-2;31/01/2026;6;a;x\n", WIDER, skip_where=["extra=pagada"])
    send("F-3;31/01/2026;7;a;x\n", other)
    assert send("F-4;31/01/2026;8;a;pagada;x\n", WIDER.strip() + ";otra\n").added == 0


def test_the_fields_of_a_narrower_file_drop_no_column_of_the_usual_ones(store, send):
    send("F-1;31/01/2026;5;a;JPY\n", WIDER, reference="numero")
    send("F-2;31/01/2026;6;a\n", fields=["numero", "importe:number"])
    send("F-3;31/01/2026;7;a;JPY\n", WIDER)
    assert last(store)[-1] == "JPY"


@pytest.mark.parametrize("more", [";otra", ";a;b;c"])
def test_a_column_keeps_its_meaning_whichever_set_was_used_last(store, send, more):
    header = HEADER.strip() + ";extra;desde"
    send("F-1;31/01/2026;5;a\n", reference="numero")
    send("F-2;31/01/2026;6;a;x;\n", header + "\n", skip_where=["extra=pagada"], defer_until="desde")
    send("F-3;31/01/2026;7;a\n")
    rest = ";x" * more.count(";")
    rows = f"F-4;31/01/2026;8;a;pagada;{rest}\nF-5;31/01/2026;9;a;x;2040-06-01{rest}\n"
    assert send(rows, f"{header}{more}\n", reference="numero").added == 1
    assert store.find_item("q", "F-5").defer_until.year == 2040


def test_a_set_that_a_respelled_header_has_replaced_does_not_come_back(send):
    send("F-1;31/01/2026;5;a\n", reference="numero")
    send("F-2;31/01/2026;6;a\n", HEADER.upper(), skip_where=["nota=pagada"])
    send("F-3;31/01/2026;7;a;x\n", WIDER, deadline="fecha")
    assert send("F-4;31/01/2026;8;pagada\n", HEADER.upper()).added == 0
