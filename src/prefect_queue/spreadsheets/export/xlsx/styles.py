"""How cells look, and a workbook's list of styles, to which ours are added."""

import re
from typing import NamedTuple

from prefect_queue.spreadsheets.export.xlsx.markup import (
    children,
    element,
    escaped,
    opening,
    prefixed,
    with_children,
)
from prefect_queue.spreadsheets.result_names import DIFFERS, NOT_QUEUED, UNCHECKED, UNCLEAR


class Look(NamedTuple):
    number_format: str | None = None
    fill: str | None = None
    colour: str | None = None
    bold: bool = False
    size: int | None = None
    alignment: str | None = None
    """The attributes of <alignment>."""
    quoted: bool = False
    """Excel keeps the cell as text even after someone edits it."""


PLAIN = Look()
HEADING = Look(fill="1F3864", colour="FFFFFF", bold=True, alignment='vertical="center"')
SECONDS = Look('#,##0.00" s"')
_STATUSES = {
    "successful": Look(fill="C6EFCE", colour="1E5B2A"),
    "failed": Look(fill="FFC7CE", colour="9C0006"),
    "abandoned": Look(fill="FCD9B6", colour="8A3B00"),
    "in_progress": Look(fill="FFF2CC", colour="6B5200"),
    "in_review": Look(fill="E4DFEC", colour="4B3A73"),
    "new": Look(fill="DDEBF7", colour="1F4E79"),
    "cancelled": Look(fill="E7E6E6", colour="595959"),
    UNCHECKED: Look(fill="E7E6E6", colour="595959"),
    DIFFERS: Look(fill="FFD966", colour="9C0006", bold=True),
    NOT_QUEUED: Look(colour="9C0006"),
    UNCLEAR: Look(colour="9C0006"),
}
_FIRST_OWN_FORMAT = 164


def status_look(status: str) -> Look:
    return _STATUSES.get(status.partition(" (")[0], PLAIN)


class Styles:
    """Only appends to the part's lists, since cells name their style by its position."""

    def __init__(self, xml: str) -> None:
        self.xml = xml
        self._numbers = {PLAIN: 0}
        self.is_usable = all(map(self._entries, ("fonts", "fills", "cellXfs")))
        """False for a workbook with no list of styles, in which every cell must stay plain."""

    def number(self, look: Look) -> int:
        if look not in self._numbers:
            self._numbers[look] = self._add(look) if self.is_usable else 0
        return self._numbers[look]

    def _add(self, look: Look) -> int:
        number_format = self._number_format(look.number_format) if look.number_format else 0
        font = self._font(look) if look.colour or look.bold or look.size else 0
        pattern = f'<patternFill patternType="solid"><fgColor rgb="FF{look.fill}"/></patternFill>'
        fill = self._include("fills", f"<fill>{pattern}</fill>") if look.fill else 0
        return self._include(
            "cellXfs",
            f'<xf numFmtId="{number_format}" fontId="{font}" fillId="{fill}" borderId="0" xfId="0" '
            f'quotePrefix="{look.quoted:d}" applyNumberFormat="1" applyFont="1" applyFill="1" applyAlignment="1">'
            f"<alignment {look.alignment or ''}/></xf>",
        )

    def _font(self, look: Look) -> int:
        """In the workbook's own typeface."""
        usual = dict(re.findall(r'\b(sz|name) val="([^"]*)"', self._entries("fonts")[0]))
        return self._include(
            "fonts",
            f'<font>{"<b/>" * look.bold}<sz val="{look.size or usual.get("sz", 11)}"/>'
            f'<color rgb="FF{look.colour or "000000"}"/><name val="{usual.get("name", "Calibri")}"/></font>',
        )

    def _number_format(self, code: str) -> int:
        ending = f'formatCode="{escaped(code)}"/>'
        formats = "".join(self._entries("numFmts"))
        if known := re.search(rf'numFmtId="(\d+)" {re.escape(ending)}', formats):
            return int(known[1])
        if not opening("numFmts").search(self.xml):
            self.xml = opening("fonts").sub(r"<\g<prefix>numFmts/>\g<0>", self.xml, 1)
        taken = map(int, re.findall(r"""numFmtId\s*=\s*["'](\d+)""", self.xml))
        number = max([_FIRST_OWN_FORMAT - 1, *taken]) + 1
        self._include("numFmts", f'<numFmt numFmtId="{number}" {ending}')
        return number

    def _entries(self, name: str) -> list[str]:
        found = element(name).search(self.xml)
        return list(children(found["inside"] or "")) if found else []

    def _include(self, name: str, entry: str) -> int:
        """The entry's position in that list. An earlier write-back may have added it already."""
        parent, entries = next(element(name).finditer(self.xml)), self._entries(name)
        entry = prefixed(entry, parent["prefix"])
        if entry in entries:
            return entries.index(entry)
        self.xml = with_children(parent, (parent["inside"] or "") + entry, count=len(entries) + 1)
        return len(entries)
