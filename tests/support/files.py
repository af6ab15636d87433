"""Files in each format, and reading them in this process."""

import csv
import io
import zipfile
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import xlsxwriter
import xlwt

from cefrflow.config.sources import Columns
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


def document(body, styles=""):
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
        archive.writestr("word/styles.xml", f"<w:styles {namespace}>{styles}</w:styles>")
        archive.writestr("word/document.xml", f"<w:document {namespace}><w:body>{body}</w:body></w:document>")
    return buffer.getvalue()


def parquet(**columns):
    pl.DataFrame(columns).write_parquet(buffer := io.BytesIO(), compression="uncompressed")
    return buffer.getvalue()


def outcomes(name, data, **columns):
    """Each row's text, or its problem after a "!"."""
    named = Columns(**columns)
    return [
        f"!{problem}" if problem else text
        for table in read_bytes(name, data, named)
        for text, problem in zip(role_cells(table, "text", named), table.problems, strict=True)
    ]


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def old_workbook(rows, merged=None):
    book = xlwt.Workbook()
    sheet = book.add_sheet("a", cell_overwrite_ok=True)
    if merged:
        sheet.merge(*merged)
    for number, row in enumerate(rows):
        for column, cell in enumerate(row):
            sheet.write(number, column, cell)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def open_document(kind, body, styles=""):
    prefixes = ("office", "text", "table", "style")
    spaces = " ".join(f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in prefixes)
    spaces += ' xmlns:calcext="urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"'
    content = (
        f"<office:document-content {spaces}><office:automatic-styles>{styles}</office:automatic-styles>"
        f"<office:body><office:{kind}>{body}</office:{kind}></office:body></office:document-content>"
    )
    mimetype = f"application/vnd.oasis.opendocument.{kind}"
    return zipped({"mimetype": mimetype, "META-INF/manifest.xml": "<manifest/>", "content.xml": content})


def open_sheet(rows, attributes=None):
    """`attributes` are those of some cells, by row and column."""

    def cell(place, value):
        lines = "".join(f"<text:p>{escape(line, quote=False)}</text:p>" for line in value.split("\n"))
        more = (attributes or {}).get(place, "")
        return f'<table:table-cell office:value-type="string" {more}>{lines}</table:table-cell>'

    cells = ("".join(cell((number, at), value) for at, value in enumerate(row)) for number, row in enumerate(rows))
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in cells)
    return open_document("spreadsheet", f'<table:table table:name="a">{body}</table:table>')


def pdf(*pages):
    """A page is its lines, or None for a picture."""
    import matplotlib
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"pdf.fonttype": 42}), PdfPages(buffer := io.BytesIO()) as file:
        for lines in pages:
            page = Figure((8, 11))
            if lines is None:
                page.add_axes((0, 0, 1, 1), xticks=[], yticks=[]).imshow([[0, 1], [1, 0]], aspect="auto")
            for number, line in enumerate(lines or ()):
                page.text(0.05, 0.95 - number / 50, line)
            file.savefig(page, dpi=10)
    return buffer.getvalue()
