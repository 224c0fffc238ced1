"""Flows that any project can run or deploy as they are."""

from prefect_queue.flows.dispatching import dispatch_spreadsheet
from prefect_queue.flows.performing import perform_queue

__all__ = ["dispatch_spreadsheet", "perform_queue"]
