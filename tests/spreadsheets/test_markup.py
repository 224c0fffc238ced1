"""Web pages, web archives and XML that come under the name .xls."""

import socket
from datetime import date, datetime, time
from email.message import EmailMessage

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from prefect_queue.spreadsheets import ReadOptions, SpreadsheetError
from prefect_queue.spreadsheets.formats import open_book
from prefect_queue.spreadsheets.grid import NO_RESULT, Broken
from tests.support.sheets import HEADER, INVOICES, grid_of, read, rewrite, values


def html_rows(rows):
    return "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>\n" for row in rows)


HEAD, BODY = html_rows([HEADER]), html_rows(INVOICES)
TABLE = f"<table>{HEAD}{BODY}</table>"
PAGES = {
    "bare": TABLE,
    "upper case": TABLE.replace("td>", "TD>").replace("tr>", "TR>").replace("table>", "TABLE>"),
    "XHTML": f'<?xml version="1.0"?>\n<html xmlns="http://www.w3.org/1999/xhtml"><body>{TABLE}</body></html>',
    "style first": f"\ufeff\r\n<style>td {{ color: red }}</style><script>w('<td>9</td>')</script>{TABLE}",
    "title first": f"Facturas de enero<br>{TABLE}",
    "no end tags": TABLE.replace("</td>", "").replace("</tr>", ""),
    "fonts left open": TABLE.replace("<td>", "<td><font><div>").replace("</td>", ""),
    "no table tag": HEAD + BODY,
    "no-break spaces": TABLE.replace("<td>", "<td>&nbsp;\n ").replace("ú S", "&uacute;&nbsp;<b>S</b>"),
    "layout around": f"<table><tr><td>Banco</td></tr><tr><td></td><td>{TABLE}</td></tr></table>",
    "layout beside": f"<table><tr><td>Menú</td><td><table><tr><td>{TABLE}</table></table>",
    "header apart": f"<table><tr><td><table>{HEAD}</table><tr><td><table>{BODY}</table></table>",
    "a table in a cell": TABLE.replace("Pérez y Cía", "<table><tr><td>Pérez</td><td>y Cía</td></tr></table>"),
    "pages": "".join(f"<html><table>{HEAD}{html_rows([row])}</table></html>" for row in INVOICES),
    "footer first": f"<table><thead>{HEAD}<tfoot>{html_rows(INVOICES[2:])}<tbody>{html_rows(INVOICES[:2])}</table>",
    "a form": TABLE.replace("200", '<input value="200"><input type="checkbox" value="1">'),
}


@pytest.fixture
def xls(saved):
    return lambda content: saved(content, "erp.xls")


def rows_of(grid):
    grid.columns = dict(sorted(grid.columns.items()))
    return [grid.row(index) for index in range(len(grid.rows))]


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_web_pages_read_alike(xls, page):
    assert values(xls(page), reference="numero") == INVOICES


def test_a_text_file_that_holds_markup_is_still_text(saved):
    assert values(saved(f'<ID>,<BODY>\nF-1,"{TABLE[:30]}"\n')) == [["F-1", TABLE[:30]]]


@pytest.mark.parametrize(
    ("declared", "encoding", "named"),
    [
        ('<meta charset="iso-8859-1">', "cp1252", None),
        ('<meta http-equiv=Content-Type content="text/html; charset=iso-8859-15">', "iso-8859-15", "cp1252"),
        ('<meta charset="windows-1252">', "utf-8", None),
        ('<meta charset="utf-16">', "utf-8", None),
        ('<meta charset="utf-8">', "cp1252", "cp1252"),
        ('<meta charset="utf-8">', "utf-16", None),
        ('<meta charset="none">', "utf-8", "cp1252"),
    ],
)
def test_the_encoding_of_a_page(xls, declared, encoding, named):
    path = xls(f"{declared}<table><tr><td>5 € año</table>".encode(encoding))
    assert rows_of(grid_of(path, encoding=named)) == [["5 € año"]]


def test_a_page_that_declares_nothing_and_is_not_utf8_asks(xls):
    with pytest.raises(SpreadsheetError, match="Name its encoding"):
        read(xls(TABLE.encode("cp1252")))


