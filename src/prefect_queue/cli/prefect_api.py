"""Whether work should run as a flow, found out without importing Prefect when it plainly should not."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from prefect_queue.cli import output
from prefect_queue.core.errors import QueueError


def api_is_configured() -> bool:
    """Prefect itself has the last word whenever any of its sources of settings might name an API."""
    if not _might_be_configured():
        return False
    from prefect.settings import get_current_settings

    return bool(get_current_settings().api.url)


@contextmanager
def running_as_flow() -> Iterator[None]:
    """Makes sure that Prefect answers before any work starts, and keeps expected errors to a sentence."""
    import httpx
    from prefect import get_client
    from prefect.exceptions import TerminationSignal

    try:
        with get_client(sync_client=True) as client:
            client.read_flows(limit=1)  # The health check would pass without a valid key.
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, RuntimeError) as error:
        raise click.ClickException(_why_unusable(error)) from None

    def is_unexpected(record: logging.LogRecord) -> bool:
        return not (record.exc_info and isinstance(record.exc_info[1], QueueError))

    try:
        with output.filtering_console_logs(is_unexpected):
            yield
    except TerminationSignal as stop:
        raise SystemExit(128 + stop.signal) from None
    except httpx.HTTPError as error:
        raise click.ClickException(_why_unusable(error)) from None


def _why_unusable(error: Exception) -> str:
    import httpx
    from prefect.settings import get_current_settings

    url = get_current_settings().api.url
    if not url:
        return f"The handler needs Prefect, and no server is available: {error}"
    reason = f"HTTP {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else error
    return (
        f"The Prefect API at {re.sub('//.*@', '//', url)} cannot be used ({reason}). "
        "Start the server or correct PREFECT_API_URL; without that setting, this runs directly."
    )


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
