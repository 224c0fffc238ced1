"""Flows that any project can run or deploy as they are."""

from prefect_queue.flows.dispatching import dispatch_spreadsheet
from prefect_queue.flows.exporting import export_finished_batches, export_results
from prefect_queue.flows.fanning_out import fan_out
from prefect_queue.flows.performing import perform_queue

__all__ = ["dispatch_spreadsheet", "export_finished_batches", "export_results", "fan_out", "perform_queue"]
