import shutil
import struct
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from prefect_queue.spreadsheets import SpreadsheetError
from tests.support.other_workbooks import record, saved_as, wide_text, write_xlsb
from tests.support.sheets import (
    HEADER,
    INVOICES,
    SHEET,
    contents,
    faults,
    grid_of,
    read,
    references,
    rewrite,
    values,
    write_xlsx,
)

TABLE = [HEADER, *INVOICES]
TEXT = "numero;proveedor;monto\nF-1;Ñandú S.A.;100,5\nF-2;ACME;200\nF-3;Pérez y Cía;50,25\n"
SPELLINGS = {
    "semicolons": TEXT,
    "tabs": TEXT.replace(";", "\t"),
    "bars": TEXT.replace(";", "|"),
    "commas and spaces": TEXT.replace(",", ".").replace(";", ", "),
    "byte order mark": "\ufeff" + TEXT,
    "Windows line ends": TEXT.replace("\n", "\r\n"),
    "old Mac line ends": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.strip(),
    "sep line": "\ufeffsep=^\r\n" + TEXT.replace(";", "^"),
    "trailing separators": TEXT.replace("\n", ";\n") + ";;;\n;;;\n",
    "trailing separators on data only": TEXT.replace("\n", ";\n").replace(";\n", "\n", 1),
    "title with commas": "Facturas, abonos, y otros\n\n" + TEXT,
    "decomposed accents and padding": TEXT.replace("ú S", "u\u0301\xa0S").replace("ACME", " ACME\x00"),
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_text_files_read_alike(saved, text):
    assert values(saved(text)) == INVOICES


def test_one_column_of_decimal_commas_is_not_split(saved):
    assert values(saved("monto\n1,5\n2,25\n")) == [[1.5], [2.25]]


def test_tabs_under_the_name_of_a_workbook(saved):
    assert values(saved(SPELLINGS["tabs"], "erp.xls")) == INVOICES


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_another_encoding_must_be_named(saved, encoding):
    path = saved(TEXT.encode(encoding))
    with pytest.raises(SpreadsheetError, match="encoding='cp1252'"):
        read(path)
    assert values(path, encoding=encoding) == INVOICES


@pytest.mark.parametrize("named", [None, "cp1252", "utf-8", "utf-16-le"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_settles_the_encoding(saved, encoding, named):
    path = saved(("\ufeff" + SPELLINGS["tabs"].replace("numero", '"numero"')).encode(encoding), "erp.xls")
    assert values(path, encoding=named, reference="numero") == INVOICES


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_naming_cp1252_garbles_neither_it_nor_utf8(saved, encoding):
    for letter in "ñáéíóúüÑÁÉÍÓÚ€ºªçß–’¿¡":
        for name in (letter, f"Mu{letter}oz", f"CAF{letter}"):
            grid = grid_of(saved(f"a,b\n1,{name}".encode(encoding)), encoding="windows-1252")
            assert (grid.columns[2], grid.encoding) == (["b", name], encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("offset", [2**20 - 1, 2**20, 2**21 - 1])
def test_an_accent_far_into_a_file_decides_as_well(saved, encoding, offset):
    lines = ("x" * 1023 + "\n") * 2048
    path = saved(f"{lines[:offset]}é\n".encode(encoding))
    assert grid_of(path, encoding="cp1252").columns[1][-1].endswith("é")


def test_naming_utf16_does_not_garble_utf8(saved):
    assert values(saved(TEXT), encoding="utf-16-le") == INVOICES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n1,\x81\n", "is not cp1252 text"),
        (b"\xef\xbb\xbfa,b\n1,\xf1\n", "starts as UTF-8 text"),
        ("a,b\n1,2\n".encode("utf-16")[:-1], "starts as UTF-16 text"),
    ],
)
def test_bytes_that_fit_no_candidate_are_not_guessed_at(saved, content, message):
    with pytest.raises(SpreadsheetError, match=message):
        read(saved(content), encoding="cp1252")


@pytest.mark.parametrize("padding", ["\t", " ", " \t", "\xa0"])
def test_white_space_after_a_closing_quote(saved, padding):
    text = '"a"_,"b"_,"c"_\r\n"F-1"_,"say ""hi"" , twice"_,"x"_\r\nF-2,"one\n""two"" ,"_,3" _\r\n'
    assert values(saved(text.replace("_", padding))) == [
        ["F-1", 'say "hi" , twice', "x"],
        ["F-2", 'one\n"two" ,', '3"'],
    ]


def test_text_after_a_closing_quote_is_refused(saved):
    with pytest.raises(SpreadsheetError, match="text after the closing one"):
        read(saved('a,b\n"1" 2,3\n'))


def test_utf16_is_not_taken_for_utf8_even_without_accents(saved):
    with pytest.raises(SpreadsheetError, match="encoding="):
        read(saved("a,b\n1,2\n".encode("utf-16-le")))


def test_an_unknown_encoding_is_named(saved):
    with pytest.raises(SpreadsheetError, match="no text encoding named 'ansii'"):
        read(saved(TEXT), encoding="ansii")


def test_a_stray_separator_makes_a_bad_row_and_no_wrong_amount(saved):
    path = saved("numero,proveedor,monto\nF-1,ACME,5\nF-2,Sol,1,250.00\nF-3,Luna,7\n")
    reading = read(path, reference="numero")
    assert [fault.row for fault in reading.faults] == [3]
    assert [r["specific_content"]["monto"] for r in reading.records()] == [5, 7]


def test_a_column_of_names_is_not_split_at_their_commas(saved):
    path = saved("nombre\nGarcia, Ana\nLopez, Juan\nRuiz, Eva\n")
    with pytest.raises(SpreadsheetError, match="may be part of its texts"):
        read(path)
    names = [record["specific_content"]["nombre"] for record in read(path, separator=";").records()]
    assert names == ["Garcia, Ana", "Lopez, Juan", "Ruiz, Eva"]


def test_an_unclosed_quote_does_not_swallow_rows(saved):
    with pytest.raises(SpreadsheetError, match=r"Row 2 .* quotation mark"):
        read(saved('numero,proveedor\nF-1,"ACME\nF-2,Sol\nF-3,"Luna"\n'))


@pytest.mark.parametrize(
    "rows",
    [
        'F-1,"Tubo,100\nF-2,Codo,150\nF-3,Tubo de 3",200\n',
        'F-1,",100\r\n\r\nF-2,",200\r\n',
        'F-1,Tubo,"\nF-2,Codo,"\n',
        'F-1,"ACME, S.A.,100\nF-2,Sol",200\n',
        'F-1, ", 100\nF-2, Codo, 150\nF-3, ", 200\n',
        'F-1,",100\nF-2,Codo\nF-3,",200\n',
        'F-1,Tubo,"\n2,Codo,5\nF-3,Codo,"\n',
    ],
)
def test_two_stray_quotes_do_not_swallow_rows(saved, rows):
    with pytest.raises(SpreadsheetError, match=r"Row 2 .* joins it to the rows below"):
        read(saved("numero,concepto,monto\n" + rows))


@pytest.mark.parametrize(
    "address", ["Mayor 1, 2B\nMadrid, ES", "Mayor 1\nMadrid", "Mayor 1,2B\n28001,Madrid"]
)
def test_a_cell_of_several_lines_is_one_value(saved, address):
    reading = read(saved(f'numero,calle,monto\nF-1,"{address}",100\nF-2,Sol,200\n'))
    assert [record["specific_content"]["calle"] for record in reading.records()] == [address, "Sol"]


@pytest.mark.parametrize("note", ["1,5 kg\n2,5 kg", "pagada\n"])
def test_a_last_cell_of_several_lines_is_one_value(saved, note):
    reading = read(saved(f'numero,nota\nF-1,"{note}"\nF-2,Sol\n'))
    assert [record["specific_content"]["nota"] for record in reading.records()] == [note.strip(), "Sol"]


def test_a_text_file_cut_in_its_last_row(saved):
    assert "may be truncated" in faults(saved(TEXT[:-12]))[0]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (b"", "a.xlsx", "is empty"),
        (b"\n \n,,\n", "a.csv", "is empty"),
        (b"hello", "a.xlsx", "not a workbook"),
        (b"PK\x03\x04broken", "a.xlsx", "damaged"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "a.xls", "damaged"),
        (b"<html><table></table></html>", "a.xls", "web page"),
    ],
)
def test_an_unreadable_file_gets_one_sentence(saved, content, name, message):
    with pytest.raises(SpreadsheetError, match=message):
        read(saved(content, name))


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(SpreadsheetError, match="does not exist"):
        read(tmp_path / "none.xlsx")
    with pytest.raises(SpreadsheetError, match="is not a file"):
        read(tmp_path)


