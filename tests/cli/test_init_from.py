"""`init --from`: the project for a user's own spreadsheet."""

import ast
import datetime
import os
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal

import openpyxl
import pytest
import yaml
from click.testing import CliRunner

from prefect_queue.cli import main
from prefect_queue.spreadsheets import SpreadsheetError, dispatch
from tests.support.sheets import write_csv, write_xlsx

ORDERS = [
    ["Nº pedido", "Cliente", "Date", "Importe", "Nota"],
    [1001, "Muñoz e Hijos", datetime.date(2026, 3, 1), 120, None],
    [1002, "Acme", datetime.date(2026, 3, 2), 80, "urgente"],
]
HANDLER = """
from model import Row

def handle(item):
    return {"doble": item.content_as(Row).importe * 2}
"""


def init(*arguments):
    return CliRunner().invoke(main, ["init", *map(str, arguments)])


@pytest.fixture
def orders(tmp_path):
    return write_xlsx(tmp_path / "pedidos.xlsx", ORDERS)


@pytest.fixture
def rows_of(tmp_path, store):
    """Makes a project from a file, and gives a file's rows as its handler would get them."""

    def rows_of(file, *options, then=None):
        result = init(tmp_path / "job", "--from", file, *options)
        assert result.exit_code == 0, result.output
        model = runpy.run_path(str(tmp_path / "job/model.py"))
        test = ast.parse((tmp_path / "job/test_handler.py").read_text(encoding="utf-8"))
        [example] = (ast.literal_eval(node.value) for node in test.body if isinstance(node, ast.Assign))
        model["Row"].model_validate(example)
        store.create_queue("job")
        dispatch(store, then or file, "job", model["COLUMNS"])
        return [item.content_as(model["Row"]).model_dump() for item in store.list_items("job")]

    return rows_of


def test_the_model_fits_the_next_file_too(rows_of, orders, tmp_path):
    later = write_xlsx(tmp_path / "abril.xlsx", [ORDERS[0], ["A-7", "Acme", ORDERS[1][2], 10.1, None]])
    assert rows_of(orders, "--reference", "Nº pedido", then=later) == [
        {
            "no_pedido": "A-7",
            "cliente": "Acme",
            "date": ORDERS[1][2],
            "importe": Decimal("10.1"),
            "nota": None,
        }
    ]
    assert not [
        path for path in (tmp_path / "job").rglob("*.*") if "Acme" in path.read_text(encoding="utf-8")
    ]


@pytest.mark.filterwarnings("error::UserWarning")
def test_any_header_gives_a_field_of_its_own(rows_of, tmp_path):
    names = {
        "Nº factura": "no_factura",
        "class": "class_",
        '"""); raise SystemExit #': "raise_systemexit",
        "it's \\ $queue": "it_s_queue",
        "Total": "total",
        "Total %": "total_2",
        "total_2": "total_2_2",
        "%": "column",
        "#": "column_2",
        "2nd line": "column_2nd_line",
        "model_config": "column_model_config",
        "json": "json_",
        "str": "str_",
        "__init__": "init",
        "kind:date": "kind_date",
        "a=b, c": "a_b_c",
        "Año\nfiscal": "ano_fiscal",
        "금액": "금액",
        "ガス": "ガス",
    }
    cells = [f"v{letter}" for letter in "abcdefghijklmnopqrs"]
    file = write_xlsx(tmp_path / "odd.xlsx", [list(names), cells])
    rows = rows_of(file, "--reference", "Nº factura", "--range", "A1")
    assert rows == [dict(zip(names.values(), cells, strict=True))]


@pytest.mark.parametrize("first", ["csv", "xlsx"])
def test_dates_and_amounts_in_a_reference_keep_their_types(rows_of, tmp_path, first):
    header = ["Fecha", "Cliente", "Importe"]
    files = {
        "csv": write_csv(tmp_path / "1.csv", [header, ["31/01/2026", "430", "1.200,50"]], ";"),
        "xlsx": write_xlsx(tmp_path / "1.xlsx", [header, [datetime.date(2026, 1, 31), 430, 1200]]),
    }
    later = write_csv(tmp_path / "2.csv", [header, ["13/02/2026", "007", "1.500,25"]], ";")
    assert rows_of(files[first], "--reference", "{fecha}-{cliente}-{importe}", then=later) == [
        {"fecha": datetime.date(2026, 2, 13), "cliente": "007", "importe": Decimal("1500.25")}
    ]


def test_the_read_options_and_the_files_spelling_are_kept(rows_of, tmp_path):
    header = ["numero", "fecha", "concepto", "importe", "interno"]
    first = [["F-1", "31/01/2026", "a", "1.200,50", "x"], ["F-1", "31/01/2026", "b", "3,00", "x"]]
    later = [["F-2", "01/02/2026", "c", "1.500", "x"], ["F-3", "01/02/2026", "saldo", "2", "x"]]
    fields = [f"--field={spec}" for spec in ("facturaId=numero", "fecha", "for=concepto", "importe")]
    rows = rows_of(
        write_csv(tmp_path / "1.csv", [header, *first], ";"),
        *("--reference=numero", "--lines=for,importe", "--skip-where=concepto=saldo", *fields),
        then=write_csv(tmp_path / "2.csv", [header, *later], ";"),
    )
    lines = [{"for_": "c", "importe": 1500}]
    assert rows == [{"facturaId": "F-2", "fecha": datetime.date(2026, 2, 1), "lines": lines}]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "--reference 'Nº pedido'"),
        (["--reference", "Cliente", "--type", "Nota=number"], "E3"),
        (["--no-reference", "--queue", "{{ x }}"], "letters, digits and hyphens"),
        (["--reference", "{Nº pedido}-2026-03"], "every later file"),
        (["--reference", "Nº pedido", "--hidden", "skip"], "Delete the hidden rows"),
        (["--reference", "A", "--no-header", "--range", "A2"], "above row 2"),
    ],
)
def test_nothing_is_written_while_a_question_is_open(orders, tmp_path, options, words):
    result = init(tmp_path / "job", "--from", orders, *options)
    assert result.exit_code == 1
    assert words in " ".join(result.stderr.replace('"', "'").split())  # Windows' shells need double quotes.
    assert not (tmp_path / "job").exists()