def test_a_page_leaves_numbers_to_the_rules_of_values(xls):
    path = xls(f"<table>{html_rows([['numero', 'monto'], ['00123', '1.234']])}</table>")
    with pytest.raises(SpreadsheetError, match="decimal"):
        read(path)
    assert values(path, decimal=",") == [["00123", 1234]]


def test_spans_keep_cells_in_their_columns(xls):
    page = """<table><tr><td rowspan=2>a<td colspan=2 rowspan=2>b<td>c<td rowspan=9>d<tr><td>e
        <tr><td>f<td>g<td>h<br>i</table><table><tr><td>j</table>"""
    assert rows_of(grid_of(xls(page))) == [
        ["a", "b", "b", "c", "d"],
        ["a", "b", "b", "e", "d"],
        ["f", "g", "h\ni", None, "d"],
        ["j", None, None, None, None],
    ]


def test_hidden_rows_sums_and_links_of_a_page(xls):
    page = """<table><tr><td><a href="a.pdf?x=1&amp;y=2">1</a><td hidden><a href="javascript:go()">x</a>
        <tr style="DISPLAY: none"><td>2<tbody hidden><tr><td>3</tbody><tr><td x:fmla="=SUM(A1:A3)">6</table>"""
    grid = grid_of(xls(page))
    assert (grid.hidden_rows, grid.hidden_columns) == ({2, 3}, [range(2, 3)])
    assert (grid.sum_rows, grid.links) == ({4}, {(1, 1): "a.pdf?x=1&y=2"})


def web_archive(pages, transfer="quoted-printable"):
    archive = EmailMessage()
    archive["MIME-Version"] = "1.0"
    for name, page in pages.items():
        place = [f"Content-Location: file:///C:/1/{name}"]
        archive.add_related(page, subtype="html", charset="cp1252", cte=transfer, headers=place)
    return archive.as_bytes()


@pytest.mark.parametrize("transfer", ["quoted-printable", "base64", "8bit"])
def test_a_web_archive(xls, transfer):
    assert values(xls(web_archive({"a.htm": TABLE}, transfer))) == INVOICES


def test_the_sheets_of_excels_web_archive(xls):
    sheet = '<x:Name>{}</x:Name>\n<x:WorksheetSource HRef="a_files/{}"/>'.format
    index = f"<html><!--[if gte mso 9]>{sheet('Año', '1.htm')}{sheet('B', '2.htm')}<![endif]--></html>"
    hidden = f"<!--<x:Visible>SheetHidden</x:Visible>-->{TABLE}"
    path = xls(web_archive({"a.htm": index, "1.htm": TABLE, "2.htm": hidden, "tabstrip.htm": TABLE}))
    with open_book(path, ReadOptions()) as book:
        assert book.sheets == {"Año": True, "B": False}
    assert values(path, sheet="Año") == INVOICES


def xml_workbook(rows, before="", styles=""):
    space = '"urn:schemas-microsoft-com:office:spreadsheet"'
    sheet = f'<Worksheet ss:Name="Datos"><Table>{rows}</Table></Worksheet>'
    return f"{before}<Workbook xmlns={space} xmlns:ss={space}><Styles>{styles}</Styles>{sheet}</Workbook>"


def cell(kind, text, attributes=""):
    return f'<Cell {attributes}><Data ss:Type="{kind}">{text}</Data></Cell>'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "windows-1252"])
def test_the_cells_of_an_xml_workbook_keep_their_types(xls, encoding):
    cells = {
        cell("String", "1.234"): "1.234",
        cell("String", "a<B>ñ</B>o"): "año",
        cell("Number", "1.234"): 1.234,
        cell("Number", "00123"): "00123",
        cell("Number", "123456789012345678"): "123456789012345678",
        cell("Number", "1,5"): "1,5",
        cell("Number", "123", 'ss:StyleID="code"'): "00123",
        cell("Number", "46053", 'ss:StyleID="day"'): date(2026, 1, 31),
        cell("Number", "46053", 'ss:StyleID="money"'): 46053,
        cell("DateTime", "2026-01-31T09:05:00.000"): datetime(2026, 1, 31, 9, 5),
        cell("DateTime", "1899-12-31T09:30:00.000"): time(9, 30),
        cell("Boolean", "0"): False,
        cell("Error", "#N/A"): Broken("is an error cell", "#N/A"),
        '<Cell ss:Formula="=1+1"/>': NO_RESULT,
        "<Cell><Data>a</Data><Comment><ss:Data>b</ss:Data></Comment></Cell>": "a",
    }
    formats = {"code": "00000", "day": "Short Date", "money": "Standard"}
    styles = "".join(
        f'<Style ss:ID="{n}"><NumberFormat ss:Format="{f}"/></Style>' for n, f in formats.items()
    )
    before = f'\n<?xml version="1.0" encoding="{encoding}"?><?mso-application progid="Excel.Sheet"?>'
    path = xls(xml_workbook(f"<Row>{''.join(cells)}</Row>", before, styles).encode(encoding))
    assert rows_of(grid_of(path)) == [list(cells.values())]


