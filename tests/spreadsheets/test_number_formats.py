"""A number format means the same in .xls, .xlsb and .ods as in .xlsx."""

import random
import shutil
import struct
from xml.sax.saxutils import quoteattr
from zipfile import ZipFile

import pytest

from prefect_queue.spreadsheets import ReadOptions, SpreadsheetError, dispatch
from prefect_queue.spreadsheets.formats import binary_scan
from prefect_queue.spreadsheets.formats.binary_numbers import xls_formats
from prefect_queue.spreadsheets.formats.binary_records import xls_records
from tests.support.other_workbooks import record, saved_as, wide_text, write_xlsb
from tests.support.sheets import grid_of, read, rewrite, values, write_xlsx

LAKHS = r'[>=10000000]##\,##\,##\,##0.00" {0}";[>=100000]##\,##\,##0.00" {0}";##,##0.00" {0}"'
# A format, a number, and the cell and side that they make.
CASES = [
    ("00000", 8001, "08001", None),
    ("00000", 1.5, 1.5, None),
    ("00000", -7, -7, None),
    ('"F-"0000', 17, "F-0017", None),
    ('"№"000', 7, "№007", None),
    ('"Nº "000', 7, "Nº 007", None),
    ("000\\-000", 123, "000-123", None),
    ("000.000.000-00", 1234567890, "012.345.678-90", None),
    ("(000) 000-0000", 5551234, "(000) 555-1234", None),
    ("0# ## ## ## ##", 612345678, "0612345678", None),
    ("0000;[Red]-0000", 17, "0017", None),
    ("0000;@", 17, "0017", None),
    ("[$-409]0000", 17, "0017", None),
    ("[Red]0000", 17, 17, None),
    ("[<100]0000;0", 17, 17, None),
    ("[$€-C0A]0000", 17, 17, None),
    ("000.00", 17, 17, None),
    ("0,000", 17, 17, None),
    ("0000,", 17, 17, None),
    ("00%", 17, 17, None),
    ('0" kg"', 17, 17, None),
    ('0.00" Dr"', 100, 100, "dr"),
    ('""0.00" Cr"', 50.25, 50.25, "cr"),
    ('#,##0.00 "Cr"', 1234.567, 1234.567, "cr"),
    ('0.00" Dr";0.00" Cr"', -5, -5, None),
    ('General" Cr"', 12.5, 12.5, "cr"),
    (LAKHS.format("Cr"), 1234567.5, 1234567.5, "cr"),
    (LAKHS.format("Dr"), 12.5, 12.5, "dr"),
    ('0.00" Dr"_);-0.00" Dr"_);"-";@', 12.5, 12.5, "dr"),
    ('[>=10000000]0.00" Cr";0.00', 12.5, 12.5, None),
    ("#,##0.00 USD", 100.5, 100.5, None),
    ("#,##0.00 USD", -0.07, -0.07, None),
    ("#,##0.00 USD", -3, -3, None),
]
INVOICE_CODES = ['"F-"0000', "00000", '0.00" Dr"', '0.00" Cr"']


def xlsb_row(number, *cells):
    return record(0, struct.pack("<I21x", number)) + b"".join(cells)


def xlsb_cell(kind, column, style, value):
    return record(kind, struct.pack("<II", column, style) + value)


@pytest.fixture(scope="module")
def workbooks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")

    def adjust(sheet):
        for place, style in {
            "A2": 0,
            "A3": 0,
            "A4": 0,
            "B2": 1,
            "B3": 1,
            "B4": 1,
            "C2": 2,
            "C3": 3,
            "C4": 3,
        }.items():
            sheet[place].number_format = INVOICE_CODES[style]
        sheet.column_dimensions["B"].number_format = "00000"
        cases = sheet.parent.create_sheet("Cases")
        for row, (code, number, *_) in enumerate(CASES, 1):
            for column, value in enumerate([number, number, None, number, f"={number}"], 1):
                cases.cell(row, column, value).number_format = code

    rows = [["numero", "cp", "monto"], [17, 8001, 100], [18, 28001, 50], [19, 8001, 2.5]]
    source = write_xlsx(folder / "a.xlsx", rows, adjust)
    return {"xlsx": source} | {suffix: saved_as(source, suffix) for suffix in ("xls", "ods")}


