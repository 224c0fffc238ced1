"""docs/http.md against the service that it describes."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from prefect_queue.core.access import Role
from prefect_queue.core.operations import OPERATIONS
from tests.support.service import LossyProxy

MANUAL = (Path(__file__).parents[2] / "docs" / "http.md").read_text(encoding="utf-8")


def perform_in_curl(url, token):
    if not all(map(shutil.which, ["bash", "curl", "jq"])):
        pytest.skip("Needs bash, curl and jq")
    [script] = re.findall(r"```bash\n(.*?)```", MANUAL, re.DOTALL)
    environment = os.environ | {"PREFECT_QUEUE_URL": url, "PREFECT_QUEUE_TOKEN": token, "no_proxy": "*"}
    return subprocess.run(["bash", "-c", script], env=environment, capture_output=True, encoding="utf-8")


def test_the_curl_performer_stops_at_a_refusal_and_shows_it(service):
    with LossyProxy(service.url) as proxy:
        run = perform_in_curl(proxy.url, "pq_wrong")
    assert (run.returncode, len(proxy.requests)) == (1, 1)
    assert "NotAuthenticated" in run.stderr


def test_the_curl_performer_drains_a_queue_through_a_lost_reply(service):
    contents = [
        {"monto": 120, "nota": 'it\'s "$(año)"\n'},
        {"monto": -1},
        {"monto": 5, "scan": "x" * 200_000},
    ]
    service.store.add_queue_items("facturas", [{"specific_content": content} for content in contents])
    token = service.store.create_token("shell", "performer", queues=["facturas"])
    with LossyProxy(service.url) as proxy:
        proxy.drop = lambda path: len(proxy.requests) == 2
        run = perform_in_curl(proxy.url, token)
    assert run.returncode == 0, run.stderr
    assert proxy.dropped == ["/v1/exchange"]
    items = service.store.list_items("facturas")
    assert [(item.status, item.attempts) for item in items] == [
        ("successful", 1),
        ("failed", 1),
        ("successful", 1),
    ]
    assert (items[0].output, items[1].exception["type"]) == ({"validada": True}, "business")
    assert run.stdout.splitlines() == [f"{item.id} {item.status}" for item in items]


def test_the_table_of_operations_is_whole_and_has_the_right_roles():
    table = MANUAL.partition("| Operation | Role besides admin")[2].partition("\n\n")[0]
    listed = {}
    for row in table.splitlines()[2:]:
        _, names, roles, *_ = row.split("|")
        allowed = set(Role) if "any" in roles else {"admin", *re.findall(r"\w+", roles)}
        listed |= dict.fromkeys(re.findall("`(.+?)`", names), allowed)
    assert listed == {name: set(kind.roles) for name, kind in OPERATIONS.items()}
