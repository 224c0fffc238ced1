"""Writes the manual's reference from the source. `make docs` runs it.

A part lies between `<!-- table: KIND SUBJECT -->` and `<!-- end -->`, where KIND is a key of `_TABLES`.
"""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

from prefect_queue.cli import main
from prefect_queue.core.filters import Selection
from prefect_queue.core.options import Option, Switch, options_of
from prefect_queue.core.settings import QueueSettings
from prefect_queue.spreadsheets import ReadOptions

PAGES = sorted(Path(__file__).parent.glob("*.md"))
_MARKED = re.compile(r"(<!-- table: (\w+) (.+) -->\n)(?s:.*?)(?=<!-- end -->)")
_SHARED_FLAGS = {"--url", "--json", "--yes", "--note"}
_FAMILIES: dict[str, type] = {
    "[filters](#selecting-items)": Selection,
    "[read options](spreadsheets.md#options)": ReadOptions,
    "[settings](operating.md#settings)": QueueSettings,
}
_INTERNAL = {
    "AddResult.include",
    "Admission.allows",
    "Admission.worth_waiting",
    "Batch.is_repeat",
    "InvalidInput.of_item",
    "QueueError.message",
    "QueueItem.no_such_file",
    "QueueStatus.hours_saved_by",
    "Summary.count",
    "Summary.stop_at",
    "Summary.stop_for_lack_of_items",
}
"""Members that only the package's own modules call."""


def commands(group: click.Group = main, prefix: str = "") -> Iterator[tuple[str, click.Command]]:
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} ")
        else:
            yield prefix + name, command


def _commands_table(group: str) -> str:
    rows = []
    for name, command in commands(resolve_name(group)):
        _options, *arguments = command.collect_usage_pieces(click.Context(command))
        summary = inspect.cleandoc(command.help or "").partition("\n")[0]
        rows.append([f"`{' '.join([name, *arguments])}`", summary, ", ".join(_own_flags(command))])
    return _table(["Command", "Does", "Options"], rows)


def _own_flags(command: click.Command) -> list[str]:
    """Those that all commands share are left out. A family that has its own table becomes a link to it."""
    flags = [flag.opts[0] for flag in command.params if isinstance(flag, click.Option) and not flag.hidden]
    flags = [flag for flag in flags if flag not in _SHARED_FLAGS]
    links = []
    for link, declaring in _FAMILIES.items():
        family = {option.flag for option in options_of(declaring).values() if option.flag}
        if len(family.intersection(flags)) > len(family) / 2:
            links.append(link)
            flags = [flag for flag in flags if flag.replace("--no-", "--") not in family]
    return [*links, *(f"`{flag}`" for flag in flags)]


def _options_table(declaring: str) -> str:
    options = options_of(resolve_name(declaring)).values()
    rows = [[f"`{option.name}`", _usage(option), option.help] for option in options]
    return _table(["In Python", "On the command line", "Meaning"], rows)


def _usage(option: Option) -> str:
    if option.flag is None:
        return ""
    if isinstance(option.kind, Switch):
        return f"`--no-{option.flag[2:]}`" if option.default else f"`{option.flag}`"
    off = f", `--no-{option.flag[2:]}`" if option.off is False else ""
    return f"`{option.flag} {option.kind.metavar}`{off}"


def _settings_table(declaring: str) -> str:
    options = options_of(resolve_name(declaring)).values()
    rows = [[f"`{option.name}`", option.show(option.default), option.help] for option in options]
    return _table(["Setting", "Initially", "Meaning"], rows)


def _table(headings: Sequence[str], rows: Sequence[Iterable[str]]) -> str:
    header, *body = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in (headings, *rows))
    return f"| {header} |\n|{'---|' * len(headings)}\n" + "".join(f"| {line} |\n" for line in body)


def _python_entries(subjects: str) -> str:
    """Each subject is a module, for all its public names, or `module:Name,Name`."""
    entries = []
    for subject in subjects.split():
        module_name, _, listed = subject.partition(":")
        module = import_module(module_name)
        for name in listed.split(",") if listed else module.__all__:
            entries.append(_entry(name, getattr(module, name)))
    return "".join(f"\n{entry}\n" for entry in entries) + "\n"


def _entry(name: str, value: Any) -> str:
    value = inspect.unwrap(getattr(value, "fn", value))
    if inspect.isclass(value):
        return _class_entry(value)
    if inspect.isfunction(value):
        node = _parsed(value)
        return f"### `{name}`\n\n`{_signature(name, node)}`\n\n{_docstring(name, node)}"
    return f"### `{name}`\n\n{_constant_docstring(name, value)}"