def test_a_truncated_workbook(xlsx, saved):
    with pytest.raises(SpreadsheetError, match="truncated"):
        read(saved(xlsx(TABLE).read_bytes()[:2000], "cut.xlsx"))


def test_a_workbook_whose_sheet_stops_halfway(xlsx):
    with pytest.raises(SpreadsheetError, match="truncated"):
        read(rewrite(xlsx(TABLE), rb'<row r="4".*', b""))


def test_a_workbook_with_a_password(saved):
    """Excel puts an encrypted workbook in a compound file, as a stream named EncryptedPackage."""
    free, end = 0xFFFFFFFF, 0xFFFFFFFE

    def entry(name, kind, child):
        encoded = name.encode("utf-16-le") + b"\0\0"
        return struct.pack("<64sHBBIII36xIQ", encoded, len(encoded), kind, 1, free, free, child, end, 0)

    head = struct.pack(
        "<8s16x5H6x9I",
        bytes.fromhex("d0cf11e0a1b11ae1"),
        62,
        3,
        0xFFFE,
        9,
        6,
        0,
        1,
        1,
        0,
        4096,
        end,
        0,
        end,
        0,
    )
    head += struct.pack("<109I", 0, *[free] * 108)
    table = struct.pack("<128I", 0xFFFFFFFD, end, *[free] * 126)
    directory = (entry("Root Entry", 5, 1) + entry("EncryptedPackage", 2, free)).ljust(512, b"\0")
    with pytest.raises(SpreadsheetError, match="protected by a password"):
        read(saved(head + table + directory, "secret.xlsx"))


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """One workbook as LibreOffice saves it in each format."""
    folder = tmp_path_factory.mktemp("formats")
    rows = [
        ["Facturas de enero"],
        ["numero", "proveedor", "monto", "fecha"],
        ["00123", "ACME", "=50+50.5", date(2026, 1, 31)],
        ["F-2", None, 200, datetime(2026, 2, 1, 11, 30)],
        ["F-3", "Sol", "=1/0", date(2026, 2, 2)],
        ["Total", None, "=SUM(C3:C4)"],
    ]

    def adjust(sheet):
        sheet.merge_cells("B3:B4")
        other = sheet.parent.create_sheet("Oculto")
        for row in TABLE:
            other.append(row)
        other.row_dimensions[3].hidden = other.column_dimensions["B"].hidden = True
        other.sheet_state = "hidden"

    source = write_xlsx(folder / "source.xlsx", rows, adjust)

    return lambda suffix: saved_as(source, suffix)


