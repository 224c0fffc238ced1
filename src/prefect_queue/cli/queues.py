"""Creating, configuring and pausing queues."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from prefect_queue.cli import output
from prefect_queue.cli.options import DURATION, FUTURE, Callback, json_option, with_store
from prefect_queue.cli.user_code import load_json_object, load_object
from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.items import Status
from prefect_queue.core.queues import Queue, QueueSettings
from prefect_queue.facade import Store

_DEFAULTS = asdict(QueueSettings())
_SETTINGS: dict[str, tuple[Any, str]] = {
    "max_retries": (click.IntRange(min=0), "Further attempts after a failure."),
    "retry_delay": (DURATION, "The wait before a retry."),
    "retry_backoff": (click.FloatRange(1, 100), "Each wait is this many times the last."),
    "max_retry_delay": (DURATION, "The longest wait that back-off reaches."),
    "lease": (DURATION, "How long a lock outlives a dead performer."),
    "max_runtime": (DURATION, "How long one attempt can hold an item."),
    "retry_abandoned": (bool, "Retry items whose performer died."),
    "fail_overdue": (bool, "Fail late items instead of running them."),
}


def _setting_options(command: Callback) -> Callback:
    command = click.option(
        "--schema", metavar="SCHEMA", help="What content must fit: FILE.json, or a pydantic module:Model."
    )(command)
    for name, (kind, purpose) in reversed(_SETTINGS.items()):
        flag = _flag(name)
        option = click.option(
            f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}",
            type=kind,
            default=None,
            metavar="N" if isinstance(kind, click.IntRange | click.FloatRange) else None,
            help=f"{purpose} At first {_setting_text(name, _DEFAULTS[name])}.",
        )
        command = option(command)
    return command


@click.command()
@click.argument("name")
@_setting_options
@json_option
@with_store
def create(store: Store, name: str, as_json: bool, **options: Any) -> None:
    """Create a queue; harmless to repeat.

    A queue that exists keeps its settings. Durations are seconds, or have a unit: 5m, 2h, 1d.
    """
    settings = _given(options)
    queue = store.create_queue(name, **settings)
    if as_json:
        output.json_line(queue)
    else:
        output.say(f"{name} {'already exists' if queue.existed else 'was created'} in {store.location}")
    present = asdict(queue.settings)
    if different := [key for key, value in settings.items() if value != present[key]]:
        kept = ", ".join(
            "another schema"
            if key == "schema" and present[key]
            else f"{_flag(key)} {_setting_text(key, present[key])}"
            for key in different
        )
        output.warn(f"It has other settings, which were left as they are: {kept}.")
        words = [word for key in different for word in _as_typed(key, options[key])]
        output.suggest("To change them", "configure", name, *words)


@click.command()
@click.argument("name")
@_setting_options
@click.option("--no-schema", is_flag=True, help="Accept any content again.")
@json_option
@with_store
def configure(store: Store, name: str, no_schema: bool, as_json: bool, **options: Any) -> None:
    """Show a queue's settings, or change some of them.

    Running performers follow from their next item. Durations are seconds, or have a unit: 5m, 2h, 1d.
    """
    if no_schema and options["schema"] is not None:
        raise click.UsageError("Give --schema or --no-schema, not both.")
    changes: dict[str, Any] = _given(options) | ({"schema": None} if no_schema else {})
    before = store.get_queue(name)
    queue = store.configure_queue(name, **changes) if changes else before
    if as_json:
        return output.json_line(queue)
    earlier = asdict(before.settings)
    rows = [
        (_flag(key), _setting_text(key, value), "")
        if value == earlier[key]
        else (_flag(key), output.literal(_setting_text(key, value), "bold"), _setting_text(key, earlier[key]))
        for key, value in asdict(queue.settings).items()
    ]
    output.print_table(["Setting", "Value", "Was" if queue.settings != before.settings else ""], rows)
    if changes.get("schema") is not None:
        output.note("The schema applies to items that are added or edited from now on.")


@click.command()
@click.argument("name")
@click.option("--until", type=FUTURE, help="Resume by itself: 18:00, 2027-03-31, or 2h from now.")
@json_option
@with_store
def pause(store: Store, name: str, until: datetime | timedelta | None, as_json: bool) -> None:
    """Let performers finish the item in hand, and stop.

    Items can still be added to a paused queue.
    """
    if until is not None and not (until > datetime.now(UTC) if isinstance(until, datetime) else until):
        raise InvalidInput("--until is not in the future, so the queue would not be paused.")
    _report_pause(store.pause_queue(name, until), as_json)
    if held := store.count_items(name, status=Status.IN_PROGRESS):
        output.note(f"{output.counted(held)} in progress will still be finished.")


@click.command()
@click.argument("name")
@json_option
@with_store
def resume(store: Store, name: str, as_json: bool) -> None:
    """End a pause."""
    _report_pause(store.resume_queue(name), as_json)


def _report_pause(queue: Queue, as_json: bool) -> None:
    if as_json:
        output.json_line(queue)
    elif queue.paused:
        output.say(f"{queue.name} is paused until {output.time_text(queue.paused_until) or 'it is resumed'}.")
    else:
        output.say(f"{queue.name} is open to performers.")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    if "schema" in given:
        given["schema"] = _load_schema(given["schema"])
    return given


def _load_schema(source: str) -> dict[str, Any]:
    if Path(source).is_file() or not (":" in source and source.rpartition(":")[2].isidentifier()):
        return load_json_object(source)
    found = load_object(source)
    if hasattr(found, "model_json_schema"):
        try:
            found = found.model_json_schema()
        except Exception as error:
            raise InvalidInput(f"{source} has no JSON Schema: {str(error).splitlines()[0]}") from None
    if not isinstance(found, dict):
        raise InvalidInput(f"{source} is neither a pydantic model nor a JSON Schema.")
    return found


def _flag(name: str) -> str:
    return name.replace("_", "-")


def _as_typed(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [f"--{'' if value else 'no-'}{_flag(name)}"]
    return [f"--{_flag(name)}", value if name == "schema" else _setting_text(name, value)]


def _setting_text(name: str, value: Any) -> str:
    if name == "schema":
        fields = ", ".join((value or {}).get("properties", {}))
        return "none" if value is None else output.one_line(f"for {fields}" if fields else "set").plain
    if isinstance(value, bool):
        return "on" if value else "off"
    return output.span_text(value) if _SETTINGS[name][0] is DURATION else f"{value:.10g}"