def shown(grid, column):
    sides = grid.sides.get(column, {})
    return [(cell, sides.get(row)) for row, cell in zip(grid.rows, grid.columns[column], strict=True)]


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_each_format_reads_alike(workbooks, suffix):
    """Neighbours share a record in .xls and an element in .ods. The last column has formulas."""
    grid = grid_of(workbooks[suffix], "Cases")
    for column in (1, 2, 4) if suffix == "xlsx" else (1, 2, 4, 5):
        assert shown(grid, column) == [case[2:] for case in CASES]


def test_each_format_reads_alike_in_xlsb(tmp_path):
    def row(number, value):
        double, style = struct.pack("<d", value), number + 1
        formula = xlsb_cell(9, 1, style, double + struct.pack("<HIBHI", 0, 3, 0x1E, 1, 0))
        return xlsb_row(number, xlsb_cell(5, 0, style, double), formula)

    cells = b"".join(row(number, case[1]) for number, case in enumerate(CASES))
    grid = grid_of(write_xlsb(tmp_path / "a.xlsb", cells, codes=[case[0] for case in CASES]))
    assert shown(grid, 1) == shown(grid, 2) == [case[2:] for case in CASES]


@pytest.mark.parametrize("code", ['0.00" {0}"', 'General" {0}"', LAKHS])
def test_credits_and_debits_in_xml_2003(saved, code):
    styles, rows = "", '<Row><Cell><Data ss:Type="String">monto</Data></Cell></Row>'
    for side in ("Dr", "Cr"):
        styles += f'<Style ss:ID="{side}"><NumberFormat ss:Format={quoteattr(code.format(side))}/></Style>'
        rows += f'<Row><Cell ss:StyleID="{side}"><Data ss:Type="Number">50</Data></Cell></Row>'
    space = '"urn:schemas-microsoft-com:office:spreadsheet"'
    sheet = f'<Worksheet ss:Name="a"><Table>{rows}</Table></Worksheet>'
    book = f"<Workbook xmlns={space} xmlns:ss={space}><Styles>{styles}</Styles>{sheet}</Workbook>"
    path = saved(book.encode(), "a.xls")
    with pytest.raises(SpreadsheetError, match="marks amounts with CR or DR"):
        read(path)
    assert values(path, negative="cr") == [[50], [-50]]


def test_a_credit_among_unmarked_amounts_is_asked_about(tmp_path):
    def mark(sheet):
        sheet["A3"].number_format = '0.00" Cr"'

    path = write_xlsx(tmp_path / "a.xlsx", [["monto"], [100], [40], [70]], mark)
    with pytest.raises(SpreadsheetError, match="marks amounts with CR or DR"):
        read(path)
    assert values(path, negative="cr") == [[100], [-40], [70]]


def in_currencies(path, header, last):
    def mark(sheet):
        for row, code in enumerate(["#,##0.00\\ [$€-C0A]", '0.00 "EUR"', "[$$-409]#,##0.00"], 2):
            sheet.cell(row, 2).number_format = code

    return write_xlsx(path, [header, ["F-1", 100, last], ["F-2", 40, last], ["F-3", 70, last]], mark)


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_a_currency_that_only_a_format_shows_is_asked_about(tmp_path, kind):
    path = in_currencies(tmp_path / "a.xlsx", ["numero", "monto", "nota"], "x")
    if kind != "xlsx":
        if not shutil.which("soffice"):
            pytest.skip("needs LibreOffice")
        path = saved_as(path, kind)
    (fault,) = read(path).faults
    assert (fault.row, "is in another currency" in str(fault)) == (4, True)
    assert len(values(path, keep_rows=[4])) == len(values(path, fields=["numero"])) == 3


