"""Whatever arrives, the parsers answer with a value or with `SpreadsheetError`."""

import random
from contextlib import suppress
from datetime import date
from zipfile import ZipFile

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from prefect_queue.spreadsheets import ReadOptions, SpreadsheetError
from prefect_queue.spreadsheets.formats.xlsx_scan import padding_literals
from prefect_queue.spreadsheets.options import TYPES
from prefect_queue.spreadsheets.values.dates import read_date
from prefect_queue.spreadsheets.values.numbers import read_number
from tests.support.sheets import HEADER, INVOICES, SHEET, read, rewrite

fuzz = settings(
    max_examples=200,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
PIECES = [*"0123456789.,-+()/: eET%$'\"\\;#={}²٣", "000", "2026", "ene", "pm", "EUR", "Total", "\x00", "\n"]
texts = st.lists(st.sampled_from(PIECES), max_size=10).map("".join) | st.text(max_size=8)
cells = texts | st.sampled_from(
    ["", "", "a", "b", "F-1", "Total", "5", "10", "1,5", "#N/A", "Nota:", "31/01/2026"]
)


@fuzz
@given(texts)
def test_numbers_dates_and_formats(text):
    for mark in ".,":
        number = read_number(text, mark)
        assert number is None or number.is_finite()
    for order in ("dmy", "mdy", "ymd"):
        assert isinstance(read_date(text, order), date | None)
    literals = padding_literals(text)
    assert literals is None or len(literals) > 2


@fuzz
@given(
    st.dictionaries(
        st.sampled_from(["reference", "fields", "range", "separator", "decimal", "x"]),
        texts | st.lists(texts),
    )
)
def test_options(given_options):
    with suppress(SpreadsheetError):
        options = ReadOptions.from_json(given_options)
        assert ReadOptions.from_json(options.to_json()) == options


@fuzz
@given(
    st.lists(st.lists(cells, max_size=4), max_size=8),
    st.booleans(),
    st.booleans(),
    st.sampled_from([None, *TYPES]),
)
def test_any_table(csv_file, rows, header, keyed, kind):
    path = csv_file([["a", "b"], *rows] if header else rows)
    with suppress(SpreadsheetError):
        reading = read(
            path, header=header, reference="a" if keyed else None, fields=[f"b:{kind}"] if kind else []
        )
        assert not {item.source_row for item in reading.items} & {fault.row for fault in reading.faults}
        assert len({item.reference for item in reading.items}) == len(reading.items)


@fuzz
@given(st.binary(max_size=60) | st.lists(texts).map(lambda lines: "\n".join(lines).encode()))
def test_any_bytes(saved, content):
    with suppress(SpreadsheetError):
        assert all(item.reference for item in read(saved(content)).items)


def test_damaged_workbooks(xlsx):
    def adjust(sheet):
        sheet["C2"].number_format = "0000"
        sheet.merge_cells("B2:B3")
        sheet.row_dimensions[3].hidden = sheet.column_dimensions["B"].hidden = True

    chance = random.Random(1)
    refused = 0
    for _ in range(40):
        path = xlsx([HEADER, *INVOICES, ["F-4", "x", "=1+1"]], adjust)
        member = chance.choice(
            [SHEET] * 4 + ["xl/styles.xml", "xl/workbook.xml", "xl/_rels/workbook.xml.rels"]
        )
        with ZipFile(path) as archive:
            at = chance.randrange(len(archive.read(member)))
        junk = chance.choice([b"", b"9" * 12, b"<", b'"', b"\xff", b"ZZZZ"])
        rewrite(path, rb"(?s)\A(.{%d}).{0,4}" % at, rb"\g<1>" + junk, member)
        try:
            read(path, hidden="include")
        except SpreadsheetError:
            refused += 1
    assert 0 < refused < 40
