import json
import re
import socket

import httpx
import pytest
from click.testing import CliRunner

from prefect_queue import NotAuthenticated, connect
from prefect_queue.cli import main
from prefect_queue.console import sign_in_link
from prefect_queue.core.access import hash_secret
from prefect_queue.service.server import Server
from tests.support.certificates import write_certificate
from tests.support.service import ServiceProcess, running_service


@pytest.fixture
def command(sqlite_url):
    return lambda *words, url=sqlite_url: CliRunner().invoke(main, ["--url", url, *map(str, words)])


@pytest.fixture
def without_running(monkeypatch):
    """`serve` prepares everything and then returns."""
    monkeypatch.setattr(Server, "run", lambda server: server._listener.close())


def test_serve_prints_a_link_that_works_once_and_logs_no_secret(sqlite_url):
    with ServiceProcess(sqlite_url, "--link") as service, httpx.Client(trust_env=False, timeout=60) as http:
        service.connect().create_queue("facturas")
        with pytest.raises(NotAuthenticated):
            service.connect("pq_mistyped").list_queues()
        assert f"API:     {service.url}\n" in service.output()
        [link] = re.findall(r"Console: (\S+)", service.output())
        assert "facturas" in http.get(link, follow_redirects=True).text
        http.cookies.clear()
        assert "facturas" not in http.get(link, follow_redirects=True).text
        service.stop()
        log = service.output()
    assert log.count(link.partition("code=")[2]) == 1
    assert "pq_" not in log
    assert "Traceback" not in log


@pytest.mark.parametrize(("options", "has_link"), [([], True), (["--no-link"], False)])
def test_serve_gives_a_terminal_a_link(sqlite_url, without_running, capsys, monkeypatch, options, has_link):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    main(["--url", sqlite_url, "serve", "--port", "0", *options], standalone_mode=False)
    assert ("sign-in?code=" in capsys.readouterr().err) == has_link


def test_serve_puts_no_link_in_a_log(command, without_running, store):
    result = command("serve", "--port", 0)
    assert re.search(r"Console: http://127\.0\.0\.1:\d+/console/\n", result.stderr)
    assert "token create" in result.stderr
    assert not store.backend.transact(
        lambda session: session.rows("SELECT 1 FROM {console_sessions}"), write=False
    )


def test_serve_links_to_its_public_address(command, without_running):
    serve = ("serve", "--link", "--port", 0, "--public-url")
    assert (
        "https://example.com/queues/console/sign-in?" in command(*serve, "https://example.com/queues/").stderr
    )
    assert "--public-url must be an address" in command(*serve, "/queues").stderr


def test_serve_takes_a_certificate(command, without_running, tmp_path):
    certificate, key = write_certificate(tmp_path)
    _, other_key = write_certificate(tmp_path, "other")
    serve = ("serve", "--port", 0)
    assert "https://127.0.0.1" in command(*serve, "--tls-cert", certificate, "--tls-key", key).stderr
    assert "belong together" in command(*serve, "--tls-cert", certificate, "--tls-key", other_key).stderr
    assert "--tls-cert" in command(*serve, "--tls-key", key).stderr


def test_serve_refuses_other_hosts_in_clear_unless_told(command, without_running, monkeypatch):
    monkeypatch.setattr(
        "prefect_queue.service.server._listen", lambda *_: socket.create_server(("127.0.0.1", 0))
    )
    refused = command("serve", "--host", "0.0.0.0")
    assert (refused.exit_code, "in clear" in refused.stderr) == (1, True)
    assert command("serve", "--host", "0.0.0.0", "--allow-http").exit_code == 0


def test_serve_names_a_busy_port(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = command("serve", "--port", port)
    assert result.exit_code == 1
    assert f"cannot listen on 127.0.0.1:{port}. Address already in use." in result.stderr


def test_token_create_prints_only_the_token(command, store):
    store.create_queue("facturas")
    options = ("--role", "performer", "--queue", "facturas", "--queue", "pagso", "--expires", "90d")
    result = command("token", "create", "robot", *options)
    assert re.fullmatch(r"pq_[\w-]{43}\n", result.stdout)
    assert result.stderr == "There is no queue named 'pagso' yet.\n"
    token = store.backend.authenticate(hash_secret(result.stdout.strip()))
    assert (token.name, token.role, token.queues) == ("robot", "performer", ("facturas", "pagso"))
    assert (token.expires_at - token.created_at).days == 90


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("create", "robot", "--role", "viewer"), "exists"),
        (("create", "other", "--role", "viewer", "--expires", "2001-01-01"), "has passed"),
        (("create", "other", "--role", "viewer", "--queue", ""), "queues"),
        (("create", "other"), "--role"),
        (("revoke", "other"), "No token in use"),
    ],
)
def test_a_wrong_token_command_changes_nothing(command, store, words, cause):
    store.create_token("robot", "admin")
    before = store.list_tokens()
    result = command("token", *words)
    assert result.exit_code != 0
    assert cause in result.stderr
    assert (result.stdout, store.list_tokens()) == ("", before)


def test_token_list_shows_those_in_use_unless_asked_for_all(command, store):
    assert "token create" in command("token", "list").stderr
    store.create_token("[bold]robot", "performer")
    store.create_token("old", "viewer", expires="2001-01-01")
    store.create_token("lost", "admin")
    sign_in_link(store, "http://localhost")
    assert command("token", "revoke", "lost").stdout == "Revoked lost.\n"
    assert json.loads(command("token", "list", "--json").stdout)["name"] == "[bold]robot"
    rows = [line.split() for line in command("token", "list", "--all").stdout.splitlines()[1:]]
    assert [(row[0], row[-1]) for row in rows] == [
        ("[bold]robot", "use"),
        ("old", "expired"),
        ("lost", "revoked"),
    ]


def test_an_admin_manages_tokens_over_http(command, sqlite_url, monkeypatch):
    with running_service(sqlite_url) as service:
        monkeypatch.setenv("PREFECT_QUEUE_TOKEN", service.token)
        secret = command("token", "create", "robot", "--role", "viewer", url=service.url).stdout
        robot = connect(service.url, token=secret)
        assert robot.list_queues() == []
        command("token", "revoke", "robot", url=service.url)
        with pytest.raises(NotAuthenticated):
            robot.list_queues()
