import os
import subprocess
import sys

import pytest

from prefect_queue.cli import prefect_api
from tests.support.command_line import environment_without_prefect

URL = "http://127.0.0.1:4200/api"
PROFILES = f'active = "{{}}"\n[profiles.idle]\n[profiles.local]\nPREFECT_API_URL = "{URL}"\n'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "content", "suspected"),
    [
        (".env", f"PREFECT_API_URL={URL}", True),
        (".env", "PREFECT_PROFILES_PATH=elsewhere.toml", True),
        ("prefect.toml", f'api.url = "{URL}"', True),
        ("pyproject.toml", f'[tool.prefect.api]\nurl = "{URL}"', True),
        ("profiles.toml", PROFILES.format("local"), True),
        (".env", "ERP_USER=ana", False),
        ("pyproject.toml", '[project]\ndependencies = ["prefect"]', False),
        ("profiles.toml", 'active = "idle"\n[profiles.idle]', False),
    ],
)
def test_prefect_is_asked_only_when_a_source_might_name_an_api(folder, name, content, suspected):
    (folder / name).write_text(content, encoding="utf-8")
    assert prefect_api._might_be_configured() is suspected


@pytest.mark.parametrize(("active", "configured"), [("local", True), ("idle", False)])
def test_only_the_active_profile_counts(folder, active, configured):
    (folder / "profiles.toml").write_text(PROFILES.format(active), encoding="utf-8")
    code = "from prefect_queue.cli.prefect_api import api_is_configured as check; print(check())"
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment_without_prefect(folder))
    assert printed.strip().decode() == str(configured)
