"""Totals and balances that look like data, and data that adds up by chance."""

import pytest

from tests.support.sheets import read

LINES = {"reference": "Invoice", "lines": ["Item", "Qty", "Amount"]}
BY_LINE = "Invoice;Supplier;Item;Qty;Amount"
BY_SUPPLIER = "Supplier;Invoice;Date;Amount"
ALFA = "Alfa;F-1;13/01/2026;100,50|Alfa;F-2;14/01/2026;200,25"
BETA = "Beta;F-3;13/01/2026;1,50|Beta;F-4;14/01/2026;2,25"
VENDORS = "Vendor;Invoice;Amount|V1;F-1;100,50|V1;F-2;200,25|V2;F-3;1,50|V2;F-4;2,25"


def asked(path, **options):
    faults = read(path, **{"reference": False} | options).faults
    return [fault.row for fault in faults if "looks like a" in str(fault)]


@pytest.fixture
def rows(saved):
    """Saves rows that are parted by bars."""
    return lambda text: saved(text.replace("|", "\n") + "\n")


@pytest.mark.parametrize(
    ("text", "doubted"),
    [
        ("F-1;Alfa;Bolts;2;10,50|F-1;Alfa;Nuts;3;20,25|F-1;;;;30,75|F-2;Beta;Pins;1;6|F-2;;;;6", [4, 6]),
        ("F-1;Alfa;;;30,75|;;Bolts;2;10,50|;;Nuts;3;20,25|F-2;Beta;;;6|;;Pins;1;6", [2, 5]),
        ("F-1;Total Gas;;;30,75|;;Bolts;2;10,50|;;Nuts;3;20,25", [2]),
        ("F-1;Alfa;Bolts;2;10,50|;;Nuts;3;20,25|;;Yhteensä;;30,75|F-2;Beta;Pins;1;6", [4]),
    ],
)
def test_the_sum_of_an_items_lines_is_no_line(rows, text, doubted):
    assert asked(rows(f"{BY_LINE}|{text}"), **LINES) == doubted


UNLABELLED = {
    "above": (f"{BY_SUPPLIER}|Alfa;;;300,75|{ALFA}|Beta;;;3,75|{BETA}", [2, 5]),
    "above one group only": (f"{BY_SUPPLIER}|Alfa;;;300,75|{ALFA}|{BETA}", [2]),
    "with a grand total": (
        f"{BY_SUPPLIER}|Kaikki;;;304,50|Alfa;;;300,75|{ALFA}|Beta;;;3,75|{BETA}",
        [2, 3, 6],
    ),
    "in any language": ("Nimi;Kaupunki;Euroa|Ana;Oulu;10|Bo;Pori;25|Yhteensä;;35|Eva;Oulu;7", [4]),
    "with a credit note": ("Nimi;Kaupunki;Euroa|Kaikki;;-15|Ana;Oulu;10|Bo;Pori;-25", [2]),
    "beside a year": ("Name;Year;City;Amount|Kaikki;2026;;35|Ana;2026;Oulu;10|Bo;2026;Pori;25", [2]),
}
CODED = {
    "a line number": ("No;Supplier;Amount|1;Alfa;100,50|2;Beta;200,25|3;Sol;50|4;TOTAL;350,75", [5]),
    "its vendor": (f"{VENDORS}|V1;Total;300,75|V2;Total;3,75", [6, 7]),
    "an account": ("Account;Name;Amount|4100;Sales;10|4200;Fees;25|4999;Total revenue;35|5100;Rent;7", [4]),
    "far from the end": (
        "Code;Name;Amount|A1;Sales;10|A2;Fees;25|A9;Total revenue;35|"
        + "|".join(f"B{n};Rent;7" for n in range(20)),
        [4],
    ),
    "opening balances of accounts": (
        "Account;Currency;Date;Text;Amount|ES91;EUR;13/01/2026;Opening balance;1000|ES91;EUR;13/01/2026;Rent;-5"
        "|ES79;USD;13/01/2026;Opening balance;20|ES79;USD;14/01/2026;Sale;9",
        [2, 4],
    ),
}