@pytest.mark.parametrize(("name", "cell"), [("Moneda", "dólares"), ("nota", "USD")])
def test_currencies_may_be_mixed_where_a_column_tells_them(tmp_path, name, cell):
    assert len(values(in_currencies(tmp_path / "a.xlsx", ["numero", "monto", name], cell))) == 3


@pytest.mark.parametrize(
    ("usual", "cell", "code", "is_asked"),
    [
        ('0.00 "€"', "230 USD", "General", True),
        ('0.00 "€"', "$230.00", "General", True),
        ('0.00 "€"', "230 EUR", "General", False),
        ('0.00 "€"', 230, '0.00 "CHF"', True),
        ('"$"0.00', 230, "[$USD] 0.00", True),
        ('"R$" 0.00', 230, "[$$-409]0.00", True),
        ('"R$" 0.00', 230, "[$R$-416] 0.00", False),
        ("General", "230 USD", "General", True),
        ("General", "230 €", "General", False),
        ('0.00 "PCS"', "230 €", "General", False),
    ],
)
def test_one_amount_in_another_currency(tmp_path, usual, cell, code, is_asked):
    def mark(sheet):
        for row, each in enumerate([usual, code, usual], 2):
            sheet.cell(row, 2).number_format = each

    path = write_xlsx(
        tmp_path / "a.xlsx", [["numero", "monto"], ["F-1", 1.5], ["F-2", cell], ["F-3", 7]], mark
    )
    assert [fault.row for fault in read(path).faults] == [3] * is_asked


@pytest.mark.parametrize(
    ("name", "told", "fields", "is_asked"),
    [
        ("moneda", "USD", [], False),
        ("moneda", "USD", ["monto"], True),
        ("moneda", "EUR", [], True),
        ("moneda", None, [], True),
        ("Valuta", "2026-01-31", [], True),
    ],
)
def test_only_a_queued_cell_that_agrees_tells_a_typed_currency(csv_file, name, told, fields, is_asked):
    rows = [
        ["numero", name, "monto"],
        ["F-1", told, "1.50"],
        ["F-2", told, "230.00 USD"],
        ["F-3", told, "7.00"],
    ]
    assert [fault.row for fault in read(csv_file(rows), fields=fields).faults] == [3] * is_asked


@pytest.mark.parametrize(("code", "is_asked"), [("INR", True), ("EUR", True), ("MXN", False)])
def test_a_sign_fits_only_a_header_whose_currency_is_written_with_it(csv_file, code, is_asked):
    rows = [["numero", f"monto {code}"], ["F-1", "1.50"], ["F-2", "$230.00"], ["F-3", "7.00"]]
    assert [fault.row for fault in read(csv_file(rows)).faults] == [3] * is_asked


@pytest.mark.parametrize(
    ("header", "told", "amount", "is_asked"),
    [
        ("monto USD", None, "R$ 230.00", True),
        ("monto BRL", None, "R$ 230.00", False),
        ("monto€", None, "$230.00", True),
        ("monto (in EUR.)", None, "$230.00", True),
        ("monto_eur", None, "$230.00", True),
        ("monto", "USD", "€230.00", True),
        ("monto", "Euro", "€230.00", False),
    ],
)
def test_a_typed_sign_is_held_against_the_header_and_the_row(csv_file, header, told, amount, is_asked):
    rows = [["numero", "moneda", header], ["F-1", told, "1.50"], ["F-2", told, amount], ["F-3", told, "7.00"]]
    assert [fault.row for fault in read(csv_file(rows)).faults] == [3] * is_asked


def test_converted_amounts_may_stand_beside_their_original_currency(csv_file):
    rows = [["numero", "moneda", "monto"], ["F-1", "EUR", "1.50 €"], ["F-2", "USD", "230.10 €"]]
    assert values(csv_file(rows)) == [["F-1", "EUR", 1.5], ["F-2", "USD", 230.1]]


