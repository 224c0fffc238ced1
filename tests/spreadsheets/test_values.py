from datetime import date, datetime
from decimal import Decimal

import pytest
from babel.dates import format_date
from babel.numbers import format_decimal
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from prefect_queue.spreadsheets import SpreadsheetError
from prefect_queue.spreadsheets.values.cells import as_text
from prefect_queue.spreadsheets.values.dates import ORDERS, read_date
from prefect_queue.spreadsheets.values.numbers import MARKS, read_number
from prefect_queue.spreadsheets.values.spellings import Ambiguous, settle
from tests.support.sheets import contents, faults, read, references, rewrite, values

quick = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
amounts = st.decimals(-(10**11), 10**11, places=3)
days = st.dates(date(1950, 1, 1), date(2049, 12, 31))
LOCALES = {"en_US": ".", "es_ES": ",", "fr_FR": ",", "en_IN": ".", "sv_SE": ",", "pt_BR": ","}


@pytest.fixture
def column(csv_file):
    """A file whose column x holds the cells, and the options that read it."""

    def make(cells, kind=None, save=csv_file):
        path = save([["numero", "x"], *([f"F-{n}", cell] for n, cell in enumerate(cells, 2))])
        return {"source": path, "reference": "numero", "fields": [f"x:{kind}" if kind else "x"]}

    return make


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,56", "1.234", "(50,00)", "7,5-"], [1234.56, 1234, -50, -7.5]),
        (["1'234.56", "1,234", "\u221250", ".5"], [1234.56, 1234, -50, 0.5]),
        (["1 234,56", "1\u202f234", "１２"], [1234.56, 1234, 12]),
        (["1.234", "0.125"], [1.234, 0.125]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1.234,56 €", "-5 €"], [1234.56, -5]),
        (["1.5E+03", "12.0", None], [1500, 12, None]),
        (["31/01/2026", "02/03/2026"], ["2026-01-31", "2026-03-02"]),
        (["1/31/26", "2/3/26 1:05 PM"], ["2026-01-31", "2026-02-03T13:05:00"]),
        (
            ["31 ene 2026", "1 de Septiembre de 2026", "Jan 5, 2026"],
            ["2026-01-31", "2026-09-01", "2026-01-05"],
        ),
        (["01/01/2026", "2026-02-03T10:00:00Z"], ["2026-01-01", "2026-02-03T10:00:00+00:00"]),
        (["TRUE", "falso"], [True, False]),
    ],
)
def test_a_text_column_is_settled_as_a_whole(column, cells, expected):
    found = [row[0] for row in values(**column(cells))]
    assert (found, list(map(type, found))) == (expected, list(map(type, expected)))


@pytest.mark.parametrize(
    "cells",
    [
        ["00123", "456"],
        ["NA", "null"],
        ["123456789012345678"],
        ["+34600111222"],
        ["12E3"],
        ["1.2.26"],
        ["5", "n/a"],
        ["$5", "5 €"],
        ["21%"],
        ["m²", "5²"],
        ["EUR-100"],
    ],
)
def test_what_would_lose_something_stays_text(column, cells):
    assert values(**column(cells)) == [[cell] for cell in cells]


@pytest.mark.parametrize("kind", ["date", None])
def test_dates_that_are_years_nearer_with_the_year_first_are_asked_about(column, kind):
    year = datetime.now().astimezone().year
    days = [date(year, 1, 31), date(year, 1, 15)]
    arguments, expected = column([f"{day:%y/%m/%d}" for day in days], kind), [[str(day)] for day in days]
    with pytest.raises(SpreadsheetError, match=r"year first or last.*'ymd' or date_order='dmy'"):
        values(**arguments)
    assert values(**arguments, date_order="ymd") == expected
    assert values(**arguments, date_order="dmy") != expected
    assert values(**column([f"{day:%d/%m/%y}" for day in days], kind)) == expected
    assert values(**column(["26/01/19", "15/01/19"], kind)) == [["2019-01-26"], ["2019-01-15"]]


