import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from prefect_queue import InvalidInput, StoreUnavailable
from prefect_queue.spreadsheets import ReadOptions, SpreadsheetError, dispatch, empty_folder, read_items
from tests.support.command_line import PROGRAM, environment_without_prefect
from tests.support.sheets import HEADER, INVOICES, write_csv

BY_NUMBER = ReadOptions(reference="numero")
WITH_SCANS = ReadOptions(reference="numero", files="scan")


@pytest.fixture
def inbox(store, tmp_path):
    store.create_queue("q")
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_each_file_is_filed_and_a_bad_one_holds_up_no_other(store, inbox):
    for _ in range(2):
        write_csv(inbox / "a.csv", [HEADER, *INVOICES, ["F-9", "Sol", "pendiente"]])
        write_csv(inbox / "b.csv", [HEADER, *INVOICES])
        (inbox / "~$b.xlsx").write_text("Ana")
        summary = empty_folder(store, inbox, "q", BY_NUMBER, quiet=0)
    rejected = [f"rejected/{name}.csv{end}" for name in ("a (2)", "a") for end in ("", ".txt")]
    assert names(inbox) == ["done/b (2).csv", "done/b.csv", *rejected, "~$b.xlsx"]
    assert "pendiente" in (inbox / "rejected/a.csv.txt").read_text()
    assert "pendiente" not in repr(summary)
    assert store.count_items("q") == 3
    with pytest.raises(SpreadsheetError, match=r"Rejected a\.csv"):
        summary.raise_if_failed()


def test_a_file_that_grows_or_is_open_is_left_for_the_next_run(store, inbox):
    path = write_csv(inbox / "a.csv", [HEADER, *INVOICES])

    def grow(row):
        with path.open("a") as file:
            file.write("\n")
        return row

    assert empty_folder(store, inbox, "q", BY_NUMBER, quiet=0, transform=grow).waiting == ["a.csv"]
    if psutil.LINUX or psutil.WINDOWS:
        with path.open("a"):
            assert empty_folder(store, inbox, "q", BY_NUMBER, quiet=0).waiting == ["a.csv"]
    assert (names(inbox), store.count_items("q")) == (["a.csv"], 0)


def test_a_file_stays_filed_where_moving_changes_its_inode_as_on_fat(store, inbox, monkeypatch):
    def rename(file, target):
        if file != target:
            shutil.copy2(file, target)
            file.unlink()

    monkeypatch.setattr(Path, "rename", rename)
    write_csv(inbox / "a.csv", [HEADER, *INVOICES])
    empty_folder(store, inbox, "q", BY_NUMBER, quiet=0)
    assert names(inbox) == ["done/a.csv"]


def test_an_outage_rejects_nothing(store, inbox):
    def add(items, batch):
        raise StoreUnavailable("down")

    write_csv(inbox / "a.csv", [HEADER, *INVOICES])
    with pytest.raises(StoreUnavailable):
        empty_folder(store, inbox, "q", BY_NUMBER, quiet=0, add=add)
    assert names(inbox) == ["a.csv"]


KILLED_MIDWAY = """
import os, sys
from prefect_queue import connect
from prefect_queue.spreadsheets import ReadOptions, empty_folder

def add(items, batch):
    result = store.add_queue_items("q", items if batch == 1 else items[:100], batch=batch)
    return result if batch == 1 else os._exit(9)

store = connect(sys.argv[1])
empty_folder(store, sys.argv[2], "q", ReadOptions(reference=False), quiet=0, add=add)
"""


def test_a_killed_run_and_then_two_at_once_lose_and_repeat_nothing(store, sqlite_url, inbox, tmp_path):
    for file in range(30):
        write_csv(inbox / f"{file:02}.csv", [HEADER, *([f"F-{file}-{row}", "Sol", 5] for row in range(200))])
    words = ["dispatch", inbox, "-q", "q", "--no-reference", "--quiet-for", "0", "--url", sqlite_url]

    def start():
        environment = environment_without_prefect(tmp_path)
        return subprocess.Popen([*PROGRAM, *words], env=environment, stdout=subprocess.DEVNULL)

    killed = subprocess.run([sys.executable, "-c", KILLED_MIDWAY, sqlite_url, inbox], check=False)
    assert (killed.returncode, store.count_items("q")) == (9, 300)
    assert [run.wait(120) for run in (start(), start())] == [0, 0]
    assert (store.count_items("q"), names(inbox)) == (6000, [f"done/{file:02}.csv" for file in range(30)])


def test_an_update_takes_away_a_file_that_its_row_no_longer_names(store, inbox):
    (inbox / "wrong.pdf").write_bytes(b"%PDF")
    for scan in ("wrong.pdf", ""):
        path = write_csv(inbox / "a.csv", [["numero", "scan", "monto"], ["F-1", scan, 5]])
        dispatch(store, path, "q", WITH_SCANS, update_waiting=True)
        assert list(store.find_item("q", "F-1").files) == ([scan] if scan else [])


