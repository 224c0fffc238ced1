import pytest

from tests.support.command_line import CommandLine, fill


@pytest.fixture
def cli(sqlite_url):
    return CommandLine(sqlite_url)


@pytest.fixture
def filled(store):
    fill(store)
    return store