def test_numbers_that_stay_text_are_pointed_out(column, xlsx):
    arguments = column(["5", "6"], save=xlsx)
    assert "queued as text. types=['x=number']" in read(**arguments).notes[0]
    assert contents(arguments["source"], types=["x=number"])[0] == {"numero": "F-2", "x": 5}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([10.5, "pendiente", 7], [10.5, 7]),
        ([100, "n/d", 200], [100, 200]),
        ([date(2026, 1, 5), "31/02/2026", "31/01/2026"], ["2026-01-05", "2026-01-31"]),
        ([1.5, date(2026, 5, 1), 2.5], [1.5, 2.5]),
    ],
)
def test_an_odd_cell_is_a_bad_row_and_its_hint_keeps_every_column(column, sheet, cells, expected):
    path = column(cells, save=sheet)["source"]
    reading = read(path)
    assert [record["specific_content"]["x"] for record in reading.records()] == expected
    [fault] = reading.faults
    [hint] = fault.answers
    assert fault.cell == "B3"
    assert [list(content) for content in contents(path, **{hint.option: hint.value})] == [["numero", "x"]] * 3
    assert references(read(path, **{hint.option: hint.value}))[::2] == references(reading)


@pytest.mark.parametrize(("name", "odd"), [("x", "AB-12"), ("Cost centre", "General"), ("x", "00123")])
def test_codes_may_mix_numbers_and_text(xlsx, name, odd):
    rows = [["F-1", 401], ["F-2", odd], ["F-3", 402]]
    assert values(xlsx([["numero", name], *rows])) == rows


def test_a_workbooks_numbers_are_those_that_it_shows(column, xlsx):
    path = column([300.25, "1.234,56", 1.5], save=xlsx)["source"]
    assert [row[1] for row in values(rewrite(path, rb"300\.25", b"300.29999999999995"))] == [
        300.3,
        1234.56,
        1.5,
    ]


def test_dates_saved_as_their_serial_numbers_are_pointed_out(sheet):
    assert "give them a date format" in read(sheet([["numero", "fecha"], ["F-1", 46053]])).notes[0]


def test_cr_and_dr_need_a_sign(column):
    arguments = column(["1,500.00 DR", "20.00CR", "0.00"], "number")
    with pytest.raises(SpreadsheetError, match="negative='cr' or negative='dr'"):
        read(**arguments)
    assert values(**arguments, negative="DR") == [[-1500], [20], [0]]
    arguments = column(["5.00", "20.00 CR"], "decimal")
    assert values(**arguments, negative="cr") == [["5"], ["-20"]]
    assert "neither CR nor DR" in faults(**arguments, negative="dr")[0]


def test_a_link_can_be_had(xlsx):
    def link(sheet):
        sheet["B2"].hyperlink = "https://example.invalid/1.pdf"

    path = xlsx([["numero", "scan"], ["F-1", "Open"], ["F-2", "Open"]], link)
    assert "types=['scan=link']" in read(path).notes[0]
    reading = read(path, types={"scan": "link"})
    assert next(reading.records())["specific_content"]["scan"] == "https://example.invalid/1.pdf"
    assert list(map(str, reading.faults)) == ["Facturas!B3, scan: has no link"]


def test_what_one_file_settles_reads_the_next(saved):
    header = "numero;cp;fecha;monto;nota\n"
    settled = read(saved(f"{header}F-1;A100;31/01/2026;1.234,56;\n"), reference="numero").settled
    assert (settled.decimal, settled.date_order, settled.encoding) == (",", "dmy", "utf-8")
    assert contents(saved(f"{header}17;100;02/03/2026 09:30;1.234;x\n"), **settled.to_json()) == [
        {"numero": "17", "cp": "100", "fecha": "2026-03-02T09:30:00", "monto": 1234, "nota": "x"}
    ]


