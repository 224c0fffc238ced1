"""Finds the table in a source: its sheets, its header and the rows that are data."""

from prefect_queue.spreadsheets.table.model import FILTERED, Column, LeftOut, NotHere, Rule, Table, joined
from prefect_queue.spreadsheets.table.sheets import find_table, find_tables

__all__ = ["FILTERED", "Column", "LeftOut", "NotHere", "Rule", "Table", "find_table", "find_tables", "joined"]
