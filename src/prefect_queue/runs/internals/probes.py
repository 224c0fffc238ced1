"""The guards against false successes would fail silently if Prefect changed, so each is tried before any take."""

from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from uuid import UUID, uuid4

import prefect
from prefect import Task
from prefect.cache_policies import DEFAULT
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun, State, StateDetails, StateType, TaskRun
from prefect.context import FlowRunContext, TaskRunContext
from prefect.exceptions import UpstreamTaskError
from prefect.filesystems import LocalFileSystem
from prefect.flow_engine import AsyncFlowRunEngine, FlowRunEngine
from prefect.futures import PrefectConcurrentFuture, PrefectFuture
from prefect.results import ResultStore, should_persist_result
from prefect.task_engine import AsyncTaskRunEngine, SyncTaskRunEngine
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.transactions import BaseTransaction, Transaction

from prefect_queue.core.errors import QueueError
from prefect_queue.runs.internals import access, final_states, futures, replays, transactions
from prefect_queue.runs.internals.looks import looks_at
from prefect_queue.runs.internals.replays import guard_take, prevent_replays
from prefect_queue.runs.internals.works import Work, current_work, loop_work


@cache
def ensure_guards() -> None:
    """Installs the guards, and raises unless each of them works with this version of Prefect."""
    for danger, guard_works in _PROBES.items():
        cause = None
        try:
            for part in (access, final_states, futures, replays, transactions):
                part.install()
            if copy_context().run(_in_probe_run, guard_works):
                continue
        except Exception as error:
            cause = error
        raise QueueError(
            f"No items are taken, because with Prefect {prefect.__version__} {danger}. "
            "Upgrade prefect-queue, or go back to an earlier Prefect."
        ) from cause


def _in_probe_run(probe: Callable[[Task[..., Any]], bool]) -> bool:
    """Runs a probe in a made-up flow run that persists results. No server is called, and no file is written."""
    for kind in (FlowRunContext, TaskRunContext, Transaction):
        variable: ContextVar[Any] = kind.__var__
        variable.set(None)
    current_work.set(None)
    loop_work.set(())
    with _probe_run(), _probe_run():
        return probe(Task(_nothing, cache_policy=DEFAULT, persist_result=True))


def _nothing() -> None:
    pass


def _probe_run() -> FlowRunContext:
    storage = LocalFileSystem(basepath=str(Path(__file__).parent))
    return FlowRunContext.model_construct(
        flow_run=FlowRun(flow_id=uuid4()),
        task_runner=ThreadPoolTaskRunner(),
        result_store=ResultStore(result_storage=storage, metadata_storage=storage),
        persist_result=True,
    )


@contextmanager
def _probe_task_run(task: Task[..., Any]) -> Iterator[BaseTransaction]:
    run = TaskRun(flow_run_id=UUID(int=0), task_key="probe", dynamic_key="0")
    engine = SyncTaskRunEngine(task=task, task_run=run)
    with (
        engine.setup_run_context(object.__new__(SyncPrefectClient)),
        engine.transaction_context() as transaction,
    ):
        yield transaction


class _ProbeClient(AsyncExitStack):
    def create_task_run(self, dynamic_key: str, **others: Any) -> str:
        return dynamic_key


def _subflow_calls_differ(task: Task[..., Any]) -> bool:
    numbers = set()
    client: Any = _ProbeClient()
    for context in (_probe_run(), _probe_run()):
        prevent_replays(context)
        try:
            task.create_run(client, flow_run_context=context).send(None)
        except StopIteration as ended:
            numbers.add(ended.value)
    return len(numbers) == 2


def _takes_are_not_stored(task: Task[..., Any]) -> bool:
    written = []
    recorder: Any = SimpleNamespace(write=lambda **given: written.append(given))
    with _probe_task_run(task) as transaction:
        transaction.store = recorder
        guard_take(lambda: True)
        transaction.stage("an item")
    return transaction.is_committed() and not written and not should_persist_result()


def _default_keys_differ(task: Task[..., Any]) -> bool:
    guard_take(lambda: True)
    with _probe_task_run(task) as first, _probe_task_run(task) as second:
        first.write_on_commit = second.write_on_commit = False
        return first.key is None or first.key != second.key


def _probe_work() -> Work:
    work = Work()
    work.futures, work.by_run = [], {}
    current_work.set(work)
    return work


def _futures_are_noticed(task: Task[..., Any]) -> bool:
    work = _probe_work()
    future = PrefectConcurrentFuture[Any](uuid4(), Future())
    return work.futures == [future] and not looks_at(future)


def _failed_probe_future() -> PrefectFuture[Any]:
    ended = Future[Any]()
    ended.set_result(State(type=StateType.FAILED, state_details=StateDetails(task_run_id=uuid4())))
    future = PrefectConcurrentFuture[Any](ended.result().state_details.task_run_id, ended)
    future.wait()
    return future


def _skips_are_noticed(task: Task[..., Any]) -> bool:
    work = _probe_work()
    future = _failed_probe_future()
    engine: Any = SyncTaskRunEngine(task=task, wait_for=[future])
    with suppress(UpstreamTaskError):
        engine._wait_for_dependencies()
    return work.skipped > 0 and looks_at(future) <= {"state"}


def _returned_states_are_unread(task: Task[..., Any]) -> bool:
    _probe_work()
    for kind in (FlowRunEngine, SyncTaskRunEngine, AsyncFlowRunEngine, AsyncTaskRunEngine):
        future = _failed_probe_future()
        engine: Any = object.__new__(kind)
        engine._return_value = [future.state]
        engine.flow_run = SimpleNamespace(state=State(type=StateType.FAILED))
        if isinstance(result := engine.result(), Coroutine):
            with suppress(StopIteration):
                result.send(None)
        was_unread = not looks_at(future)
        engine._return_value[0].is_failed()
        if not (was_unread and looks_at(future) == {"state"}):
            return False
    return True


def _rollbacks_are_noticed(task: Task[..., Any]) -> bool:
    work = _probe_work()
    with Transaction():
        with Transaction() as step:
            step.stage(None, on_commit_hooks=[lambda _: None])
        with suppress(QueueError), Transaction():
            raise QueueError("A later step fails.")
    return work.is_undone or step.is_committed()


_PROBES = {
    "a subflow could be answered with the result of an earlier item": _subflow_calls_differ,
    "an item could be handed out again from a stored result": _takes_are_not_stored,
    "a task could be answered with the cached result of another item": _default_keys_differ,
    "an item could succeed before the tasks that its handler submitted": _futures_are_noticed,
    "an item could succeed though a task was skipped for a failure": _skips_are_noticed,
    "an item could succeed though a subflow or task returned failures": _returned_states_are_unread,
    "an item could succeed though its steps were rolled back": _rollbacks_are_noticed,
}