@pytest.mark.parametrize(
    ("cells", "kind", "option", "choice", "expected"),
    [
        (["1.234", "5"], "number", "decimal", ",", 1234),
        (["1,234"], "number", "decimal", ",", 1.234),
        (["02/03/2026", "01/01/2026"], "date", "date_order", "mdy", "2026-02-03"),
    ],
)
def test_two_readings_stop_and_name_the_option(column, xlsx, cells, kind, option, choice, expected):
    for arguments in (column(cells), column(cells, kind, xlsx)):
        with pytest.raises(SpreadsheetError, match=rf"Column x could .*!B2.*{option}=") as error:
            read(**arguments)
        assert error.value.option == option
        assert cells[0] not in str(error.value)
        assert values(**arguments, **{option: choice})[0] == [expected]


def test_a_date_that_misfits_the_given_order_is_a_bad_row(column):
    assert faults(**column(["31/01/2026", "01/31/2026"]), date_order="dmy") == [
        "facturas.csv!B3, x, F-3: is not a date"
    ]


def test_mixed_spellings_stop_and_then_are_bad_rows(column):
    with pytest.raises(SpreadsheetError, match="mixes decimal points and commas"):
        read(**column(["1,5", "2,5", "2.5"], "number"))
    assert faults(**column(["1,5", "2.5"], "number"), decimal=",") == [
        "facturas.csv!B3, x, F-3: is not a number"
    ]


@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        ("text", [123, 1.5, True, date(2026, 1, 31)], ["123", "1.5", "true", "2026-01-31"]),
        ("number", [1.5, "2,5", "007"], [1.5, 2.5, 7]),
        ("number", [0.5, "21%"], [0.5, 0.21]),
        ("integer", [3.0, "1.234,00"], [3, 1234]),
        (
            "decimal",
            [0.1 + 0.2, "1.234,50", 100, "12345678901234567,89"],
            ["0.3", "1234.5", "100", "12345678901234567.89"],
        ),
        ("date", [datetime(2026, 1, 31, 9), "20260131", "31.01.26"], ["2026-01-31"] * 3),
        ("datetime", [date(2026, 1, 31), "31/01/2026 9:05"], ["2026-01-31T00:00:00", "2026-01-31T09:05:00"]),
        ("boolean", ["Sí", "no", 1, False, None], [True, False, True, False, None]),
    ],
)
def test_typed_fields(column, xlsx, kind, cells, expected):
    assert [row[0] for row in values(**column(cells, kind, xlsx))] == expected


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        ("number", "about 5"),
        ("number", "NaN"),
        ("number", True),
        ("number", "1,23,4"),
        ("number", "--5"),
        ("number", date(2026, 1, 1)),
        ("integer", 1.5),
        ("date", "31/02/2026"),
        ("date", 46053),
        ("date", "ene 2026"),
        ("boolean", 2),
    ],
)
def test_a_value_that_misfits_its_type_is_a_bad_row(column, xlsx, kind, cell):
    [fault] = read(**column([cell], kind, xlsx), range="A1").faults
    assert (fault.cell, fault.reference) == ("B2", "F-2")
    assert fault.value not in str(fault) + repr(fault) or fault.value == "2"
    assert fault.value in fault.with_value()


def test_a_second_currency_is_a_bad_row(column):
    assert "another currency" in faults(**column(["$5", "$6", "7 €"], "number"))[0]


@pytest.mark.parametrize("cell", ["#N/A", "#¡REF!", "#¡DIV/0!", "#¿NOMBRE?", "#####"])
def test_an_error_saved_as_text_is_still_an_error(column, cell):
    assert faults(**column([5, cell])) == ["facturas.csv!B3, x, F-3: is an error cell"]


def test_lost_digits_are_an_error(xlsx, csv_file):
    for path in (xlsx([["id", "x"], [123456789012345678, 1]]), csv_file([["id", "x"], ["1.23E+17", 1]])):
        for options in (
            {"reference": "id", "fields": ["x"]},
            {},
            {"fields": ["id:text"]},
            {"fields": ["id:integer"]},
        ):
            assert ["lost digits" in fault for fault in faults(path, **options)] == [True]


@pytest.mark.parametrize(
    ("cells", "expected"), [(["1.234", "1.230"], ["1.234", "1.230"]), (["12.0", "13.0"], ["12", "13"])]
)
def test_references_are_not_read_by_locale(csv_file, cells, expected):
    assert references(read(csv_file([["id"], *zip(cells)]), reference="id")) == expected


