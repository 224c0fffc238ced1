"""A whole project on one machine: a Prefect server, workers, the deployments and the queue service."""

import sys
from functools import partial
from pathlib import Path
from urllib.parse import quote

import yaml

from prefect_queue.console import sign_in_link
from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.queue_status import FAN_OUT_TAG
from prefect_queue.facade import Store
from prefect_queue.projects.local_server import HOST, LocalServer, is_listening
from prefect_queue.projects.processes import Processes
from prefect_queue.projects.scaffold import PREFECT_FILE

STATE = Path(".prefect-queue")


def work_pools(project: Path) -> list[str]:
    """The pools that the project's deployments name."""
    try:
        with (project / PREFECT_FILE).open("rb") as file:
            deployments = yaml.safe_load(file)["deployments"]
        return sorted({str(deployment["work_pool"]["name"]) for deployment in deployments})
    except FileNotFoundError:
        raise InvalidInput(
            f"There is no {PREFECT_FILE} in {project}. Run this in a project's folder; "
            "`prefect-queue init DIR` makes one."
        ) from None
    except yaml.YAMLError as error:
        raise InvalidInput(f"{PREFECT_FILE} is not valid YAML: {error}") from None
    except (KeyError, TypeError):
        raise InvalidInput(
            f"{PREFECT_FILE} must list `deployments`, each with a `work_pool` that has a `name`."
        ) from None


def state_folder(project: Path) -> Path:
    """For Prefect's database and the logs. It keeps itself out of git."""
    folder = project / STATE
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / ".gitignore").write_text("*\n", encoding="utf-8")
    return folder


def end_stranded_runs(server: LocalServer, pools: list[str]) -> None:
    """A run that an earlier worker was just starting stays Pending, and the fan-out would wait for it."""
    pending = {
        "flow_runs": {"state": {"type": {"any_": ["PENDING"]}}},
        "work_pools": {"name": {"any_": pools}},
    }
    crashed = {"type": "CRASHED", "message": "`prefect-queue up` was stopped before this run began."}
    for run in server.read("/flow_runs/filter", pending) or []:
        server.read(f"/flow_runs/{run['id']}/set_state", {"state": crashed})


def start_workers(processes: Processes, server: LocalServer, pools: list[str], each: int, limit: int) -> None:
    """Returns once the pools exist. A worker creates its own."""
    for number, pool in enumerate(pools * each, start=1):
        options = ("--pool", pool, "--type", "process", "--name", f"worker-{number}", "--limit", str(limit))
        processes.start(f"worker {number}", "prefect", "worker", "start", *options, lasting=True)
        processes.wait_until(partial(server.read, f"/work_pools/{quote(pool, safe='')}"))


def deploy(processes: Processes) -> None:
    options = ("--all", "--prefect-file", str(PREFECT_FILE))
    processes.finish(processes.start("deploy command", "prefect", "--no-prompt", "deploy", *options))


def start_watcher(processes: Processes, server: LocalServer) -> bool:
    """False if no deployment asks for one."""
    tags = (tag for deployment in server.read("/deployments/filter", {}) or [] for tag in deployment["tags"])
    if is_wanted := any(tag.startswith(FAN_OUT_TAG) for tag in tags):
        processes.start("watcher", "prefect_queue", "watch", lasting=True)
    return is_wanted


def deployment_names(server: LocalServer) -> list[str]:
    """As `prefect deployment run` takes them."""
    found = server.read("/deployments/filter", {}) or []
    flows = server.read("/flows/filter", {"flows": {"id": {"any_": [each["flow_id"] for each in found]}}})
    flow_names = {flow["id"]: flow["name"] for flow in flows or []}
    return sorted(f"{flow_names.get(each['flow_id'])}/{each['name']}" for each in found)


def start_console(processes: Processes, store: Store, port: int) -> str:
    """Starts the queue service, and returns its console's address. For a terminal, and no log, that signs in."""
    where = ("--host", HOST, "--port", str(port))
    processes.start("queue service", "prefect_queue", "serve", *where, lasting=True)
    processes.wait_until(partial(is_listening, port))
    url = f"http://{HOST}:{port}"
    return sign_in_link(store, url) if sys.stdout.isatty() else url
