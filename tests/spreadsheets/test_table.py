from datetime import date, time, timedelta

import pytest

from prefect_queue.core.messages import Mention
from prefect_queue.spreadsheets import SpreadsheetError
from tests.support.sheets import HEADER, INVOICES, contents, faults, read, references, rewrite, values

TABLE = [HEADER, *INVOICES]
DAY = date(2026, 1, 31)
AROUND = {
    "title": [["Facturas de enero"], [], *TABLE],
    "export details": [["Empresa:", "ACME"], ["Fecha", DAY], ["Filas", 3], *TABLE],
    "captioned details as wide as the table": [["Usuario:", "ana", DAY], *TABLE],
    "details as wide as the table": [["Enero"], ["Usuario", "ana", "Madrid"], [], *TABLE],
    "rows of details": [["Sociedad", 1000, DAY], ["Hora", "10:00", DAY], [], *TABLE],
    "rules": [HEADER, ["-----"] * 3, *INVOICES, ["_____"] * 3, ["(3 rows affected)"]],
    "total on top": [HEADER, ["Total", None, 350.75], *INVOICES],
    "group names": [["Datos", None, "Importes"], *TABLE],
    "offset": [[], *([None, *row] for row in TABLE)],
    "empty rows": [HEADER, [], INVOICES[0], [], [], *INVOICES[1:]],
    "units": [HEADER, [None, None, "EUR"], *INVOICES],
    "header on each page": [HEADER, *INVOICES[:2], [], HEADER, INVOICES[2]],
    "total as the reference": [*TABLE, ["Total", None, 350.75]],
    "total with a count": [*TABLE, ["Total", "3 facturas", 350.75]],
    "total beside the amount": [*TABLE, [None, "Total facturas", 350.75]],
    "total of a month": [*TABLE, ["Total enero 2026", None, 350.75]],
    "total under another name": [*TABLE, ["A pagar", None, 350.75]],
    "subtotals": [HEADER, *INVOICES[:2], ["Subtotal", None, 300.5], INVOICES[2], ["Total", None, 350.75]],
    "notes": [*TABLE, [], ["Revisado por Ana"], ["Página 1 de 1"]],
    "note right below": [*TABLE, ["* Importes sin IVA"]],
    "count below": [*TABLE, ["Registros:", 3]],
    "signature below a total": [*TABLE, ["Total", None, 350.75], [], ["Generado el", DAY]],
    "titles on each page": [
        ["Listado", None, "Página 1"],
        HEADER,
        *INVOICES[:2],
        [],
        ["Listado", None, "Página 2"],
        HEADER,
        INVOICES[2],
    ],
    "header again in capitals": [HEADER, *INVOICES[:2], [name.upper() for name in HEADER], INVOICES[2]],
    "totals in the plural": [*TABLE, [None, "Totales", 350.75]],
    "a note over all the rows": [HEADER, ["Nota: revisar"], *INVOICES],
    "dashes amid the rows": [HEADER, *INVOICES[:2], ["-----"] * 3, INVOICES[2]],
    "the foot of a page": [HEADER, *INVOICES[:2], ["Impreso por ana"], ["Página 1"], HEADER, INVOICES[2]],
    "when it was made": [
        *TABLE,
        [],
        ["Report generated 2026-01-31 10:00"],
        ["Monday, Feb 2, 2026 10:15 AM - Accrual Basis"],
    ],
    "totals marked by stars": [
        HEADER,
        *INVOICES[:2],
        ["*", "EUR", 300.5],
        INVOICES[2],
        ["**", "EUR", 350.75],
    ],
    "total with no blank": [*TABLE, ["3 facturas", "Total", 350.75]],
    "footer as wide as the table": [*TABLE, [], ["Impreso por ana", "Madrid", "Página 1 de 1"]],
    "total in one cell": [*TABLE, ["Total: 350,75"]],
}


@pytest.mark.parametrize("reference", ["numero", None])
@pytest.mark.parametrize("rows", AROUND.values(), ids=AROUND)
def test_only_the_invoices_are_read(csv_file, rows, reference):
    assert values(csv_file(rows), reference=reference) == INVOICES


@pytest.mark.parametrize("rows", AROUND.values(), ids=AROUND)
def test_only_the_invoices_are_read_from_a_workbook(xlsx, rows):
    assert values(xlsx(rows), reference="numero") == INVOICES


UNPROVEN = {
    "subtotals without labels": (
        [HEADER, *INVOICES[:2], [None, None, 300.5], INVOICES[2], [None, None, 50.25]],
        [4, 6],
    ),
    "stale total": ([*TABLE, ["TOTAL GENERAL:", None, 999]], [5]),
    "total with a bare count": ([*TABLE, [3, None, 350.75]], [5]),
    "tax": ([*TABLE, [], [None, "Base", 350.75], [None, "IVA 21%", 73.66], [None, "Total", 424.41]], [7]),
    "tax as a reference": (
        [*TABLE, ["Base imponible", None, 350.75], ["IVA 21%", None, 73.66], ["Total", None, 424.41]],
        [6],
    ),
    "balances": ([HEADER, ["Saldo anterior", None, 1000], *INVOICES, ["Saldo final", None, 1350.75]], [2, 6]),
    "the rest of a row": ([HEADER, INVOICES[0], [None, "Sucursal norte"], *INVOICES[1:]], [3]),
    "a title with no gap": ([HEADER, *INVOICES[:2], ["pagadas"], INVOICES[2]], [4]),
    "a note amid the rows": ([HEADER, *INVOICES[:2], ["(cancelled)"], INVOICES[2]], [4]),
    "a sentence amid the rows": (
        [HEADER, INVOICES[0], ["The following invoices were already paid"], *INVOICES[1:]],
        [3],
    ),
    "a caption over the header again": ([HEADER, *INVOICES[:2], ["Paid:"], HEADER, INVOICES[2]], [4]),
    "words for figures": ([HEADER, ["sin número", "Peña", "pendiente"], *INVOICES], [2]),
}


@pytest.mark.parametrize("reference", ["numero", None])
@pytest.mark.parametrize(("rows", "doubtful"), UNPROVEN.values(), ids=UNPROVEN)
def test_an_unlike_row_without_proof_is_asked_about(sheet, rows, doubtful, reference):
    path = sheet(rows)
    reading = read(path, reference=reference)
    assert [row.row for row in reading.left_out if row.rule == "doubtful"] == doubtful
    for fault in reading.faults:
        assert fault.answers[:2] == [Mention("skip_rows", [fault.row]), Mention("keep_rows", [fault.row])]
    assert values(path, reference=reference, skip_rows=doubtful) == INVOICES
    kept = read(path, reference=False, keep_rows=doubtful, types={"monto": "any"})
    assert (len(kept.items), kept.faults) == (3 + len(doubtful), [])


