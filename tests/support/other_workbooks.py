"""Makes the workbooks that openpyxl cannot write."""

import shutil
import struct
import subprocess
from zipfile import ZipFile

import pytest

_KINDS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"


def saved_as(source, suffix):
    """The workbook as LibreOffice saves it in another format."""
    office = shutil.which("soffice") or pytest.skip("LibreOffice is not installed")
    folder = source.parent
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    command = [office, profile, "--headless", "--convert-to", suffix, "--outdir", folder / "out", source]
    subprocess.run(command, check=True, capture_output=True)
    return folder / "out" / f"{source.stem}.{suffix}"


def record(kind, body=b""):
    """One of an .xlsb file, which LibreOffice cannot write either."""
    return _seven_bit(kind) + _seven_bit(len(body)) + body


def wide_text(value):
    return struct.pack("<I", len(value)) + value.encode("utf-16-le")


def write_xlsb(path, cells, *, columns=b"", codes=()):
    """Style 0 is the general one, and those from 1 on have the number formats in `codes`."""
    with ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", _links(("officeDocument", "xl/workbook.bin")))
        parts = [("worksheet", "worksheets/sheet1.bin")]
        if codes:
            parts.append(("styles", "styles.bin"))
            archive.writestr("xl/styles.bin", _styles(codes))
        archive.writestr("xl/_rels/workbook.bin.rels", _links(*parts))
        sheets = record(156, struct.pack("<II", 0, 1) + wide_text("r1") + wide_text("Facturas"))
        archive.writestr("xl/workbook.bin", record(131) + record(143) + sheets + record(144) + record(132))
        head = record(129) + record(148, struct.pack("<4I", 0, 3, 0, 2)) + columns
        archive.writestr("xl/worksheets/sheet1.bin", head + record(145) + cells + record(146) + record(130))
    return path


def _styles(codes):
    def listed(kind, records):
        return record(kind, struct.pack("<I", len(records))) + b"".join(records) + record(kind + 1)

    def style(parent, number):
        return record(47, struct.pack("<HH12x", parent, number))

    numbered = dict(enumerate(codes, 164))
    formats = [record(44, struct.pack("<H", number) + wide_text(code)) for number, code in numbered.items()]
    named, of_cells = [style(0xFFFF, 0)], [style(0, number) for number in (0, *numbered)]
    return record(278) + listed(615, formats) + listed(626, named) + listed(617, of_cells) + record(279)


def _links(*parts):
    link = '<Relationship Id="r{}" Type="{}" Target="{}"/>'
    links = "".join(link.format(n, _KINDS + kind, target) for n, (kind, target) in enumerate(parts, 1))
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{links}</Relationships>'


def _seven_bit(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _seven_bit(number >> 7)
