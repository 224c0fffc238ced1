"""What a scan learns of a sheet besides its values."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO
from xml.parsers import expat

from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.grid import Broken, Grid, Padded, check_size
from prefect_queue.spreadsheets.names import Area

MAX_MARKS = 3_000_000


@dataclass
class Layout:
    cells: int = 0
    is_sparse: bool = False
    """Its cells lie so far apart that the rectangle around them must not be built."""
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: list[range] = field(default_factory=list)
    merged: list[Area] = field(default_factory=list)
    broken: dict[tuple[int, int], Broken] = field(default_factory=dict)
    padded: dict[tuple[int, tuple[str, ...]], "array[int]"] = field(default_factory=dict)
    """The rows that have a zero-padding format, under their column and the text around its digits."""

    def check(self, name: str, *, pending: int = 0) -> None:
        """Refuses a sheet as soon as its scan passes a limit. `pending` more cells may turn out broken."""
        check_size(name, self.cells)
        if len(self.broken) + pending + len(self.merged) + len(self.hidden_rows) > MAX_MARKS:
            raise SpreadsheetError(
                f"{name} is past the limit of {MAX_MARKS:,} merged areas, hidden rows and cells without a result."
            )

    def apply(self, grid: Grid) -> None:
        for (column, literals), rows in self.padded.items():
            cells = grid.columns.get(column)
            for row in rows if cells else ():
                index = grid.position(row)
                if cells and index is not None and type(cells[index]) is int and cells[index] >= 0:
                    cells[index] = _pad(cells[index], literals)
        grid.mark(self.broken)
        grid.fill_merged(self.merged)
        grid.hidden_rows, grid.hidden_columns = self.hidden_rows, self.hidden_columns


def _pad(number: int, literals: tuple[str, ...]) -> Padded:
    places = len(literals) - 1
    digits = str(number).zfill(places)
    spare = len(digits) - places
    shown = [digits[: spare + 1], *digits[spare + 1 :], ""]
    padded = Padded("".join(literal + digit for literal, digit in zip(literals, shown, strict=True)).strip())
    padded.number = number
    return padded


def walk_xml(file: IO[bytes], visit: Callable[[str, dict[str, str]], None]) -> None:
    """Calls `visit` with each element's name and attributes, without their prefixes. Builds no tree."""
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda tag, attributes: visit(
        tag.rpartition(":")[2], {name.rpartition(":")[2]: value for name, value in attributes.items()}
    )
    while chunk := file.read(1 << 22):
        parser.Parse(chunk)
    parser.Parse(b"", True)
