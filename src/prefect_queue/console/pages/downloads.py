"""Results as a file."""

from functools import partial
from pathlib import Path

from starlette.responses import Response

from prefect_queue.console.files import MEDIA_TYPES, Download, save_upload
from prefect_queue.console.searches import Search
from prefect_queue.console.visits import Visit
from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.files import name_on_disk


def download(visit: Visit) -> Response:
    queue, search, problem = visit.queue, Search(visit), None
    if visit.posted or visit.text("format"):
        try:
            return Download(partial(_export, visit, search))
        except InvalidInput as error:
            problem = error.message
    return visit.render("download", 400 if problem else 200, queue=queue, search=search, problem=problem)


def _export(visit: Visit, search: Search, folder: str) -> Path:
    from prefect_queue.spreadsheets import export_items

    if visit.posted and not visit.text("format"):
        source = save_upload(visit, folder)
        name = f"{source.stem}-results{'.xlsm' if source.suffix.lower() == '.xlsm' else '.xlsx'}"
    elif visit.text("format") in MEDIA_TYPES:
        source = None
        name = f"{visit.queue_name}-{visit.now.astimezone(visit.zone):%Y-%m-%d}.{visit.text('format')}"
    else:
        raise InvalidInput(f"The format must be one of {', '.join(MEDIA_TYPES)}.")
    path = Path(folder, "results", name_on_disk(name))
    path.parent.mkdir()
    if visit.posted and visit.text("reveal"):
        visit.reveal(visit.queue, count=visit.store.count_items(visit.queue_name, **search.filters))
    # Whoever may reveal the values may learn that a row differs from them. A viewer could confirm a guess.
    unmasked = visit.store_with(masks=False) if visit.may_reveal(visit.queue) else None
    by = visit.text("by") or None
    export_items(
        visit.store, visit.queue_name, path, source=source, by=by, unmasked=unmasked, **search.filters
    )
    return path
