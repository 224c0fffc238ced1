"""Everything about one item."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import click
from msgspec.structs import asdict
from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from prefect_queue.cli import output
from prefect_queue.cli.lists import item_record
from prefect_queue.cli.options import json_option, with_store_to_read
from prefect_queue.core.content import differing_fields
from prefect_queue.core.items import Approval, Event, HistoryEntry, QueueItem, Status
from prefect_queue.core.times import duration_text
from prefect_queue.facade import Store


@click.command()
@click.argument("name")
@click.argument("reference")
@json_option
@with_store_to_read
def show(store: Store, name: str, reference: str, as_json: bool) -> None:
    """Show one item: content, files, output, error and history.

    An item that has no reference goes by its id.
    """
    item = store.find_item(name, reference)
    history = store.get_history(item)
    if as_json:
        return output.json_line(item_record(item) | {"history": [asdict(entry) for entry in history]})
    status = (item.status.value, output.STATUS_STYLES.get(item.status, ""))
    output.say(Text.assemble(output.one_line(item.label, "bold", limit=300), "  ", status))
    output.draw(Padding.indent(output.table(["", ""], _facts(item)), 2))
    _section("Content", Text("Purged.") if item.purged else _fields(item.specific_content))
    if item.files:
        _section("Files", _files(item))
    if item.output is not None:
        _section("Output", _fields(item.output))
    if item.checkpoint:
        state = [] if item.checkpoint.state is None else [_fields(item.checkpoint.state)]
        _section("Checkpoint", output.literal(item.checkpoint.note), *state)
    if item.exception:
        _section("Error" if item.status is not Status.NEW else "Last error", *_error(item.exception))
    _section("History", output.table(["", "", ""], _timeline(history, item)))
    if item.status is Status.ABANDONED:
        output.note()
        output.suggest("If its work was done", "settle", name, item.label)
        output.suggest("If it was not", "retry", name, item.label)
        output.note("Settling adds no next items. If its handler chains queues, add those yourself.")
    elif item.status is Status.IN_REVIEW:
        output.note()
        output.suggest("To have it performed", "approve", name, item.label, "--as-shown", item.version)
        output.suggest("To fail it", "reject", name, item.label, "--as-shown", item.version)


def show_for_review(item: QueueItem) -> None:
    """All that a decision is about, beside the question on standard error."""
    output.note(Text.assemble(output.literal(item.label, "bold"), "  ", output.literal(item.review_reason)))
    for part in (_fields(item.specific_content), *([_files(item)] if item.files else [])):
        output.draw(Padding.indent(part, 2), stderr=True)
    output.note()


def content_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    def text(content: Mapping[str, Any], field: str) -> str:
        return output.value_text(content[field]) if field in content else "(absent)"

    return [
        f"{field}: {text(before, field)} -> {text(after, field)}" for field in differing_fields(before, after)
    ]


def _section(title: str, *parts: RenderableType) -> None:
    output.say(f"\n{title}", "bold")
    for part in parts:
        output.draw(Padding.indent(part, 2))


def _source_rows(item: QueueItem) -> str | None:
    if len(item.source_rows) > 1:
        return f"rows {', '.join(map(str, item.source_rows))}"
    return f"row {item.source_row}" if item.source_row else None


def _facts(item: QueueItem) -> list[tuple[str, object]]:
    origin = [
        item.source_file,
        item.source_sheet and f"sheet {item.source_sheet}",
        _source_rows(item),
        item.batch and f"batch {item.batch}",
    ]
    facts = {
        "Id": item.id,
        "Review": item.review_reason,
        "Approved": item.approval and _approval(item.approval),
        "Priority": item.priority,
        "Attempts": str(item.attempts),
        "Due": output.time_text(item.defer_until),
        "Deadline": output.time_text(item.deadline),
        "Origin": ", ".join(str(part) for part in origin if part),
        "Parent item": item.parent_id,
    }
    return [(title, value) for title, value in facts.items() if value]


def _approval(approval: Approval) -> str:
    return f"by {approval.by}, {output.time_text(approval.at)}" + (
        f": {approval.note}" if approval.note else ""
    )


def _files(item: QueueItem) -> RenderableType:
    return output.table(
        ["", ""], [(name, output.counted(file.size, "byte")) for name, file in item.files.items()]
    )


def _fields(value: object) -> RenderableType:
    """Values are shown as JSON, so that the text "120" differs from the number."""
    if isinstance(value, dict) and value:
        return output.table(["", ""], [(field, output.value_text(entry)) for field, entry in value.items()])
    return output.literal(output.value_text(value))


def _error(exception: Mapping[str, Any]) -> Iterator[RenderableType]:
    yield output.literal(_error_line(exception), "red")
    if others := {k: v for k, v in exception.items() if k not in ("type", "class", "message", "traceback")}:
        yield _fields(others)
    if exception.get("traceback"):
        yield output.literal(str(exception["traceback"]).rstrip(), "dim")


def _error_line(exception: Mapping[str, Any]) -> str:
    kind = exception.get("class") or ("Business error" if exception.get("type") == "business" else None)
    message = str(exception.get("message"))
    return f"{kind}: {message}" if kind and kind != message else message


def _timeline(history: Sequence[HistoryEntry], item: QueueItem) -> list[tuple[str, Text, str]]:
    """Worked out backwards, since an edit records only the content that it replaced."""
    rows, content = [], item.specific_content
    for entry in reversed(history):
        lines = [_who(entry), *_details(entry.detail)]
        if (earlier := entry.detail.get("before", {}).get("specific_content")) is not None:
            lines += content_changes(earlier, content)
            content = earlier
        if entry.run_id:
            lines.append(f"run {entry.run_id}")
        event = output.literal(entry.event, output.STATUS_STYLES.get(entry.event, ""))
        rows.append((output.time_text(entry.at, seconds=True), event, "\n".join(lines)))
    return rows[::-1]


def _who(entry: HistoryEntry) -> str:
    words = [f"attempt {entry.attempt}"] if entry.attempt else []
    if entry.started_at and entry.event is not Event.TAKEN:
        words.append(duration_text((entry.at - entry.started_at).total_seconds()))
    return ", ".join([*words, f"by {entry.actor}"])


def _details(detail: Mapping[str, Any]) -> Iterator[str]:
    for name, value in detail.items():
        if name == "exception":
            yield output.one_line(_error_line(value)).plain
        elif name == "until":
            yield f"due again {_time(value)}"
        elif name == "late":
            yield "reported after its lock had expired"
        elif name == "before":
            yield from (
                f"{field} was {_time(earlier) if field in ('due', 'deadline') else _plain(earlier)}"
                for field, earlier in value.items()
                if field != "specific_content"
            )
        elif value is not None:
            yield f"{name}: {_plain(value)}"


def _time(text: str) -> str:
    return output.time_text(datetime.fromisoformat(text), seconds=True)


def _plain(value: object) -> str:
    return value if isinstance(value, str) else output.value_text(value)
