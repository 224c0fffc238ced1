"""Walks the app's own route table, so that a new route cannot go unguarded."""

from datetime import timedelta

import httpx
import pytest

from prefect_queue import AccessDenied, NeedsReview, NotAllowed, NotAuthenticated, Unavailable, attach
from tests.support.items import fill, offered
from tests.support.operations import every_row, sample_requests
from tests.support.service import running_service

# Spelled out here, so that a slip in the operations' own table shows.
READING = {
    *("get-queue", "list-queues", "get-item", "get-history", "list-items", "count-items"),
    *("get-status", "get-trends", "list-batches", "list-claims"),
    *("get-breakdown", "get-batch-progress", "read-file", "record-access"),
    *("get-batch", "list-remembered", "find-items"),
}
WORKING = {"claim-news", "mark-announced", "mark-batch", "keep-claim"}
PERMITTED = {
    "viewer": READING,
    "dispatcher": READING
    | WORKING
    | {"add-item", "add-items", "start-batch", "compare-items", "remember-options"}
    | {"find-references", "list-dispatched", "list-purged-rows"},
    "performer": READING
    | WORKING
    | {"add-and-take", "exchange", "await-item", "renew-locks", "save-checkpoint"}
    | {"report-outage", "attach-file"},
    "reviewer": READING | {"review-items", "add-note"},
}
CONSOLE = {"/", "/console"}
OPEN = {"/health", "/openapi.json"}


def bearer(secret):
    return {"authorization": f"Bearer {secret}"}


def operation_names(service):
    paths = [route.path for route in service.server.app.routes]
    return [path.removeprefix("/v1/") for path in paths if path.startswith("/v1/")]


def test_every_route_but_health_and_openapi_needs_a_live_token(service, clock):
    store = service.store
    revoked = store.create_token("revoked", "admin")
    expired = store.create_token("expired", "admin", expires=timedelta(hours=1))
    for secret in (revoked, expired):
        service.connect(secret).list_queues()
    store.revoke_token("revoked")
    clock.advance(timedelta(hours=1))
    bodies = sample_requests(store, "pagos")
    before = every_row(store)
    routes = [route for route in service.server.app.routes if route.path not in OPEN | CONSOLE]
    assert len(routes) > len(bodies)
    wrong = [{}, {"authorization": f"Basic {service.token}"}, *map(bearer, ["pq_no", revoked, expired])]
    with httpx.Client(base_url=service.url, trust_env=False, timeout=60) as http:
        for route in routes:
            for headers in wrong:
                body = bodies.get(route.path.removeprefix("/v1/"))
                reply = http.request(min(route.methods), route.path, headers=headers, json=body)
                assert (route.path, reply.status_code) == (route.path, 401)
                assert reply.headers["www-authenticate"] == "Bearer"
    assert every_row(store) == before


@pytest.mark.parametrize("end", ["revoked", "expired"])
@pytest.mark.parametrize("settings", [{}, {"exclusive_by": "n"}], ids=["free", "exclusive"])
def test_a_busy_performers_token_ends_at_once(database_url, clock, settings, end):
    def exchange(*held):
        reports = [{"item_id": i["id"], "lock_token": i["lock_token"], "outcome": "successful"} for i in held]
        body = {"queue": "pagos", "take": 1, "reports": reports}
        return http.post("/v1/exchange", json=body, headers=bearer(secret))

    with (
        running_service(database_url, clock) as service,
        httpx.Client(base_url=service.url, trust_env=False, timeout=60) as http,
    ):
        store = service.store
        store.create_queue("pagos", lease=3600, **settings)
        store.add_queue_items("pagos", [{"specific_content": {"n": n}} for n in range(9)])
        for with_a_report in (True, False):
            secret = store.create_token("robot", "performer", expires=timedelta(minutes=10))
            held = exchange(*exchange().json()["items"]).json()["items"]
            store.revoke_token("robot") if end == "revoked" else clock.advance(timedelta(minutes=10))
            before = every_row(store)
            assert exchange(*(held if with_a_report else [])).status_code == 401
            assert every_row(store) == before


def test_a_performers_token_does_not_open_the_next_queue_of_that_name(database_url):
    with running_service(database_url) as service:
        admin = service.connect(service.token)
        admin.create_queue("q", lease=3600)
        robot = service.connect(admin.create_token("robot", "performer", queues=["q"]))
        assert robot.get_queue_item("q") is None
        admin.delete_queue("q")
        admin.create_queue("q", lease=3600)
        fill(admin, "AB")
        assert offered(admin)
        with pytest.raises(AccessDenied):
            offered(robot)


def test_a_dispatcher_is_told_that_the_queue_lacks_the_protection_it_asks_for(database_url):
    with running_service(database_url) as service:
        service.store.create_queue("q", sensitive=["dni"])
        dispatcher = service.connect(service.store.create_token("d", "dispatcher"))
        assert dispatcher.create_queue("q", sensitive=["DNI"]).existed
        with pytest.raises(NotAllowed, match="does not mask iban"):
            dispatcher.create_queue("q", sensitive=["iban"])


