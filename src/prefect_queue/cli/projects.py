"""Commands that run a project on this machine."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import click

from prefect_queue.cli import output
from prefect_queue.cli.options import chosen_url, number_option, with_store
from prefect_queue.cli.prefect_api import api_is_configured
from prefect_queue.cli.service import DEFAULT_PORT, explain_link
from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.messages import as_typed
from prefect_queue.core.queue_status import FAN_OUT_TAG, QueueStatus
from prefect_queue.facade import Store
from prefect_queue.projects.scaffold import INBOX
from prefect_queue.store import default_url
from prefect_queue.store.outages import keep_trying
from prefect_queue.store.variables import CONSOLE_URL, variable

_STORE_TRYING_SECONDS = 5
_NO_FAN_OUT = f"No deployment of this folder has the tag {FAN_OUT_TAG}QUEUE, which marks a queue's fan-out."


@click.command()
@number_option("--port", DEFAULT_PORT, 0, 65_535, "The console's port; 0 for any.")
@number_option("--prefect-port", 4200, 0, 65_535, "Prefect's port; 0 for any.")
@number_option("--workers", 1, 1, 32, "Workers for each work pool.")
@number_option("--limit", 10, 1, None, "Runs at once on each worker.")
@with_store
def up(store: Store, port: int, prefect_port: int, workers: int, limit: int) -> None:
    """Run this folder's project on a local Prefect server.

    Starts a tuned Prefect server, a worker, the deployments of deployments/prefect.yaml and the
    console, all on 127.0.0.1. Ctrl-C stops them. Prefect's data and password and the logs are kept in
    .prefect-queue.
    """
    from prefect_queue.projects import folder_lock, stack
    from prefect_queue.projects.local_server import HOST, LocalServer, free_port
    from prefect_queue.projects.processes import Processes

    project, url = Path.cwd(), chosen_url() or default_url()
    pools = stack.work_pools(project)
    if port == prefect_port != 0:
        raise click.UsageError("--port and --prefect-port must differ.")
    state = stack.state_folder(project)
    click.get_current_context().with_resource(folder_lock.sole_use(state))
    if folder_lock.leftovers(state):
        output.note("Stopping what an earlier `up` left running in this folder...")
        folder_lock.stop_leftovers(state)
    with keep_trying(_STORE_TRYING_SECONDS):
        earlier_work = [status for status in store.list_statuses(causes=0) if status.total]
    has_console = store.location.startswith("http")
    server = LocalServer(state / "prefect", free_port(prefect_port, "--prefect-port"))
    port = port if has_console else free_port(port, "--port")
    console = store.location if has_console else f"http://{HOST}:{port}"
    folder_lock.record_addresses(state, server.address, console)
    # A run starts in a temporary folder, from which a relative path would lead to another store.
    url = store.location if store.location.startswith("sqlite") else url
    environment = server.environment(url) | {folder_lock.MARK: str(state)}
    # People may reach a service at another address than workers do.
    environment[CONSOLE_URL] = (variable(CONSOLE_URL) or console) if has_console else console

    with Processes(project, environment, state / "logs") as processes:
        with suppress(KeyboardInterrupt):
            output.note("Starting the Prefect server...")
            server.start(processes)
            stack.end_stranded_runs(server, pools)
            output.note("Starting the console and the workers...")
            if not has_console:
                console = stack.start_console(processes, store, port)
            stack.start_workers(processes, server, pools, workers, limit)
            output.note("Deploying...")
            stack.deploy(processes)
            is_watched = stack.start_watcher(processes, server)
            names = stack.deployment_names(server)
            facts = [
                ("Prefect UI", server.address),
                ("Its password", server.password_to_show),
                ("Console", console),
                ("Store", store.location),
                ("Work pool", ", ".join(pools)),
                ("Deployments", ("\n" + " " * 13).join(names)),
                ("Logs", processes.logs),
            ]
            for label, value in facts:  # Not a table, which would fold the links.
                output.console().print(output.literal(f"{label:<13}{value}"), soft_wrap=True)
            output.note()
            if not has_console and sys.stdout.isatty():
                explain_link()
            if not is_watched:
                output.warn(f"{_NO_FAN_OUT} Without that, only schedules and triggers start performers.")
            _say_what_the_store_holds(earlier_work)
            if (project / INBOX).is_dir():
                output.note(f"Drop spreadsheets in {project / INBOX}.")
            _say_how_to_run(server.api_url, server.password_file, names)
            processes.wait_until(lambda: False, every=1)
        with suppress(OSError):  # The terminal may be what went away.
            output.note("Stopping once the items in hand are finished. Press Ctrl-C again to abandon them.")


@click.command()
def watch() -> None:
    """Start performers as soon as there is work, as `up` does.

    Run it in a project's folder, beside your own Prefect server's workers. It runs the flow of each
    deployment with the tag fan-out:QUEUE whenever that queue has items that could start.
    """
    if not api_is_configured():
        raise InvalidInput("Set PREFECT_API_URL to the server that has the project's deployments.")
    from prefect_queue.flows import watcher
    from prefect_queue.flows.api import answering_api

    with answering_api():
        queues = watcher.watched_queues()
    if not queues:
        raise InvalidInput(_NO_FAN_OUT)
    output.note(f"Watching {', '.join(queue.name for queue in queues)}. Press Ctrl-C to stop.")
    watcher.watch(queues)


def _say_what_the_store_holds(statuses: list[QueueStatus]) -> None:
    if not statuses:
        return
    held = [f"{status.queue.name} ({output.counted(status.total, 'item')})" for status in statuses[:5]]
    output.warn(
        f"The store already holds {', '.join(held)}{' and more' if statuses[5:] else ''}. "
        "Rows that a queue knows are not added or performed again. "
        "To start afresh, give another store, such as --url sqlite:///trial.db."
    )


def _say_how_to_run(api_url: str, password_file: Path, deployments: list[str]) -> None:
    if dispatcher := next((name for name in deployments if "dispatch" in name), None):
        output.note("To dispatch now, run the deployment from the Prefect UI, or in another terminal:")
        url, password = "PREFECT_API_URL", "PREFECT_API_AUTH_STRING"
        read = f"$(cat {as_typed([str(password_file)])})"  # So that the shell's history does not keep it.
        setting = (
            f"$env:{url}='{api_url}'; $env:{password}={read};"
            if os.name == "nt"
            else f"{url}={api_url} {password}={read}"
        )
        output.console(stderr=True).print(
            output.literal(f"  {setting} prefect deployment run '{dispatcher}'", "cyan"), soft_wrap=True
        )
    output.note("Ready. Press Ctrl-C to stop.")
