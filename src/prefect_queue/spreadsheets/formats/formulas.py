"""The two things that a formula's text tells: that it sums other rows, and where it links to.

Formulas are in Excel's A1 notation, without the equals sign.
"""

import re

from prefect_queue.spreadsheets.names import column_letters, column_number

Place = tuple[int, int]
"""A cell's row and column."""

LinkParts = tuple[str | Place, ...]
"""Texts and cells that give an address when joined."""

_LONGEST = 8192  # Excel's own limit.
_CELL = r"\$?[A-Z]{1,3}\$?\d{1,7}"
_RANGE = rf"{_CELL}(?::{_CELL})?"
# Function 9 is the sum. Others, such as the count, are used to number rows of data.
_SUM = rf"(?:SUM\(|SUBTOTAL\((?:10)?9,|(?:_XLFN\.)?AGGREGATE\(9,\d?,){_RANGE}(?:[,+]{_RANGE})*\)"
_ADDITION = rf"(?:{_SUM}|{_CELL}(?=\+))(?:\+(?:{_SUM}|{_CELL}))*"
_TOTAL = re.compile(rf"[-+]?(?:{_ADDITION}|\({_ADDITION}\)|ROUND\({_ADDITION},\d+\))")
_CORNERS = re.compile(r"([A-Z]+)(\d+)(?::([A-Z]+)(\d+))?")

_TEXT = r'"(?:[^"]|"")*+"'
_PART = rf"\s*(?:{_TEXT}|{_CELL})\s*"
_LINK = re.compile(
    rf"\bHYPERLINK\((?:({_PART}(?:&{_PART})*)|(?:_xlfn\.)?CONCAT(?:ENATE)?\(({_PART}(?:[&,]{_PART})*)\))[,)]",
    re.IGNORECASE,
)
_TEXT_OR_CELL = re.compile(rf"({_TEXT})|(?<![\w.])(\$?)([A-Z]{{1,3}})(\$?)(\d{{1,7}})(?![\w(])")


def last_row_summed(formula: str, row: int, column: int) -> int | None:
    """None unless it adds up cells of other rows in its own column, and nothing else."""
    formula = formula.upper().replace(" ", "").replace("$", "")
    if len(formula) > _LONGEST or not _TOTAL.fullmatch(formula):
        return None
    last = 0
    for left, top, right, bottom in _CORNERS.findall(formula):
        start, end = sorted((int(top), int(bottom or top)))
        if start <= row <= end or not column_number(left) <= column <= column_number(right or left):
            return None
        last = max(last, end)
    return last


def link_parts(formula: str) -> LinkParts:
    """Empty unless the formula is a HYPERLINK whose address is texts and cells joined together."""
    link = _LINK.match(formula[:_LONGEST].lstrip("+ "))
    if not link:
        return ()
    return tuple(
        text[1:-1].replace('""', '"') if text else (int(row), column_number(letters))
        for text, _, letters, _, row in _TEXT_OR_CELL.findall(link[1] or link[2])
    )


def moved(formula: str, down: int, right: int) -> str:
    """The formula as it reads when copied that far."""

    def move(match: re.Match[str]) -> str:
        text, fixed_column, letters, fixed_row, row = match.groups()
        if text:
            return text
        column = column_number(letters) + (0 if fixed_column else right)
        return f"{column_letters(max(column, 0))}{int(row) + (0 if fixed_row else down)}"

    return _TEXT_OR_CELL.sub(move, formula[:_LONGEST])