def test_a_sum_in_a_formula_is_proof_unless_the_row_has_a_reference(xlsx):
    reading = read(xlsx([*TABLE, ["Resultado", None, "=SUM(C2:C4)"]]))
    assert (reading.left_out, reading.faults) == ([("Facturas", 5, "marked_total")], [])
    assert read(xlsx([*TABLE, ["F-4", "Sol", "=C2+C3"]])).left_out == [("Facturas", 5, "doubtful")]


def test_a_row_with_a_blank_and_a_price_of_its_own_is_no_total_for_its_formula(xlsx):
    rows = [
        ["Ana", "Ops", 2, 20],
        ["Luis", "Ops", 3, 21],
        ["Marta", None, "=C2+C3", 35],
        ["Eva", "IT", 7, 22],
    ]
    path = rewrite(xlsx([["name", "dept", "hours", "rate"], *rows]), rb"</f>.*?(?=</c>)", b"</f><v>5</v>")
    assert read(path, reference="name").left_out == [("Facturas", 4, "doubtful")]


def test_rows_are_skipped_by_their_text_or_number(sheet):
    path = sheet([HEADER, ["Saldo anterior [enero]", None, 1000], *INVOICES])
    assert values(path, skip_where=["Número=saldo anterior [*"]) == INVOICES
    reading = read(path, skip_where={"proveedor": "*"}, keep_rows=[4], skip_rows=["2-3"])
    assert [(row.row, row.rule) for row in reading.left_out] == [
        (2, "skip_rows"),
        (3, "skip_rows"),
        (5, "skip_where"),
    ]
    with pytest.raises(SpreadsheetError, match="Row 3 is in both"):
        read(path, keep_rows=[3], skip_rows=["2-4"])


def test_a_row_that_a_rule_leaves_out_can_be_kept(csv_file):
    path = csv_file([["proveedor", "monto"], ["ACME", 10], ["Sol", 20], ["Total", 30]])
    assert [len(values(path, keep_rows=rows)) for rows in ([], [4])] == [2, 3]


@pytest.mark.parametrize("indent", [[], [None]])
def test_each_row_gets_the_name_above_its_group(sheet, indent):
    first, second, third = ([*indent, *row] for row in INVOICES)
    total = ["Total Norte", *indent, None, 300.5]
    path = sheet([[*indent, *HEADER], ["Norte"], first, second, total, ["Sur"], third])
    assert values(path) == [["Norte", *INVOICES[0]], ["Norte", *INVOICES[1]], ["Sur", *INVOICES[2]]]
    assert references(read(path, reference="{group}/{numero}"))[-1] == "Sur/F-3"


@pytest.mark.parametrize("heading", [lambda name: ["Cuenta:", name], lambda name: [f"Cuenta: {name}"]])
def test_a_groups_name_may_have_a_caption(csv_file, heading):
    path = csv_file([HEADER, heading(4001), *INVOICES[:2], heading(4002), INVOICES[2]])
    assert [content["group"] for content in contents(path)] == [4001, 4001, 4002]


@pytest.mark.parametrize(
    "rows",
    [
        [["ACME", "Gas", 100], ["Total Gas", "Gas", 100], ["Sol", "Luz", 7]],
        [["ACME", "Gas", 1], ["Sol", "Luz", 7], [], ["United by Design"]],
        [["Call Ana", "x", "y"], ["Pay rent", "y", "z"], ["check whether the invoice arrived today"]],
    ],
)
def test_what_could_be_a_name_is_never_dropped(csv_file, rows):
    assert {row.rule for row in read(csv_file([["uno", "dos", "tres"], *rows])).left_out} <= {"doubtful"}


@pytest.mark.parametrize(
    ("inner", "groups"),
    [([], ["Alfa", "Alfa", "Beta"]), ([["(555) 765-4321"]], ["(555) 123-4567", "(555) 765-4321", "Beta"])],
)
def test_a_line_under_a_name_is_a_group_only_if_it_divides_the_rows(sheet, inner, groups):
    first, second, third = ([None, *row] for row in INVOICES)
    alfa = [["Alfa"], ["(555) 123-4567"], first, *inner, second, ["Total for Alfa", None, None, 300.5]]
    path = sheet([[None, *HEADER], *alfa, ["Beta"], third])
    assert [content["group"] for content in contents(path)] == groups


@pytest.mark.parametrize(
    "page_break",
    [[HEADER, ["Norte (continued)"]], [HEADER, ["Norte - cont'd"]], [["Continued on next page"], HEADER]],
)
def test_a_group_keeps_its_name_over_a_page_break(sheet, page_break):
    path = sheet([HEADER, ["Norte"], INVOICES[0], *page_break, INVOICES[1], ["Discontinued"], INVOICES[2]])
    assert [content["group"] for content in contents(path)] == ["Norte", "Norte", "Discontinued"]


def test_a_row_never_gets_another_groups_name(csv_file):
    path = csv_file([HEADER, ["Norte"], INVOICES[0], ["Total Energies"], INVOICES[1], ["3M"], INVOICES[2]])
    assert [content["group"] for content in contents(path, skip_rows=[6], keep_rows=[7])] == [
        "Norte",
        "Total Energies",
        None,
    ]


def test_a_groups_name_that_looks_like_a_reference_is_asked_about(sheet):
    path = sheet([HEADER, ["Norte"], *INVOICES[:2], ["O2"], INVOICES[2]])
    assert [fault.row for fault in read(path, reference="numero").faults] == [5, 6]
    assert {content["group"] for content in contents(path, reference="numero", keep_rows=[5])} == {"Norte"}


def test_rows_below_a_name_with_a_note_get_no_other_group(csv_file):
    path = csv_file([HEADER, ["Norte"], INVOICES[0], ["Sur", "retenido"], INVOICES[1], ["Este"], INVOICES[2]])
    (fault,) = faults(path, reference="numero", skip_rows=[4])
    assert "!5, F-2: is below a row that may be the name of its group" in fault
    assert len(contents(path, reference="numero", skip_rows=[4], fields=["monto"])) == 3


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, ["Zona: Norte"], INVOICES[0], ["Page 1"], HEADER, INVOICES[1], ["Zona: Sur"], INVOICES[2]],
        [HEADER, ["Zona: Norte"], ["-----"], *INVOICES[:2], ["Zona: Sur"], ["-----"], INVOICES[2]],
        [
            ["Zona: Norte"],
            ["Día: 5"],
            HEADER,
            *INVOICES[:2],
            [],
            ["Zona: Sur"],
            ["Día: 5"],
            HEADER,
            INVOICES[2],
        ],
        [
            ["Zona: Norte", None, "Página 1"],
            HEADER,
            *INVOICES[:2],
            [],
            ["Zona: Sur", None, "Página 2"],
            HEADER,
            INVOICES[2],
        ],
    ],
)
def test_what_a_printed_page_adds_changes_no_group(csv_file, rows):
    groups = [content["group"] for content in contents(csv_file(rows), reference="numero")]
    assert groups == ["Norte", "Norte", "Sur"]


