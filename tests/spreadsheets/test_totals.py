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
