import re
import shlex
from pathlib import Path

import click
import pytest

from prefect_queue.cli import main

DOCS = Path(__file__).parents[2] / "docs"
SHARED, *SECTIONS = re.split(r"^### `", (DOCS / "cli.md").read_text(encoding="utf-8"), flags=re.MULTILINE)
DESCRIBED = {re.match(r"[a-z]+( [a-z]+)?", section)[0]: section for section in SECTIONS}


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} ")
        else:
            yield prefix + name, command


COMMANDS = dict(commands(main))


def flags_in(text):
    return set(re.findall(r"`(--?[a-z][a-z-]*)", text))


def flags_of(command):
    options = [param for param in command.params if isinstance(param, click.Option)]
    return {flag for option in options for flag in option.opts + option.secondary_opts}


def test_the_reference_has_every_command_and_no_other():
    assert DESCRIBED.keys() == COMMANDS.keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_has_every_option_and_no_other(name):
    section = DESCRIBED["configure" if name == "create" else name].partition("\n## ")[0]
    assert flags_of(COMMANDS[name]) <= flags_in(section) | flags_in(SHARED)
    assert flags_in(section) <= flags_of(COMMANDS["configure" if name == "create" else name])


def test_the_commands_in_the_operators_guide_parse():
    lines = re.findall(
        r"^prefect-queue (.+)", (DOCS / "operating.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    assert lines
    for name, *words in (shlex.split(line, comments=True) for line in lines):
        COMMANDS[name].make_context(name, words)
