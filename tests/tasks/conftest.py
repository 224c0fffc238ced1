import pytest


@pytest.fixture(autouse=True)
def _on_the_shared_server(prefect_server):
    pass