@quick
@given(amounts, st.sampled_from(list(LOCALES)))
def test_a_number_in_any_locale_reads_back(amount, locale):
    assert read_number(format_decimal(amount, locale=locale), LOCALES[locale]) == amount


@quick
@given(st.lists(amounts | st.integers(0, 99_999).map(Decimal), min_size=1), st.sampled_from(list(LOCALES)))
def test_a_column_of_numbers_is_read_rightly_or_not_at_all(numbers, locale):
    texts = [format_decimal(number, locale=locale) for number in numbers]
    try:
        found = settle(texts, read_number, MARKS)
    except Ambiguous as doubt:
        assert not doubt.mixed
        assert all(read_number(text, mark) is not None for text in texts for mark in MARKS)
    else:
        assert [found[text] for text in texts] == numbers


@quick
@given(
    days,
    st.sampled_from(["es", "en", "en_GB", "pt", "fr", "de", "it"]),
    st.sampled_from(["short", "medium", "long"]),
)
def test_a_date_in_any_locale_reads_back(day, locale, width):
    assert read_date(format_date(day, width, locale), "mdy" if locale == "en" else "dmy") == day


@quick
@given(st.lists(days, min_size=1), st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y-%m-%d"]))
def test_a_column_of_dates_is_read_rightly_or_not_at_all(dates, pattern):
    texts = [day.strftime(pattern) for day in dates]
    try:
        found = settle(texts, read_date, ORDERS)
    except Ambiguous:
        assert all(day.day <= 12 for day in dates)
    else:
        assert [found[text] for text in texts] == dates


def test_text_that_an_export_wrapped_to_keep_its_zeros_is_unwrapped(saved):
    path = saved('numero;nota\n="00123";="a"&"b"\n')
    assert contents(path, reference="numero") == [{"numero": "00123", "nota": '="a"&"b"'}]


def test_the_accounting_dash_is_zero(saved):
    path = saved("numero;monto\nF-1; 1.234,56 € \nF-2; -   € \n")
    assert contents(path, fields=["monto=monto:number"]) == [{"monto": 1234.56}, {"monto": 0}]


@quick
@given(st.floats(-1e15, 1e15, exclude_min=True, exclude_max=True))
def test_a_number_as_text_has_fifteen_digits_and_no_exponent(number):
    assert as_text(number) == f"{Decimal(f'{number:.15g}'):f}"


@pytest.mark.parametrize("types", [[], ["fecha=date"]])
def test_dates_that_a_spreadsheet_read_by_the_wrong_order_are_in_doubt(xlsx, types):
    january = [date(2026, 1, 1), date(2026, 3, 1), date(2026, 9, 1), "15/01/2026", "31/01/2026"]
    path = xlsx([["numero", "fecha"], *([f"F-{n}", day] for n, day in enumerate(january))])
    found = read(path, types=types).faults
    assert [fault.row for fault in found] == [3, 4]
    assert "day and month swapped" in str(found[0])
    assert values(path, types=types, keep_rows=["3-4"])[1] == ["F-1", "2026-03-01"]


@pytest.mark.parametrize(
    "days",
    [
        [date(2026, 1, 3), date(2026, 1, 9), "15/01/2026"],
        [date(2026, 3, 1), date(2026, 3, 20), "15/01/2026"],
        [date(2026, 3, 1), "02/01/2026", "15/01/2026"],
        [date(2026, 3, 1), date(2026, 9, 1), "2026-01-15"],
    ],
)
def test_a_date_typed_as_text_casts_no_doubt_on_the_others(xlsx, days):
    assert faults(xlsx([["numero", "fecha"], *([f"F-{n}", day] for n, day in enumerate(days))])) == []


def test_the_end_of_a_time_slot_is_no_offset(csv_file):
    rows = [["F-1", "31/01/2026 08:00-12:00", "2026-01-31 08:00:00-03:00"]]
    path = csv_file([["numero", "entrega", "creada"], *rows])
    (fault,) = faults(path)
    assert "entrega: is a span of time" in fault
    assert values(path, types=["entrega=date"]) == [["F-1", "2026-01-31", "2026-01-31T08:00:00-03:00"]]


@pytest.mark.parametrize("name", ["Invoice value", "Valor factura", "Order EUR"])
def test_the_value_of_an_invoice_is_an_amount_and_no_code(csv_file, name):
    reading = read(csv_file([["numero", name], ["F-1", "1,234.50"], ["F-2", "TBC"], ["F-3", "20.10"]]))
    assert [fault.row for fault in reading.faults] == [3]
    assert next(reading.records())["specific_content"][name] == 1234.5


@pytest.mark.parametrize("types", [[], ["cuenta=any"]])
def test_codes_with_points_keep_their_digits(csv_file, types):
    rows = [["F-1", "4300.10", "1.10", "5.10"], ["F-2", "4300.1", "1.2", "6.20"]]
    path = csv_file([["numero", "cuenta", "Product code", "a cuenta"], *rows])
    assert values(path, types=types) == [["F-1", "4300.10", "1.10", 5.1], ["F-2", "4300.1", "1.2", 6.2]]


def test_a_column_that_names_an_account_may_hold_amounts(csv_file):
    path = csv_file([["numero", "Cargo en cuenta", "Savings account"], ["F-1", "230.50", "1,200.50"]])
    assert values(path) == [["F-1", 230.5, 1200.5]]


def test_any_account_is_a_code_unless_its_header_names_an_amount(csv_file):
    header = [
        "numero",
        "Expense account",
        "GL",
        "Cost centre",
        "Account balance",
        "Account fee",
        "On account",
    ]
    assert values(csv_file([header, ["F-1", *["4300.10"] * 6]])) == [["F-1", *["4300.10"] * 3, *[4300.1] * 3]]


@pytest.mark.parametrize("types", [[], ["tarjeta=text"]])
def test_a_long_number_that_pandas_rounded_has_lost_digits(csv_file, types):
    path = csv_file([["numero", "tarjeta"], ["F-1", "1.2345678901234568e+17"]])
    assert "has lost digits" in faults(path, types=types)[0]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("customer_id", ["12.0", "13.0"], [12, 13]),
        ("Price per SKU", ["1.234,50", "2,00"], [1234.5, 2]),
        ("at", ["2026-01-31 08:00 -0500"], ["2026-01-31T08:00:00-05:00"]),
    ],
)
def test_values_that_only_resemble_codes_or_spans_keep_their_type(csv_file, name, cells, expected):
    path = csv_file([["numero", name], *([f"F-{n}", cell] for n, cell in enumerate(cells))])
    assert [row[1] for row in values(path)] == expected


