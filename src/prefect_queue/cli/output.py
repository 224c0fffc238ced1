"""What commands print. Results go to standard output; notes, errors and progress go to standard error.

Text is always literal here: never rich markup, and never a control code for the terminal.
"""

import io
import json
import logging
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import PureWindowsPath

import click
from msgspec import UNSET
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from prefect_queue.core.content import encode
from prefect_queue.core.items import Status
from prefect_queue.core.messages import Command, Mention, Message, Part, as_typed, worded
from prefect_queue.core.messages import counted as counted
from prefect_queue.core.times import to_local

STATUS_STYLES: dict[str, str] = {
    Status.IN_PROGRESS: "cyan",
    Status.IN_REVIEW: "magenta",
    Status.SUCCESSFUL: "green",
    Status.FAILED: "red",
    Status.ABANDONED: "bold yellow",
    Status.CANCELLED: "dim",
}

# Control codes, the marks that reorder text, and halves of characters.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNLIMITED_WIDTH = 10_000_000
_WIDEST_TABLE = 1000
"""Every row is laid out as wide as the widest, so one huge cell must wrap."""


def tolerate_any_encoding() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def console(*, stderr: bool = False) -> Console:
    """Lines are wrapped only on a terminal, so that a pipe gets each row whole."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _UNLIMITED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def literal(value: object, style: str = "") -> Text:
    """Any value as text that is safe to show. What the console cannot print becomes an escape."""
    if isinstance(value, Text):
        return value
    text = "" if value is None else _text(value).replace("\r\n", "\n")
    text = _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    encoding = sys.stdout.encoding or "utf-8"
    return Text(text.encode(encoding, "backslashreplace").decode(encoding), style)


def _text(value: object) -> str:
    return worded(value, _spelled) if isinstance(value, Message) else str(value)


def one_line(value: object, style: str = "", *, limit: int = 200) -> Text:
    """`literal` for a cell that should stay short."""
    text = "" if value is None else _text(value)
    short = " ".join(text[: limit + 1].splitlines())
    return literal(short if len(text) <= limit else short[: limit - 3] + "...", style)


def say(message: object = "", style: str = "") -> None:
    """A result in words."""
    console().print(literal(message, style))


def note(message: object = "", style: str = "") -> None:
    console(stderr=True).print(literal(message, style))


def warn(message: object) -> None:
    note(message, "bold yellow")


def error(message: str) -> None:
    """On a terminal, a command that ends the message gets a line of its own."""
    *start, end = Message(message).parts
    apart = isinstance(end, Command) and sys.stderr.isatty()
    note(Text.assemble(("Error: ", "bold red"), literal(Message(*start) if apart else message)))
    if apart:
        _print_command(_spelled(end))


def _spelled(part: Part) -> str:
    """An option as the running command takes it."""
    if not isinstance(part, Mention):
        return command_line(*part.words) if isinstance(part, Command) else part
    context = click.get_current_context(silent=True)
    flags = context.meta.get("flags", {}) if context else {}
    words = as_flags(flags.get(part.option, f"--{part.option.replace('_', '-')}"), part.value)
    return as_typed(words)


def as_flags(flag: str, value: object) -> list[str]:
    if value is UNSET or value is True:
        return [flag]
    if value is False or value is None:
        return [f"--no-{flag.removeprefix('--')}"]
    return [flag, ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)]


def suggest(purpose: str, *words: str) -> None:
    """Shows a command of ours to run next, unwrapped so that it can be copied."""
    note(f"{purpose}:")
    _print_command(command_line(*words))


def _print_command(line: str) -> None:
    console(stderr=True).print(literal(f"  {line}", "cyan"), soft_wrap=True)


def command_line(*words: str) -> str:
    """A command of ours as it would be typed. The URL is left out, since it may hold a password."""
    context = click.get_current_context(silent=True)
    if context and context.meta.get("url"):
        words = (*words, "--url", "URL")
    return as_typed(["prefect-queue", *words])


def json_line(record: object) -> None:
    """One line of JSON, in ASCII so that no console's encoding can damage it."""
    line = encode(record).decode()
    sys.stdout.write((line if line.isascii() else json.dumps(json.loads(line), separators=(",", ":"))) + "\n")


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = ()) -> Table:
    """Cells are any values, or `literal(value, style)`. `right` names the columns of numbers."""
    built = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headers))
    for header in headers:
        built.add_column(literal(header), justify="right" if header in right else "left", overflow="fold")
    for row in rows:
        built.add_row(*map(literal, row))
    return built


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = ()
) -> None:
    draw(table(headers, rows, right=right))


def draw(picture: RenderableType, *, stderr: bool = False) -> None:
    """Without the spaces that pad a last column: in a file, one long cell would lengthen every line."""
    target = console(stderr=stderr)
    room = target.options.update_width(min(target.width, _WIDEST_TABLE))
    for segments in target.render_lines(picture, room, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        target.print(line, soft_wrap=True)


def time_text(moment: datetime | None, *, seconds: bool = False) -> str:
    """In local time."""
    return to_local(moment).strftime("%Y-%m-%d %H:%M" + ":%S" * seconds) if moment else ""


def value_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def file_name(path: str) -> str:
    """Without its folders, whichever system the path came from."""
    return PureWindowsPath(path).name


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """A bar that shows only on a terminal. Call what it yields with `done`, and optionally `total=`, `detail=`."""
    if not sys.stderr.isatty():
        yield lambda done, total=None, detail="": None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        console=Console(file=sys.stderr, markup=False, emoji=False, highlight=False),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )

    def above_the_bar(handler: logging.Handler, record: logging.LogRecord) -> bool:
        bar.console.print(literal(handler.format(record)), soft_wrap=True)
        return False

    with bar, filtering_console_logs(above_the_bar):
        task = bar.add_task(one_line(description, limit=24).plain, total=total, detail="")
        yield lambda done, total=None, detail="": bar.update(task, completed=done, total=total, detail=detail)


@contextmanager
def filtering_console_logs(keep: Callable[[logging.Handler, logging.LogRecord], bool]) -> Iterator[None]:
    """Shows `keep` each record that is about to be logged to the console. Other destinations get them all."""
    filters = [
        (handler, partial(keep, handler))
        for handler in logging.getLogger().handlers
        if isinstance(handler, logging.StreamHandler) and not isinstance(handler, logging.FileHandler)
    ]
    for handler, added in filters:
        handler.addFilter(added)
    try:
        yield
    finally:
        for handler, added in filters:
            handler.removeFilter(added)


def confirm(question: str, *, yes: bool) -> None:
    """Returns only if the user agrees. Without a terminal nobody can, so that takes `--yes`."""
    if yes:
        return
    if not has_keyboard():
        raise click.ClickException(
            f"{question} There is no terminal to ask on, so nothing was changed. Add --yes to go ahead."
        )
    if not click.confirm(literal(question).plain, err=True):
        note("Nothing was changed.")
        raise click.exceptions.Exit(1)


def has_keyboard() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()