@pytest.mark.parametrize("suffix", ["xls", "ods", "xlsm"])
def test_other_formats_read_alike_under_any_name(converted, suffix):
    path = converted(suffix)
    for name in (path, shutil.copy(path, path.with_name("renamed.xlsx"))):
        reading = read(name, reference="numero")
        assert [list(record["specific_content"].values()) for record in reading.records()] == [
            ["00123", "ACME", 100.5, "2026-01-31"],
            ["F-2", "ACME", 200, "2026-02-01T11:30:00"],
        ]
        assert [str(fault) for fault in reading.faults] == ["Facturas!C5, monto, F-3: is an error cell"]
        grid = grid_of(name, "Oculto")
        assert (grid.hidden_rows, grid.hidden_columns) == ({3}, [range(2, 3)])


def test_the_binary_format(tmp_path):
    cells = b""
    for number, row in enumerate(TABLE):
        cells += record(0, struct.pack("<I7xB13x", number, 0x10 if number == 2 else 0))
        for column, value in enumerate(row):
            place = struct.pack("<II", column, 0)
            cells += (
                record(6, place + wide_text(value))
                if isinstance(value, str)
                else record(5, place + struct.pack("<d", value))
            )
    columns = record(390) + record(60, struct.pack("<4IH", 1, 1, 2560, 0, 1)) + record(391)
    path = write_xlsb(tmp_path / "facturas.xlsb", cells, columns=columns)
    assert values(path, hidden="include") == INVOICES
    assert values(path, hidden="skip") == INVOICES[::2]
    assert grid_of(path).hidden_columns == [range(2, 3)]