def test_one_slip_does_not_make_decimals_of_a_columns_thousands(saved):
    path = saved("numero;monto\nF-1;$1.500\nF-2;$25.000\nF-3;$12.50\n")
    with pytest.raises(SpreadsheetError, match="decimal point or a decimal comma"):
        read(path)
    assert [fault.row for fault in read(path, decimal=",").faults] == [4]
    assert not read(saved("numero;peso\nF-1;1.500\nF-2;0.250\n")).faults


@pytest.mark.parametrize(
    ("amounts", "doubted"),
    [
        ([2.375, 2, "1.234,56"], [2, 3]),
        ([1.25, "45,50", "1.234,56"], [2]),
        ([2, "45,50", "1.234,56"], [2]),
        ([2, "45,50", 300], []),
        ([2, "45,50", "1 234,56"], []),
        ([2, "45,50", "1234,56"], []),
        ([1.25, 20.5, "1.234,56"], []),
        ([1250.5, "45,50", "1.234,56"], []),
    ],
)
def test_thousands_that_a_spreadsheet_took_for_decimals_are_in_doubt(xlsx, amounts, doubted):
    path = xlsx([["numero", "monto"], *([f"F-{n}", amount] for n, amount in enumerate(amounts))])
    faults = read(path).faults
    assert [(fault.row, fault.value) for fault in faults] == [(n, str(amounts[n - 2])) for n in doubted]
    assert not read(path, keep_rows=[2, 3, 4]).faults