def test_files_beside_their_workbook_are_attached_and_stay(store, inbox):
    (inbox / "f 1.pdf").write_bytes(b"%PDF")
    rows = [["numero", "scan"], ["F-1", "f 1.pdf"], ["F-2", (inbox / "f 1.pdf").as_uri()]]
    path = write_csv(inbox / "a.csv", rows)
    with pytest.raises(SpreadsheetError, match="an upload"):
        dispatch(store, path, "q", WITH_SCANS, uploaded=True)
    empty_folder(store, inbox, "q", WITH_SCANS, quiet=0)
    assert [item.read_file("f 1.pdf") for item in store.list_items("q")] == [b"%PDF"] * 2
    assert names(inbox) == ["done/a.csv", "f 1.pdf"]


@pytest.mark.skipif(not (psutil.LINUX or psutil.WINDOWS), reason="Others do not tell what is open")
def test_a_workbook_waits_for_a_scan_that_is_still_being_written(store, inbox):
    write_csv(inbox / "a.csv", [["numero", "scan"], ["F-1", "1.pdf"]])
    with (inbox / "1.pdf").open("wb"):
        time.sleep(0.05)  # So that it is older than the run.
        assert empty_folder(store, inbox, "q", WITH_SCANS, quiet=0).waiting == ["a.csv"]
    assert len(empty_folder(store, inbox, "q", WITH_SCANS, quiet=0).done) == 1


def test_only_files_below_the_root_are_attached(inbox, tmp_path):
    (other := tmp_path / "other.pdf").write_bytes(b"x")
    outside = ["../other.pdf", "..\\other.pdf", str(other), other.as_uri()]
    if not psutil.WINDOWS:  # Making a link needs a privilege there.
        (inbox / "link.pdf").symlink_to(other)
        outside.append("link.pdf")
    rows = [
        [f"F-{n}", name] for n, name in enumerate([*outside, r"\\server\share\a.pdf", "C:/a.pdf", "no.pdf"])
    ]
    path = write_csv(inbox / "a.csv", [["numero", "scan"], *rows])
    reading = read_items(path, WITH_SCANS)
    assert ["outside" in fault.problem for fault in reading.faults] == [True] * (len(rows) - 1) + [False]
    assert [list(item.files) for item in read_items(path, WITH_SCANS, files_root=tmp_path).items] == [
        ["other.pdf"]
    ] * len(outside)


def test_an_item_with_too_many_files_is_a_bad_row(inbox):
    for number in range(101):
        (inbox / f"{number}.pdf").write_bytes(b"%PDF")
    rows = [["numero", "scan"], ["F-1", "0.pdf"], *(["F-2", f"{number}.pdf"] for number in range(101))]
    options = ReadOptions(reference="numero", files="scan", lines=["scan"])
    reading = read_items(write_csv(inbox / "a.csv", rows), options)
    assert [item.reference for item in reading.items] == ["F-1"]
    assert [(fault.cell, "100 files" in fault.problem) for fault in reading.faults] == [("B3", True)]


def test_a_folder_refuses_to_skip_hidden_rows(store, tmp_path):
    store.create_queue("filtered")
    (file := tmp_path / "a.csv").write_text("numero,monto\nF-1,5\n")
    with pytest.raises(InvalidInput, match="is for one file, not for a folder"):
        empty_folder(store, tmp_path, "filtered", ReadOptions(reference="numero", hidden="skip"), quiet=0)
    assert file.exists()
    options = ReadOptions(reference="numero", hidden="include")
    assert empty_folder(store, tmp_path, "filtered", options, pattern="a.csv", quiet=0).done[0].added == 1


@pytest.mark.parametrize("name", ["export.MHTML", "export.mht"])
def test_a_web_archive_is_taken(store, inbox, name):
    page = "<table><tr><td>numero<td>monto<tr><td>F-1<td>1.50</table>"
    (inbox / name).write_text(f"MIME-Version: 1.0\nContent-Type: text/html\n\n{page}")
    assert empty_folder(store, inbox, "q", BY_NUMBER, quiet=0).done[0].added == 1


def test_a_cell_that_names_one_file_and_links_to_another_is_bad(inbox):
    (inbox / "scans").mkdir()
    for name in ("F-1.pdf", "F-2.pdf"):
        (inbox / "scans" / name).write_text(name)
    texts = ["scans/F-1.pdf", "scans/F-2.pdf", "F-2.pdf", "F-1.pdf", "Open"]
    rows = "".join(f"<tr><td>F-{n}<td><a href='scans/F-1.pdf'>{text}</a>" for n, text in enumerate(texts))
    (inbox / "a.xls").write_text(f"<table><tr><td>numero<td>scan{rows}</table>")
    faults = read_items(inbox / "a.xls", WITH_SCANS).faults
    assert [fault.row for fault in faults if "links to another" in fault.problem] == [3, 4]
    assert len(faults) == 2