def test_a_currency_that_the_header_names_is_no_other(csv_file):
    rows = [["F-1", "1.50"], ["F-2", "230.00 USD"], ["F-3", "7.00"]]
    assert [fault.row for fault in read(csv_file([["numero", "monto"], *rows])).faults] == [3]
    assert len(values(csv_file([["numero", "monto (USD)"], *rows]))) == 3


def test_packed_numbers_in_xlsb(tmp_path):
    packed = {17 << 2 | 2: 17, -1234 << 2 | 3: -12.34, 0x3FF80000: 1.5, 0x3FF80001: 0.015}
    with_phonetics = 1 | 1 << 24
    cells = [xlsb_cell(2, n, with_phonetics, struct.pack("<i", rk)) for n, rk in enumerate(packed)]
    path = write_xlsb(tmp_path / "a.xlsb", xlsb_row(0, *cells), codes=["0.00 USD"])
    assert grid_of(path).row(0) == list(packed.values())


@pytest.mark.parametrize("suffix", ["xls", "ods"])
def test_a_workbook_saved_in_another_format_adds_nothing(store, workbooks, suffix):
    path, options = workbooks[suffix], {"reference": "numero", "negative": "cr"}
    with pytest.raises(SpreadsheetError, match="marks amounts with CR or DR"):
        read(path)
    assert values(path, **options) == [
        ["F-0017", "08001", 100],
        ["F-0018", "28001", -50],
        ["F-0019", "08001", -2.5],
    ]
    store.create_queue("q")
    dispatch(store, workbooks["xlsx"], "q", ReadOptions(**options))
    assert str(dispatch(store, path, "q", ReadOptions(**options))) == "0 added, 3 already there"


def test_numbers_are_passed_over_where_no_format_bears_on_them(tmp_path, monkeypatch):
    monkeypatch.setattr(binary_scan, "xlsb_number", None)
    cells = xlsb_row(0, xlsb_cell(5, 0, 1, struct.pack("<d", 17)), xlsb_cell(6, 1, 0, wide_text("x")))
    assert grid_of(write_xlsb(tmp_path / "a.xlsb", cells, codes=["#,##0.000"])).row(0) == [17, "x"]


def xls_record(kind, body=b""):
    return struct.pack("<HH", kind, len(body)) + body


def test_the_formats_of_excel_95():
    code = '"№"000'.encode("cp1251")
    records = [
        (0x809, b"\x00\x05\x05\x00"),
        (0x42, struct.pack("<H", 1251)),
        (0x41E, struct.pack("<HB", 164, len(code)) + code),
        *((0xE0, struct.pack("<HH12x", 0, number)) for number in (0, 164)),
    ]
    assert xls_formats(records) == {1: '"№"000'}


def test_the_numbers_of_a_chart_are_not_its_sheets():
    own, of_chart = (xls_record(0x203, struct.pack("<3Hd", 0, 0, 1, number)) for number in (1, 2))
    begin, end = xls_record(0x809, bytes(16)), xls_record(0x0A)
    records = xls_records(begin + own + begin + of_chart + end + end, 0, with_numbers=True)
    assert [body for kind, body in records if kind == 0x203] == [own[4:]]


def write_ods(path, table, digits=5):
    """The style `padded` inherits its format, and `circle` is its own parent."""
    style = '<style:style style:family="table-cell" style:name="{}" style:{}-style-name="{}"/>'.format
    number = f'<number:number number:decimal-places="0" number:min-integer-digits="{digits}"/>'
    styles = f'<number:number-style style:name="N">\n {number}\n</number:number-style>' + style(
        "base", "data", "N"
    )
    styles += style("padded", "parent", "base") + style("circle", "parent", "circle")
    with ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<d>{styles}<table:table table:name="a">{table}</table:table></d>')
    return path


def ods_row(row="", cell=""):
    number = f'<table:table-cell {cell} office:value-type="float" office:value="7"/>'
    return f"<table:table-row {row}>{number}</table:table-row>"


