"""The number formats of an OpenDocument workbook's cell styles, written as Excel's codes.

OpenDocument spells a format out in elements. Turning those back into a code lets one set of rules judge
every kind of workbook.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from zipfile import ZipFile

from prefect_queue.spreadsheets.formats.layout import walk_xml
from prefect_queue.spreadsheets.formats.package import member_name, small_part

_LONGEST_CODE = 255
_MOST_STYLES = 500_000
_MOST_PARENTS = 20  # A damaged style may be its own parent.
_FORMATS = ("number-style", "currency-style", "percentage-style", "text-style")
_SYMBOLS = {
    "fill-character": "* ",
    "fraction": "?/?",
    "scientific-number": "0E+0",
    "text-content": "@",
}
# The conditions that Excel's sections have unless they name another. The last stands for any number.
_USUAL_CONDITION = re.compile(r"value\(\)(?:(?:>=?|<|=)0|<=1\.79\d*E\+308)")


@dataclass
class _Part:
    """An element within a format."""

    tag: str
    attributes: dict[str, str]
    text: str = ""


@dataclass
class OdsFormats:
    codes: dict[str, str] = field(default_factory=dict)
    """Under the name of each cell style."""
    lossy: set[str] = field(default_factory=set)
    """The styles whose code may lack a leading zero: LibreOffice saves 0# ## ## as ## ## #0."""


class _EndOfStyles(Exception):
    pass


class _StyleReader:
    def __init__(self) -> None:
        self.formats: dict[str, list[_Part]] = {}
        self.styles: dict[str, dict[str, str]] = {}
        self._parts: list[_Part] | None = None
        self._open: _Part | None = None
        self._kept = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in ("body", "table") or self._kept > _MOST_STYLES:
            raise _EndOfStyles
        if tag in _FORMATS:
            self._parts = [_Part(tag, attributes)]
            self.formats[attributes.get("name", "")] = self._parts
        elif self._parts is not None:
            self._open = _Part(tag, attributes)
            self._parts.append(self._open)
        elif tag == "style" and attributes.get("family") == "table-cell":
            self.styles[attributes.get("name", "")] = attributes
        else:
            return
        self._kept += 1

    def text(self, text: str) -> None:
        if self._open:
            self._open.text = (self._open.text + text)[:_LONGEST_CODE]

    def end(self, tag: str) -> None:
        self._open = None
        if tag in _FORMATS:
            self._parts = None

    def format_of(self, style: str) -> str | None:
        """The name of a cell style's number format, which it may inherit."""
        for _ in range(_MOST_PARENTS):
            attributes = self.styles.get(style, {})
            if "data-style-name" in attributes or "parent-style-name" not in attributes:
                return attributes.get("data-style-name")
            style = attributes["parent-style-name"]
        return None


def ods_formats(archive: ZipFile) -> OdsFormats:
    reader = _StyleReader()
    if member_name(archive, "styles.xml"):
        with small_part(archive, "styles.xml") as file, suppress(_EndOfStyles):
            walk_xml(file, reader.start, reader.text, reader.end)
    with archive.open("content.xml") as file, suppress(_EndOfStyles):
        walk_xml(file, reader.start, reader.text, reader.end)
    sections = {name: _section(parts) for name, parts in reader.formats.items()}
    codes = {name: _code(name, parts, sections) for name, parts in reader.formats.items()}
    lossy = {name for name, parts in reader.formats.items() if _may_have_lost_a_zero(parts)}
    found = OdsFormats()
    for style in reader.styles:
        if (name := reader.format_of(style)) and name in codes:
            found.codes[style] = codes[name]
            if name in lossy:
                found.lossy.add(style)
    return found


def _code(name: str, parts: list[_Part], sections: dict[str, str]) -> str:
    """A format is itself the last section of its code, and maps conditions to those before."""
    earlier = []
    for mapping in (part.attributes for part in parts if part.tag == "map"):
        is_usual = _USUAL_CONDITION.fullmatch(mapping.get("condition", "").replace(" ", ""))
        earlier.append(("" if is_usual else "[=0]") + sections.get(mapping.get("apply-style-name", ""), ""))
    return ";".join([*earlier, sections[name]])[:_LONGEST_CODE]


def _section(parts: list[_Part]) -> str:
    """Only that a code has a colour or a condition matters to the rules, and not which."""
    code = ""
    for part in parts[:_LONGEST_CODE]:
        if part.tag == "number":
            code += _digits(part.attributes, _embedded(parts))
        elif part.tag == "text":
            code += _literal(part.text)
        elif part.tag == "currency-symbol":
            code += f"[${part.text or '$'}]"
        elif part.tag == "text-properties" and "color" in part.attributes:
            code += "[Red]"
        else:
            code += _SYMBOLS.get(part.tag, "")
        if len(code) > _LONGEST_CODE:
            break
    return code + "%" if parts[0].tag == "percentage-style" else code


def _digits(number: dict[str, str], embedded: dict[int, str]) -> str:
    zeros, decimals = _count(number, "min-integer-digits"), _count(number, "decimal-places")
    if zeros <= 1 and not embedded and number.keys() <= {"min-integer-digits"}:
        return "General"
    # A text's position is the count of whole digits to its right. Those among the decimals are negative.
    places = range(max([zeros, *(position + 1 for position in embedded)]) - 1, -1, -1)
    code = "".join(("0" if place < zeros else "#") + embedded.get(place, "") for place in places)
    if decimals:
        code += "." + "".join(embedded.get(-place, "") + "0" for place in range(1, decimals + 1))
    if number.get("grouping") == "true":
        code = "#," + code
    return code + "," if number.get("display-factor", "1") != "1" else code


def _embedded(parts: list[_Part]) -> dict[int, str]:
    texts = (part for part in parts[:_LONGEST_CODE] if part.tag == "embedded-text")
    return {_count(part.attributes, "position"): _literal(part.text) for part in texts}


def _may_have_lost_a_zero(parts: list[_Part]) -> bool:
    zeros = [_count(part.attributes, "min-integer-digits") for part in parts if part.tag == "number"]
    return zeros == [1] and any(position > 0 for position in _embedded(parts))


def _count(attributes: dict[str, str], name: str) -> int:
    return min(int(attributes.get(name, 0)), _LONGEST_CODE)


def _literal(text: str) -> str:
    return "".join(f"\\{character}" for character in text)