@pytest.mark.parametrize("name", ["Sur", "A1 Taxis", "Total Energies"])
@pytest.mark.parametrize("total", [[], [["Total Norte", None, 100.5]]])
def test_rows_below_a_name_with_an_amount_get_no_other_group(csv_file, total, name):
    rows = [HEADER, ["Norte"], INVOICES[0], *total, [name, None, 77], INVOICES[1], ["Este"], INVOICES[2]]
    (fault,) = faults(csv_file(rows), reference="numero", skip_rows=[4 + len(total)])
    assert "F-2: is below a row that may be the name of its group" in fault


def test_a_plain_title_among_captioned_names_is_asked_about(csv_file):
    rows = [HEADER, ["Zona: Norte"], INVOICES[0], ["PAGADAS"], INVOICES[1], ["Zona: Sur"], INVOICES[2]]
    assert [fault.row for fault in read(csv_file(rows), reference="numero").faults] == [4, 5]


def test_a_captioned_line_below_a_name_ends_no_group(csv_file):
    rows = [HEADER, ["Zona: Norte"], ["Tel: 600111222"], *INVOICES[:2], ["Zona: Sur"], INVOICES[2]]
    assert [each["group"] for each in contents(csv_file(rows), reference="numero")] == [
        "Norte",
        "Norte",
        "Sur",
    ]


def test_a_title_with_another_long_number_is_no_next_page(csv_file):
    path = csv_file([["Vendor 1001"], HEADER, *INVOICES[:2], [], ["Vendor 1002"], HEADER, INVOICES[2]])
    with pytest.raises(SpreadsheetError, match="Another table seems to start at row 6"):
        read(path, reference="numero")


def test_a_header_on_two_lines_is_asked_about_and_joined(sheet):
    path = sheet([["Invoice", "Net"], ["number", "EUR"], ["F-1", 5], ["F-2", 6]])
    assert Mention("header_rows", 2) in read(path).faults[0].answers
    assert contents(path, header_rows=2, reference="Invoice")[0] == {"Invoice number": "F-1", "Net EUR": 5}
    assert references(read(path, header_rows=2)) == references(read(path, skip_rows=[2]))
    with pytest.raises(SpreadsheetError, match="does not have 3 lines"):
        read(path, header_rows=3)


def test_the_line_above_tells_repeated_names_apart(sheet):
    path = sheet([["Invoice", "Net", None, "Tax"], [None, "EUR", "USD", "EUR", "USD"], ["F-1", 1, 2, 3, 4]])
    assert list(contents(path)[0]) == ["Invoice", "Net EUR", "Net USD", "Tax EUR", "Tax USD"]
    assert contents(path, fields=["tax=EUR_2"]) == [{"tax": 3}]


def test_a_table_beside_the_first_is_asked_about(xlsx):
    path = xlsx([[*row, None, *row] for row in TABLE])
    with pytest.raises(SpreadsheetError, match=r"start at column E.*range='A1:C'"):
        read(path)


def test_sections_with_a_code_and_no_amount_are_one_table(csv_file):
    rows = [
        ["A", "Roads", None],
        ["A1", "Signs", 5],
        ["A2", "Drains", 7],
        [],
        ["B", "Parks", None],
        ["B1", "Trees", 9],
    ]
    assert values(csv_file([HEADER, *rows])) == list(filter(None, rows))


LATER = date(2026, 1, 30)
REPORTS = {
    "subtotals with no blank": (
        [
            ["ACME", "F-1", "USD", 100],
            ["ACME", "F-2", "USD", 200],
            ["ACME", "Subtotal", "USD", 300],
            ["Sol", "F-3", "USD", 55],
            ["Sol", "Subtotal", "USD", 55],
        ],
        [2, 3, 5],
    ),
    "dated subtotals": (
        [
            [DAY, "ACME", "Luz", 100],
            [DAY, "Sol", "Agua", 200],
            [DAY, "Total del día", None, 300],
            [LATER, "Luna", "Gas", 55],
            [LATER, "Total del día", None, 55],
        ],
        [2, 3, 5],
    ),
    "subtotals under the group's code": (
        [["P-1", "ACME", "F-1", 100], ["P-1", "ACME", "F-2", 200], ["P-1", "Total proveedor", None, 300]],
        [2, 3],
    ),
    "groups closed by a total": (
        [["ACME"], ["Bill", DAY, "F-1", 100], ["Bill", DAY, "F-2", 50], ["Total ACME", None, None, 150]],
        [3, 4],
    ),
    "groups in a column of their own": (
        [["ACME"], [None, "F-1", DAY, 100], [None, "F-2", DAY, 120], ["Sol"], [None, "F-3", DAY, 50]],
        [3, 4, 6],
    ),
    "invoices from Total": (
        [[DAY, "ACME", "Luz", 100], [DAY, "Total Energies", "Gas", 100], [DAY, "Sol", "Saldo final", 7]],
        [2, 3, 4],
    ),
}


@pytest.mark.parametrize(("rows", "kept"), REPORTS.values(), ids=REPORTS)
def test_a_grouped_report_gives_only_its_data(sheet, rows, kept):
    reading = read(sheet([["uno", "dos", "tres", "cuatro"], *rows]))
    assert ([item.source_row for item in reading.items], reading.faults) == (kept, [])


@pytest.mark.parametrize(
    ("below", "row"),
    [
        ([["TOT.", "Enero", 350.75]], 5),
        ([["Fra. 2026/45", None, None]], 5),
        ([["pendiente", "ACME", "pendiente"]], 5),
        ([[None, "Total Energies", 80], ["F-4", "Sol", 5]], 5),
        ([[None, "Delta", 350.75], ["F-4", "Sol", 5]], 5),
    ],
)
def test_a_row_that_may_or_may_not_be_an_invoice_is_a_bad_row(sheet, below, row):
    assert [fault.row for fault in read(sheet([*TABLE, *below]), reference="numero").faults] == [row]


def test_details_with_a_code_do_not_pass_for_the_header(sheet):
    details = [["Empresa", "ACME", "B1234"], ["Periodo", "Enero", "EUR"]]
    assert values(sheet([*details, *TABLE])) == INVOICES


def test_a_table_under_a_new_title_is_not_joined_to_the_first(sheet):
    path = sheet([*TABLE, [], ["YA PAGADAS"], HEADER, ["F-9", "Sol", 9]])
    with pytest.raises(SpreadsheetError, match="Another table seems to start at row 6"):
        read(path, reference="numero")
    assert values(path, range="A1:C4") == INVOICES
    assert references(read(path, range="A1:C8", reference="numero")) == ["F-1", "F-2", "F-3", "F-9"]


