"""A file that release 0.1.0 dispatched adds nothing, and shows no change, when it is dispatched again."""

from datetime import datetime

import pytest

from prefect_queue.core.items import new_item
from prefect_queue.spreadsheets import BadRows, ReadOptions, dispatch, export_items
from tests.support.exports import csv_rows
from tests.support.other_workbooks import saved_as
from tests.support.sheets import write_csv, write_xlsx

# Each file's format, rows and options, and the items that the release made of it.
RELEASED = {
    "groups": (
        "csv",
        [
            [None, "Num", "Amount"],
            ["Alfa"],
            [None, "F-1", 100],
            [None, "F-2", 50],
            ["Total for Alfa", None, 150],
        ],
        {},
        {
            "row-a896f961cfef133dc8fb-1": {"Num": "F-1", "Amount": 100},
            "row-bb0b982143f390ef25cb-1": {"Num": "F-2", "Amount": 50},
        },
    ),
    "header of two lines": (
        "xlsx",
        [["Invoice", "Net", None, "Tax"], [None, "EUR", "USD", "EUR", "USD"], ["F-1", 1, 2, 3, 4]],
        {},
        {"row-eb8b128cdcff24ce4918-1": {"A": "F-1", "EUR": 1, "USD": 2, "EUR_2": 3, "USD_2": 4}},
    ),
    "text among numbers": (
        "xlsx",
        [["n", "importe"], ["F-1", 1.5], ["F-2", "1.234,56"]],
        {"reference": "n"},
        {"F-1": {"n": "F-1", "importe": 1.5}, "F-2": {"n": "F-2", "importe": "1.234,56"}},
    ),
    "one odd cell": (
        "csv",
        [["n", "importe"], ["F-1", 1.5], ["F-2", "n/d"], ["F-3", 7]],
        {"skip_bad_rows": True},
        {
            "row-76beb2f012452fd09822-1": {"n": "F-1", "importe": "1.5"},
            "row-6f309dca474290fc2cc6-1": {"n": "F-2", "importe": "n/d"},
            "row-47b6e6b0ebcda6c97c26-1": {"n": "F-3", "importe": "7"},
        },
    ),
    "CR and DR": (
        "csv",
        [["n", "importe"], ["F-1", "5.00 DR"]],
        {},
        {"row-d7b95b4b83ad3fc3a183-1": {"n": "F-1", "importe": "5.00 DR"}},
    ),
    "UiPath": (
        "csv",
        [["Postpone", "Priority", "x"], ["2030-01-02", 3, "a"]],
        {},
        {"row-10fdaced9e621e123a94-1": {"Postpone": "2030-01-02", "Priority": 3, "x": "a"}},
    ),
}


def queue_as_released(store, path, options, items):
    store.create_queue("q")
    batch = store.start_batch(
        "q", file=path.name, sheet="Facturas" if path.suffix == ".xlsx" else None, options=options
    )
    store.add_queue_items("q", items, batch=batch.id)


@pytest.mark.parametrize("purged", [False, True])
@pytest.mark.parametrize(("suffix", "rows", "options", "queued"), RELEASED.values(), ids=RELEASED)
def test_its_rows_are_known_and_unchanged(store, tmp_path, suffix, rows, options, queued, purged):
    path = (write_csv if suffix == "csv" else write_xlsx)(tmp_path / f"a.{suffix}", rows)
    queue_as_released(
        store, path, options, [new_item(content, reference=key) for key, content in queued.items()]
    )
    assert export_items(store, "q", tmp_path / "out.csv", source=path) == len(queued)
    assert "differs" not in (tmp_path / "out.csv").read_text(encoding="utf-8")
    if purged:
        store.cancel_items("q")
        store.purge_items("q", older_than=0)
    summary = dispatch(store, path, "q", ReadOptions(**options), update_waiting=True)
    assert (summary.added, summary.changed, summary.existing + summary.skipped) == (0, 0, len(queued))


def test_a_real_change_is_still_reported(store, xlsx):
    _, rows, options, queued = RELEASED["text among numbers"]
    path = xlsx([*rows[:2], ["F-2", "9.999,99"]])
    queue_as_released(
        store, path, options, [new_item(content, reference=key) for key, content in queued.items()]
    )
    assert [change.reference for change in dispatch(store, path, "q", ReadOptions(**options)).changes] == [
        "F-2"
    ]


def test_a_row_that_it_dropped_is_asked_about(store, csv_file):
    rows = [
        ["2026-01-05", "First", 500],
        ["2026-02-05", "Second", 500],
        ["2026-03-05", "Lump sum payment", 1000],
    ]
    path, names = csv_file([["date", "text", "amount"], *rows]), ["date", "text", "amount"]
    items = [
        new_item(dict(zip(names, row, strict=True)), reference=row[1], source_row=n)
        for n, row in enumerate(rows[:2], 2)
    ]
    queue_as_released(store, path, {"reference": "text"}, items)
    with pytest.raises(BadRows, match="!4: was not queued when this file was dispatched before"):
        dispatch(store, path, "q", ReadOptions(reference="text"))
    assert dispatch(store, path, "q", ReadOptions(reference="text", keep_rows=[4])).added == 1


