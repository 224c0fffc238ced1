"""A queue's settings as options, and as text that could be typed back."""

from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from prefect_queue.cli import output
from prefect_queue.cli.options import DURATION, Callback
from prefect_queue.cli.user_code import load_json_object, load_object
from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.queues import QueueSettings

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


def setting_options(command: Callback) -> Callback:
    command = click.option(
        "--schema", metavar="SCHEMA", help="What content must fit: FILE.json, or a pydantic module:Model."
    )(command)
    for name, (kind, purpose) in reversed(_SETTINGS.items()):
        flag = flag_of(name)
        option = click.option(
            f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}",
            type=kind,
            default=None,
            metavar="N" if isinstance(kind, click.IntRange | click.FloatRange) else None,
            help=f"{purpose} Initially {setting_text(name, _DEFAULTS[name])}.",
        )
        command = option(command)
    return command


def given_settings(options: dict[str, Any]) -> dict[str, Any]:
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


def flag_of(name: str) -> str:
    return name.replace("_", "-")


def as_typed(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [f"--{'' if value else 'no-'}{flag_of(name)}"]
    return [f"--{flag_of(name)}", value if name == "schema" else setting_text(name, value)]


def setting_text(name: str, value: Any) -> str:
    if name == "schema":
        fields = ", ".join((value or {}).get("properties", {}))
        return "none" if value is None else output.one_line(f"for {fields}" if fields else "set").plain
    if isinstance(value, bool):
        return "on" if value else "off"
    return output.span_text(value) if _SETTINGS[name][0] is DURATION else f"{value:.10g}"
