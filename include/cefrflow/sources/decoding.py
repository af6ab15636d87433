"""Bytes to text."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TextIO

import chardet
import polars as pl

from cefrflow.errors import InputError
from cefrflow.sources.garbling import GARBLED
from cefrflow.sources.tables import Job, Table

# What Excel saves. Left to choose among all code pages, a detector reads Swedish as Czech.
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_CODE_PAGES = ["cp1252", "mac-roman", "cp850"]
_SAMPLE_BYTES, _PIECE_BYTES = 200_000, 4096
_CLEAR_LEAD = 0.06
# How the letters and quotation marks of those two look in it.
_ODD_IN_CP1252 = re.compile("[†ŠŒšŸŽÒÐ]|[a-z][„‚§ÕÉÓá]|[a-z]”[a-z]| [„™][a-z]".encode("cp1252"))
Opener = Callable[[], TextIO]


def decoded(read: Callable[[Opener, Job], Iterator[Table]], path: Path, job: Job) -> Iterator[Table]:
    """What `read` makes of the file's text. A row in another encoding than the rest is rejected."""
    encoding = job.encoding or _encoding_of(path)
    opener = partial(path.open, encoding="utf-8-sig" if encoding == "utf-8" else encoding, errors="replace", newline="")
    with opener() as file:
        if any("\0" in piece for piece in iter(partial(file.read, 1 << 20), "")):
            raise InputError("The file has NUL bytes, so it is not text. Save it as UTF-8, or set `encoding`.")
    for table in read(opener, job):
        undecoded = pl.any_horizontal(False, pl.col(pl.String).str.contains("\ufffd", literal=True))
        table = table.rejecting(table.cells.with_columns(found=undecoded)["found"], GARBLED)
        yield _beside_cp1252(table, encoding) if encoding in _CODE_PAGES[1:] else table


def _encoding_of(path: Path) -> str:
    sample = _telling_lines(path)
    found = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=_UNICODE + _CODE_PAGES, compat_names=False
    )
    chances = {codecs.lookup(each["encoding"] or "utf-8").name: each["confidence"] for each in found}
    if (best := next(iter(chances))) not in _CODE_PAGES:
        return best
    # One stray byte rules out UTF-8 for chardet. The rows that were read before it came must read the same.
    votes = [_is_utf8(word) for word in sample.split() if not word.isascii()]
    if 2 * sum(votes) >= len(votes):
        return "utf-8"
    # On an English text with one £ or é, chardet tosses a coin. Windows-1252 is by far the most common.
    if chances[best] - chances.get("cp1252", -1) < _CLEAR_LEAD and not _ODD_IN_CP1252.search(sample):
        return "cp1252"
    return best


def _telling_lines(path: Path) -> bytes:
    """The first letter outside ASCII may come far down."""
    with path.open("rb") as file:
        if b"\0" in (head := file.read(_PIECE_BYTES)):
            return head  # UTF-16 cannot be cut into lines as bytes
        file.seek(0)
        sample = bytearray()
        while len(sample) < _SAMPLE_BYTES and (piece := file.read(_PIECE_BYTES) + file.readline(_PIECE_BYTES)):
            sample += (
                b"" if piece.isascii() else b"".join(line for line in piece.splitlines(True) if not line.isascii())
            )
    return bytes(sample)


def _is_utf8(data: bytes) -> bool:
    return not data.isascii() and "\ufffd" not in data.decode(errors="replace")


def _beside_cp1252(table: Table, encoding: str) -> Table:
    """ftfy misses a fifth of the UTF-8 rows in these code pages. 0.2.0 read all their rows as Windows-1252."""
    strings = table.cells.select(pl.col(pl.String).fill_null("")).iter_rows()
    in_utf8 = [_is_utf8(" ".join(cells).encode(encoding, "replace")) for cells in strings]
    letters = [bytes(range(128, 256)).decode(name, "replace") for name in (encoding, "cp1252")]
    literal = table.literal or table
    misread = literal.cells.with_columns(pl.col(pl.String).str.replace_many(list(letters[0]), list(letters[1])))
    return replace(table, literal=replace(literal, cells=misread)).rejecting(
        pl.Series(in_utf8, dtype=pl.Boolean), GARBLED
    )
