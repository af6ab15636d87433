"""A ZIP of other files, as a learning platform downloads a class's work."""

import shutil
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from zipfile import BadZipFile, ZipFile, ZipInfo

from cefrflow.errors import InputError
from cefrflow.sources.formats.zipped import opened_zip
from cefrflow.sources.limits import OverLimit, require_size
from cefrflow.sources.paths import is_clutter
from cefrflow.sources.tables import Job, Table

_NAME_IS_UTF8, _ENCRYPTED = 0x800, 0x1


def read_archive(path: Path, job: Job, read: Callable[[str, Path, Job], Iterator[Table]]) -> Iterator[Table]:
    """A member that cannot be read is one reject."""
    with opened_zip(path, job) as archive:
        members = sorted(((_name(member), member) for member in archive.infolist()), key=lambda named: named[0])
        for name, member in members:
            if name.endswith("/") or is_clutter(name):
                continue
            try:
                with NamedTemporaryFile(dir=job.scratch) as copy:
                    _unpack(archive, member, Path(copy.name))
                    for table in read(name, Path(copy.name), job):
                        yield replace(table, part="/".join(filter(None, (name, table.part))))
            except OverLimit:
                raise
            except InputError as error:
                yield Table.unread(name, error.message)


def _name(member: ZipInfo) -> str:
    """macOS writes UTF-8 without saying so, and Windows its old code page and sometimes backslashes."""
    name = member.filename
    if not member.flag_bits & _NAME_IS_UTF8:
        spelled = member.orig_filename.encode("cp437")
        name = spelled.decode("cp850") if "\ufffd" in (name := spelled.decode(errors="replace")) else name
    return name.replace("\\", "/").removeprefix("./")


def _unpack(archive: ZipFile, member: ZipInfo, copy: Path) -> None:
    require_size(member.file_size, "A file in the ZIP")
    if member.flag_bits & _ENCRYPTED:
        raise InputError("The file is protected by a password. Pack it again without one.")
    try:
        with archive.open(member) as packed, copy.open("wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)
    except (BadZipFile, NotImplementedError, zlib.error) as error:
        raise InputError("The file is damaged, or packed in an unusual way. Pack it again.") from error