def test_the_layout_of_an_xml_workbook(xls):
    rows = [
        '<Column ss:Index="2" ss:Span="1" ss:Hidden="1"/><Row ss:Span="1"/><Row>',
        cell("String", "a", 'ss:MergeAcross="1" ss:MergeDown="1"'),
        cell("Number", "1", 'ss:HRef="a.pdf"'),
        '</Row><Row ss:Hidden="1">',
        cell("Number", "2", 'ss:Index="3"'),
        '</Row><Row ss:Index="7"><Cell/>',
        cell("String", "b"),
        cell("Number", "3", 'ss:Formula="=SUM(R3C:R[-3]C)"'),
        "</Row>",
    ]
    grid = grid_of(xls(xml_workbook("".join(rows))), "Datos")
    assert (grid.rows, rows_of(grid)) == ([3, 4, 7], [["a", "a", 1], ["a", "a", 2], [None, "b", 3]])
    assert (grid.hidden_rows, grid.hidden_columns) == ({4}, [range(2, 4)])
    assert (grid.sum_rows, grid.links) == ({7}, {(3, 3): "a.pdf"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<html><body>Your session has expired</body></html>", "no table"),
        ('<?xml version="1.0"?><invoice/>', "no table"),
        (TABLE[: TABLE.index(".25")], "middle of a row"),
        (xml_workbook(f"<Row>{cell('Number', 5)}</Row>")[:-30], "truncated"),
        (xml_workbook('<Row ss:Index="5"/><Row ss:Index="2"/>'), "damaged"),
    ],
)
def test_markup_that_cannot_be_read(xls, content, message):
    with pytest.raises(SpreadsheetError, match=message):
        read(xls(content))


def test_nothing_is_fetched_and_no_entity_is_expanded(xls, xlsx, saved):
    private = saved("private words", "private.txt").as_uri()
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a"
        entities = f'<!ENTITY a SYSTEM "{private}"><!ENTITY b SYSTEM "{url}"><!ENTITY c "private words">'
        doctype = f'<!DOCTYPE Workbook SYSTEM "{url}" [{entities}]>'
        page = f"""{doctype}<link rel=stylesheet href="{url}"><img src="{url}"><iframe src="{private}"></iframe>
            <table><tr><td>&a;&b;&c;</table>"""
        for content in (page, web_archive({"a.htm": page})):
            assert rows_of(grid_of(xls(content)))[-1] == ["&a;&b;&c;"]
        with pytest.raises(SpreadsheetError, match="DOCTYPE"):
            read(xls(xml_workbook(f"<Row>{cell('String', '&a;&b;&c;')}</Row>", doctype)))
        with pytest.raises(SpreadsheetError, match="damaged"):
            read(rewrite(xlsx([HEADER]), rb"(?=<workbook )", doctype.encode(), "xl/workbook.xml"))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


TAGS = ["table", "tr", "td", "tfoot", "div", "a href=x", "td colspan=2", "td rowspan=3", "tr hidden", "form"]
pieces = st.sampled_from([*(f"<{tag}>" for tag in TAGS), *(f"</{tag}>" for tag in TAGS[:5]), "WORD", "WORD"])


