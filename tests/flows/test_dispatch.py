"""The dispatcher flow: what it adds, and what Prefect shows of it."""

import pickle
from dataclasses import dataclass

import pandas as pd
import pytest
from prefect import flow
from prefect.results import ResultStore

from prefect_queue import QueueError, QueueNotFound, Store, StoreUnavailable
from prefect_queue.flows import dispatch_folder, dispatch_spreadsheet
from prefect_queue.spreadsheets import BadRows, ReadOptions
from tests.support.prefect_records import artifacts, events, finished_task_runs, new_queue

pytestmark = pytest.mark.usefixtures("prefect_server")


@pytest.fixture
def dispatch(store, tmp_path):
    def dispatch(queue, rows, *options, **named):
        path = tmp_path / "facturas.xlsx"
        pd.DataFrame(rows).to_excel(path, index=False)
        return dispatch_spreadsheet(
            path, queue, *options, reference="numero", store=store, return_state=True, **named
        )

    return dispatch


def invoices(count):
    return [{"numero": f"{number:05}", "monto": number + 0.5} for number in reversed(range(count))]


@pytest.mark.parametrize("count", [200, 201])
def test_rows_are_added_in_order_and_only_once(store, dispatch, count):
    queue, rows = new_queue(store), invoices(count)
    first = dispatch(queue, rows)

    assert [item.specific_content for item in store.list_items(queue)] == rows
    assert [item.source_row for item in store.list_items(queue, limit=2)] == [2, 3]
    expected = [row["numero"] for row in rows] if count <= 200 else ["items 1 to 201"]
    assert [run["name"] for run in finished_task_runs(first, len(expected))] == expected
    assert str(dispatch(queue, rows).result()) == f"0 added, {count} already there"
    [added] = events(queue)["items.added"]
    assert (added["added"], added["file"], added["batch"]) == (
        count,
        "facturas.xlsx",
        first.result().batch_id,
    )


def test_a_rows_priority_deadline_and_long_id_survive_its_task(store, dispatch):
    queue = new_queue(store)
    rows = [{"numero": "900719925474099312", "urgencia": "high", "vence": pd.Timestamp("2031-01-31 12:00")}]
    dispatch(queue, rows, {"priority": "urgencia", "deadline": "vence"}).result()
    [item] = store.list_items(queue)
    assert (item.reference, item.priority) == ("900719925474099312", "high")
    assert f"{item.deadline.astimezone():%Y-%m-%d %H:%M}" == "2031-01-31 12:00"


@pytest.mark.parametrize(
    ("update", "amount", "shown"), [(False, 1.5, "kept as it was"), (True, 99, "updated")]
)
def test_a_changed_row_is_listed_with_its_fields(store, dispatch, update, amount, shown):
    queue, rows = new_queue(store), invoices(2)
    dispatch(queue, rows)
    rows[0]["monto"] = 99
    [artifact] = artifacts(dispatch(queue, rows, update_waiting=update), "markdown")

    assert f"| 0 | 2 | 1 | {int(update)} | 0 |" in artifact["data"]
    assert f"| 00001 | monto | {shown} |" in artifact["data"]
    assert store.find_item(queue, "00001").specific_content["monto"] == amount


@pytest.mark.parametrize("skip", [False, True])
def test_a_bad_row_is_shown_by_its_cell_and_not_its_value(store, dispatch, skip):
    queue = new_queue(store)
    rows = [*invoices(2), {"numero": "F-3", "monto": "ask Ana"}]
    state = dispatch(queue, rows, {"skip_bad_rows": skip}, fields=["monto=monto:number"])

    [artifact] = artifacts(state, "markdown")
    assert "| B4 | monto | F-3 |" in artifact["data"]
    assert "ask Ana" not in f"{artifact} {state.message}"
    assert store.count_items(queue) == (2 if skip else 0)
    assert isinstance(state.result(raise_on_failure=False), BadRows) == (not skip)


def test_a_model_checks_the_rows_of_a_flow(store, dispatch):
    @dataclass
    class Invoice:
        monto: int

    state = dispatch(new_queue(store), invoices(2), ReadOptions(model=Invoice, skip_bad_rows=True))
    assert (state.result().added, state.result().skipped) == (0, 2)


def test_a_row_that_cannot_be_added_fails_the_run_and_the_next_run_adds_it(store, dispatch, monkeypatch):
    queue, add = new_queue(store), Store.add_queue_item

    def fail_once(self, *arguments, reference, **options):
        if reference == "00001":
            monkeypatch.setattr(Store, "add_queue_item", add)
            raise StoreUnavailable("The disk is full")
        return add(self, *arguments, reference=reference, **options)

    monkeypatch.setattr(Store, "add_queue_item", fail_once)
    with pytest.raises(StoreUnavailable):
        dispatch(queue, invoices(3)).result()
    assert store.count_items(queue, reference="00001") == 0
    assert dispatch(queue, invoices(3)).is_completed()
    assert store.count_items(queue) == 3


def test_a_sheet_without_rows_adds_nothing(store, dispatch):
    assert dispatch(new_queue(store), {"numero": [], "monto": []}).result().added == 0


def test_a_missing_queue_fails_the_run(dispatch):
    with pytest.raises(QueueNotFound):
        dispatch("no-such-queue", invoices(1)).result()


def test_bad_rows_are_raised_from_fn_and_their_values_reach_no_log_or_disk(store, tmp_path, caplog):
    queue, file, secret = new_queue(store), tmp_path / "facturas.csv", "ask " + "Ana"
    file.write_text(f"numero,monto\nF-1,1\nF-2,{secret}\n", encoding="utf-8")

    @flow
    def dispatcher():
        dispatch_spreadsheet.fn(file, queue, reference="numero", fields=["monto=monto:number"], store=store)

    state = dispatcher(return_state=True)
    refusal = state.result(raise_on_failure=False)
    assert state.is_failed() and refusal.faults[0].value == secret
    stored = ResultStore().read(state.data.metadata.storage_key).result
    assert "B3" in str(stored) and secret.encode() not in pickle.dumps(stored)
    assert "BadRows" in caplog.text and secret not in caplog.text


def test_a_folders_good_file_is_added_and_its_bad_one_fails_the_run(store, tmp_path):
    queue, inbox = new_queue(store), tmp_path / "inbox"
    inbox.mkdir()
    (inbox / "bad.csv").write_text("numero,monto\nF-2,5\n,7\n", encoding="utf-8")
    (inbox / "good.csv").write_text("numero,monto\nF-1,120\n", encoding="utf-8")
    state = dispatch_folder(inbox, queue, reference="numero", quiet=0, store=store, return_state=True)

    with pytest.raises(QueueError, match=r"Rejected .*bad\.csv"):
        state.result()
    assert [item.specific_content for item in store.list_items(queue)] == [{"numero": "F-1", "monto": 120}]
    assert {path.parent.name for path in inbox.rglob("*.csv")} == {"done", "rejected"}
    assert [added["file"] for added in events(queue)["items.added"]] == ["good.csv"]
    assert any("Rejected" in artifact["data"] for artifact in artifacts(state, "markdown"))


def test_a_folders_run_logs_the_files_that_it_left_alone(store, tmp_path, caplog):
    (inbox := tmp_path / "inbox").mkdir()
    (inbox / "export.html").write_text("<table></table>")
    dispatch_folder(inbox, new_queue(store), reference="numero", quiet=0, store=store)
    assert "Left alone: export.html." in caplog.text
