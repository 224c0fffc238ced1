"""An operator's decisions about items: retry, cancel, settle, reschedule, or change the priority."""

from datetime import UTC, datetime, timedelta
from functools import partial

import click

from prefect_queue.cli import output
from prefect_queue.cli.options import FUTURE, note_option, yes_option
from prefect_queue.cli.status import say_if_paused
from prefect_queue.cli.targets import Targets, as_options, cannot_be, items_command
from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.filters import Filters
from prefect_queue.core.imports import BEGUN_ELSEWHERE
from prefect_queue.core.items import Event, Priority, QueueItem, Status
from prefect_queue.core.lifecycle import ENDED, UNDECIDED, statuses_of
from prefect_queue.core.typed_values import parse_typed_json
from prefect_queue.facade import Store


@items_command(
    click.option("--force", is_flag=True, help="Also run successful items a second time."),
    note_option,
    yes_option,
)
def retry(targets: Targets, force: bool, note: str | None, yes: bool) -> None:
    """Put failed items back in the queue, with fresh retries.

    An abandoned item's work may have been done, so it is retried only by reference or with
    --status abandoned. The same goes for cancelled items, and --status cancelled asks first if any of
    them had been abandoned or successful.
    """
    store, name, statuses = targets.store, targets.name, targets.filters.get("status", [])
    if Status.SUCCESSFUL in statuses:
        if not force:
            raise InvalidInput(
                "Retrying successful items does their work twice. If you mean that, add --force."
            )
        targets.confirm("Run {} again?", statuses_of(ENDED), yes=yes)
    elif Status.CANCELLED in statuses and not (yes or targets.named):
        only_cancelled: Filters = {**targets.filters, "status": [Status.CANCELLED]}
        cancelled = store.iter_items(name, **only_cancelled)
        if doubtful := [item.label for item in cancelled if _may_be_done(store, item)]:
            output.warn(
                f"Abandoned or successful before the cancel, so the work may have been done: {', '.join(doubtful)}."
            )
            targets.confirm("Retry {}?", statuses_of(ENDED), yes=False)
    targets.change(store.retry_items, _why_not_retried, force=force, note=note)
    abandoned: Filters = {**targets.filters, "status": [Status.ABANDONED]}
    left = 0 if targets.named or statuses else store.count_items(name, **abandoned)
    changed = targets.report("Put {} back in the queue.", abandoned_left=left)
    if left:
        output.warn(
            f"NOT retried: {output.counted(left, 'abandoned item')}, whose work may or may not have been done."
        )
        output.suggest("To see which", "items", name, *as_options(abandoned))
        output.suggest(
            "To retry them, or name single ones by reference", "retry", name, *as_options(abandoned)
        )
    if changed:
        say_if_paused(store.get_queue(name))


@items_command(note_option, yes_option)
def cancel(targets: Targets, note: str | None, yes: bool) -> None:
    """Cancel items that are new, in review, failed or abandoned.

    Without references it asks first. A cancelled item keeps its reference, and `retry` brings it back.
    """
    targets.confirm("Cancel {}?", statuses_of(UNDECIDED), yes=yes)
    targets.change(targets.store.cancel_items, partial(cannot_be, "cancelled"), note=note)
    targets.report("Cancelled {}.")


@items_command(
    click.option("--output", "output_json", metavar="JSON", help="What to record as the items' output."),
    note_option,
    yes_option,
)
def settle(targets: Targets, output_json: str | None, note: str | None, yes: bool) -> None:
    """Mark items successful, because their work is done.

    It applies to items that are new, in review, failed or abandoned. Without references it asks first.
    """
    targets.require_some("Say which items to settle, by reference or with an option such as --status.")
    value = None if output_json is None else parse_typed_json(output_json, name="--output")
    targets.confirm("Mark {} successful?", statuses_of(UNDECIDED), yes=yes)
    targets.change(targets.store.settle_items, partial(cannot_be, "settled"), output=value, note=note)
    targets.report("Marked {} successful.")


@items_command(
    click.option("--until", type=FUTURE, help="When they are due: 18:00, 2027-03-31, or 2h from now."),
    note_option,
)
def reschedule(targets: Targets, until: datetime | timedelta | None, note: str | None) -> None:
    """Make waiting items due now, or at another time.

    Without references or options it means all that are waiting.
    """

    def why_not(item: QueueItem) -> str | None:
        return None if item.status is Status.NEW else cannot_be("rescheduled", item)  # It is due already.

    if not targets.named:
        targets.filters.setdefault("status", [Status.NEW])
    targets.change(targets.store.reschedule_items, why_not, until=until, note=note)
    due = datetime.now(UTC) + until if isinstance(until, timedelta) else until
    if targets.report(f"Made {{}} due {f'at {output.time_text(due)}' if due else 'now'}.") and not until:
        say_if_paused(targets.store.get_queue(targets.name))


@items_command(
    click.argument("priority", type=click.Choice([level.value for level in Priority], case_sensitive=False)),
    note_option,
)
def prioritize(targets: Targets, priority: str, note: str | None) -> None:
    """Move items ahead of the others, or behind them."""

    def why_not(item: QueueItem) -> str | None:
        return None if item.priority == priority else cannot_be("given another priority", item)

    targets.require_some("Say which items, by reference or with an option such as --batch.")
    targets.change(targets.store.reprioritize_items, why_not, priority=priority, note=note)
    targets.report(f"Changed the priority of {{}} to {priority}.")


def _may_be_done(store: Store, item: QueueItem) -> bool:
    """Whether a cancelled item had been abandoned or successful, and no attempt has failed since."""
    for entry in reversed(store.get_history(item)):
        before = entry.detail.get("before", {}).get("status")
        if before in (Status.ABANDONED, Status.SUCCESSFUL) or entry.detail.get("note") == BEGUN_ELSEWHERE:
            return True
        if entry.event == Event.FAILED:
            return False
    return False


def _why_not_retried(item: QueueItem) -> str:
    if item.status is Status.SUCCESSFUL and not item.purged:
        return f"{item.label} is successful. To do its work a second time, add --force."
    if item.status is Status.NEW:
        return f"{item.label} is already waiting in the queue."
    if item.status is Status.IN_REVIEW:
        return f"{item.label} is in review. To have it performed, approve it."
    return cannot_be("retried", item)
