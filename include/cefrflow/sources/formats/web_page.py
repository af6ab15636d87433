"""HTML: an essay, or a table of answers."""

from collections.abc import Iterator

from cefrflow.sources.decoding import Opener
from cefrflow.sources.grid import tables_in
from cefrflow.sources.headers import MOST_TITLE_ROWS, header_row
from cefrflow.sources.markup import parsed, shown_text
from cefrflow.sources.tables import Job, Table


def read_web_page(opener: Opener, job: Job) -> Iterator[Table]:
    with opener() as file:
        body = parsed(file.read())
    rows = [[shown_text(cell) for cell in row.iter() if cell.tag in ("td", "th")] for row in body.css("tr:not(tr tr)")]
    header, text = header_row(rows[: MOST_TITLE_ROWS + 1], job.text_names), shown_text(body)
    # An essay may have a table in it, but not one with column headings that holds nearly all its words.
    is_table = body.css_first("th") and sum(len(cell) + 1 for row in rows for cell in row) > 0.9 * len(text)
    if not (is_table or (header and not header.is_alone)):
        yield Table.essay(text)
        return
    spanned = "the row has a merged cell; save the table as a spreadsheet"
    width = max(map(len, rows))
    numbered = ((number, row, spanned if 0 < len(row) < width else None) for number, row in enumerate(rows, 1))
    yield from tables_in(numbered, job)
