import httpx
import pytest

from tests.support.service import running_service


@pytest.fixture
def service(sqlite_url, clock):
    with running_service(sqlite_url, clock) as service:
        service.store.create_queue("facturas")
        yield service


@pytest.fixture
def http(service):
    """A plain HTTP client with the admin's token."""
    headers = {"authorization": f"Bearer {service.token}"}
    with httpx.Client(base_url=service.url, headers=headers, trust_env=False, timeout=90) as client:
        yield client