@settings(
    max_examples=300,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(st.lists(pieces, max_size=30))
def test_no_text_is_lost_however_tags_are_nested(xls, page):
    page = [f" w{place}w " if piece == "WORD" else piece for place, piece in enumerate(page)]
    found = str(rows_of(grid_of(xls(f"<table><tr><td>{''.join(page)}</table>"))))
    assert all(piece.strip() in found for piece in page if piece.startswith(" "))


def test_a_row_that_a_class_hides_is_a_hidden_row(saved):
    page = """<html><head><style><!-- td {color: red} .old, tr.paid {DISPLAY: none} .odd {color: gray}
    @media print { .x {color: red} .noprint {display: none} } .paid span {display: none} --></style></head>
    <table><tr><th>numero<th>importe<tr class="odd noprint"><td>F-1<td>5<tr class="odd paid"><td>F-2<td>6
    <tbody class=old><tr><td>F-3<td>7</table></html>"""
    path = saved(page, "facturas.xls")
    with pytest.raises(SpreadsheetError, match="hidden"):
        values(path)
    assert values(path, hidden="skip") == [["F-1", 5]]


def test_what_a_cell_hides_is_not_joined_to_what_it_shows(saved):
    page = """<html><style>.key {display: none}</style><table><tr><th>numero<th>importe<th>clave
    <tr><td>F-1<td><span style="display:none">50</span>50<td><div hidden>a</div>
    <tr><td>F-2<td>7<span class=key><b>0</b>7</span><td>b</table></html>"""
    assert values(saved(page, "facturas.xls")) == [["F-1", 50, "a"], ["F-2", 7, "b"]]


def test_text_that_excel_cut_off_at_its_column_is_whole(saved):
    page = """<html><head><meta name=ProgId content=Excel.Sheet></head><table><tr><td>numero<td>cuenta
    <tr><td>F-1<td>ES91210004<span style='display:none'>18450200051332</span></table></html>"""
    assert values(saved(page, "facturas.xls")) == [["F-1", "ES9121000418450200051332"]]


@pytest.mark.parametrize(
    "cell",
    [
        "<del>120</del> 200",
        "200<s><b>1</b>20</s>",
        '<i style="text-decoration:line-through">1</i>200',
        "<b hidden>200</b><s>200",
    ],
)
def test_what_a_cell_strikes_out_is_not_joined_to_the_rest(saved, cell):
    assert values(saved(TABLE.replace("200", cell), "facturas.xls")) == INVOICES


def test_the_mark_of_a_footnote_is_no_digit(saved):
    page = TABLE.replace("200", "200<sup>1</sup>").replace("ACME", "AC<sup>M</sup>E")
    [fault] = read(saved(page, "facturas.xls")).faults
    assert "is not a number" in str(fault)
    assert values(saved(page, "facturas.xls"), types=["monto=text"])[1] == ["F-2", "ACME", "200¹"]


def test_the_note_on_a_cell_is_no_part_of_its_value(saved):
    page = (
        "<html><table><tr><td>numero</td><td>monto</td></tr><tr><td>F-1</td>"
        '<td><a class="comment-indicator"></a>\n<comment>2</comment>\n150.50</td></tr></table></html>'
    )
    assert [record["specific_content"]["monto"] for record in read(saved(page)).records()] == [150.5]


@pytest.mark.parametrize(
    ("cell", "amount"),
    [
        ('sdval="-50.25">50.25', -50.25),
        ('x:num="-50.25">$50.25', -50.25),
        ('sdval="-50.25">50.25 €', -50.25),
        ('sdval="-50.25">(50.25)', -50.25),
        ('sdval="-50.25">-50.25', -50.25),
        ('sdval="50.25">(50.25)', 50.25),
        ("x:num>-50.25", -50.25),
    ],
)
def test_a_number_has_the_sign_of_its_stated_value(xls, cell, amount):
    page = f"<table><tr><td>numero<td>monto<tr><td>F-1<td {cell}<tr><td>F-2<td>1.50</table>"
    assert values(xls(page), reference="numero") == [["F-1", amount], ["F-2", 1.5]]


def test_a_checkbox_alone_is_true_or_false(xls):
    rows = [["numero", "pagada"], ["F-1", "<input type=checkbox checked>"], ["F-2", "<input type=checkbox>"]]
    page = f"<table>{html_rows(rows)}</table>"
    assert values(xls(page), reference="numero") == [["F-1", True], ["F-2", False]]