def test_a_range_that_would_cut_later_files_short_is_refused(orders, tmp_path):
    result = init(tmp_path / "job", "--from", orders, "--reference", "Nº pedido", "--range", "A1:E3")
    assert result.exit_code and "A1:E." in result.output
    assert not (tmp_path / "job").exists()


def test_a_project_is_not_tied_to_a_sheets_name(rows_of, orders, tmp_path):
    book = openpyxl.load_workbook(orders)
    options = ("--reference", "Nº pedido", "--sheet", book.active.title)
    book.copy_worksheet(book.active)["A2"] = 1003
    book.save(later := tmp_path / "abril.xlsx")
    with pytest.raises(SpreadsheetError, match="same header"):
        rows_of(orders, *options, then=later)
    result = init(tmp_path / "other", "--from", later, *options)
    assert result.exit_code and "model.py" in result.output
    assert not (tmp_path / "other").exists()


@pytest.fixture
def banks(tmp_path):
    """January's bank looks like a number, and February's does not."""
    header = ["Invoice", "Amount", "Bank"]
    january = write_csv(tmp_path / "1.csv", [header, ["F-1", "100.50", "2100"]])
    return january, write_csv(tmp_path / "2.csv", [header, ["F-2", "05.50", "0049"]])


def test_a_guessed_number_never_drops_a_later_codes_zeros(rows_of, banks, store, tmp_path):
    january, february = banks
    rows_of(january, "--reference", "Invoice")
    model = tmp_path / "job/model.py"
    columns = runpy.run_path(str(model))["COLUMNS"]
    store.create_queue("fresh")
    for queue, options in [
        ("job", columns),
        ("fresh", columns),
        ("job", None),
        ("job", replace(columns, types={"Bank": "text"})),
    ]:
        with pytest.raises(SpreadsheetError, match=r"C2 looks like a code.*Bank:text"):
            dispatch(store, february, queue, options)

    mended = model.read_text().replace("Bank:number", "Bank:text").replace("bank: Decimal", "bank: str")
    model.write_text(mended)
    dispatch(store, february, "job", runpy.run_path(str(model))["COLUMNS"])
    assert store.find_item("job", "F-2").specific_content["bank"] == "0049"


@pytest.mark.parametrize("answer", ["--type=Bank=number", "--field=bank=Bank:number"])
def test_a_number_that_the_user_chose_is_not_asked_about(rows_of, banks, answer):
    [row] = rows_of(banks[0], "--reference", "Invoice", answer, then=banks[1])
    assert row["bank"] == 49


def test_a_project_that_skips_bad_rows_is_not_tied_to_a_guessed_spelling(rows_of, tmp_path):
    first = write_csv(tmp_path / "1.csv", [["numero", "fecha"], ["F-1", "31/01/2026"]])
    later = write_csv(tmp_path / "2.csv", [["numero", "fecha"], ["F-2", "03/04/2026"], ["F-3", "03/25/2026"]])
    rows = rows_of(first, "--reference", "numero", "--skip-bad-rows", then=later)
    assert {row["fecha"] for row in rows} == {datetime.date(2026, 3, 4), datetime.date(2026, 3, 25)}


def test_read_options_need_a_file(tmp_path):
    result = init(tmp_path, "--reference", "numero")
    assert result.exit_code == 2
    assert "--from FILE" in result.stderr


def test_items_wait_untouched_until_the_handler_is_written(
    orders, tmp_path, prefect_server, store, sqlite_url
):
    project = tmp_path / "mis pedidos"
    assert init(project, "--from", orders, "--reference", "Nº pedido").exit_code == 0
    deployments = yaml.safe_load((project / "deployments/prefect.yaml").read_bytes())["deployments"]
    assert ["fan-out:mis-pedidos"] in [deployment.get("tags") for deployment in deployments]

    def python(*arguments):
        environment = os.environ | {"PREFECT_QUEUE_URL": sqlite_url}
        return subprocess.check_output([sys.executable, *arguments], cwd=project, env=environment, text=True)

    def fates():
        return [(item.status, item.attempts) for item in store.list_items("mis-pedidos")]

    shutil.copy(orders, project / "inbox")
    python("job.py")
    assert fates() == [("new", 0)] * 2
    assert not (project / "results").exists()

    (project / "handler.py").write_text(HANDLER, encoding="utf-8")
    assert "1 passed" in python("-m", "pytest", "-q", "-p", "no:schemathesis")
    store.resume_queue("mis-pedidos")
    python("job.py")
    assert fates() == [("successful", 1)] * 2
    [workbook] = (project / "results").iterdir()
    assert "1002" in {
        cell for sheet in openpyxl.load_workbook(workbook) for row in sheet.values for cell in row
    }