@pytest.mark.parametrize("offset", [10, 12, 14], ids=["time", "date", "checksum"])
def test_a_zip_whose_two_headers_disagree(xlsx, offset):
    with ZipFile(path := xlsx(TABLE)) as archive:
        starts = [member.header_offset for member in archive.infolist()]
    content = bytearray(path.read_bytes())
    for start in starts:
        content[start + offset] ^= 1
    path.write_bytes(content)
    assert values(path) == INVOICES


def test_damage_to_a_part_without_cells_is_no_obstacle(xlsx):
    with ZipFile(path := xlsx(TABLE), "a") as archive:
        archive.writestr("xl/worksheets/_rels/sheet1.xml.rels", "<Relationships>&")
        archive.writestr("xl/drawings/drawing1.xml", "<intact/>")
    path.write_bytes(path.read_bytes().replace(b"<intact/>", b"<spoilt/>"))
    assert values(path) == INVOICES


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_a_workbook_whose_parts_are_in_utf16(xlsx, encoding):
    def as_utf16(part):
        return ('<?xml version="1.0" encoding="utf-16"?>' + part[1].decode()).encode(encoding)

    path = xlsx(TABLE, lambda sheet: setattr(sheet.row_dimensions[3], "hidden", True))
    with ZipFile(path) as archive:
        names = archive.namelist()
    for name in names:
        rewrite(path, rb"(?s)(?:<\?xml.*?>)?(.+)", as_utf16, name)
    assert values(path, hidden="skip") == INVOICES[::2]


@pytest.mark.parametrize("stray", [None, "A1048576"], ids=["dense", "sparse"])
def test_strict_open_xml(xlsx, stray):
    stored = {
        "2026-01-31": date(2026, 1, 31),
        "2026-01-31T09:04:59.99999999998": datetime(2026, 1, 31, 9, 5),
        "2026-01-31T09:05:00Z": datetime(2026, 1, 31, 9, 5),
        "09:29:59.99999999999840625": time(9, 30),
        "1899-12-30T09:30:00": time(9, 30),
        "PT26H0M0.000S": timedelta(hours=26),
    }

    def adjust(sheet):
        sheet.row_dimensions[2].hidden = True
        sheet[stray or "A2"] = "x"

    path = xlsx([list(stored), [7]], adjust)
    rewrite(path, rb't="inlineStr"><is><t>([^x<]*)</t></is>', rb't="d"><v>\1</v>')
    for name in (SHEET, "xl/workbook.xml", "xl/styles.xml", "xl/_rels/workbook.xml.rels"):
        usual = rb"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006"
        rewrite(path, usual, rb"purl.oclc.org/ooxml/\1", name)
    grid = grid_of(path)
    assert (grid.row(0), grid.hidden_rows) == (list(stored.values()), {2})


@pytest.mark.parametrize("epoch", [None, CALENDAR_MAC_1904])
def test_workbook_values_keep_their_types(xlsx, epoch):
    row = ["00123", "NA", "123456789012345678", 7.0, True, date(2026, 1, 31), datetime(2026, 1, 31, 9, 5)]
    path = xlsx(
        [list("abcdefghi"), [*row, time(9, 30), timedelta(hours=26)]],
        lambda sheet: epoch and setattr(sheet.parent, "epoch", epoch),
    )
    found = values(path)[0]
    assert found == [*row[:5], "2026-01-31", "2026-01-31T09:05:00", "09:30:00", "26:00:00"]
    assert type(found[3]) is int


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("00000", "00123"),
        ('"F-"0000', "F-0123"),
        ("000\\-000", "000-123"),
        ("00", "123"),
        ("0.00", 123),
        ("#,##0", 123),
        ('0" kg"', 123),
        ("000.00", 123),
    ],
)
def test_a_zero_padding_format_keeps_its_zeros(xlsx, code, shown):
    path = xlsx([["numero"], [123]], lambda sheet: setattr(sheet["A2"], "number_format", code))
    assert values(path) == [[shown]]
    assert references(read(path, reference="numero")) == [str(shown)]
    assert values(path, fields=["numero:integer"]) == [[123]]


