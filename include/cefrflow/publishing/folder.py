"""A folder, on disk or S3, laid out like a dataset repo."""

import json
from hashlib import sha256
from pathlib import Path
from tempfile import gettempdir

import fsspec
from filelock import FileLock

from cefrflow.hashing import hash_text
from cefrflow.hub_client import Outpaced
from cefrflow.publishing.destination import Destination, Head
from cefrflow.publishing.manifest import MANIFEST, PLOTS, Manifest, read_manifest


class Folder(Destination):
    """A commit is staged in a hidden folder, and is decided once its journal is there. Whoever comes next finishes it.

    The card lists the data files, whose names never change meaning. So for a reader, replacing the card is the commit.
    """

    def __init__(self, location: str) -> None:
        self.name = location
        self._fs, self._root = fsspec.core.url_to_fs(location, skip_instance_cache=True)
        self._stage = f"{self._root}/.cefrflow-commit"
        # S3 has no lock. There, this covers one machine, and the DAG runs one publish at a time.
        remote_lock = Path(gettempdir(), f"cefrflow-{hash_text(location)}.lock")
        self._lock = FileLock(remote_lock if "://" in location else Path(self._root, ".cefrflow.lock"))

    def head(self) -> Head:
        with self._lock:
            self._fs.invalidate_cache()
            self._finish_commit()
            found = [path for folder in ("data", PLOTS) for path in self._fs.find(f"{self._root}/{folder}")]
            found += self._fs.find(self._root, maxdepth=1)
            paths = frozenset(path.removeprefix(f"{self._root}/") for path in found)
            if MANIFEST not in paths:
                return Head(paths=paths)
            content = self._fs.cat_file(f"{self._root}/{MANIFEST}")
            return Head(sha256(content).hexdigest(), read_manifest(content, self.name), paths)

    def link(self, head: Head) -> str:
        return self.name

    def download(self, head: Head, path: str, folder: Path) -> Path:
        copy = folder / Path(path).name
        try:
            self._fs.get_file(f"{self._root}/{path}", str(copy))
        except FileNotFoundError as error:
            raise Outpaced from error
        return copy

    def data_files(self, manifest: Manifest) -> list[str]:
        return manifest.paths

    def commit(self, parent: Head, add: dict[str, Path], delete: list[str], message: str) -> str:
        with self._lock:
            if self.head().revision != parent.revision:
                raise Outpaced
            self._fs.makedirs(self._stage, exist_ok=True)
            for number, file in enumerate(add.values()):
                self._fs.put_file(str(file), f"{self._stage}/{number}")
            self._fs.pipe_file(f"{self._stage}/draft", json.dumps({"add": list(add), "delete": delete}).encode())
            self._fs.mv(f"{self._stage}/draft", f"{self._stage}/journal")
            self._finish_commit()
        return self.name

    def check_write_access(self, head: Head) -> None:
        with self._lock:
            self._fs.makedirs(self._stage, exist_ok=True)
            self._fs.pipe_file(f"{self._stage}/draft", b"")
            self._finish_commit()

    def _finish_commit(self) -> None:
        if self._fs.exists(f"{self._stage}/journal"):
            journal = json.loads(self._fs.cat_file(f"{self._stage}/journal"))
            for number, path in enumerate(journal["add"]):
                if self._fs.exists(f"{self._stage}/{number}"):
                    self._fs.makedirs(f"{self._root}/{path}".rpartition("/")[0], exist_ok=True)
                    self._fs.mv(f"{self._stage}/{number}", f"{self._root}/{path}")
            for path in journal["delete"]:
                if self._fs.exists(f"{self._root}/{path}"):
                    self._fs.rm_file(f"{self._root}/{path}")
        if self._fs.exists(self._stage):
            self._fs.rm(self._stage, recursive=True)
