"""Whether work should run as a flow, found out without importing Prefect when it plainly should not."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prefect_queue.cli import output
from prefect_queue.core.errors import QueueError


def api_is_configured() -> bool:
    """Prefect itself has the last word whenever any of its sources of settings might name an API."""
    if not _might_be_configured():
        return False
    from prefect_queue.flows.api import api_url

    return api_url() is not None


@contextmanager
def running_as_flow() -> Iterator[None]:
    """Makes sure that Prefect answers before any work starts, and keeps expected errors to a sentence."""
    from prefect_queue.flows.api import answering_api

    def is_unexpected(handler: logging.Handler, record: logging.LogRecord) -> bool:
        return not (record.exc_info and isinstance(record.exc_info[1], QueueError))

    # After a SIGTERM, Prefect ends its run and sends the signal again, which would kill us without a word.
    earlier = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        with answering_api(), output.filtering_console_logs(is_unexpected):
            yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _might_be_configured() -> bool:
    if any(name.upper() == "PREFECT_API_URL" and value for name, value in os.environ.items()):
        return True
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect")
    profiles = Path(os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml").expanduser()
    return (
        Path("prefect.toml").exists()
        or Path(".env").is_fifo()
        or _mentions(Path(".env"), b"prefect_api_url", b"prefect_profile", b"prefect_home")
        or _mentions(Path("pyproject.toml"), b"tool.prefect")
        or _mentions(profiles, b"prefect_api_url")
    )


def _mentions(path: Path, *words: bytes) -> bool:
    content = path.read_bytes().lower() if path.is_file() else b""
    return any(word in content for word in words)
