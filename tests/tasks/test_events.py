"""The manual's alert, on a real automation that calls a webhook on loopback."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from prefect import flow
from prefect.blocks.notifications import CustomWebhookNotificationBlock

from prefect_queue import BusinessError
from prefect_queue.tasks import process_queue
from tests.support.prefect_records import new_queue
from tests.support.prefect_server import eventually

PAGE = Path(__file__).parents[2] / "docs" / "events.md"


@pytest.fixture
def webhook():
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            server.messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.messages = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_manuals_alert_names_the_failed_items(store, webhook):
    queue = new_queue(store, ["F-1"])
    channel = CustomWebhookNotificationBlock(
        name="test",
        url=f"http://127.0.0.1:{webhook.server_port}/",
        json_data={"subject": "{{subject}}", "body": "{{body}}"},
    )
    snippet = re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]
    snippet, replaced = re.subn(r"^channel = .*$", "", snippet, flags=re.MULTILINE)
    assert replaced == 1
    names = {"channel": channel.save(queue)}
    exec(snippet.replace("facturas-por-pagar", queue), names)

    def reject(item):
        raise BusinessError("No such supplier")

    def fail_and_listen():
        # The server takes a moment to load a new automation.
        store.retry_items(queue, status="failed")
        flow(lambda: process_queue(queue, reject, store=store))()
        return webhook.messages

    try:
        message = eventually(fail_and_listen)[0]
    finally:
        names["alert"].delete()
    assert message["subject"] == f"1 in {queue} need a decision"
    assert message["body"].strip() == "F-1: No such supplier"