def test_it_takes_more_than_a_slip_to_settle_three_decimals(saved):
    text = "numero;monto\nF-1;1.234\nF-2;2.375\nF-3;12.50\nF-4;7.125\n"
    with pytest.raises(SpreadsheetError, match="decimal point or a decimal comma"):
        read(saved(text))
    assert values(saved(f"{text}F-5;3.25\n"))[0] == ["F-1", 1.234]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("movimiento", ["+1500", "-80,25", "-20"], [1500, -80.25, -20]),
        ("importe", ["+1500", "+20,50", "+20"], [1500, 20.5, 20]),
        ("prefijo", ["+34", "+351", "+1"], ["+34", "+351", "+1"]),
    ],
)
def test_a_whole_amount_may_have_a_plus(csv_file, name, cells, expected):
    path = csv_file([["numero", name], *([f"F-{n}", cell] for n, cell in enumerate(cells))], ";")
    assert [row[1] for row in values(path)] == expected


@pytest.mark.parametrize("name", ["Invoice no.", "Nº de factura", "Periodo", "Ref", "Konto"])
def test_the_number_of_a_document_or_period_keeps_its_last_zero(csv_file, name):
    path = csv_file([["id", name, "Invoice"], ["F-1", "2026.10", "5.10"], ["F-2", "2026.1", "6.20"]])
    assert values(path) == [["F-1", "2026.10", 5.1], ["F-2", "2026.1", 6.2]]


@pytest.mark.parametrize(
    "code", ["#,##0.00 USD", "#,##0 EUR", "0.00 hrs", "0 pcs", "General USD", "USD 0", "Rs. 0;-0", "RM0"]
)
def test_an_unquoted_unit_in_its_format_makes_no_date_of_an_amount(xlsx, code):
    def formats(sheet):
        sheet["B2"].number_format = sheet["B3"].number_format = code
        sheet["C2"].number_format = sheet["C3"].number_format = "yyyy-mm-dd hh:mm:ss.00"

    path = xlsx([["numero", "monto", "fecha"], ["F-1", 100.5, 46053], ["F-2", -45000, 46054]], formats)
    assert values(path) == [["F-1", 100.5, "2026-01-31"], ["F-2", -45000, "2026-02-01"]]


@pytest.mark.parametrize("code", ['0#" "##" "##" "##" "##', "0#########"])
def test_a_telephone_format_keeps_the_leading_zero(xlsx, code):
    def formats(sheet):
        sheet["B2"].number_format = code

    assert values(xlsx([["nom", "tel"], ["Ana", 612345678]], formats)) == [["Ana", "0612345678"]]


def test_cr_and_dr_in_the_format_of_numbers_need_a_sign(xlsx):
    def with_sides(*sides):
        def formats(sheet):
            for row, side in enumerate(sides, 2):
                sheet.cell(row, 2).number_format = f'""0.00" {side}"'

        return xlsx([["numero", "monto"], ["F-1", 100.5], ["F-2", 20]], formats)

    assert values(with_sides("Cr", "Cr")) == [["F-1", 100.5], ["F-2", 20]]
    unsigned = references(read(with_sides("Cr", "Cr")))
    path = with_sides("Dr", "Cr")
    with pytest.raises(SpreadsheetError, match="negative='cr' or negative='dr'"):
        read(path)
    assert values(path, negative="cr") == [["F-1", 100.5], ["F-2", -20]]
    assert references(read(path, negative="cr")) == unsigned


@pytest.mark.parametrize(("bare", "rows"), [("5", [3]), ("0.05", [])])
def test_a_percentage_is_asked_about_among_numbers_that_are_no_fractions(csv_file, bare, rows):
    path = csv_file([["numero", "descuento"], ["F-1", bare], ["F-2", "10%"]])
    assert [fault.row for fault in read(path, types=["descuento=number"]).faults] == rows
