"""Creating, configuring and pausing queues."""

from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from prefect_queue.cli import output
from prefect_queue.cli.options import FUTURE, is_past, json_option, with_options, with_store
from prefect_queue.cli.status import suggest_outage_retry
from prefect_queue.cli.user_code import load_json_object, load_object
from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.items import Status
from prefect_queue.core.options import options_of
from prefect_queue.core.queues import Queue
from prefect_queue.core.sensitive import Secrets, field_key
from prefect_queue.core.settings import QueueSettings, checked_settings
from prefect_queue.facade import Store
from prefect_queue.facade.examples import example_contents

_SETTINGS = options_of(QueueSettings)


def _load_schema(source: str) -> object:
    names_code = ":" in source and source.rpartition(":")[2].isidentifier() and not Path(source).is_file()
    return load_object(source) if names_code else load_json_object(source)


_with_settings = with_options(QueueSettings, "settings", readers={"schema": _load_schema}, initial=True)


@click.command()
@click.argument("name")
@_with_settings
@json_option
@with_store
def create(store: Store, name: str, settings: dict[str, Any], as_json: bool) -> None:
    """Create a queue; harmless to repeat.

    A queue that exists keeps its settings. A SCHEMA is FILE.json, or a pydantic module:Model.
    """
    queue = store.create_queue(name, **settings)
    if as_json:
        output.json_line(queue)
    else:
        output.say(f"{name} {'already exists' if queue.existed else 'was created'} in {store.location}")
    present, typed = asdict(queue.settings), click.get_current_context().meta.get("typed", {})
    if different := [key for key, value in checked_settings(settings).items() if value != present[key]]:
        kept = ", ".join(" ".join(_row(key, present[key])) for key in different)
        output.warn(f"It has other settings, which were left as they are: {kept}.")
        flags = (output.as_flags(str(_SETTINGS[key].flag), typed.get(key)) for key in different)
        output.suggest("To change them", "configure", name, *chain.from_iterable(flags))


@click.command()
@click.argument("name")
@_with_settings
@json_option
@with_store
def configure(store: Store, name: str, settings: dict[str, Any], as_json: bool) -> None:
    """Show a queue's settings, or change some of them.

    Running performers follow from their next item. A SCHEMA is FILE.json, or a pydantic module:Model.
    """
    before = store.get_queue(name)
    if "encrypted" in settings or (settings and before.is_sealing):
        job = "Encrypting" if settings.get("encrypted", before.settings.encrypted) else "Decrypting"
        with output.progress(job, store.count_items(name)) as advance:
            queue = store.configure_queue(name, on_progress=advance, **settings)
    else:
        queue = store.configure_queue(name, **settings) if settings else before
    if as_json:
        return output.json_line(queue)
    rows = []
    for key, earlier in asdict(before.settings).items():
        flag, text = _row(key, value := getattr(queue.settings, key))
        changed = value != earlier
        rows.append((flag, output.literal(text, "bold" * changed), _row(key, earlier)[1] * changed))
    output.print_table(["Setting", "Value", "Was" if queue.settings != before.settings else ""], rows)
    if settings.get("schema") is not None:
        output.note("The schema applies to items that are added or edited from now on.")
    if field := settings.get("exclusive_by"):
        fields = {field_key(key) for content in example_contents(store, name) for key in content}
        if fields and field_key(field) not in fields:
            output.warn(f"None of the latest items has the field {field}, and items without it are free.")
    if settings.get("sensitive") and (examples := example_contents(store, name)):
        for field in queue.settings.sensitive or ():
            if not Secrets([field], *examples):
                output.warn(
                    f"None of the latest items has a value in {field}, so nothing of theirs is masked for it."
                )


def _row(key: str, value: object) -> tuple[str, str]:
    return key.replace("_", "-"), _SETTINGS[key].show(value)


@click.command()
@click.argument("name")
@click.option("--until", type=FUTURE, help="Resume by itself: 18:00, 2027-03-31, or 2h from now.")
@click.option("--shorten", is_flag=True, help="Let --until cut short a longer pause that is in force.")
@json_option
@with_store
def pause(store: Store, name: str, until: datetime | timedelta | None, shorten: bool, as_json: bool) -> None:
    """Let performers finish the item in hand, and stop.

    Items can still be added to a paused queue.
    """
    if until is not None and is_past(until):
        raise InvalidInput("--until is not in the future, so the queue would not be paused.")
    before, queue = store.get_queue(name), store.pause_queue(name, until, shorten=shorten)
    _report_pause(queue, as_json)
    if until and before.paused_by and queue == before:
        output.warn(f"The longer pause by {queue.paused_by} stays. To cut it short, add --shorten.")
    if queue.self_pause:
        output.note("It had also paused itself. It tries no item until your pause is over.")
    if held := store.count_items(name, status=Status.IN_PROGRESS):
        output.note(f"{output.counted(held)} in progress will still be finished.")


@click.command()
@click.argument("name")
@click.option("--force", is_flag=True, help="Also reopen a queue that was copied to another store.")
@json_option
@with_store
def resume(store: Store, name: str, force: bool, as_json: bool) -> None:
    """End a pause, also one of the queue's own making."""
    before = store.get_status(name, causes=0)
    _report_pause(store.resume_queue(name, force=force), as_json)
    if pause := before.queue.self_pause:
        output.note(f"It had paused itself, and will again if this goes on: {pause.error}")
    if (admission := store.get_status(name, causes=0).admission).obstacle:
        output.note(admission.explain())
    suggest_outage_retry(before)


def _report_pause(queue: Queue, as_json: bool) -> None:
    if as_json:
        output.json_line(queue)
    elif queue.paused:
        output.say(f"{queue.name} is paused until {output.time_text(queue.paused_until) or 'it is resumed'}.")
    else:
        output.say(f"{queue.name} is open to performers.")
