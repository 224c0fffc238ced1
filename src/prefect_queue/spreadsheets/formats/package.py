"""The zip archive of a workbook: its limits, its parts, and a copy that strict readers accept."""

import codecs
import io
import posixpath
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from prefect_queue.core.limits import MIB
from prefect_queue.spreadsheets.faults import SpreadsheetError
from prefect_queue.spreadsheets.formats.layout import walk_xml

MAX_UNPACKED_BYTES = 2048 * MIB
_MAX_PACKING = 200  # Sheets pack 5 to 50 times; only filler packs better.
_LARGEST_INDEX = 64 * MIB
_LOCAL_HEADER = struct.Struct("<6x4H3I")
_SIZES_FOLLOW = 8
_UTF16_STARTS = {
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
}
_DECLARATION = re.compile(r"\A<\?xml[^>]*>")
STRICT = "http://purl.oclc.org/ooxml/"
_USUAL_NAMESPACES = {
    f"{STRICT}{kind}/{name}".encode(): f"http://schemas.openxmlformats.org/{kind}/2006/{name}".encode()
    for kind, name in [("spreadsheetml", "main"), ("officeDocument", "relationships")]
}


def check_unpacked_size(archive: ZipFile, path: Path) -> None:
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > min(MAX_UNPACKED_BYTES, 100 * MIB + _MAX_PACKING * path.stat().st_size):
        raise SpreadsheetError(
            f"{path.name} unpacks to {unpacked // MIB:,} MiB, past the limit of 2 GiB or "
            f"{_MAX_PACKING} times its own size."
        )


def member_name(archive: ZipFile, part: str) -> str:
    """Part names ignore case, and some writers use backslashes. Empty if there is no such part."""
    wanted = part.lstrip("/").lower()
    return next((name for name in archive.namelist() if name.replace("\\", "/").lower() == wanted), "")


def small_part(archive: ZipFile, part: str) -> IO[bytes]:
    member = archive.getinfo(member_name(archive, part))
    if member.file_size > _LARGEST_INDEX:
        raise SpreadsheetError(f"The workbook's {part} is past the limit of {_LARGEST_INDEX // MIB} MiB.")
    return archive.open(member)


def elements(archive: ZipFile, part: str, *tags: str) -> list[tuple[str, dict[str, str]]]:
    found: list[tuple[str, dict[str, str]]] = []

    def visit(tag: str, attributes: dict[str, str]) -> None:
        if tag in tags and len(found) < 500_000:  # Excel allows 64,000 styles, and as many links.
            found.append((tag, attributes))

    with small_part(archive, part) as file:
        walk_xml(file, visit)
    return found


def relationships(archive: ZipFile, part: str) -> dict[str, tuple[str, str]]:
    """Under its id, the kind of each relationship that a part has, and the part or address that it points to."""
    folder, name = posixpath.split(part)
    index = posixpath.join(folder, "_rels", f"{name}.rels")
    if not member_name(archive, index):
        return {}
    found = {}
    for _, link in elements(archive, index, "Relationship"):
        kind, target = link.get("Type", "").rpartition("/")[2], link.get("Target", "")
        if kind != "hyperlink":
            target = posixpath.normpath(posixpath.join(folder, target))
        found[link.get("Id", "")] = kind, target
    return found


def needs_repack(archive: ZipFile, path: Path) -> bool:
    """Whether it has what Excel accepts and calamine does not: headers that disagree, or XML in UTF-16."""
    with path.open("rb") as file:
        return any(_is_uneven(m, file) or utf16_encoding(archive, m) for m in archive.infolist())


def repack(archive: ZipFile, target: Path) -> Path:
    """Writes a copy with fresh headers, XML in UTF-8, and the usual namespaces for those of Strict OOXML."""
    with ZipFile(target, "w", ZIP_DEFLATED, compresslevel=1) as copy:
        for name in dict.fromkeys(archive.namelist()):
            with copy.open(name, "w", force_zip64=archive.getinfo(name).file_size > 1024 * MIB) as part:
                for number, piece in enumerate(_pieces(archive, archive.getinfo(name))):
                    if number == 0 and _is_xml(name):
                        for strict, usual in _USUAL_NAMESPACES.items():
                            piece = piece.replace(strict, usual)
                    part.write(piece)
    return target


def _pieces(archive: ZipFile, member: ZipInfo) -> Iterator[bytes]:
    encoding = utf16_encoding(archive, member)
    with archive.open(member) as file:
        if encoding:
            text = io.TextIOWrapper(file, encoding, newline="")
            yield _DECLARATION.sub("", text.read(MIB)).encode()
            yield from map(str.encode, iter(lambda: text.read(MIB), ""))
        else:
            yield from iter(lambda: file.read(MIB), b"")


def _is_xml(name: str) -> bool:
    return name.lower().endswith((".xml", ".rels"))


def utf16_encoding(archive: ZipFile, member: ZipInfo) -> str | None:
    # Power Query keeps its settings there in UTF-16, and they are never read.
    if not _is_xml(member.filename) or member.filename.startswith("customXml"):
        return None
    # A damaged part matters only if it is needed, and is reported then.
    with suppress(BadZipFile, zlib.error, NotImplementedError), archive.open(member) as file:
        return _UTF16_STARTS.get(file.read(2))
    return None


def _is_uneven(member: ZipInfo, file: IO[bytes]) -> bool:
    """A zip describes each member twice, and some writers do not say the same both times."""
    file.seek(member.header_offset)
    flags, method, time, date, *contents = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    moment = ((date >> 9) + 1980, date >> 5 & 15, date & 31, time >> 11, time >> 5 & 63, (time & 31) * 2)
    if (flags, method, moment) != (member.flag_bits, member.compress_type, member.date_time):
        return True
    listed = [member.CRC, member.compress_size, member.file_size]
    return not flags & _SIZES_FOLLOW and 0xFFFFFFFF not in contents and contents != listed
