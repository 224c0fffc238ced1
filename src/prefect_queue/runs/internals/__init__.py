"""All that prefect-queue uses of Prefect beyond its documented API, each with its reason."""

# Only this error makes Prefect say that a run exceeded its own timeout.
from prefect.flow_engine import FlowRunTimeoutError

# Prefect loads blocks and results only in coroutines, and the activities also block inside a running loop.
from prefect.utilities.asyncutils import run_coro_as_sync

# Futures must be found in a result wherever Prefect itself would find them.
from prefect.utilities.collections import visit_collection

from prefect_queue.runs.internals.access import (
    add_state_hook,
    change_recorded_parameters,
    client_context,
    enclosing_flow_runs,
    enclosing_task_runs,
    is_closing,
    name_runs,
    outside,
    result_in,
    variables_in,
    with_code,
)
from prefect_queue.runs.internals.filters import Filters, filter_what_is_sent
from prefect_queue.runs.internals.looks import futures_in, is_answered, looks_at
from prefect_queue.runs.internals.probes import ensure_guards
from prefect_queue.runs.internals.replays import guard_take, prevent_replays
from prefect_queue.runs.internals.transactions import UNDONE, LaterSteps, roll_back_task
from prefect_queue.runs.internals.works import Work, current_work, loop_work

__all__ = [
    "UNDONE",
    "Filters",
    "FlowRunTimeoutError",
    "LaterSteps",
    "Work",
    "add_state_hook",
    "change_recorded_parameters",
    "client_context",
    "current_work",
    "enclosing_flow_runs",
    "enclosing_task_runs",
    "ensure_guards",
    "filter_what_is_sent",
    "futures_in",
    "guard_take",
    "is_answered",
    "is_closing",
    "looks_at",
    "loop_work",
    "name_runs",
    "outside",
    "prevent_replays",
    "result_in",
    "roll_back_task",
    "run_coro_as_sync",
    "variables_in",
    "visit_collection",
    "with_code",
]
