"""Whether work should run as a flow, found out without importing Prefect when it plainly should not."""

import os
from pathlib import Path


def api_is_configured() -> bool:
    """Prefect itself has the last word whenever any of its sources of settings might name an API."""
    if not _might_be_configured():
        return False
    from prefect.settings import get_current_settings

    return bool(get_current_settings().api.url)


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
        or _mentions(Path("~/.prefect/profiles.toml").expanduser(), b"prefect_api_url")
    )


def _mentions(path: Path, *words: bytes) -> bool:
    content = path.read_bytes().lower() if path.is_file() else b""
    return any(word in content for word in words)
