"""Correcting an item's content, and writing in its history."""

import re
from difflib import get_close_matches
from typing import Any

import click

from prefect_queue.cli import output
from prefect_queue.cli.lists import item_record
from prefect_queue.cli.options import json_option, note_option, with_store, yes_option
from prefect_queue.cli.show import content_changes
from prefect_queue.cli.targets import Targets, items_command
from prefect_queue.cli.user_code import load_json_object
from prefect_queue.core.edits import risk_of_second_item, risk_of_skipped_work
from prefect_queue.core.errors import InvalidInput, NotAllowed
from prefect_queue.core.items import Status
from prefect_queue.core.typed_values import (
    NUMBER,
    check_new_text,
    is_number_or_date,
    parse_number,
    parse_typed_json,
)
from prefect_queue.facade import Store
from prefect_queue.facade.examples import example_contents
from prefect_queue.facade.operator import Changed, OnProgress


@click.command()
@click.argument("name")
@click.argument("reference")
@click.option(
    "--set", "typed", metavar="FIELD=VALUE", multiple=True, help="Change a field, keeping its type."
)
@click.option("--set-json", "exact", metavar="FIELD=JSON", multiple=True, help="Add or change any field.")
@click.option("--unset", metavar="FIELD", multiple=True, help="Remove a field.")
@click.option("--content", "file", metavar="FILE", help="Replace all the content with this JSON; - is stdin.")
@click.option("--retry", is_flag=True, help="Also put the item back in the queue, or make it due now.")
@note_option
@yes_option
@json_option
@with_store
def edit(
    store: Store,
    name: str,
    reference: str,
    typed: tuple[str, ...],
    exact: tuple[str, ...],
    unset: tuple[str, ...],
    file: str | None,
    retry: bool,
    note: str | None,
    yes: bool,
    as_json: bool,
) -> None:
    """Correct an item's content.

    The earlier content stays in its history, and an approval is void. An item that is in progress or
    successful cannot be edited.
    """
    if not (typed or exact or unset or file):
        raise click.UsageError("Say what to change, with --set, --set-json, --unset or --content.")
    before = store.find_item(name, reference)
    if before.purged:
        raise NotAllowed(f"{before.label} is purged, so its content cannot be changed.")
    content = load_json_object(file) if file else dict(before.specific_content)
    for field, text in map(_assignment, typed):
        present = _existing(content, field)
        content[field] = _like(_example(store, name, field) if present is None else present, field, text)
    for field, text in map(_assignment, exact):
        content[field] = parse_typed_json(text, content.get(field), f"The value for {field}")
    for field in unset:
        _existing(content, field)
        del content[field]
    if risks := list(filter(None, [risk_of_second_item(before, content), risk_of_skipped_work(before)])):
        output.warn(" ".join(risks))
        output.confirm("Edit it all the same?", yes=yes)
        now = store.get_item(before)
        if (now.status, now.version) != (before.status, before.version):
            raise NotAllowed(f"{before.label} has changed meanwhile, so it was not edited.")
    item = store.edit_item(before, content, retry=retry, note=note)
    if as_json:
        return output.json_line(item_record(item))
    for change in content_changes(before.specific_content, item.specific_content) or ["Nothing differs."]:
        output.say(change)
    if before.approval and not item.approval:
        output.warn(f"The approval by {before.approval.by} no longer holds.")
    if item.status is Status.NEW:
        due = f", and is due at {output.time_text(item.defer_until)}" if item.defer_until else ""
        output.say(f"{item.label} is waiting in the queue{due}.")
    elif item.status is Status.IN_REVIEW:
        output.suggest(f"{item.label} is still in review. To have it performed", "approve", name, item.label)
    else:
        output.suggest(f"{item.label} is still {item.status}. To run it again", "retry", name, item.label)


@items_command(click.argument("remark", metavar="TEXT"))
def note(targets: Targets, remark: str) -> None:
    """Write a note in items' history."""

    def write(name: str, on_progress: OnProgress = None, **selection: Any) -> Changed:
        result = Changed()
        for item in targets.store.iter_items(name, **selection):
            targets.store.add_note(item, remark)
            result.changed += 1
            if on_progress:
                on_progress(result.changed)
        return result

    targets.require_some("Give an item's reference and then the note, or select items with an option.")
    targets.change(write, lambda item: None)
    targets.report("Added the note to {}.")


def _assignment(argument: str) -> tuple[str, str]:
    field, equals, text = argument.partition("=")
    if not (field and equals):
        raise click.UsageError(f"Expected FIELD=VALUE, such as monto=120; got {argument!r}.")
    return field, text


def _existing(content: dict[str, Any], field: str) -> Any:
    if field not in content:
        similar = get_close_matches(field, content, n=1)
        hint = f"Did you mean {similar[0]!r}?" if similar else f"It has {', '.join(content) or 'none'}."
        raise InvalidInput(f"The item has no field named {field!r}. {hint} (--set-json adds a field.)")
    return content[field]


def _example(store: Store, name: str, field: str) -> object:
    """An empty field has no type of its own, so it takes that of other items, if they agree."""
    values = [value for other in example_contents(store, name) if (value := other.get(field)) is not None]
    kinds = {float if type(value) is int else type(value) for value in values}
    if kinds == {str} and not all(map(is_number_or_date, values)):
        return ""  # Free text, though the latest may happen to be an amount or a date.
    return values[0] if len(kinds) == 1 else None


def _like(present: object, field: str, text: str) -> object:
    """Reads typed text as the kind of value that the field holds, and never guesses."""
    if isinstance(present, str):
        check_new_text(text, present)
        return text
    if isinstance(present, bool):
        if text.lower() not in ("true", "false"):
            raise InvalidInput(f"{field} is true or false, not {text!r}.")
        return text.lower() == "true"
    if isinstance(present, int | float):
        if not NUMBER.fullmatch(text):
            raise InvalidInput(f"{field} is a number. Write it like 1234.5, not {text!r}.")
        return parse_number(text)
    if present is not None:
        raise InvalidInput(f"{field} holds several values. Change it with --set-json.")
    if re.fullmatch(r"-?[0-9.,]+|true|false|null", text):
        raise InvalidInput(
            f"{field} is empty, so {text} may or may not be meant as text. "
            "Give it with --set-json, where text goes in double quotes."
        )
    return text