def _class_entry(cls: type) -> str:
    node = _parsed(cls)
    parts = [f"### `{cls.__name__}`"]
    if issubclass(cls, Exception):
        parts += [f"`{_signature(cls.__name__, init)}`" for init in _methods(node) if init.name == "__init__"]
    parts.append(_docstring(cls.__name__, node))
    if issubclass(cls, Enum):
        parts.append("Values: " + ", ".join(f"`{member.value}`" for member in cls) + ".")
    elif cls is not ReadOptions:  # Its fields have a table of their own.
        parts.append("\n".join([*_field_lines(node), *_method_lines(cls)]))
    return "\n\n".join(filter(None, parts))


def _field_lines(node: Any) -> Iterator[str]:
    """The fields whose names say it all share a line."""
    fields = [(name, text) for name, text in _assignments(node) if not name.startswith("_")]
    if plain := [f"`{name}`" for name, text in fields if not text]:
        yield f"- {', '.join(plain)}"
    yield from (f"- `{name}`: {text}" for name, text in fields if text)


def _method_lines(cls: type) -> Iterator[str]:
    """With those of its bases, unless a base is public and so has its own entry."""
    for owner in cls.__mro__:
        if owner is not cls and (hasattr(import_module("prefect_queue"), owner.__name__) or not _ours(owner)):
            return
        for method in _methods(_parsed(owner)):
            qualified = f"{owner.__name__}.{method.name}"
            if not method.name.startswith("_") and qualified not in _INTERNAL:
                is_property = any("property" in ast.unparse(each) for each in method.decorator_list)
                usage = method.name if is_property else _signature(method.name, method)
                yield f"- `{usage}`: {textwrap.indent(_docstring(qualified, method), '  ').lstrip()}"


def _ours(cls: type) -> bool:
    return cls.__module__.startswith("prefect_queue")


def _parsed(value: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def _methods(node: Any) -> list[ast.FunctionDef]:
    return [member for member in node.body if isinstance(member, ast.FunctionDef)]


def _assignments(node: Any) -> Iterator[tuple[str, str]]:
    """Each name, and the docstring that stands below it."""
    for statement, following in pairwise([*node.body, None]):
        text = " ".join(_text_of(following).split())
        if isinstance(statement, ast.AnnAssign):
            yield ast.unparse(statement.target), text
        elif isinstance(statement, ast.Assign):
            yield ast.unparse(statement.targets[0]), text


def _text_of(statement: ast.stmt | None) -> str:
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
        return str(statement.value.value)
    return ""


def _signature(name: str, node: ast.FunctionDef) -> str:
    """As it is called: without `self` and the arguments' types, which would hide their names."""
    arguments = node.args
    arguments.args = [argument for argument in arguments.args if argument.arg not in ("self", "cls")]
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    returned = ast.unparse(node.returns).strip("'") if node.returns else "None"
    return f"{name}({ast.unparse(arguments)})" + ("" if returned == "None" else f" -> {returned}")


def _docstring(name: str, node: Any) -> str:
    """Examples are left to the pages whose code is run."""
    text = ast.get_docstring(node)
    if not text:
        raise LookupError(f"{name} is public, and needs a docstring.")
    prose, _, arguments = text.partition("\nExample:")[0].partition("\nArgs:\n")
    listed = re.sub(r"^    (\w+):", r"- `\1`:", arguments, flags=re.MULTILINE).replace("\n        ", "\n  ")
    return "\n\n".join(filter(None, [prose.strip(), listed.strip()]))


def _constant_docstring(name: str, value: object) -> str:
    """A constant or a type alias does not know its module, so this looks in each that has it."""
    for module_name, module in sorted(sys.modules.items()):
        if module_name.startswith("prefect_queue") and vars(module).get(name) is value:
            for assigned, text in _assignments(ast.parse(inspect.getsource(module))):
                if assigned == name and text:
                    return text
    raise LookupError(f"{name} is public, and needs a docstring.")


_TABLES = {
    "commands": _commands_table,
    "options": _options_table,
    "python": _python_entries,
    "settings": _settings_table,
}


def with_fresh_tables(text: str) -> str:
    return _MARKED.sub(lambda marked: marked[1] + _TABLES[marked[2]](marked[3]), text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_fresh_tables(page.read_text(encoding="utf-8")), encoding="utf-8", newline="\n")
