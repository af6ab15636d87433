"""A folder, on disk or S3, laid out like a dataset repo."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from secrets import token_hex

import fsspec
from filelock import FileLock

from cefrflow.hub.client import Outpaced
from cefrflow.publishing.destination import Destination, Head
from cefrflow.publishing.lease import Lease
from cefrflow.publishing.manifest import MANIFEST, PLOTS, DataFile, read_manifest


class Folder(Destination):
    """A commit is staged in a hidden folder, and is decided once its journal is there. Whoever comes next finishes it.

    The card lists the data files, whose names never change meaning. So for a reader, replacing the card is the commit.
    """

    def __init__(self, location: str) -> None:
        self.name = location
        self._fs, self._root = fsspec.core.url_to_fs(location, skip_instance_cache=True)
        self._stage = f"{self._root}/.cefrflow-commit"

    def look(self) -> Head:
        self._fs.invalidate_cache()
        found = [path for folder in ("data", PLOTS) for path in self._fs.find(f"{self._root}/{folder}")]
        found += self._fs.find(self._root, maxdepth=1)
        paths = frozenset(path.removeprefix(f"{self._root}/") for path in found)
        if MANIFEST not in paths:
            return Head(paths=paths)
        content = self._fs.cat_file(f"{self._root}/{MANIFEST}")
        return Head(sha256(content).hexdigest(), read_manifest(content, self.name), paths)

    def head(self) -> Head:
        self._fs.invalidate_cache()
        if not self._fs.exists(self._root):
            return Head()
        with self._turn():
            return self.look()

    def link(self, head: Head) -> str:
        return self.name

    def download(self, head: Head, path: str, folder: Path) -> Path:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        try:
            self._fs.get_file(f"{self._root}/{path}", str(folder / path))
        except FileNotFoundError as error:
            raise Outpaced from error
        return folder / path

    def data_files(self, config: str, files: list[DataFile]) -> list[str]:
        return [file.path for file in files]

    def commit(self, parent: Head, add: dict[str, Path], delete: list[str], message: str) -> str:
        with self._turn() as require_turn:
            if self.look().revision != parent.revision:
                raise Outpaced
            self._fs.makedirs(self._stage, exist_ok=True)
            staged = token_hex(8)
            for number, file in enumerate(add.values()):
                self._fs.put_file(str(file), f"{self._stage}/{staged}{number}")
            journal = {"staged": staged, "add": list(add), "delete": delete}
            self._fs.pipe_file(f"{self._stage}/{staged}", json.dumps(journal).encode())
            require_turn()
            self._fs.mv(f"{self._stage}/{staged}", f"{self._stage}/journal")
            self._finish_commit(require_turn)
        return self.name

    def check_write_access(self, head: Head) -> None:
        require_writable(self.name)

    @contextmanager
    def _turn(self) -> Iterator[Callable[[], None]]:
        """Gives the check that the turn is still ours, which only a lease can fail."""
        is_remote = "://" in self.name
        lock = (
            Lease(self._fs, f"{self._root}/.cefrflow-turns") if is_remote else FileLock(f"{self._root}/.cefrflow.lock")
        )
        with lock:
            require_turn = lock.require_held if isinstance(lock, Lease) else lambda: None
            self._finish_commit(require_turn)
            yield require_turn

    def _finish_commit(self, require_turn: Callable[[], None]) -> None:
        self._fs.invalidate_cache()
        if self._fs.exists(f"{self._stage}/journal"):
            journal = json.loads(self._fs.cat_file(f"{self._stage}/journal"))
            for number, path in enumerate(journal["add"]):
                if self._fs.exists(staged := f"{self._stage}/{journal.get('staged', '')}{number}"):
                    self._fs.makedirs(f"{self._root}/{path}".rpartition("/")[0], exist_ok=True)
                    self._fs.mv(staged, f"{self._root}/{path}")
            require_turn()
            for path in journal["delete"]:
                if self._fs.exists(f"{self._root}/{path}"):
                    self._fs.rm_file(f"{self._root}/{path}")
        if self._fs.exists(self._stage):
            require_turn()
            self._fs.rm(self._stage, recursive=True)


def require_writable(location: str) -> None:
    """It leaves nothing behind. S3 can only be asked by trying."""
    if "://" in location:
        fs, probe = fsspec.core.url_to_fs(f"{location}/.cefrflow-{token_hex(8)}", skip_instance_cache=True)
        fs.pipe_file(probe, b"")
        fs.rm_file(probe)
        return
    nearest = next(folder for folder in (Path(location), *Path(location).parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise PermissionError(f"{nearest} is not a folder that this user may write in.")