def test_every_row_left_out_is_named(csv_file):
    notes = read(csv_file([["Enero"], *TABLE, ["Total", None, 350.75], [], ["Revisado por Ana"]])).notes
    assert notes == [
        "Left out row 1 above the header.",
        "Left out row 6 as totals.",
        "Left out row 8 as notes.",
    ]


@pytest.mark.parametrize(
    "last",
    [
        ["F-4", "Total", 351],
        ["F-4", "Total España S.A.", 10],
        ["TOTAL-4", "ACME", 10],
        ["F-4", None, None],
        ["X99", None, 10],
        ["F-4", None, 350.75],
    ],
)
@pytest.mark.parametrize("reference", ["numero", None])
@pytest.mark.parametrize("gap", [[], [[]]])
def test_an_odd_last_invoice_is_kept(csv_file, last, reference, gap):
    assert values(csv_file([*TABLE, *gap, last]), reference=reference) == [*INVOICES, last]


@pytest.mark.parametrize("gap", [[], [[]]])
def test_a_last_invoice_without_a_reference_is_a_bad_row_and_no_note(csv_file, gap):
    wide = [[*row, "x", "y"] for row in INVOICES]
    path = csv_file([[*HEADER, "a", "b"], *wide, *gap, [None, "ACME", 7]])
    assert [fault.row for fault in read(path, reference="numero").faults] == [5 + len(gap)]


@pytest.mark.parametrize(
    "below",
    [
        [["FRA 2026 77", None, None]],
        [["Factura 77", None, None]],
        [["A 77", None, 350.75]],
        [[], [4471, None, 5]],
        [[], ["S/N", None, 5]],
        [["Total", None, 350.75], [None, "Delta", 12]],
    ],
)
def test_a_row_with_a_reference_or_an_amount_is_never_dropped_as_a_remark(sheet, below):
    reading = read(sheet([*TABLE, *below]), reference="numero")
    assert [fault.row for fault in reading.faults] == [len(TABLE) + len(below)]


@pytest.mark.parametrize("last", [["2-B", None, 200], [13, "Total", 200]])
def test_an_invoice_that_equals_the_sum_is_not_dropped_as_a_total(sheet, last):
    path = sheet([[*HEADER, "fecha"], [11, "ACME", 100, DAY], [12, "Sol", 100, DAY], last])
    assert "looks like a total" in faults(path)[0]
    assert len(values(path, keep_rows=[4])) == 3


@pytest.mark.parametrize(
    "rows",
    [
        [[1, "ACME", 10], [2, "Sol", 20], [3, None, None], [4, "Luz", 5]],
        [[1, "Suma Seguros", None], [2, "Sol", 20], [3, "Total Energies", None], [4, "Luz", 5]],
        [[None, 1, 200], [None, 2, 200], [None, 3, 200], ["urgente", 4, 7], ["urgente", 5, 8]],
        [[1, "A 1", 5], [2, "A 2", 5], [None, "A 3", 10], [None, "A 4", None]],
    ],
)
def test_sparse_rows_of_small_numbers_are_no_totals(sheet, rows):
    assert values(sheet([["x", "y", "z"], *rows])) == rows


def test_details_as_wide_as_a_table_of_codes_are_not_queued(csv_file):
    details = [["Empresa", "ACME"], ["Ejercicio", 2026], []]
    path = csv_file([*details, ["numero", "estado"], ["F-1", "ok"], ["F-2", "ko"]])
    with pytest.raises(SpreadsheetError, match="Another table seems to start at row 4"):
        read(path)
    assert references(read(path, reference="numero")) == ["F-1", "F-2"]


def test_a_row_with_a_remark_beside_it_does_not_pass_for_the_header(xlsx):
    rows = [["F-1", "ok"], ["F-2", "ok", "llamar"], ["F-3", "ko"]]
    assert [row[0] for row in values(xlsx([["numero", "estado"], *rows]))] == ["F-1", "F-2", "F-3"]


@pytest.mark.parametrize(
    "rows",
    [
        [["F-1", "ok"], ["F-2", "ko"]],
        [["nombre", "estado"], ["Ana", "ok"], ["Luis", "ok", "llamar"], ["Eva", "ko", "hoy"]],
    ],
)
def test_a_header_in_doubt_among_words_is_asked_for(xlsx, rows):
    with pytest.raises(SpreadsheetError, match="header=False, or say where the header is"):
        read(xlsx(rows))


def test_a_total_that_could_be_a_supplier_is_asked_about(csv_file):
    path = csv_file([["proveedor", "monto"], ["ACME", 10], ["Shell", 20], ["Total España", 99]])
    assert "looks like a total" in faults(path, reference="proveedor")[0]
    assert len(values(path, reference="proveedor", keep_rows=[4])) == 3


@pytest.mark.parametrize("below", [[["Total", 30]], [["A pagar", 30]], [[], ["Generado por", "Ana"]]])
def test_a_table_of_two_columns_ends_in_the_same_ways(csv_file, below):
    assert values(csv_file([["numero", "monto"], [1001, 10], [1002, 20], *below])) == [[1001, 10], [1002, 20]]


@pytest.mark.parametrize(
    ("rows", "doubted"),
    [
        (
            [
                ["Alfa", "Parcial", 100],
                ["Alfa", "Total", 100],
                ["Beta", "Parcial", 30],
                ["Gama", "Total", 70],
            ],
            3,
        ),
        ([["Alfa", "Tapa", 50], ["Alfa", "Patas", 50], ["Alfa", "Base", 100], ["Beta", "Mesa", 70]], 4),
    ],
    ids=["a way to pay", "a part"],
)
def test_a_full_row_whose_word_for_total_could_be_a_value_is_not_dropped(csv_file, rows, doubted):
    assert [fault.row for fault in read(csv_file([["proveedor", "concepto", "monto"], *rows])).faults] == [
        doubted
    ]


def test_an_invoices_own_total_above_its_lines_is_a_field(csv_file):
    rows = [["F-1", 30.75, None, None], ["F-1", None, "Papel", 10.5], ["F-1", None, "Tinta", 20.25]]
    rows += [["F-2", 100.1, None, None], ["F-2", None, "Mesa", 70], ["F-2", None, "Silla", 30.1]]
    path = csv_file([["numero", "total", "concepto", "importe"], *rows])
    reading = read(path, reference="numero", lines=["concepto", "importe"])
    assert (len(reading.items), reading.faults) == (2, [])