@pytest.mark.parametrize(("text", "doubted"), UNLABELLED.values(), ids=UNLABELLED)
def test_a_row_with_blanks_that_sums_its_neighbours_is_asked_about(rows, text, doubted):
    assert asked(rows(text)) == doubted


@pytest.mark.parametrize(("text", "doubted"), CODED.values(), ids=CODED)
def test_a_code_does_not_make_data_of_a_total_or_a_balance(rows, text, doubted):
    assert asked(rows(text)) == doubted


@pytest.mark.parametrize(
    "text",
    [
        "Invoice;Note;Amount|F-1;rent;100|F-2;fuel;200|F-3;;300|F-4;rent;5",
        "Date;Name;Note;Amount|13/01/2026;Ana;rent;100|13/01/2026;Bo;fuel;200|14/01/2026;Eva;;300",
        "Name;Note;Amount|Ana;rent;100|Bo;fuel;200|Eva;;300|Tom;;50|Jo;rent;70|Al;;20|Sol;fuel;5",
        "Name;Note;Amount|Ana;rent;100|Eva;;100|Bo;fuel;70",
        "Invoice;Supplier;Amount|F-1;Alfa;100|F-2;Total;100|F-3;Sol;5",
        f"{BY_SUPPLIER}|{ALFA}|Total Energies;F-3;15/01/2026;300,75",
    ],
)
def test_data_may_add_up_by_chance(rows, text):
    reading = read(rows(text), reference=False)
    assert (len(reading.items), reading.faults) == (text.count("|"), [])


@pytest.mark.parametrize("formula", ["=SUBTOTAL(9,B3:B4)", "=SUM(B3:B4)", "=B3+B4"])
def test_a_formula_that_sums_the_rows_below_is_asked_about(xlsx, formula):
    table = [["Supplier", "Amount"], ["North", formula], ["Alfa", 100.5], ["Beta", 200.25]]
    assert asked(xlsx(table)) == [2]
    table[1][0] = "Total"
    assert read(xlsx(table)).left_out == [("Facturas", 2, "marked_total")]


def test_a_larger_number_does_not_hide_a_total(rows):
    text = "Invoice;Order;Item;Qty;Amount|F-1;4500001;;;30,75|;;Bolts;2;10,50|;;Nuts;3;20,25"
    assert asked(rows(text), **LINES) == [2]
    text = "Invoice;Order;Item;Qty;Amount|F-1;4500001;Bolts;2;10,50|F-1;;Nuts;3;20,25|F-1;4500001;;;30,75"
    assert asked(rows(text), **LINES) == [4]


@pytest.mark.parametrize("options", [LINES, {}])
@pytest.mark.parametrize(
    ("lines", "doubted"),
    [
        ("Bolts;2;10,50|Nuts;3;20,25|VAT;;6,46|Gross;;37,21", [5]),
        ("Bolts;2;10,50|Freight;;5|Nuts;3;20,25|VAT;;6,46|Te betalen;;42,21", [6]),
        ("Bolts;2;10,50|Nuts;3;20,25|Net;;30,75|VAT;;6,46|Gross;;37,21", [4, 6]),
        ("Gross;;37,21|Bolts;2;10,50|Nuts;3;20,25|VAT;;6,46", [2]),
        ("Bolts;2;10,50|Nuts;3;20,25|Freight;;5|VAT;;6,46", []),
    ],
)
def test_a_total_may_take_in_charges_without_a_quantity(rows, lines, doubted, options):
    text = "|".join(f"F-1;Alfa;{line}" for line in lines.split("|"))
    assert asked(rows(f"{BY_LINE}|{text}|F-2;Beta;Pins;1;6|F-3;Sol;Caps;1;9"), **options) == doubted


