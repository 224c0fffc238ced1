"""Finds what calamine does not report of an OpenDocument sheet: merges, errors, hidden rows, sums, links and
number formats.
"""

import re
from zipfile import ZipFile

from prefect_queue.spreadsheets.formats.layout import Layout, walk_xml
from prefect_queue.spreadsheets.formats.ods_numbers import OdsNumbers
from prefect_queue.spreadsheets.formats.ods_styles import ods_formats
from prefect_queue.spreadsheets.grid import Broken
from prefect_queue.spreadsheets.names import Area

_ERROR = Broken("is an error cell")
_SUM_OR_LINK = re.compile(r"\+|SUM|SUBTOTAL|AGGREGATE|HYPERLINK")
_NOTATION = re.compile(r'("[^"]*")|\[\.([$\w]+)(?:(:)\.([$\w]+))?\]|(;)')


def scan_ods(archive: ZipFile, name: str) -> Layout:
    layout = Layout()
    numbers = OdsNumbers(ods_formats(archive), layout, name)
    inside = hidden = False
    rows = range(1, 1)
    columns = range(1, 1)
    column = 1

    def visit(tag: str, attributes: dict[str, str]) -> None:
        nonlocal inside, hidden, rows, columns, column
        if tag == "table":
            inside = attributes.get("name") == name
        elif inside and tag == "table-row":
            rows = range(rows.stop, rows.stop + int(attributes.get("number-rows-repeated", 1)))
            hidden = attributes.get("visibility", "visible") != "visible"
            column = 1
        elif inside and tag in ("table-cell", "covered-table-cell", "table-column"):
            columns = range(column, column + int(attributes.get("number-columns-repeated", 1)))
            column = columns.stop
            if attributes.get("visibility", "visible") != "visible":
                layout.hidden_columns.append(columns)
            if "value-type" in attributes or "formula" in attributes:
                _note_cell(layout, attributes, rows, columns, name)
                if hidden:
                    layout.hidden_rows.update(rows)
        elif inside and tag == "a" and not (address := attributes.get("href", "#")).startswith("#"):
            # A relative address starts from inside the file, as though that were a folder.
            area = Area(rows.start, columns.start, rows.stop - 1, columns.stop - 1)
            layout.linked_areas.append((area, address.removeprefix("../")))

    def visit_with_formats(tag: str, attributes: dict[str, str]) -> None:
        visit(tag, attributes)
        if inside:
            numbers.start(tag, attributes, rows, columns)

    with archive.open("content.xml") as file:
        if numbers.needs_text:
            walk_xml(file, visit_with_formats, numbers.text, numbers.end)
        else:
            walk_xml(file, visit_with_formats if numbers.is_needed else visit)
    return layout


def _note_cell(layout: Layout, attributes: dict[str, str], rows: range, columns: range, name: str) -> None:
    layout.cells += len(rows) * len(columns)
    failed = attributes.get("value-type") == "error"
    layout.check(name, pending=len(rows) * (len(columns) if failed else 1))
    if failed:
        layout.broken.update({(row, column): _ERROR for row in rows for column in columns})
    if _SUM_OR_LINK.search(attributes.get("formula", "")):
        layout.note_formula(_as_excel(attributes["formula"]), rows.start, columns.start)
    height, width = (int(attributes.get(f"number-{axis}-spanned", 1)) for axis in ("rows", "columns"))
    if height > 1 or width > 1:
        top, left = rows.start, columns.start
        layout.merged.append(Area(top, left, top + height - 1, left + width - 1))


def _as_excel(formula: str) -> str:
    """`of:=SUM([.C2:.C5];[.C7])` as `SUM(C2:C5,C7)`."""
    return _NOTATION.sub(lambda m: "," if m[5] else "".join(m.groups("")), formula.partition("=")[2])