@pytest.mark.parametrize("title", ["total proveedor", "Summe"])
def test_a_subtotal_in_a_column_of_its_own_is_asked_about(csv_file, title):
    rows = [["Alfa", "F-1", 100.5, None], ["Alfa", "F-2", 50.25, None], ["Alfa", None, None, 150.75]]
    rows += [["Beta", "F-3", 70, None], ["Beta", "F-4", 30.1, None], ["Beta", None, None, 100.1]]
    reading = read(csv_file([["proveedor", "factura", "importe", title], *rows]), reference=False)
    assert [fault.row for fault in reading.faults] == [4, 7]


def test_references_that_start_like_a_total_are_kept(csv_file):
    rows = [["SUM 1", "ACME", 1], ["SUM 2", "Sol", 2], ["SUM 3", None, 9]]
    assert values(csv_file([HEADER, *rows]), reference="numero") == rows


def test_a_total_inside_a_range_is_still_no_invoice(csv_file):
    assert values(csv_file([*TABLE, ["Total", None, 350.75]]), range="A1:C5") == INVOICES


def test_notes_as_wide_as_the_table_do_not_pass_for_it(xlsx):
    people = [
        [name, "actor", 60 + n, True, DAY, DAY] for n, name in enumerate(["Ana Ruiz", "Luis", "Eva Sol"])
    ]
    above = [["Muchos"], ["escriben", "notas", "largas", None, "aquí", "arriba"]]
    below = [["Otros"], [None, "también aquí"], [None, None, "por", "debajo"]]
    path = xlsx([*above, ["nombre", "oficio", "edad", "hijos", "alta", "baja"], *people, *below])
    assert references(read(path, reference="nombre")) == ["Ana Ruiz", "Luis", "Eva Sol"]


def test_a_second_table_below_is_not_read_as_the_first(csv_file):
    path = csv_file([*TABLE, [], ["cuenta", "banco", "saldo"], ["C-1", "BBVA", 5], ["C-2", "ING", 6]])
    with pytest.raises(SpreadsheetError, match=r"Another table seems to start at row 6.*range"):
        read(path)
    assert values(path, range="A1:C4") == INVOICES
    assert values(path, range="A6") == [["C-1", "BBVA", 5], ["C-2", "ING", 6]]


def test_columns_match_whatever_their_case_accents_and_spaces(sheet):
    path = sheet([[" NÚMERO ", "Importe\n total"], ["F-1", 5]])
    assert contents(path, reference="numero", fields=["monto=importe total"]) == [{"monto": 5}]


def test_a_missing_column_lists_those_found(csv_file):
    with pytest.raises(
        SpreadsheetError, match=r"no column 'importe'. Its columns are numero, proveedor, monto"
    ):
        read(csv_file([["Enero"], *TABLE]), fields=["monto=importe"])


def test_a_mistyped_type_lists_the_types(csv_file):
    with pytest.raises(SpreadsheetError, match="type is one of text, number"):
        read(csv_file(TABLE), fields=["monto=monto:float"])


def test_repeated_and_blank_headers_lose_no_value(csv_file):
    path = csv_file([[None, "x", None, "x", "x_2", "A"], [1, "a", 2, "b", "c", "d"]])
    assert contents(path) == [{"A_2": 1, "x": "a", "C": 2, "x_3": "b", "x_2": "c", "A": "d"}]


def test_a_blank_header_over_words_does_not_cost_the_first_row(csv_file):
    path = csv_file([["nombre", None, "ciudad"], ["Ana", "Ruiz", "Lima"], ["Luis", "Paz", "Quito"]])
    assert values(path) == [["Ana", "Ruiz", "Lima"], ["Luis", "Paz", "Quito"]]


def test_years_can_be_headers(csv_file):
    path = csv_file([["Ventas"], ["cliente", 2025, 2026], ["ACME", 1, 2], ["Sol", 3, None]])
    assert list(contents(path)[0]) == ["cliente", "2025", "2026"]


def test_a_header_of_two_merged_rows_gives_the_lower_names(xlsx):
    def merge(sheet):
        sheet.merge_cells("A1:A2")
        sheet.merge_cells("B1:C1")

    path = xlsx([["numero", "Importe"], [None, "base", "iva"], ["F-1", 100, 21]], merge)
    assert contents(path) == [{"numero": "F-1", "base": 100, "iva": 21}]


@pytest.mark.parametrize(
    "rows",
    [
        INVOICES,
        [["F-1", 5], ["F-2", 6], ["F-3", "n/a"], ["F-4", 7]],
        [[101], [102]],
        [[20260115, "Alfa", "DD", "1,50", "Fee", "Paid"], [20260116, "Beta", "TR", "2,50"]],
    ],
)
def test_a_table_without_a_header_does_not_lose_its_first_row(csv_file, rows):
    with pytest.raises(SpreadsheetError, match="header=False"):
        read(csv_file(rows))
    assert references(read(csv_file(rows), header=False, reference="a", fields=["a"])) == [
        str(row[0]) for row in rows
    ]


def test_a_header_alone_is_no_items(sheet):
    assert contents(sheet([HEADER]), reference="numero") == []


@pytest.mark.parametrize("title", ["Léeme", "Hoja1"])
@pytest.mark.parametrize("reference", ["numero", None])
def test_a_notes_sheet_first_is_passed_over(xlsx, title, reference):
    def add_notes(sheet):
        notes = sheet.parent.create_sheet(title, 0)
        for line in ("Instrucciones", "Rellene una fila por cada factura recibida", "Gracias"):
            notes.append([line])

    assert values(xlsx(TABLE, add_notes), reference=reference) == INVOICES


def test_a_sheet_with_no_rows_today_does_not_give_way_to_an_old_one(xlsx):
    def add_archive(sheet):
        archive = sheet.parent.create_sheet("Pagadas")
        for row in TABLE:
            archive.append(row)

    path = xlsx([HEADER], add_archive)
    with pytest.raises(SpreadsheetError, match="Facturas and Pagadas have the same header"):
        read(path, reference="numero")
    assert contents(path, sheet="Facturas") == []
    assert values(path, sheet="pagadas") == values(path, sheet="2") == INVOICES
    with pytest.raises(SpreadsheetError, match=r"no sheet 'Otra'. It has Facturas, Pagadas"):
        read(path, sheet="Otra")


def test_hidden_rows_need_a_decision(xlsx):
    def hide(sheet):
        sheet.row_dimensions[3].hidden = True
        sheet.column_dimensions["B"].hidden = True

    path = xlsx(TABLE, hide)
    with pytest.raises(
        SpreadsheetError, match=r"hides row 3 and column B.*hidden='include' or hidden='skip'"
    ) as error:
        read(path)
    assert error.value.option == "hidden"
    assert values(path, hidden="include") == INVOICES
    assert values(path, hidden="skip") == INVOICES[::2]


def test_hidden_rows_outside_the_data_need_none(xlsx):
    def hide(sheet):
        sheet.row_dimensions[1].hidden = sheet.row_dimensions[30].hidden = True

    assert values(xlsx([["Plantilla v2"], *TABLE], hide)) == INVOICES


