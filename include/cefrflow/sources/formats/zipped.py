"""The ZIP that an archive and each office format is."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from cefrflow.errors import InputError
from cefrflow.sources.limits import MOST_MEMBERS, OverLimit
from cefrflow.sources.tables import Job


@contextmanager
def opened_zip(path: Path, job: Job) -> Iterator[ZipFile]:
    """`zipfile` never gives more of a member than its stated size, so the sizes can be trusted."""
    try:
        archive = ZipFile(path)
    except BadZipFile as error:
        raise damaged() from error
    with archive:
        if len(archive.infolist()) > MOST_MEMBERS:
            raise OverLimit(f"The file holds over {MOST_MEMBERS:,} others. Split it.")
        job.packed.spend(sum(member.file_size for member in archive.infolist()))
        yield archive


def damaged() -> InputError:
    return InputError("The file is damaged, incomplete or protected by a password. Open it and save it again.")
