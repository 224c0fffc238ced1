"""The shipped deployments, under `prefect-queue up`: a real Prefect server and two process workers.

Every run costs seconds, so one story covers it all.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import httpx
import openpyxl
import psutil
import pytest
import yaml

from prefect_queue import connect
from prefect_queue.projects.scaffold import write_project
from tests.support.prefect_server import eventually

QUEUE = "facturas-por-validar"
PATIENCE = 300

# Around the real validation. It keeps a ledger outside the store, holds each invoice until the file `open`
# exists, and postpones the last invoice until `later` exists.
WATCHED_VALIDATION = """
import json, os, time, uuid
from pathlib import Path
from prefect.runtime import flow_run

validate = validate_invoice.fn

@flow
def validate_invoice(item: QueueItem):
    if item.reference == "F-0024" and not Path("later").exists():
        raise Postpone(timedelta(hours=1))
    entry = {"reference": item.reference, "run": str(flow_run.parent_flow_run_id)}
    draft = Path(f"{uuid.uuid4()}.draft")
    draft.write_text(json.dumps(entry))
    draft.rename(draft.with_suffix(".handled"))
    while not Path("open").exists():
        time.sleep(0.1)
    return validate(item)
"""


class Job:
    def __init__(self, folder):
        self.folder = folder
        self.store = connect(f"sqlite:///{folder / 'queue.db'}")
        self.seen = set()
        options = ["--url", "sqlite:///queue.db", "--port=0", "--prefect-port=0", "--workers=2", "--limit=3"]
        quick = {"PREFECT_WORKER_QUERY_SECONDS": "1", "PREFECT_WORKER_PREFETCH_SECONDS": "1"}
        with (folder / "up.log").open("wb") as log:
            self.up = psutil.Popen(
                [sys.executable, "-m", "prefect_queue", "up", *options],
                cwd=folder,
                env=os.environ | quick,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def printed(self):
        return (self.folder / "up.log").read_text(encoding="utf-8")

    def address(self, label):
        return re.search(rf"{label} +(\S+)", self.printed())[1]

    def wait(self, condition):
        def check():
            assert self.up.poll() is None, self.printed()
            time.sleep(0.3)  # The runs need the processor more than the polling does.
            self.seen.update(self.up.children(recursive=True))
            return condition()

        return eventually(check, PATIENCE)

    def call(self, method, path, body=None):
        while (response := self.api.request(method, path, json=body)).status_code == 503:
            pass
        return response.raise_for_status().json() if response.content else None

    def connect(self):
        self.wait(lambda: "Ready." in self.printed())
        # No connection is kept, since the server may close an idle one just as it is used again.
        url, closing = f"{self.address('Prefect UI')}/api", {"Connection": "close"}
        self.password = Path(re.search("Its password in (.+)", self.printed())[1]).read_text(encoding="utf-8")
        auth = tuple(self.password.split(":"))
        self.api = httpx.Client(base_url=url, auth=auth, headers=closing, trust_env=False, timeout=60)
        self.deployments = {each["name"]: each for each in self.call("POST", "/deployments/filter", {})}

    def reschedule(self, name, **changes):
        deployment = self.deployments[name]
        path = f"/deployments/{deployment['id']}/schedules/{deployment['schedules'][0]['id']}"
        self.call("PATCH", path, changes)

    def runs(self, name, *states):
        query = {"deployments": {"name": {"any_": [name]}}}
        if states:
            query["flow_runs"] = {"state": {"type": {"any_": states}}}
        return self.call("POST", "/flow_runs/filter", query)

    def ledger(self):
        return [json.loads(path.read_bytes()) for path in self.folder.glob("*.handled")]

    def count(self, status):
        return self.store.count_items(QUEUE, status=status)

    def survivors(self):
        alive = []
        for process in self.seen:
            with suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process)
        return alive


@pytest.fixture
def job(tmp_path):
    folder = tmp_path / "any folder"
    write_project(folder)
    with (folder / "flows/validation.py").open("a", encoding="utf-8") as file:
        file.write(WATCHED_VALIDATION)
    file = folder / "deployments/prefect.yaml"
    project = yaml.safe_load(file.read_bytes())
    deployments = {each["name"]: each for each in project["deployments"]}
    deployments["fan-out"]["parameters"]["items_per_performer"] = 6
    deployments["performer"]["parameters"]["wait"] = 0
    for name in ("dispatcher", "fan-out", "results"):  # The story decides when each fires.
        deployments[name]["schedules"][0]["active"] = False
    file.write_text(yaml.safe_dump(project), encoding="utf-8")
    job = Job(folder)
    try:
        job.connect()
        yield job
    finally:
        if job.up.poll() is None:
            job.up.terminate()
            job.up.wait(PATIENCE)
        for process in job.survivors():
            process.kill()
        job.store.close()


@pytest.mark.timeout(1200)
@pytest.mark.skipif(sys.platform == "win32", reason="A test cannot press Ctrl-C there")
def test_the_job_runs_by_itself_on_two_workers(job):
    everything_is_deployed_on_loopback(job)
    a_schedule_fires_the_dispatcher(job)
    performers_start_on_both_workers_and_none_too_many(job)
    a_cancelled_performer_leaves_nothing_in_progress(job)
    a_rescheduled_invoice_is_picked_up_with_no_schedule(job)
    each_invoice_was_handled_once(job)
    the_results_workbook_appears(job)
    ctrl_c_lets_the_invoice_in_hand_finish_and_leaves_no_process(job)
    the_password_is_in_no_log_or_database(job)


def everything_is_deployed_on_loopback(job):
    assert job.deployments.keys() == {"dispatcher", "fan-out", "performer", "results"}
    dispatcher = job.deployments["dispatcher"]
    schedule = dispatcher["schedules"][0]["schedule"]
    assert (schedule["cron"], schedule["timezone"]) == ("0 7 * * 1-5", "Europe/Madrid")
    assert dispatcher["global_concurrency_limit"]["limit"] == 1
    sockets = [each for child in job.up.children() for each in child.net_connections()]
    assert [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"] * 2
    assert job.address("Console").startswith("http://127.0.0.1:")
    assert "code=" not in job.address("Console"), "Any reader of this log could sign in"
    other_page = {"Origin": "https://example.com", "Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in job.api.options("/deployments/", headers=other_page).headers
    stranger = httpx.post(job.api.base_url.join("flows/"), json={"name": "x"}, trust_env=False, timeout=60)
    assert stranger.status_code == 401


def a_schedule_fires_the_dispatcher(job):
    job.reschedule("dispatcher", active=True, schedule={"interval": 8})
    job.wait(lambda: job.runs("dispatcher", "PENDING", "RUNNING", "COMPLETED"))
    job.reschedule("dispatcher", active=False)
    assert job.wait(lambda: job.runs("dispatcher", "COMPLETED"))[0]["auto_scheduled"]


def performers_start_on_both_workers_and_none_too_many(job):
    job.wait(lambda: len(job.ledger()) == 4)
    [fan_out] = job.wait(lambda: job.runs("fan-out", "COMPLETED"))
    assert fan_out["created_by"]["type"] == "AUTOMATION"
    performers = job.runs("performer")
    assert sorted(run["id"] for run in performers) == sorted(entry["run"] for entry in job.ledger())
    assert {run["labels"]["prefect.worker.name"] for run in performers} == {"worker-1", "worker-2"}
    assert job.count("in_progress") == 4


def a_cancelled_performer_leaves_nothing_in_progress(job):
    [run] = (entry["run"] for entry in job.ledger() if entry["reference"] == "F-0001")
    job.call("POST", f"/flow_runs/{run}/set_state", {"state": {"type": "CANCELLING"}})
    job.wait(lambda: job.runs("performer", "CANCELLED"))
    job.wait(lambda: job.count("in_progress") == 3)
    assert_given_up_by_its_performer(job, "F-0001")
    (job.folder / "open").touch()
    job.wait(lambda: len(job.runs("performer", "COMPLETED")) >= 3 and not job.count("in_progress"))


def assert_given_up_by_its_performer(job, reference):
    item = job.store.find_item(QUEUE, reference)
    assert item.status == "abandoned"
    assert "expired" not in item.exception["message"]


def a_rescheduled_invoice_is_picked_up_with_no_schedule(job):
    assert job.store.find_item(QUEUE, "F-0024").status == "new"
    assert not (job.folder / "results").exists()
    (job.folder / "later").touch()
    job.store.reschedule_items(QUEUE)
    job.wait(lambda: not job.count(["new", "in_progress"]))
    assert len(job.runs("fan-out")) == 1
    assert job.store.find_item(QUEUE, "F-0024").status == "successful"


def each_invoice_was_handled_once(job):
    # But for those that the sample postpones, retries once, and retries twice.
    expected = {f"F-{number:04}": 1 for number in range(1, 25)} | {"F-0002": 2, "F-0003": 2, "F-0005": 3}
    assert Counter(entry["reference"] for entry in job.ledger()) == expected
    assert (job.count("successful"), job.count("failed"), job.count("abandoned")) == (17, 6, 1)


def the_results_workbook_appears(job):
    [run] = job.wait(lambda: job.runs("results", "COMPLETED"))
    assert run["created_by"]["type"] == "AUTOMATION"
    [artifact] = job.call("POST", "/artifacts/filter", {"artifacts": {"key": {"like_": "results-"}}})
    console = job.address("Console") + "/console"
    assert f"({console}/queue/batch?" in artifact["data"] and "code=" not in artifact["data"]
    [workbook] = (job.folder / "results").iterdir()
    rows = [set(row) for sheet in openpyxl.load_workbook(workbook) for row in sheet.values]
    for item in job.store.list_items(QUEUE):
        assert any({item.reference, item.status} <= row for row in rows), item.reference


def ctrl_c_lets_the_invoice_in_hand_finish_and_leaves_no_process(job):
    (job.folder / "open").unlink()
    handled = len(job.ledger())
    job.store.add_queue_item(QUEUE, {}, reference="F-0025")
    job.wait(lambda: len(job.ledger()) > handled)
    job.up.send_signal(signal.SIGINT)
    eventually((job.folder / ".prefect-queue" / "logs" / "stopping").exists, PATIENCE)
    job.store.add_queue_item(QUEUE, {}, reference="F-0026")
    (job.folder / "open").touch()
    assert job.up.wait(PATIENCE) == 0, job.printed()
    assert job.survivors() == []
    in_hand, waiting = (job.store.find_item(QUEUE, reference) for reference in ("F-0025", "F-0026"))
    assert in_hand.exception["class"] == "KeyError"  # The handler's own verdict on an empty invoice.
    assert (waiting.status, waiting.attempts) == ("new", 0)


def the_password_is_in_no_log_or_database(job):
    files = [path for path in job.folder.rglob("*") if path.is_file() and "ui" not in path.parts]
    assert [path.name for path in files if job.password.encode() in path.read_bytes()] == ["password"]
