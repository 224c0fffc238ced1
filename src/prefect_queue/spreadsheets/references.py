"""Each row's reference: from its columns, or failing that from its content."""

import hashlib
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping

from prefect_queue.core.content import encode, normalize_reference
from prefect_queue.core.errors import InvalidInput
from prefect_queue.core.loose_values import ROW_PREFIX
from prefect_queue.spreadsheets.grid import Broken, Cell
from prefect_queue.spreadsheets.names import fold
from prefect_queue.spreadsheets.options import PLACEHOLDER
from prefect_queue.spreadsheets.table import Table
from prefect_queue.spreadsheets.values.usual_type import names_amounts, names_codes

_FROM_CONTENT = re.compile(rf"{ROW_PREFIX}[0-9a-f]{{20}}-\d+")
_RUN = re.compile(rf"({_FROM_CONTENT.pattern})-[0-9a-f]{{8}}")
_EMPTY = Broken("is empty, and the reference needs it")


def required(part: list[Cell]) -> list[Cell]:
    return [_EMPTY if cell is None else cell for cell in part]


def from_columns(template: str, parts: list[list[Cell]]) -> list[str | Broken | None]:
    """None where a part is broken."""
    literals = PLACEHOLDER.split(template)[::2] if PLACEHOLDER.search(template) else ["", ""]
    pattern = "%s".join(literal.replace("%", "%%") for literal in literals)
    rows = zip(*parts, strict=True)
    if all(Broken not in set(map(type, part)) for part in parts):
        return list(map(_normalized, map(pattern.__mod__, rows)))
    return [None if Broken in map(type, cells) else _normalized(pattern % cells) for cells in rows]


def _normalized(text: str) -> str | Broken:
    try:
        return normalize_reference(text)
    except InvalidInput:
        return Broken("is too long for a reference, or holds a character that cannot be stored", text)


def from_content(columns: Mapping[str, Iterable[Cell]], *, again: bool) -> Iterator[str]:
    """A digest of the row, and its place among identical rows.

    The digest ignores what changes when a file is saved again: the order of the columns, the case of
    their names, and blank cells. Changing it would queue every such row a second time.
    """
    names = sorted(columns, key=lambda name: (fold(name), name))
    folded = [fold(name) for name in names]
    run = f"-{secrets.token_hex(4)}" if again else ""
    seen: dict[str, int] = {}
    for cells in zip(*(columns[name] for name in names), strict=True):
        pairs = list(zip(folded, cells, strict=True))
        filled = [pair for pair in pairs if pair[1] is not None] if None in cells else pairs
        digest = hashlib.sha256(encode(filled)).hexdigest()[:20]
        seen[digest] = count = seen.get(digest, 0) + 1
        yield f"{ROW_PREFIX}{digest}-{count}{run}"


def candidates(table: Table, indexes: list[int], types: dict[str, str]) -> list[str]:
    """The columns that tell these rows apart, the likeliest first. An amount or a date does so only by chance."""
    if not indexes:
        return []
    found = []
    for column in table.columns:
        kind = types.get(column.name)
        if kind in ("date", "datetime", "moment", "boolean") or names_amounts(column.name):
            continue
        cells = (
            column.cells if len(indexes) == len(column.cells) else [column.cells[index] for index in indexes]
        )
        if len(set(cells[:100])) < len(cells[:100]) or len(set(cells)) < len(cells):
            continue
        is_amount = kind in ("number", "decimal") and not all(str(cell).isdigit() for cell in cells)
        if not is_amount and {type(None), Broken}.isdisjoint(map(type, cells)):
            found.append(column.name)
    return sorted(found, key=lambda name: not names_codes(name))


def is_from_content(reference: str) -> bool:
    return bool(_FROM_CONTENT.fullmatch(without_run(reference)))


def digest_of(reference: str) -> str:
    """What the references of identical rows share."""
    return without_run(reference).rpartition("-")[0]


def without_run(reference: str) -> str:
    """The reference that the same row has when it is read without `again`."""
    match = _RUN.fullmatch(reference)
    return match[1] if match else reference