def test_subtotals_may_be_zero(rows):
    cleared = "{0};{1}1;13/01/2026;5,10|{0};{1}2;14/01/2026;-5,10|{0};;;0,00".format
    text = f"{BY_SUPPLIER}|{cleared('Sol', 'S-')}|{cleared('Mar', 'M-')}|{ALFA}|Alfa;;;300,75|{BETA}"
    assert asked(rows(text)) == [4, 7, 10]


def test_an_invoice_may_repeat_a_line(rows):
    text = "Invoice;Date;Item;Qty;Amount|F-1;13/01/2026;Ink;1;10,50|F-1;;Ink;1;10,50|F-2;14/01/2026;Pen;1;6"
    assert read(rows(text), **LINES).faults == []


@pytest.mark.parametrize("invoice", [["F-1", "Alfa"], [None, None]])
def test_a_line_whose_quantity_is_a_sum_is_asked_about(xlsx, invoice):
    lines = [["F-1", "Alfa", "Laptop", 3, 900], [*invoice, "Desktop", 2, 700]]
    lines += [[*invoice, "Installation", "=D2+D3", 40], *([f"F-{n}", "Beta", "Ink", 1, 5] for n in (2, 3, 4))]
    assert asked(xlsx([BY_LINE.split(";"), *lines]), **LINES) == [4]


def test_heads_that_are_fuller_than_their_lines_are_asked_about(rows):
    text = "Invoice;Date;Supplier;Item;Amount|F-1;13/01/2026;Alfa;;17|;;;Mail;4,50|;;;Domain;12,50"
    text += "|F-2;14/01/2026;Beta;;9|;;;Mail;9|F-3;15/01/2026;Sol;;5|;;;Mail;2|;;;Domain;3"
    assert asked(rows(text), reference="Invoice", lines=["Item", "Amount"]) == [2, 5, 7]


def test_a_subtotal_is_asked_about_though_data_lack_a_date_too(rows):
    text = "Vendor;Date;Amount|Alfa;;7|Alfa;13/01/2026;10|Alfa;;17|Beta;;3|Beta;14/01/2026;5|Sol;15/01/2026;9"
    assert asked(rows(text + "|Mar;15/01/2026;4" * 12)) == [4]


def test_a_credit_that_balances_its_debits_is_no_total(rows):
    entry = "|J-{0};Rent;Vigo;1000;;1000|J-{0};VAT;Vigo;210;;210|J-{0};Bank;;;1210;1210"
    path = rows("Entry;Account;Centre;Debit;Credit;Amount" + entry.format(1) + entry.format(2))
    assert asked(path, reference="Entry", lines=["Account", "Centre", "Debit", "Credit", "Amount"]) == []


def test_a_head_with_a_column_for_its_total_is_still_asked_about(rows):
    text = "Invoice;Total;Item;Qty;Amount|F-1;30,75;;;30,75|F-1;;Bolts;2;10,50|F-1;;Nuts;3;20,25"
    assert asked(rows(text), **LINES) == [2]


@pytest.mark.parametrize("label", ["Jan-26", "Q1", "2026-01", "01/2026", "FY2026"])
def test_a_period_is_no_code_of_a_totals_own(rows, label):
    text = "Invoice;Supplier;Date;Amount|F-1;Alfa;13/01/2026;100,50|F-2;Beta;14/01/2026;200,25"
    assert asked(rows(f"{text}|{label};;;300,75"), reference="Invoice") == [4]


@pytest.mark.parametrize("last", ["F-3;;;300", "A/77;Sol;;300"])
def test_an_invoice_with_a_like_code_or_its_own_supplier_may_add_up(rows, last):
    text = f"Invoice;Supplier;Order;Amount|F-1;Alfa;P-1;100|F-2;Beta;P-2;200|{last}"
    assert asked(rows(text), reference="Invoice") == []
