"""Whatever arrives, the parsers answer with a value or with `SpreadsheetError`."""

import random
from collections import Counter
from datetime import date
from zipfile import ZipFile

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from prefect_queue.spreadsheets import ReadOptions, SpreadsheetError
from prefect_queue.spreadsheets.formats.number_formats import padding_literals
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


def check_both_answers(arguments, attempt):
    """Each example is read or refused, and a good share are read: refusing everything must not pass."""
    answers = Counter()

    @fuzz
    @given(arguments)
    def run(example):
        try:
            attempt(*example)
        except SpreadsheetError:
            answers["refused"] += 1
        else:
            answers["read"] += 1

    run()
    assert answers["read"] > answers.total() / 10
    assert answers["refused"]


def test_options():
    def attempt(given_options):
        options = ReadOptions.from_json(given_options)
        assert ReadOptions(**options.to_json()) == options

    names = st.sampled_from(["reference", "fields", "range", "separator", "decimal", "x"])
    check_both_answers(st.tuples(st.dictionaries(names, texts | st.lists(texts), max_size=2)), attempt)


def test_any_table(csv_file):
    def attempt(rows, header, keyed, kind):
        path = csv_file([["a", "b"], *rows] if header else rows)
        reading = read(
            path, header=header, reference="a" if keyed else None, fields=[f"b:{kind}"] if kind else []
        )
        assert not {item.source_row for item in reading.items} & {fault.row for fault in reading.faults}
        assert len({item.reference for item in reading.items}) == len(reading.items)

    rows = st.lists(st.lists(cells, max_size=4), max_size=8)
    check_both_answers(
        st.tuples(rows, st.booleans(), st.booleans(), st.sampled_from([None, *TYPES])), attempt
    )


def test_any_bytes(saved):
    def attempt(content):
        assert all(item.reference for item in read(saved(content)).items)

    lines = st.lists(texts).map(lambda lines: "\n".join(lines).encode())
    check_both_answers(st.tuples(st.binary(max_size=60) | lines), attempt)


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