@pytest.mark.parametrize("last", [[DAY, None, None, 36.5], [DAY, "TRAILER", 3, 36.5]])
def test_a_date_does_not_make_data_of_a_nameless_row_that_adds_up(sheet, last):
    rows = [[DAY, "F-1", "Ana", 10.5], [DAY, "F-2", "Eva", 20.5], [DAY, "F-3", "Luis", 5.5]]
    (fault,) = faults(sheet([["fecha", "numero", "nombre", "monto"], *rows, last]))
    assert "!5: looks like a total" in fault


@pytest.mark.parametrize("header", [HEADER, ["Beleg", "Lieferant", "Wert"]])
def test_a_first_row_of_words_with_a_comment_does_not_pass_for_the_header(xlsx, header):
    reading = read(xlsx([header, ["falta", "Sol", "pendiente", "llamar"], *INVOICES]))
    assert (reading.columns[:3], reading.left_out) == (header, [("Facturas", 2, "doubtful")])


def test_details_do_not_pass_for_a_header_that_has_an_empty_column(xlsx):
    reading = read(xlsx([["Empresa", "ACME", "Madrid"], [*HEADER, "nota"], *INVOICES]))
    assert (reading.columns, reading.faults) == ([*HEADER, "nota"], [])


@pytest.mark.parametrize("vendor", ["V00", "430000", "Sol "])
def test_a_subtotal_that_only_repeats_its_groups_key_is_asked_about(sheet, vendor):
    rows = [["Vendor", "Document", "Date", "Amount"]]
    for group, amounts in enumerate([[7], [10, 20], *([n, 1.5] for n in range(2, 8))]):
        rows += [[f"{vendor}{group}", f"F-{group}{n}", DAY, amount] for n, amount in enumerate(amounts)]
        rows.append([f"{vendor}{group}", None, None, sum(amounts)])
    assert [fault.row for fault in read(sheet(rows)).faults] == list(range(3, len(rows) + 1, 3))


DATED = [["numero", "proveedor", "fecha", "monto"], *([*row[:2], DAY, row[2]] for row in INVOICES)]
STATEMENT = [["Date", "Text", "Amount", "Balance"], [DAY, "Shell", -10, 90], [DAY, "Salary", 500, 590]]
NO_ROWS = {
    "a named total with no number": ([*DATED, [None, "Pendiente de pago", DAY, 350.75]], [5]),
    "the columns' numbers": ([HEADER, [1, 2, 3], [1001, "Sol", 10.5], [1002, "Mar", 20]], [2]),
    "groups with their counts": (
        [["Vendor", "Date", "Amount"], ["Sol (2)", None, 30], ["Sol", DAY, 10], ["Sol", DAY, 20]],
        [2],
    ),
    **{
        name: ([*STATEMENT, [DAY, name, 590]], [4])
        for name in ("Ledger balance", "Saldo contable", "Kontostand")
    },
}


@pytest.mark.parametrize(("rows", "doubtful"), NO_ROWS.values(), ids=NO_ROWS)
def test_what_a_report_adds_among_its_rows_is_asked_about(sheet, rows, doubtful):
    assert [row.row for row in read(sheet(rows)).left_out if row.rule == "doubtful"] == doubtful


def test_a_row_like_the_one_above_may_add_up_by_chance(sheet):
    rows = [["Date", "Amount", "Note"], [DAY, 100, "a"], [DAY, 100], [DAY, 200], [DAY, 5, "b"]]
    assert len(values(sheet(rows))) == 4


@pytest.mark.parametrize(
    ("rows", "reference"),
    [
        ([["Alfa", 100.5], ["name", "amount"], ["Omega", 200.25], ["Zeta", 30.1]], None),
        ([["F-0", None, 9.5], *TABLE], "numero"),
        ([["Ana", "a@x.es"], ["name", "email"], ["Omar", "o@x.es"], ["Zoe", "z@x.es"]], "email"),
        ([*INVOICES, HEADER], "numero"),
    ],
)
def test_rows_that_a_sort_put_above_the_header_are_not_left_out(sheet, rows, reference):
    with pytest.raises(SpreadsheetError, match="sorted in among the rows"):
        read(sheet(rows), reference=reference)


@pytest.mark.parametrize("text", ["F-9 Gamma Trading Company Ltd", "Gamma Trading Company Ltd 450.00"])
@pytest.mark.parametrize("below", [[], INVOICES[2:]])
def test_a_row_pasted_into_one_cell_is_no_remark(sheet, text, below):
    reading = read(sheet([HEADER, *INVOICES[:2], [text], *below]))
    assert [fault.row for fault in reading.faults] == [4]


@pytest.mark.parametrize(
    "text", ["2026 figures are provisional and subject to audit", "Invoices under 50.00 are paid by card"]
)
def test_a_footnote_may_start_with_a_year_or_mention_an_amount(sheet, text):
    reading = read(sheet([HEADER, *INVOICES, [], [text]]), reference="numero")
    assert (len(reading.items), reading.faults) == (len(INVOICES), [])


@pytest.mark.parametrize(
    "last",
    [
        [[], ["F-9 office supplies delivered late"]],
        [[], ["Gamma office supplies delivered late 450.00"]],
        [[], ["Gamma office supplies delivered late 450,00 EUR"]],
        [[], ["Gamma Trading 450.00 Company Ltd"]],
        [["Gamma 450.00 office supplies delivered late"]],
    ],
)
def test_a_last_row_in_one_cell_is_no_footnote(sheet, last):
    assert len(read(sheet([HEADER, *INVOICES, *last]), reference="numero").faults) == 1


def test_the_details_over_an_empty_export_are_not_taken_for_rows(sheet):
    assert not read(sheet([["Enero"], ["Sociedad", 1000, DAY], HEADER]), reference="numero").items


@pytest.mark.parametrize(
    "line", ["F-2;Beta;2", "F-2;Beta;2,50", "F-2,Beta;2", "F-2\tBeta\t2,,", '"F-2,Beta,2"']
)
def test_a_line_with_the_wrong_separator_is_asked_about(saved, line):
    (fault,) = faults(saved(f"numero,proveedor,monto\nF-1,Alfa,1\n{line}\nF-3,Sol,3\nF-4,Mar,4\n"))
    assert "!3: seems to have several values in one cell" in fault


@pytest.mark.parametrize(
    ("header", "other", "line"),
    [("numero,monto", "5.25", "F-2;2,50"), ("numero,monto,nota", "5.25,urgente", "F-2,1,200.50")],
)
def test_an_amount_that_a_comma_has_cut_in_two_is_asked_about(saved, header, other, line):
    others = "".join(f"F-{number},{other}\n" for number in range(3, 9))
    (fault,) = faults(saved(f"{header}\nF-1,{other}\n{line}\n{others}"))
    assert "!3: seems to end in an amount" in fault