def test_merged_cells_are_filled(xlsx):
    path = xlsx([[1, 2, 3], [None, 5, None]], lambda s: [s.merge_cells(area) for area in ("A1:A2", "B2:C2")])
    assert values(path, header=False, keep_rows=["1-2"]) == [[1, 2, 3], [1, 5, 5]]


def test_broken_cells_matter_only_in_used_columns(xlsx):
    path = xlsx([HEADER, ["F-1", "#N/A", 5], ["F-2", "ACME", "=1+1"], ["F-3", "Sol", 7]])
    assert [fault.cell for fault in read(path, reference="numero").faults] == ["B2", "C3"]
    assert len(contents(path, reference="numero", fields=["numero"])) == 3


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (b"><f>1+1</f><v>2</v>", 2),
        (b' t="str"><f>""</f><v></v>', None),
        (b'><f t="shared" si="0"/><v>3</v>', 3),
    ],
)
def test_a_formula_gives_its_stored_result(xlsx, stored, expected):
    path = rewrite(xlsx([HEADER, ["F-1", "ACME", "=1+1"]]), rb"><f>.*?(?=</c>)", stored)
    assert contents(path)[0]["monto"] == expected


def test_a_zero_beside_other_results_is_one(xlsx):
    path = xlsx([HEADER, ["F-1", "ACME", "=0"], ["F-2", "Sol", "=5"]])
    assert [row[2] for row in values(rewrite(path, rb"(\d)</f>.*?(?=</c>)", rb"\1</f><v>\1</v>"))] == [0, 5]


def test_a_placeholder_zero_is_no_result(xlsx):
    path = rewrite(xlsx([HEADER, ["F-1", "ACME", "=1+1"]]), rb"</f>.*?(?=</c>)", b"</f><v>0</v>")
    assert "no stored result" in faults(path)[0]
    assert values(rewrite(path, rb' fullCalcOnLoad="1"', b"", "xl/workbook.xml")) == [["F-1", "ACME", 0]]


@pytest.mark.parametrize(
    "edits",
    [
        [(rb"<(/?)(?=\w)", rb"<\1x:"), (rb"xmlns=", rb"xmlns:x=")],
        [(rb' r="[A-Z]*\d+"', b"")],
        [(rb'<c (r="\w+")([^>]*?)( ?/?)>', rb"<c\2 \1\3>")],
        [(rb'"', b"'")],
        [(rb"><(?=c |row|/row|f>|v|/c>)", b">\n  <")],
    ],
    ids=["prefixes", "no addresses", "address last", "single quotes", "indented"],
)
def test_other_writers_xml_is_scanned_as_well(xlsx, edits):
    def adjust(sheet):
        sheet["A2"].number_format = "0000"
        sheet.row_dimensions[3].hidden = True

    path = xlsx([HEADER, [1, "ACME", 5], [2, "Sol", 6], [3, "Luna", "=1+1"]], adjust)
    for edit in edits:
        rewrite(path, *edit)
    reading = read(path, reference="numero", hidden="skip")
    assert references(reading) == ["0001"]
    assert [fault.cell for fault in reading.faults] == ["C4"]


def test_a_data_frame():
    frame = pd.DataFrame(
        {
            "id": pd.array([9007199254740993, 9007199254740992], dtype="Int64"),
            "unidades": [3, np.nan],
            "tasa": np.array([0.1, 0.5], dtype="float32"),
            "fecha": [pd.Timestamp("2026-01-31"), pd.NaT],
            "exacto": [Decimal("1.10"), None],
            7: ["00123", "NA"],
        }
    )
    assert values(frame.set_index("id"), reference="id") == [
        [9007199254740993, 3, 0.1, "2026-01-31", "1.10", "00123"],
        [9007199254740992, None, 0.5, None, None, "NA"],
    ]


def test_files_that_were_joined_with_their_byte_order_marks(saved):
    first, second = (f'\ufeff"name","mail"\n"{name}","{name}@example.com"\n' for name in ("ana", "eva"))
    assert [row[0] for row in values(saved(first + second + "\ufeff"))] == ["ana", "eva"]
