"""`init`, and what `up` refuses. tests/deployments runs `up` for real."""

import os
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner

from prefect_queue.cli import main
from prefect_queue.projects import folder_lock, stack
from prefect_queue.projects.local_server import LocalServer
from prefect_queue.projects.processes import Processes
from tests.support.ports import free_port

ROOT = Path(__file__).parents[2]


def run(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def job_files(root):
    paths = (path for name in ("flows", "tasks", "deployments") for path in (root / name).rglob("*.*"))
    return {path.relative_to(root): path.read_bytes() for path in paths if path.suffix != ".pyc"}


@pytest.fixture
def project(tmp_path, monkeypatch, sqlite_url):
    folder = tmp_path / "nuevo año" / "project"
    assert run("init", folder).exit_code == 0
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PREFECT_QUEUE_URL", sqlite_url)
    return folder


def test_init_writes_the_repositorys_job(project):
    assert job_files(project) == job_files(ROOT)
    assert Path("flows/facturas.xlsx") in job_files(project)
    assert not list(project.rglob("__pycache__"))


def test_init_overwrites_nothing(project):
    (project / "tasks/erp.py").write_text("mine", encoding="utf-8")
    (project / "flows/performer.py").unlink()
    result = run("init", ".")
    assert (project / "tasks/erp.py").read_text(encoding="utf-8") == "mine"
    assert (project / "flows/performer.py").exists()
    assert "Wrote 1 file " in result.stdout
    assert result.stderr.count("Kept your") == 1
    assert "erp.py" in result.stderr


def test_init_refuses_a_file_in_a_folders_place(tmp_path):
    (tmp_path / "tasks").write_bytes(b"")
    result = run("init", tmp_path)
    assert result.exit_code == 1
    assert "tasks is a file" in result.stderr
    assert not (tmp_path / "flows").exists()


def test_init_works_from_a_wheel_that_installs_only_the_package(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["prefect_queue"]
    script = "import prefect_queue.cli as cli; print(cli.__file__); cli.main(['init', 'project'])"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, text=True
    )
    assert printed.startswith(str(site))
    assert job_files(tmp_path / "project") == job_files(ROOT)


@pytest.mark.parametrize(
    ("content", "words"),
    [(None, "prefect-queue init DIR"), ("a: [", "not valid YAML"), ("", "must list `deployments`")],
)
def test_up_needs_a_project(project, content, words):
    file = project / "deployments/prefect.yaml"
    file.unlink()
    if content is not None:
        file.write_text(content, encoding="utf-8")
    result = run("up")
    assert result.exit_code == 1
    assert words in result.stderr
    assert not (project / ".prefect-queue").exists()


@pytest.mark.parametrize(("busy", "free"), [("--port", "--prefect-port"), ("--prefect-port", "--port")])
def test_up_names_a_busy_port(project, busy, free):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run("up", busy, port, free, 0)
    assert result.exit_code == 1
    assert f"Port {port} cannot be used" in result.stderr
    assert f"Choose another with {busy}." in result.stderr


def test_a_second_up_says_where_the_first_is_and_starts_nothing(project):
    state = stack.state_folder(project)
    with folder_lock.sole_use(state):
        folder_lock.record_addresses(state, "http://127.0.0.1:4200", "http://127.0.0.1:4280")
        result = run("up", "--port", 0, "--prefect-port", 0)
    assert result.exit_code == 1
    assert "already running" in result.stderr
    assert "http://127.0.0.1:4280" in result.stderr
    assert not (state / "logs").exists()


def test_a_terminal_gets_a_sign_in_link_and_the_consoles_log_none(tmp_path, store, sqlite_url, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    with Processes(tmp_path, os.environ | {"PREFECT_QUEUE_URL": sqlite_url}, tmp_path) as processes:
        link = stack.start_console(processes, store, free_port())
        log = tmp_path / "queue-service.log"
        processes.wait_until(lambda: "Console:" in log.read_text(encoding="utf-8"))
        assert httpx.get(link, trust_env=False, timeout=60).cookies, "The link signs nobody in"
    assert "code=" not in log.read_text(encoding="utf-8")


def test_a_local_server_has_nothing_to_do_with_the_users_own(tmp_path, monkeypatch):
    theirs = (
        "API_URL",
        "API_KEY",
        "API_AUTH_STRING",
        "PROFILE",
        "API_DATABASE_CONNECTION_URL",
        "SERVER_DATABASE_CONNECTION_URL",
    )
    for name in theirs:
        monkeypatch.setenv(f"PREFECT_{name}", "production")
    monkeypatch.setenv("ERP_PASSWORD", "needed by the flows")
    environment = LocalServer(tmp_path, 4200).environment("sqlite:///queue.db")
    assert not [name for name, value in environment.items() if "PREFECT" in name and value == "production"]
    assert environment["ERP_PASSWORD"] == "needed by the flows"


def test_each_local_server_keeps_a_password_that_only_its_user_can_read(tmp_path):
    first, other = LocalServer(tmp_path / "first", 4200), LocalServer(tmp_path / "other", 4200)
    assert first.password == LocalServer(first.home, 4201).password != other.password
    assert os.name == "nt" or first.password_file.stat().st_mode & 0o077 == 0
