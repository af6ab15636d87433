"""HTML: an essay, or a table of answers."""

from collections.abc import Iterator
from itertools import islice

from cefrflow.sources.decoding import Opener
from cefrflow.sources.grid import tables_in
from cefrflow.sources.headers import MOST_TITLE_ROWS, header_row
from cefrflow.sources.markup import parsed, shown_text
from cefrflow.sources.tables import Job, Table


def read_web_page(opener: Opener, job: Job) -> Iterator[Table]:
    with opener() as file:
        body = parsed(file.read())
    rows = [[cell for cell in row.iter() if cell.tag in ("td", "th")] for row in body.css("tr:not(tr tr)")]
    header = header_row(([*map(shown_text, row)] for row in islice(rows, MOST_TITLE_ROWS + 1)), job.text_names)
    words = len(body.text(strip=True))
    # An essay may have a table in it, but not one with column headings that holds nearly all its words.
    is_table = body.css_first("th") and 10 * sum(len(cell.text(strip=True)) for row in rows for cell in row) > 9 * words
    if not (is_table or (header and not header.is_alone)):
        yield Table.essay(shown_text(body))
        return
    spanned = "the row has a merged cell; save the table as a spreadsheet"
    width = max(map(len, rows))
    numbered = (
        (number, [*map(shown_text, row)], spanned if 1 < len(row) < width else None)
        for number, row in enumerate(rows, 1)
    )
    yield from tables_in(numbered, job)
