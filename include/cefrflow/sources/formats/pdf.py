"""PDF with a text layer."""

import re
from collections.abc import Iterator
from pathlib import Path

import pypdfium2 as pdfium

from cefrflow.errors import InputError
from cefrflow.grading.flags import MOST_CHARACTERS
from cefrflow.sources.formats.zipped import damaged
from cefrflow.sources.tables import Job, Table

_PAGE_NUMBER = re.compile(r"\W*((page|sida|seite) )?\d{1,3}( ?(/|\(|of|av|von) ?\d{1,3})?\W*", re.IGNORECASE)
_HYPHEN_AT_LINE_END = "[\x02\ufffe]"
_STAMP_CHARACTERS = 100  # a scanner may add its name as text
_FULL_LINE_CHARACTERS = 50


def read_pdf(path: Path, _job: Job) -> Iterator[Table]:
    pages: list[str] = []
    try:
        with pdfium.PdfDocument(path) as document:
            for number, page in enumerate(document, 1):
                pages.append(page.get_textpage().get_text_range().strip())
                if len(pages[-1]) < _STAMP_CHARACTERS and _is_mostly_picture(page):
                    raise _scan(f"Page {number} is a scan, with no text layer")
                if sum(map(len, pages)) > 2 * MOST_CHARACTERS:  # it is refused, whatever follows
                    break
    except pdfium.PdfiumError as error:
        raise damaged() from error
    if not any(pages):
        raise _scan("The PDF has no text layer, so it is probably a scan")
    yield Table.essay(re.sub(_HYPHEN_AT_LINE_END, "", _unwrapped(_body([page.splitlines() for page in pages if page]))))


def _is_mostly_picture(page: pdfium.PdfPage) -> bool:
    boxes = (picture.get_bounds() for picture in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(2 * covered > page.get_width() * page.get_height())


def _scan(finding: str) -> InputError:
    return InputError(f"{finding}. Ask for the typed text, or run it through OCR.")


def _body(pages: list[list[str]]) -> list[str]:
    """Less page numbers, and a line that opens or ends every page. A pupil's name is often there."""
    for edge in (0, -1, 0, -1):
        runs = len(pages) > 1 and len({re.sub(r"\d+", "", page[edge]) for page in pages}) == 1
        for page in pages:
            if len(page) > 1 and (runs or _PAGE_NUMBER.fullmatch(page[edge])):
                del page[edge]
    return [line.strip() for page in pages for line in page]


def _unwrapped(lines: list[str]) -> str:
    """A PDF has no paragraphs. A line goes on in the next if that one's first word would not have fitted."""
    lengths = sorted(len(piece) for line in lines for piece in re.split(_HYPHEN_AT_LINE_END, line))
    full = max(_FULL_LINE_CHARACTERS, 0.9 * lengths[-1 - len(lengths) // 10])
    ends = (
        " " if after and len(line) + 1 + len(after.split()[0]) > full else "\n"
        for line, after in zip(lines, [*lines[1:], ""], strict=True)
    )
    return "".join(line + end for line, end in zip(lines, ends, strict=True))
