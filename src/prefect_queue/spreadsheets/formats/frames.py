"""A pandas DataFrame as a grid: its column names are row 1."""

from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.grid import Broken, Cell, Grid, check_size

_PLAIN = frozenset({str, int, float, bool, date, time, timedelta, Decimal, type(None)})


def read_frame(frame: Any, name: str) -> Grid:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise SpreadsheetError(f"Expected a file's path or a DataFrame, not {type(frame).__name__}.")
    check_size(name, frame.size)
    if any(frame.index.names):  # A named index is data, often the reference.
        frame = frame.reset_index(allow_duplicates=True)
    columns: dict[int, Any] = {}
    for number, (label, series) in enumerate(frame.items(), 1):
        if series.dtype == "float32":  # By way of text, so that 0.1 stays 0.1.
            series = series.astype(str).astype(float)
        values = series.astype(object).where(series.notna(), None).tolist()
        header = " ".join(map(str, label)) if isinstance(label, tuple) else str(label)
        columns[number] = [header, *(value if type(value) in _PLAIN else _plain(value) for value in values)]
    grid = Grid(name)
    grid.extend([(range(1, len(frame) + 2), columns)])
    return grid


def _plain(value: Any) -> Cell:
    for conversion in ("to_pydatetime", "to_pytimedelta"):
        if hasattr(value, conversion):
            return getattr(value, conversion)()
    if getattr(value, "ndim", None) == 0:
        return value.item()
    if isinstance(value, date):
        return value
    if isinstance(value, list | tuple | dict | set | bytes) or hasattr(value, "ndim"):
        return Broken(f"holds a value of type {type(value).__name__}, not a single number, date or text")
    return str(value)