@pytest.mark.parametrize(
    ("reference", "keys"),
    [
        (None, ["row-a5a20db202c8b360ce24-1", "row-75ac8a0e8d21e79411c3-1"]),
        ("proveedor", ["MuÃ±oz", "PeÃ±a"]),
    ],
)
def test_rows_that_it_garbled_are_known(store, tmp_path, reference, keys):
    (path := tmp_path / "a.csv").write_bytes("proveedor,monto\nMuñoz,10\nPeña,20\n".encode())
    contents = [{"proveedor": "MuÃ±oz", "monto": 10}, {"proveedor": "PeÃ±a", "monto": 20}]
    options = {"encoding": "cp1252"} | ({"reference": reference} if reference else {})
    items = [new_item(content, reference=key) for key, content in zip(keys, contents, strict=True)]
    queue_as_released(store, path, options, items)
    summary = dispatch(store, path, "q", ReadOptions(**options))
    assert (summary.added, summary.existing, summary.changed) == (0, 2, 0)


def test_rows_whose_times_it_read_with_noise_are_known(store, xlsx):
    path = xlsx([["caller", "at"], ["Sol", datetime(2026, 1, 31, 9, 5)]])
    item = new_item({"caller": "Sol", "at": "2026-01-31T09:04:59.999999"}, reference=f"row-{'0' * 20}-1")
    queue_as_released(store, path, {}, [item])
    summary = dispatch(store, path, "q", ReadOptions(reference=False))
    assert (summary.added, summary.existing, summary.changed) == (0, 1, 0)


@pytest.mark.parametrize(
    ("reference", "key"), [(False, f"row-{'0' * 20}-1"), ("{supplier}-{net}", "Sol-1900-04-09T12:00:00")]
)
def test_a_row_whose_amounts_it_read_as_dates_is_asked_about(store, xlsx, reference, key):
    def with_unit(sheet):
        sheet["B2"].number_format = sheet["C2"].number_format = "#,##0.00 USD"

    path = xlsx([["supplier", "net", "tax"], ["Sol", 100.5, 0.5]], with_unit)
    content = {"supplier": "Sol", "net": "1900-04-09T12:00:00", "tax": "12:00:00"}
    item = new_item(content, reference=key, source_row=2)
    queue_as_released(store, path, {"reference": reference} if reference else {}, [item])
    with pytest.raises(BadRows, match="!2: may be in the queue already"):
        dispatch(store, path, "q", ReadOptions(reference=reference))


# What the release made of the file below, with and without a reference.
BARE = [{"numero": 17, "cp": 8001, "monto": 100}, {"numero": 18, "cp": 28001, "monto": 50}]
BARE_KEYS = {"numero": ["17", "18"], False: ["row-6474184fb239ec47574e-1", "row-2be6cc992b4d1273ff6c-1"]}


def write_padded(path, rows=((17, 8001, 100), (18, 28001, 50)), series="FF"):
    def pad(sheet):
        for row, letter in enumerate(series, 2):
            sheet.cell(row, 1).number_format = f'"{letter}-"0000'
            sheet.cell(row, 2).number_format = "00000"

    return write_xlsx(path, [list(BARE[0]), *rows], pad)


@pytest.fixture(scope="module")
def padded_xls(tmp_path_factory):
    return saved_as(write_padded(tmp_path_factory.mktemp("padded") / "a.xlsx"), "xls")


def queue_bare(store, path, reference, keys=None):
    pairs = zip(BARE, keys or BARE_KEYS[reference], strict=True)
    items = [new_item(content, reference=key, source_row=row) for row, (content, key) in enumerate(pairs, 2)]
    queue_as_released(store, path, {"reference": reference} if reference else {}, items)


@pytest.mark.parametrize(
    ("reference", "keys", "purged"),
    [
        ("numero", None, False),
        (False, None, False),
        (False, None, True),
        ("monto", ["100", "50"], False),
        ("monto", ["100", "50"], True),
        ("{cp}/{numero}", ["8001/17", "28001/18"], False),
    ],
)
def test_rows_that_it_read_without_their_padding_are_known(store, padded_xls, reference, keys, purged):
    queue_bare(store, padded_xls, reference, keys)
    if purged:
        store.cancel_items("q")
        store.purge_items("q", older_than=0)
    for _ in range(2):
        summary = dispatch(store, padded_xls, "q", ReadOptions(reference=reference), update_waiting=True)
        assert (summary.added, summary.existing, summary.changed) == (0, 2, 0)


