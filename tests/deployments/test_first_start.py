import pytest

from flows.fan_out import fan_out_invoices
from flows.results import export_invoices


@pytest.mark.parametrize("scheduled", [fan_out_invoices, export_invoices], ids=lambda flow: flow.name)
def test_a_scheduled_run_before_the_first_dispatch_only_warns(scheduled, prefect_server, sqlite_url, caplog):
    assert scheduled(store=sqlite_url, return_state=True).is_completed()
    assert "The dispatcher has not run yet" in caplog.text
