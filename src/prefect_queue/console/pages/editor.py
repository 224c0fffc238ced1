"""Correcting an item's content. Whatever goes wrong, the form comes back with what was typed.

The form carries the content that it started from, so its changes can be laid over someone else's.
A field that it shows with a mask keeps its stored value, and can be changed only once it is revealed.
"""

import hashlib
import json
from typing import Any

from starlette.responses import Response

from prefect_queue.console.content_form import (
    KINDS,
    MOST_ROWS,
    Row,
    mark_unclear_texts,
    read_rows,
    require_sound,
    rows_of,
)
from prefect_queue.console.markup import brief, json_text
from prefect_queue.console.pages.changes import ACTIONS
from prefect_queue.console.visits import Visit
from prefect_queue.core.content import differing_fields, encode
from prefect_queue.core.edits import risk_of_second_item, risk_of_skipped_work
from prefect_queue.core.errors import InvalidInput, NotAllowed, QueueError
from prefect_queue.core.items import QueueItem, Status
from prefect_queue.core.typed_values import parse_json, parse_typed_json
from prefect_queue.facade.examples import example_contents

Content = dict[str, Any]


def edit(visit: Visit) -> Response:
    visit.require("edit-item")
    item = visit.store.get_item(visit.request.query_params.get("id", ""))
    if visit.posted and (visit.text("reveal") or visit.text("revealed")):
        visit.reveal(visit.store.get_queue(item.queue_name), [item.id])
        item = visit.store.get_item(item)
    if not visit.posted:
        _require_editable(item)
        return _fresh_form(visit, item, item.specific_content)
    original, rows = _object(parse_json(visit.text("original"))), None
    try:
        if "json" in visit.form:
            typed = _object(parse_typed_json(visit.text("json"), original))
        else:
            rows, typed = read_rows(visit, original)
            if blanks := [row for row in rows if original.get(row.name) is None and not row.removed]:
                mark_unclear_texts(blanks, example_contents(visit.store_with(masks=False), item.queue_name))
            require_sound(rows)
        _require_editable(item)
        if visit.text("reveal"):
            return _fresh_form(visit, item, _merged(original, typed, item.specific_content))
        if visit.text("version") != _version(item):
            merged = _merged(original, typed, item.specific_content)
            return _fresh_form(visit, item, merged, NotAllowed(_what_changed(original, item)))
        if visit.text("as"):
            return _fresh_form(visit, item, typed)
        return _save(visit, item, typed)
    except QueueError as error:
        return _form(visit, item, rows, visit.text("json"), original, visit.text("version"), error)


def _fresh_form(
    visit: Visit, item: QueueItem, content: Content, problem: QueueError | None = None
) -> Response:
    """Shows `content` as a correction of the item as it is now."""
    wants_json = visit.text("as") == "json" if visit.text("as") else "json" in visit.form
    rows = None if wants_json or len(content) > MOST_ROWS else rows_of(content, item.specific_content)
    return _form(visit, item, rows, json_text(content, 2), item.specific_content, _version(item), problem)


def _form(
    visit: Visit,
    item: QueueItem,
    rows: list[Row] | None,
    text: str,
    original: Content,
    version: str,
    problem: QueueError | None,
) -> Response:
    return visit.render(
        "edit",
        400 if problem else 200,
        item=item,
        queue=visit.store.get_queue(item.queue_name),
        rows=rows,
        text=text,
        original=json.dumps(original),  # In ASCII, which a form carries faithfully.
        version=version,
        kinds=KINDS,
        warning=ACTIONS["retry"].warnings.get(item.status),
        skipped_work=risk_of_skipped_work(item),
        problem=problem,
        asks_about_reference=getattr(problem, "option", None) == "same_reference",
    )


def _object(value: Any) -> Content:
    if not isinstance(value, dict):
        raise InvalidInput('The content must be a mapping of fields, as in {"amount": 10}.')
    return value


def _require_editable(item: QueueItem) -> None:
    if item.purged or item.status in (Status.IN_PROGRESS, Status.SUCCESSFUL):
        state = "purged" if item.purged else item.status.replace("_", " ")
        raise NotAllowed(f"{item.label} is {state}, so its content cannot be changed.")


def _version(item: QueueItem) -> str:
    """The content alone would not show a change behind a mask."""
    return hashlib.sha256(
        encode([item.status, item.attempts, item.version, item.specific_content])
    ).hexdigest()


def _merged(original: Content, typed: Content, current: Content) -> Content:
    changed = {
        name: value
        for name, value in typed.items()
        if name not in original or repr(value) != repr(original[name])
    }
    removed = original.keys() - typed.keys()
    return {name: value for name, value in (current | changed).items() if name not in removed}


def _what_changed(original: Content, item: QueueItem) -> str:
    current = item.specific_content
    changes = [
        f"{name} is now {brief(json_text(current[name]))}" if name in current else f"{name} was removed"
        for name in differing_fields(original, current)
    ]
    what = "; ".join(changes) or f"it is now {item.status}"
    return (
        "Nothing was saved, because the item changed while you were editing: "
        f"{what}. Your own changes are still below. Check them and save again."
    )


def _without_masks(visit: Visit, item: QueueItem, typed: Content) -> Content:
    """Only whole fields are put back: by position, a reordered list would give one line another's value."""
    shown, stored = item.specific_content, visit.store_with(masks=False).get_item(item)
    if stored.version != item.version:
        raise NotAllowed("Nothing was saved, because the item changed just now. Save again to see how.")
    masked = differing_fields(shown, stored.specific_content)
    for name in masked:
        if (
            name not in shown.keys() & typed.keys() & stored.specific_content.keys()
            or typed[name] != shown[name]
        ):
            raise InvalidInput("Nothing was saved. To change a field that is masked, reveal it first.")
    return typed | {name: stored.specific_content[name] for name in masked}


def _save(visit: Visit, item: QueueItem, content: Content) -> Response:
    retry = visit.text("then") == "retry"
    if retry and item.status in ACTIONS["retry"].warnings and visit.text("checked") != item.status:
        raise InvalidInput(f"Nothing was saved. This item is {item.status}: to retry it, tick the box below.")
    if (risk := risk_of_second_item(item, content)) and not visit.text("same_reference"):
        raise InvalidInput(f"Nothing was saved. {risk} Or tick the box below.", "same_reference")
    content = _without_masks(visit, item, content)
    visit.store.edit_item(item, content, retry=retry, note=visit.text("note").strip() or None)
    notice = "Saved, and put back in the queue." if retry else "Saved."
    return visit.redirect(visit.url("/item", id=item.id), notice)
