"""What a source holds now: its files, each with a version that changes when the file does."""

import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import glob_translate

from cefrflow.config.settings import Columns, Source
from cefrflow.errors import ConfigError, InputError
from cefrflow.hashing import hash_settings
from cefrflow.sources.reading import read_bytes
from cefrflow.sources.tables import Table, require_size

# Hidden files, Office's lock files, and downloads or copies under a temporary name.
_NOT_INPUT = re.compile(
    r"(^|/)(\.|~\$|__MACOSX/|lost\+found/)|(thumbs\.db|desktop\.ini|\.(tmp|part|partial|filepart|crdownload)|~)$", re.I
)
_SETTLE_SECONDS = 2.0
_DAY_MARK = "CEFRFLOWDAY"


class StillChanging(Exception):
    """The file is being written. It is left for the next run."""


class Unopened(InputError):
    """The fault is not in the file's bytes, so it may pass while the file stays as it is."""


@dataclass(frozen=True)
class Contents:
    tables: list[Table]
    licenses: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Fetched:
    """A file's bytes (for a Hub dataset, its commit) and how to parse them."""

    data: bytes
    parse: Callable[[Columns], Contents]


@dataclass(frozen=True)
class InputFile:
    name: str
    version: str
    fetch: Callable[[], Fetched]
    modified: float = 0
    day: date | None = None


def list_path(source: Source, exclude: tuple[str, ...] = ()) -> Iterator[InputFile]:
    """`exclude` holds cefrflow's own folders, so that a wide pattern never feeds it its own output.

    A folder that cannot be listed is given as a file that cannot be read, with a slash at the end of its name.
    """
    fs, pattern = fsspec.core.url_to_fs(source.path)
    root = pattern
    while re.search(r"[*?\[]|\{day\}", root) and not fs.exists(root):
        root = root.rpartition("/")[0]
    local = isinstance(fs, LocalFileSystem)
    if local and not fs.exists(root):
        raise ConfigError(f"The source {root} does not exist. Create the folder, or correct its path.")
    fs.invalidate_cache()
    wanted = _matcher(pattern.removeprefix(root).lstrip("/"))
    for path, info in sorted(fs.find(root, detail=True, withdirs=local).items()):
        inside = path.removeprefix(root).lstrip("/")
        # A name unzipped from Windows may not be UTF-8, which the store's strings must be.
        name = os.fsencode(path).decode(errors="backslashreplace") if local else fs.unstrip_protocol(path)
        if info["type"] == "directory":
            if local and not (os.access(path, os.R_OK | os.X_OK) or _is_left_out(f"{inside}/", f"{name}/", exclude)):
                yield InputFile(f"{name}/", "", partial(_refuse, "cefrflow has no permission to list the folder."))
            continue
        found = wanted.fullmatch(inside)
        if not found or name.endswith("/") or _is_left_out(inside, name, exclude):
            continue
        if info.get("islink") and Path(path).exists():  # a listing describes the link, and not the file
            info = fs.info(Path(path).resolve())
        modified = info["LastModified"].timestamp() if "LastModified" in info else info["mtime"] if local else 0
        file = InputFile(name, _version(info), partial(_fetch, fs, path, info, source), modified)
        try:
            yield replace(file, day=date.fromisoformat(found["day"])) if "{day}" in pattern else file
        except ValueError:
            yield replace(file, fetch=partial(_refuse, f"{found['day']} in the path is not a day."))


def spooled_query(source: Source, spool: Path) -> InputFile:
    """The rows that Airflow's database hook wrote to `spool`, as JSON Lines."""
    require_size(spool.stat().st_size, what="The query's result")
    data = spool.read_bytes()
    fetched = Fetched(data, lambda columns: Contents(read_bytes("rows.jsonl", data, columns, "utf-8")))
    return InputFile(
        f"sql:{source.connection}/{hash_settings(source.sql)[:8]}", sha256(data).hexdigest(), lambda: fetched
    )


def _is_left_out(inside: str, name: str, exclude: tuple[str, ...]) -> bool:
    return bool(_NOT_INPUT.search(inside)) or name.startswith(exclude)


def _matcher(pattern: str) -> re.Pattern[str]:
    """A pattern that names a folder takes everything below it."""
    if not pattern:
        return re.compile(".*", re.DOTALL)
    regex = re.sub(r"\\[Zz]$", "", glob_translate(pattern.replace("{day}", _DAY_MARK)))
    regex = regex.replace(_DAY_MARK, r"(?P<day>\d{4}-\d\d-\d\d|\d{8})", 1).replace(_DAY_MARK, "(?P=day)")
    return re.compile(regex + "(/.*)?", re.DOTALL)


def _version(info: dict[str, Any]) -> str:
    # "created" is the inode's change time, which moves even when a copy keeps size and modification time.
    return hash_settings([str(info.get(key)) for key in ("size", "mtime", "created", "ETag", "etag", "generation")])


def _fetch(fs: Any, path: str, listed: dict[str, Any], source: Source) -> Fetched:
    require_size(listed["size"] or 0)
    try:
        if isinstance(fs, LocalFileSystem):
            if not Path(path).is_file():
                raise InputError("It is not a file. If it is a link to a folder, give that folder as a source.")
            age = time.time() - listed["mtime"]
            time.sleep(_SETTLE_SECONDS - age if 0 <= age < _SETTLE_SECONDS else 0)
        data = fs.cat_file(path)
        if isinstance(fs, LocalFileSystem) and _version(fs.info(Path(path).resolve())) != _version(listed):
            raise StillChanging
    except FileNotFoundError as error:
        raise StillChanging from error
    except PermissionError as error:
        raise Unopened("cefrflow has no permission to read the file.") from error
    except OSError as error:
        raise Unopened(f"The file cannot be opened ({error.strerror or type(error).__name__}).") from error
    return Fetched(data, lambda columns: Contents(read_bytes(path, data, columns, source.encoding)))


def _refuse(reason: str) -> Fetched:
    raise InputError(reason)
