"""TXT: an essay, or a table that a spreadsheet saved as text."""

from collections.abc import Iterator
from dataclasses import replace

from cefrflow.errors import InputError
from cefrflow.grading.flags import MOST_CHARACTERS
from cefrflow.models.roles import plain_name
from cefrflow.sources.decoding import Opener
from cefrflow.sources.formats.delimited import first_rows, layout_of, read_delimited
from cefrflow.sources.headers import filled, looks_like_data
from cefrflow.sources.limits import MOST_ROW_BYTES
from cefrflow.sources.markup import without_markup
from cefrflow.sources.tables import Job, Table


def read_plain(opener: Opener, job: Job) -> Iterator[Table]:
    with opener() as file:
        text = file.read(MOST_ROW_BYTES + 1)  # past that it is refused, whatever follows
    if not _is_table(opener, job):
        essay = Table.essay(text)
        yield essay.with_cells(without_markup(essay.cells["text"]).to_frame())
        return
    whole = Table.essay(text, None) if len(text) <= MOST_CHARACTERS else None
    del text
    for table in read_delimited(opener, job):
        yield replace(table, literal=whole)


def _is_table(opener: Opener, job: Job) -> bool:
    heads = first_rows(opener)
    if any(_has_columns([cells for _, cells in rows], delimiter) for delimiter, rows in heads.items()):
        return True
    if not (layout := layout_of(heads, job)):
        return False
    header, *below = (cells for above, cells in heads[layout.delimiter] if above >= layout.rows_above)
    if len(header) > 1:
        return 2 * sum(len(cells) == len(header) for cells in below) >= len(below)
    title = header[0].strip()
    if layout.rows_above or not below or (plain_name(title) == "essay" and not title.islower()):
        return False
    if title.islower() or job.columns.text:
        return True
    raise InputError("The first line could be an essay's title or a column's name. Delete it, or rename the file .csv.")


def _has_columns(rows: list[list[str]], delimiter: str) -> bool:
    """A row of names over rows as wide, whatever the names are. Prose has commas, so it takes more rows of those."""
    if len(rows) < (4 if delimiter == "," else 2) or len(names := filled(rows[0])) < 2:
        return False
    return all(len(cells) == len(rows[0]) for cells in rows) and not any(map(looks_like_data, names))
