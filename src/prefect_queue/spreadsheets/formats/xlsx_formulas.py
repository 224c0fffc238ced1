"""Finds the sums and the links among the formulas of an .xlsx sheet."""

import re
from html import unescape

from prefect_queue.spreadsheets.formats.formulas import Place, moved
from prefect_queue.spreadsheets.formats.layout import Layout
from prefect_queue.spreadsheets.names import column_number

_CELL = rb'<c r="([A-Z]{1,3})(\d{1,9})"[^>]*+>\s*+<f'
_OWN_COLUMN = rb"[^<]*?(?<![A-Z])\1\$?\d"
_OWN_ROW = rb"[^<]*?[A-Z$]\2\b"
_MAY_SUM = rb"(?![^<]*?[*/])(?!%b)(?=%b|[^<\[]*+\[[^#@\[])" % (_OWN_ROW, _OWN_COLUMN)
# A quick look that rules out most sheets: products, running balances and sums across a row do not match.
_PROMISING = re.compile(
    rb"<f[^<>]*+>[-+( ]*+(?i:(?:ROUND\( *)?(?:HYPERLINK|SUBTOTAL|AGGREGATE|_xlfn\.AGG"
    rb"|SUM\((?![$A-Z]+(\d+):[$A-Z]+\1\))|\$?([A-Z]+)\$?\d+ *\+ *\$?(?:\2\$?\d|SU|AGG|_)))"
)
# Python is called only for these, so that a formula on each of a million rows costs little.
_OF_INTEREST = re.compile(_CELL + rb"(\s[^<>]*+|)>(?:%b|(?=[+ ]*(?i:HYPERLINK)))([^<]++)</f>" % _MAY_SUM)
_COPY = re.compile(_CELL + rb"""\s[^<>]*?\bsi=["'](\d+)["'][^<>]*?(?:/>|></f>)""")
_SHARED_AS = re.compile(rb"""\bsi=["'](\d+)""")
_TABLE_COLUMN = re.compile(r"[\w.]{1,255}\[[^\[\]]*\]")


class FormulaScan:
    def __init__(self, layout: Layout, table_columns: dict[str, str]) -> None:
        """`table_columns` gives the range of each name such as `table1[amount]`."""
        self._layout = layout
        self._table_columns = table_columns
        self._shared: dict[bytes, tuple[str, Place]] = {}

    def feed(self, chunk: bytes) -> None:
        ranges = self._table_columns
        found = _OF_INTEREST.findall(chunk) if _PROMISING.search(chunk) else ()
        for letters, number, attributes, text in found:
            place = int(number), column_number(letters.decode())
            formula = unescape(text.decode(errors="replace"))
            if ranges:
                formula = _TABLE_COLUMN.sub(lambda name: ranges.get(name[0].lower(), "?"), formula)
            if self._layout.note_formula(formula, *place) and (shared := _SHARED_AS.search(attributes)):
                self._shared[shared[1]] = formula, place
        if not self._shared:
            return
        for letters, number, index in _COPY.findall(chunk):
            if index in self._shared:
                formula, (top, left) = self._shared[index]
                row, column = int(number), column_number(letters.decode())
                self._layout.note_formula(moved(formula, row - top, column - left), row, column)
