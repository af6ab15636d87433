"""Files in each format, and reading them in this process."""

import csv
import io
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import xlsxwriter

from cefrflow.config.settings import Columns
from cefrflow.sources.columns import role_cells
from cefrflow.sources.reading import read_file


def read_bytes(name, data, columns=None, encoding=None):
    with TemporaryDirectory() as scratch:
        (path := Path(scratch, "copy")).write_bytes(data.encode() if isinstance(data, str) else data)
        return list(read_file(name, path, columns or Columns(), encoding, Path(scratch)))


def read(name, data, role="text", **columns):
    named = Columns(**columns)
    found = read_bytes(name, data, named)
    return [cell for table in found for cell in role_cells(table, role, named)]


def delimited(rows, delimiter=","):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows(rows)
    return buffer.getvalue()


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(number, 0, row)
            if name == "hidden":
                sheet.hide()
    return buffer.getvalue()


def document(body):
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def relation(name, target):
        return (
            '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
            f'<Relationship Id="r1" Type="{kind}/{name}" Target="{target}"/></Relationships>'
        )

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("_rels/.rels", relation("officeDocument", "word/document.xml"))
        archive.writestr("word/_rels/document.xml.rels", relation("header", "header1.xml"))
        archive.writestr("word/header1.xml", f"<w:hdr {namespace}><w:p><w:r><w:t>Sara Berg</w:t></w:r></w:p></w:hdr>")
        archive.writestr("word/document.xml", f"<w:document {namespace}><w:body>{body}</w:body></w:document>")
    return buffer.getvalue()


def parquet(**columns):
    pl.DataFrame(columns).write_parquet(buffer := io.BytesIO(), compression="uncompressed")
    return buffer.getvalue()
