"""What a source holds now: its files, each with a version that changes when the file does."""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from hashlib import file_digest
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from cefrflow.config.sources import Columns, PathSource, Source, SqlSource
from cefrflow.errors import ConfigError, InputError, is_out_of_room
from cefrflow.hashing import hash_settings
from cefrflow.sources.limits import require_size
from cefrflow.sources.paths import WILDCARD, is_clutter, matcher, output_folders, split_at_zip
from cefrflow.sources.reader_process import Unopened, read_tables
from cefrflow.sources.tables import Table

_SETTLE_SECONDS = 2.0


class StillChanging(Exception):
    """The file is being written. It is left for the next run."""


@dataclass(frozen=True)
class Contents:
    tables: Callable[[], Iterable[Table]]
    licenses: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Fetched:
    """A copy of a file's bytes (for a Hub dataset, of its commit's name) and how to parse them."""

    path: Path
    parse: Callable[[Columns], Contents]


@dataclass(frozen=True)
class InputFile:
    name: str
    version: str
    fetch: Callable[[Path], Fetched]  # into an empty folder, which must last as long as the contents
    modified: float = 0
    day: date | None = None


@dataclass(frozen=True)
class _Naming:
    """What a file's path says of its rows."""

    learner: str | None
    members: str  # the part of the pattern that lies inside a ZIP

    def apply(self, tables: Iterable[Table]) -> Iterator[Table]:
        wanted = matcher(self.members)
        for table in tables:
            if found := wanted.fullmatch(table.part or ""):
                yield replace(table, learner=found.groupdict().get("learner", self.learner))
            else:
                yield Table.unread(table.part, "its path in the ZIP does not match the source's pattern")


def list_path(source: PathSource, exclude: tuple[str, ...] = ()) -> Iterator[InputFile]:
    """A wide pattern never takes in a store or a dataset. `exclude` holds those that may not be written yet.

    A folder that cannot be listed is given as a file that cannot be read, with a slash at the end of its name.
    """
    fs, pattern = fsspec.core.url_to_fs(source.path)
    pattern, members = (pattern, "") if fs.isdir(split_at_zip(pattern)[0]) else split_at_zip(pattern)
    root = pattern
    while WILDCARD.search(root) and not fs.exists(root):
        root = root.rpartition("/")[0]
    local = isinstance(fs, LocalFileSystem)
    if local and not fs.exists(root):
        raise ConfigError(f"The source {root} does not exist. Create the folder, or correct its path.")
    fs.invalidate_cache()
    wanted, listed = matcher(pattern.removeprefix(root).lstrip("/")), fs.find(root, detail=True, withdirs=local)
    outputs = output_folders([path.removeprefix(root).lstrip("/") for path in listed])

    def is_left_out(inside: str, name: str) -> bool:
        return is_clutter(inside) or inside.startswith(outputs) or name.startswith(exclude)

    for path, info in sorted(listed.items()):
        inside = path.removeprefix(root).lstrip("/")
        # A name unzipped from Windows may not be UTF-8, which the store's strings must be.
        name = os.fsencode(path).decode(errors="backslashreplace") if local else fs.unstrip_protocol(path)
        if info["type"] == "directory":
            if local and not (os.access(path, os.R_OK | os.X_OK) or is_left_out(f"{inside}/", f"{name}/")):
                yield InputFile(f"{name}/", "", partial(_refuse, "cefrflow has no permission to list the folder."))
            continue
        found = wanted.fullmatch(inside)
        if not found or name.endswith("/") or is_left_out(inside, name):
            continue
        if info.get("islink") and Path(path).exists():  # a listing describes the link, and not the file
            info = fs.info(Path(path).resolve())
        modified = info["LastModified"].timestamp() if "LastModified" in info else info["mtime"] if local else 0
        learner = found.groupdict().get("learner")
        naming = _Naming(learner and os.fsencode(learner).decode(errors="replace"), members)
        file = InputFile(name, _version(info), partial(_fetch, fs, path, info, source, naming), modified)
        try:
            yield replace(file, day=date.fromisoformat(found["day"])) if "{day}" in pattern else file
        except ValueError:
            yield replace(file, fetch=partial(_refuse, f"{found['day']} in the path is not a day."))


def spooled_query(source: SqlSource, spool: Path) -> InputFile:
    """The rows that Airflow's database hook wrote to `spool`, as JSON Lines."""
    require_size(spool.stat().st_size, what="The query's result")
    with spool.open("rb") as rows:
        version = file_digest(rows, "sha256").hexdigest()
    name = f"sql:{source.connection}/{hash_settings(source.sql)[:8]}"
    return InputFile(name, version, partial(_fetched, "rows.jsonl", spool, "utf-8", _Naming(None, "")))


def _version(info: dict[str, Any]) -> str:
    # "created" is the inode's change time, which moves even when a copy keeps size and modification time.
    return hash_settings([str(info.get(key)) for key in ("size", "mtime", "created", "ETag", "etag", "generation")])


def _fetch(fs: Any, path: str, listed: dict[str, Any], source: Source, naming: _Naming, folder: Path) -> Fetched:
    require_size(listed["size"] or 0)
    copy = folder / "copy"
    try:
        if isinstance(fs, LocalFileSystem):
            if not Path(path).is_file():
                raise InputError("It is not a file. If it is a link to a folder, give that folder as a source.")
            age = time.time() - listed["mtime"]
            time.sleep(_SETTLE_SECONDS - age if 0 <= age < _SETTLE_SECONDS else 0)
        with fs.open(path, "rb") as original, copy.open("wb") as copied:
            shutil.copyfileobj(original, copied, 1 << 20)
        if isinstance(fs, LocalFileSystem) and _version(fs.info(Path(path).resolve())) != _version(listed):
            raise StillChanging
    except FileNotFoundError as error:
        raise StillChanging from error
    except PermissionError as error:
        raise Unopened("cefrflow has no permission to read the file.") from error
    except OSError as error:
        if is_out_of_room(error):
            raise
        raise Unopened(f"The file cannot be opened ({error.strerror or type(error).__name__}).") from error
    return _fetched(path, copy, source.encoding, naming, folder)


def _fetched(name: str, copy: Path, encoding: str | None, naming: _Naming, folder: Path) -> Fetched:
    return Fetched(
        copy, lambda columns: Contents(partial(naming.apply, read_tables(name, copy, columns, encoding, folder)))
    )


def _refuse(reason: str, _folder: Path) -> Fetched:
    raise InputError(reason)