@pytest.mark.parametrize("line", ["F-2,a;b,", "F-2,a;b,2", "F-2,Beta; Sol,", "F-2,,"])
def test_a_separator_may_be_part_of_a_text(saved, line):
    assert len(values(saved(f"numero,proveedor,monto\nF-1,Alfa,1\n{line}\nF-3,Sol,3\nF-4,Mar,4\n"))) == 4


def test_the_only_line_that_lacks_a_field_is_asked_about(saved):
    text = "numero,neto,descuento,total\nF-1,100,5,95\nF-2,200,200\nF-3,300,10,290\n"
    (fault,) = faults(saved(text))
    assert "!3: has fewer fields" in fault
    assert len(values(saved(text), keep_rows=[3])) == 3
    assert len(values(saved(f"{text}F-4,400\n"))) == 4


@pytest.mark.parametrize("note", ["urgente", ""])
def test_but_not_if_its_values_fit_only_where_they_are(saved, note):
    text = f"numero,proveedor,monto,nota\nF-1,Alfa,100,{note}\nF-2,Beta,200\nF-3,Sol,300,\n"
    assert values(saved(text))[1] == ["F-2", "Beta", 200, None]


@pytest.mark.parametrize(
    ("below", "doubted"),
    [
        ([[None, "EUR", 40], [None, "USD", 27.5]], [6, 7]),
        ([[], [None, "EUR", 40], [None, "USD", 27.5]], [7, 8]),
        ([[None, "EUR", 41], [None, "USD", 28]], []),
    ],
)
def test_sums_by_name_below_the_table_are_doubted(sheet, below, doubted):
    rows = [["F-1", "EUR", 10], ["F-2", "USD", 20.5], ["F-3", "EUR", 30], ["F-4", "USD", 7]]
    reading = read(sheet([["numero", "moneda", "monto"], *rows, *below]))
    assert [fault.row for fault in reading.faults] == doubted


@pytest.mark.parametrize("label", ["Result", "Ergebnis"])
def test_a_subtotal_that_is_called_a_result_is_no_item(sheet, label):
    first = [["V1", "D-1", 10], ["V1", "D-2", 20], ["V1", label, 30]]
    second = [["V2", "D-3", 5], ["V2", "D-4", 7], ["V2", label, 12]]
    reading = read(sheet([["vendor", "document", "amount"], *first, *second]))
    assert [item.source_row for item in reading.items] == [2, 3, 5, 6]


@pytest.mark.parametrize("label", ["Total", None])
@pytest.mark.parametrize(
    "figures",
    [
        ["1 200,00 kr", "300,50 kr", "1 500,50 kr"],
        ["Rs. 1200", "Rs. 300", "Rs. 1500"],
        ["R1200.00", "R300.00", "R1500.00"],
        ["17:30", "8:45", "26:15"],
        ["7h 30m", "8h 45m", "16h 15m"],
        [time(17, 30), time(8, 45), timedelta(hours=26, minutes=15)],
    ],
)
def test_a_total_of_durations_or_of_amounts_in_text_is_doubted(xlsx, figures, label):
    rows = zip(["Ana", "Luis", label], ["Lugo", "Vigo", None], figures, strict=True)
    reading = read(xlsx([["nombre", "ciudad", "valor"], *map(list, rows)]))
    assert [fault.row for fault in reading.faults] == [4]


def test_so_is_one_that_does_not_add_up_if_it_stands_among_codes(sheet):
    rows = [["F-1", "Alfa", "120,00 S"], ["F-2", "Beta", "30,00 H"], ["Summe", None, "90,00 S"]]
    assert [fault.row for fault in read(sheet([HEADER, *rows]), reference="numero").faults] == [4]


@pytest.mark.parametrize("others", [["C1", "C2", "C3"], ["10,00 kr", "20,00 kr", "25,00 kr"]])
def test_a_supplier_named_total_is_kept_beside_other_text(sheet, others):
    rows = list(map(list, zip(["Shell", "Repsol", "Total"], others, strict=True)))
    assert values(sheet([["proveedor", "valor"], *rows])) == rows


@pytest.mark.parametrize(
    "last",
    [["Closing balance", None, "700,00 kr"], ["Total", None, "99,00 kr"], ["Total", "Vigo", "3 filas"]],
)
def test_a_balance_a_count_or_a_wrong_total_in_text_is_doubted(sheet, last):
    rows = [["Alfa", "Lugo", "20,00 kr"], ["Beta", "Vigo", "35,00 kr"], ["Sol", "Lugo", "7,00 kr"], last]
    assert [fault.row for fault in read(sheet([["nombre", "ciudad", "valor"], *rows])).faults] == [5]


USERS = (
    "Ana Ruiz;Sales;;\nLuis Gil;Finance;Bo;\n\nEva Sanz;Sales;Al;new\nTom Lee;IT;Bo;remote\nJo Smith;IT;Bo;\n"
)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (f"Name;Department;Manager;\n{USERS}", [2, 3, 5, 6, 7]),
        ("Open invoices\nInvoice;Supplier;Status;\nF-100;Alfa;Open;call\n", [3]),
    ],
)
def test_a_comment_under_no_title_does_not_make_its_row_the_header(saved, text, rows):
    assert [item.source_row for item in read(saved(text), reference=False).items] == rows


@pytest.mark.parametrize(
    "text", [f"Nimi;Osasto;Esimies;\n{USERS}", "Avoimet\nLasku;Toimittaja;Tila;\nF-100;Alfa;Auki;soita\n"]
)
def test_in_an_unknown_language_that_header_is_asked_for(saved, text):
    with pytest.raises(SpreadsheetError, match="say where the header is"):
        read(saved(text), reference=False)


@pytest.mark.parametrize("label", ["Amount due", "Net payable", "Neto a pagar", "To pay"])
def test_what_is_to_be_paid_is_no_line(csv_file, label):
    rows = [["F-1", "Alfa", "Papel", 10.5], [None, None, "Tinta", 11.25], [None, None, label, 21.75]]
    path = csv_file([["numero", "proveedor", "concepto", "monto"], *rows, ["F-2", "Beta", "Clips", 5]])
    assert read(path, reference="numero", lines=["concepto", "monto"]).left_out[0].row == 4


def test_what_is_due_is_asked_about_where_it_may_be_an_instalment(csv_file):
    rows = [["numero", "concepto", "monto"], ["F-1", "Deposit", 300], ["F-1", "Balance due", 700]]
    assert "looks like a total" in faults(csv_file(rows), reference="numero", lines=["concepto", "monto"])[-1]