def test_an_opendocument_cell_has_its_own_style_or_its_rows_or_its_columns(tmp_path):
    both = 'table:number-columns-repeated="2"'
    table = '<table:table-column/><table:table-column table:default-cell-style-name="padded"/>'
    table += ods_row('table:number-rows-repeated="2"', both)
    table += ods_row('table:default-cell-style-name="padded"', both)
    table += ods_row('table:default-cell-style-name="padded"', f'{both} table:style-name="circle"')
    grid = grid_of(write_ods(tmp_path / "a.ods", table))
    assert grid.columns == {1: [7, 7, "00007", 7], 2: ["00007", "00007", "00007", 7]}


def test_a_padded_cell_that_is_repeated_for_ever(tmp_path):
    table = ods_row(
        'table:number-rows-repeated="1000000"', 'table:style-name="padded" table:number-columns-repeated="4"'
    )
    with pytest.raises(SpreadsheetError, match="past the limit of 3,000,000 repeats"):
        read(write_ods(tmp_path / "a.ods", table))


def test_damaged_styles_get_one_sentence(tmp_path, workbooks):
    cut = rewrite(
        shutil.copy(workbooks["ods"], tmp_path / "cut.ods"), rb"(?s)</office:styles>.*", b"", "styles.xml"
    )
    short = write_xlsb(tmp_path / "a.xlsb", xlsb_row(0, xlsb_cell(5, 0, 1, b"\0")), codes=["0000"])
    for path in (cut, short, write_ods(tmp_path / "a.ods", ods_row(), digits="x")):
        with pytest.raises(SpreadsheetError, match="is damaged"):
            read(path)


def test_a_damaged_xls_is_read_or_refused(workbooks, saved):
    chance, whole, refused = random.Random(1), workbooks["xls"].read_bytes(), 0
    for _ in range(25):
        content = bytearray(whole)
        for _ in range(4):
            content[chance.randrange(2048, len(whole))] = chance.randrange(256)
        try:
            grid_of(saved(bytes(content), "a.xls"), "Cases")
        except SpreadsheetError:
            refused += 1
    assert 0 < refused < 25


@pytest.mark.parametrize(
    ("number", "shown", "cell"), [(0, "0.00", 0), (0.5, "0.50", 0.5), (612, "06 12", "0612")]
)
def test_a_zero_before_the_decimals_is_no_lost_padding(tmp_path, number, shown, cell):
    text = f'<table:table-cell table:style-name="padded" office:value-type="float" office:value="{number}">'
    row = f"<table:table-row>{text}<text:p>{shown}</text:p></table:table-cell></table:table-row>"
    space = b'digits="1"><number:embedded-text number:position="3"> </number:embedded-text></number:number>'
    path = rewrite(write_ods(tmp_path / "a.ods", row), rb'digits="5"/>', space, "content.xml")
    assert grid_of(path).row(0) == [cell]


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_a_percentage_that_only_a_format_shows_is_asked_about_among_bare_numbers(tmp_path, kind):
    def mark(sheet):
        for cell, code in {"B3": "0%", "B4": "0.0%", "C2": "0%", "C3": "0%", "D3": '0"%"'}.items():
            sheet[cell].number_format = code

    rows = [["F-1", 5, 1.5, 5], ["F-2", 0.1, 0.2, 10], ["F-3", 0.15, 0.3, 15]]
    path = write_xlsx(tmp_path / "a.xlsx", [["numero", "descuento", "margen", "iva"], *rows], mark)
    if kind != "xlsx":
        if not shutil.which("soffice"):
            pytest.skip("needs LibreOffice")
        path = saved_as(path, kind)
    assert [(fault.row, "descuento" in str(fault)) for fault in read(path).faults] == [(3, True), (4, True)]
    assert values(path, keep_rows=[3, 4]) == rows


def test_only_a_cells_own_percent_style_makes_an_xls_worth_scanning():
    named, own = ((0xE0, struct.pack("<HHH14x", 0, 9, flags)) for flags in (0xFFF5, 1))
    assert xls_formats([named, own]) == {1: "0%"}