def test_a_padded_reference_whose_bare_item_was_purged_is_asked_about(store, padded_xls):
    queue_bare(store, padded_xls, "numero")
    store.cancel_items("q")
    store.purge_items("q", older_than=0)
    with pytest.raises(BadRows, match="!2: may be in the queue already"):
        dispatch(store, padded_xls, "q", ReadOptions(reference="numero"))


def test_a_padded_reference_with_other_values_is_asked_about(store, tmp_path):
    path = write_padded(tmp_path / "a.xlsx", [(17, 8001, 999), (18, 28001, 50), (19, 8001, 7)], "AFF")
    queue_bare(store, path, "numero")
    with pytest.raises(BadRows, match="!2: may be in the queue already"):
        dispatch(store, path, "q", ReadOptions(reference="numero"))
    assert dispatch(store, path, "q", ReadOptions(reference="numero", keep_rows=[2])).added == 2
    assert dispatch(store, path, "q", ReadOptions(reference="numero")).added == 0
    assert {item.reference for item in store.list_items("q")} == {"17", "18", "A-0017", "F-0019"}


def test_two_series_that_share_a_bare_number_are_asked_about(store, tmp_path):
    path = write_padded(tmp_path / "a.xlsx", [(17, 8001, 100), (17, 8001, 100)], "FA")
    queue_bare(store, path, "numero")
    with pytest.raises(
        BadRows, match=r"(?s)!2: may be in the queue already.*!3: may be in the queue already"
    ):
        dispatch(store, path, "q", ReadOptions(reference="numero"))


def test_a_new_group_is_asked_about_where_like_items_have_none(store, csv_file):
    def groups(*names):
        return csv_file([[None, "Num", "Amount"], *(r for n in names for r in ([n], [None, "F-1", 100]))])

    store.create_queue("q")
    items = [
        new_item({"Num": "F-1", "Amount": 100}, reference=f"row-a896f961cfef133dc8fb-{n}") for n in (1, 2)
    ]
    store.add_queue_items("q", items, batch=store.start_batch("q", file="facturas.csv").id)
    options = {"reference": False}
    with pytest.raises(BadRows, match="unless every new group stands below"):
        dispatch(store, groups("Eva", "Ana", "Luis"), "q", ReadOptions(**options))
    assert (
        dispatch(store, groups("Ana", "Luis", "Eva"), "q", ReadOptions(keep_rows=[7], **options)).added == 1
    )
    assert dispatch(store, groups("Ana", "Luis", "Eva"), "q", ReadOptions(**options)).added == 0


@pytest.mark.parametrize(
    ("reference", "keys"), [("numero", None), (False, None), ("{numero}-{monto}", ["17-100", "18-50"])]
)
def test_padded_rows_that_now_have_lines_are_asked_about(store, padded_xls, reference, keys):
    queue_bare(store, padded_xls, reference, keys)
    options = {"reference": "numero", "lines": ["monto"]}
    with pytest.raises(BadRows, match=r"(?s)!2: may be in the queue already.*!3: may be in the queue"):
        dispatch(store, padded_xls, "q", ReadOptions(**options))
    assert dispatch(store, padded_xls, "q", ReadOptions(**options, keep_rows=[2], skip_rows=[3])).added == 1
    assert dispatch(store, padded_xls, "q", ReadOptions(**options, skip_rows=[3])).added == 0


def exported(store, source, folder):
    export_items(store, "q", folder / "out.csv", source=source)
    return [(row["status"], row["error"]) for row in csv_rows(folder / "out.csv")]


@pytest.mark.parametrize("is_dispatched_again", [False, True])
@pytest.mark.parametrize(("reference", "keys"), [("numero", None), (False, None), ("monto", ["100", "50"])])
def test_padded_rows_show_the_results_of_their_bare_items(
    store, padded_xls, tmp_path, reference, keys, is_dispatched_again
):
    queue_bare(store, padded_xls, reference, keys)
    store.set_transaction_status(store.get_queue_item("q"), "successful")
    if is_dispatched_again:
        dispatch(store, padded_xls, "q", ReadOptions(reference=reference))
    assert exported(store, padded_xls, tmp_path) == [("successful", ""), ("new", "")]


def test_a_padded_row_claims_no_bare_item_that_may_be_anothers(store, tmp_path):
    rows = [(17, 8001, 999), (18, 28001, 50), (18, 28001, 50), (19, 8001, 7)]
    path = write_padded(tmp_path / "a.xlsx", rows, "FFAF")
    queue_bare(store, path, "numero")
    told = exported(store, path, tmp_path)
    assert told[0] == ("differs (new)", "The item has monto 100.")
    assert [status for status, _ in told[1:]] == ["unclear", "unclear", "not queued"]