def test_a_mark_on_a_line_without_its_reference_is_asked_about(csv_file):
    rows = [
        ["numero", "estado", "concepto", "monto"],
        ["F-1", None, "Papel", 5],
        [None, "pagada", "Tinta", 7],
    ]
    options = {"reference": "numero", "lines": ["concepto", "monto"], "skip_where": ["estado=pagada"]}
    assert "F-1: shares its reference" in faults(csv_file([*rows, ["F-2", None, "Clips", 1]]), **options)[0]


@pytest.mark.parametrize("marks", [["pagada", None], [None, "pagada"]])
def test_an_item_is_not_queued_in_part_for_a_mark_on_one_row(csv_file, marks):
    rows = [["F-1", "Alfa", mark, "Papel", n] for n, mark in enumerate(marks, 5)]
    path = csv_file(
        [["numero", "proveedor", "estado", "concepto", "monto"], *rows, ["F-2", "Beta", None, "x", 1]]
    )
    (fault,) = faults(path, reference="numero", lines=["concepto", "monto"], skip_where=["estado=pagada"])
    assert "F-1: shares its reference with a row that is skipped" in fault


LINES = {"reference": "numero", "lines": ["concepto", "monto"]}


def asked_as_totals(path):
    return [fault.row for fault in read(path, **LINES).faults if "looks like a total" in str(fault)]


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("label", ["Amount to pay", "Net à payer", "Zu zahlen"])
def test_a_last_line_that_sums_its_item_is_asked_about(csv_file, label, repeats):
    rows = [["numero", "concepto", "monto"]]
    for number, amounts in (("F-1", [100, 50]), ("F-2", [30]), ("F-3", [7, 9, 4])):
        lines = [*zip(["Papel", "Tinta", "Clips"], amounts, strict=False), (label, sum(amounts))]
        rows += [[number if repeats or not n else None, *line] for n, line in enumerate(lines)]
    path = csv_file(rows)
    assert asked_as_totals(path) == [4, 6, 10]
    assert [len(c["lines"]) for c in contents(path, skip_where=[f"concepto={label}"], **LINES)] == [2, 1, 3]


def test_one_item_that_adds_up_among_others_does_so_by_chance(csv_file):
    amounts = {"F-1": [100, 200, 300], "F-2": [30, 5, 12], "F-3": [7, 9, 4]}
    rows = [[n, *line] for n in amounts for line in zip(["Papel", "Tinta", "Clips"], amounts[n], strict=True)]
    assert len(contents(csv_file([["numero", "concepto", "monto"], *rows]), **LINES)) == 3


def test_a_last_instalment_that_adds_up_is_not_dropped(csv_file):
    rows = [
        ["F-1", "Deposit", 250],
        [None, "On delivery", 250],
        [None, "Balance due", 500],
        ["F-2", "Ink", 7],
    ]
    assert asked_as_totals(csv_file([["numero", "concepto", "monto"], *rows])) == [4]


@pytest.mark.parametrize(
    "marked", [[None, "Portes", None, 12], [None, "Total", None, 150], ["F-1 Total", None, None, 150]]
)
def test_a_mark_beside_a_charge_or_a_total_is_asked_about(csv_file, marked):
    rows = [
        ["F-1", "Papel", 10, 100, None],
        [None, "Tinta", 5, 50, None],
        [*marked, "pagada"],
        ["F-2", "Clips", 1, 3, None],
    ]
    path = csv_file([["numero", "concepto", "cantidad", "monto", "estado"], *rows])
    fault, _ = faults(
        path, reference="numero", lines=["concepto", "cantidad", "monto"], skip_where=["estado=pagada"]
    )
    assert "F-1: shares its reference" in fault


@pytest.mark.parametrize("accounts", [["Compras", "IVA", "Proveedores"], [600, 472, 400]])
def test_a_journals_balancing_line_is_no_total(csv_file, accounts):
    entries = {"A-1": [1000, 210, 1210], "A-2": [700, 147, 847]}
    rows = [[n, *line] for n in entries for line in zip(accounts, "DDH", entries[n], strict=True)]
    path = csv_file([["numero", "cuenta", "lado", "monto"], *rows])
    assert [
        len(c["lines"]) for c in contents(path, reference="numero", lines=["cuenta", "lado", "monto"])
    ] == [3, 3]


@pytest.mark.parametrize(
    ("labels", "amounts", "asked"),
    [
        (["Vis", "Ecrous", "Montant HT", "TVA", "Net à payer"], [100, 50, 150, 30, 180], [4, 6, 9, 11]),
        (["Rent", "Amount to pay"], [900, 900], [3, 5]),
        (["A-10", "B-20", "C-30"], [1, 1, 2], []),
        (["Enero", "Febrero", "Marzo"], [900, 900, 900], []),
    ],
)
def test_a_label_is_asked_about_if_it_sums_in_most_items(csv_file, labels, amounts, asked):
    rows = [
        [f"F-{n}", label, n * amount] for n in (1, 3) for label, amount in zip(labels, amounts, strict=True)
    ]
    assert asked_as_totals(csv_file([["numero", "concepto", "monto"], *rows])) == asked


def test_a_mark_on_a_name_that_starts_with_total_is_for_its_own_item(csv_file):
    rows = [
        ["Alfa", "Papel", 5, None],
        ["Total Energies", "Gas", 70, "pagada"],
        ["Total Energies", "Luz", 9, None],
    ]
    path = csv_file([["numero", "concepto", "monto", "estado"], *rows])
    assert [c["numero"] for c in contents(path, skip_where=["estado=pagada"], **LINES)] == ["Alfa"]


def test_a_totals_own_marker_skips_only_its_row(csv_file):
    rows = [["F-1", None, "Papel", 100], [None, None, "Tinta", 50], [None, "SUM", None, 150]]
    path = csv_file([["numero", "tipo", "concepto", "monto"], *rows])
    assert len(contents(path, skip_where=["tipo=SUM"], **LINES)[0]["lines"]) == 2


def test_a_label_that_starts_an_item_is_no_totals(csv_file):
    rows = [
        ["F-1", "Cable", 1],
        ["F-1", "Mouse", 1],
        ["F-2", "Laptop", 1],
        ["F-2", "Mouse", 1],
        ["F-3", "Mouse", 4],
    ]
    assert asked_as_totals(csv_file([["numero", "concepto", "monto"], *rows])) == []


@pytest.mark.parametrize(("amounts", "asked"), [([7, 4, 11], [4]), ([None] * 3, [])])
def test_line_numbers_neither_hide_a_total_nor_make_one(csv_file, amounts, asked):
    rows = [["F-1", *line] for line in zip([1, 2, 3], ["Vis", "Ecrous", "Net à payer"], amounts, strict=True)]
    path = csv_file([["numero", "linea", "concepto", "monto"], *rows])
    found = read(path, reference="numero", lines=["linea", "concepto", "monto"]).faults
    assert [fault.row for fault in found if "looks like a total" in str(fault)] == asked