@pytest.mark.parametrize("role", [*PERMITTED, "admin"])
def test_each_role_reaches_its_own_routes_and_no_others(service, http, role):
    headers = bearer(service.store.create_token("robot", role))
    bodies = sample_requests(service.store, "pagos")
    assert set(bodies) == set(operation_names(service))
    http.post("/v1/attach-file", json=bodies["attach-file"])  # For every role to read.
    for name, body in bodies.items():
        before = every_row(service.store)
        reply = http.post(f"/v1/{name}", json=body, headers=headers)
        if role == "admin" or name in PERMITTED[role]:
            assert reply.status_code == 200, reply.text
        else:
            assert (name, reply.status_code, reply.json()["error"]) == (name, 403, "AccessDenied")
            assert every_row(service.store) == before


def test_no_route_reads_or_changes_another_queue(service, http):
    headers = bearer(service.store.create_token("local", "admin", queues=["facturas"]))
    bodies = sample_requests(service.store, "nominas")
    before = every_row(service.store)
    replies = {
        name: http.post(f"/v1/{name}", json=bodies[name], headers=headers)
        for name in operation_names(service)
    }
    others = {name: reply.status_code for name, reply in replies.items() if reply.status_code != 403}
    by_id = dict.fromkeys(["get-item", "get-history", "read-file", "add-note"], 404)
    assert others == by_id | {"list-queues": 200, "sweep-deleted": 200}
    assert [queue["name"] for queue in replies["list-queues"].json()] == ["facturas"]
    assert "nominas" not in http.post("/v1/get-status", headers=headers).text
    assert every_row(service.store) == before


def test_another_queues_item_is_out_of_reach_under_a_covered_queues_name(service, http):
    headers = bearer(service.store.create_token("local", "admin", queues=["facturas"]))
    bodies = sample_requests(service.store, "nominas")
    held = bodies["get-item"]["item_id"]
    for name in ("change-items", "review-items", "list-items"):
        bodies[name]["selection"] = {"ids": [held]}
    before = every_row(service.store)
    holding = ("exchange", "renew-locks", "save-checkpoint", "attach-file")
    for name in (*holding, "edit-item", "change-items", "review-items", "list-items"):
        reply = http.post(f"/v1/{name}", json=bodies[name] | {"queue": "facturas"}, headers=headers)
        assert reply.status_code in (200, 404)
        assert "monto" not in reply.text
    after = every_row(service.store)
    assert (after["items"], after["history"]) == (before["items"], before["history"])


def test_a_report_cannot_add_next_items_to_another_queue(service, http):
    body = sample_requests(service.store, "pagos")["exchange"]
    following = {"queue": "facturas", "item": {"specific_content": {}}}
    body["reports"][0] |= {"outcome": "successful", "next_items": [following]}
    headers = bearer(service.store.create_token("robot", "performer", queues=["pagos"]))
    [receipt] = http.post("/v1/exchange", json=body, headers=headers).json()["receipts"]
    assert receipt["status"] == "abandoned"
    assert service.store.count_items("facturas") == 0


def test_a_missing_queue_names_neither_the_database_nor_uncovered_queues(service, http):
    headers = bearer(service.store.create_token("robot", "viewer", queues=["factura"]))
    message = http.post("/v1/get-queue", json={"queue": "factura"}, headers=headers).json()["message"]
    assert "'factura'" in message
    assert "facturas" not in message
    assert "queue.db" not in message


def test_a_revocation_holds_at_once_on_another_instance(postgres_url):
    with running_service(postgres_url) as first, running_service(postgres_url) as second:
        robot = second.connect(first.connect().create_token("robot", "viewer"))
        assert robot.list_queues() == []
        first.connect().revoke_token("robot")
        with pytest.raises(NotAuthenticated):
            robot.list_queues()


def test_the_history_names_the_token_whatever_the_caller_claims(service, http):
    headers = bearer(service.store.create_token("erp", "dispatcher"))
    body = {"queue": "facturas", "item": {"specific_content": {}}, "actor": "admin"}
    item_id = http.post("/v1/add-item", json=body, headers=headers).json()["id"]
    service.connect(service.store.create_token("robot", "performer")).process_queue("facturas", lambda _: 1)
    added, done = service.store.get_history(item_id)
    assert added.actor == "erp (admin)"
    assert done.actor.startswith("robot (")


def test_the_database_holds_no_secret(service):
    secret = service.connect().create_token("robot", "viewer")
    assert secret not in repr(every_row(service.store))


def test_a_performer_and_a_reviewer_need_no_admin_between_them(service, http):
    def post(item):
        attach(item, "screen.png", b"PNG")
        raise Unavailable("The ERP is down") if item.approval else NeedsReview("Over 10,000")

    service.store.add_queue_item("facturas", {"monto": 12_000})
    robot = service.connect(service.store.create_token("robot", "performer"))
    robot.process_queue("facturas", post)
    http.headers.update(bearer(service.store.create_token("ana", "reviewer")))
    [item] = http.post("/v1/list-items", json={"queue": "facturas"}).json()["items"]
    for version, changed in [("0", 0), (item["version"], 1)]:
        body = {"queue": "facturas", "action": "approve", "as_shown": {item["id"]: version}}
        assert http.post("/v1/review-items", json=body).json()["changed"] == changed
    robot.process_queue("facturas", post)
    assert robot.get_queue("facturas").self_pause.error == "The ERP is down"
