"""Where a store's counts are kept between one look and the next. Deleting it loses nothing."""

import secrets
from contextlib import suppress

from cefrflow.store.access import file_system
from cefrflow.store.store import Store


class SummaryFile:
    def __init__(self, store: Store) -> None:
        self._fs, self._folder = file_system(f"{store.root}/summary")
        self._path = f"{self._folder}/latest.json"

    def read(self) -> bytes | None:
        try:
            return bytes(self._fs.cat_file(self._path))
        except FileNotFoundError:
            return None

    def write(self, content: bytes) -> None:
        draft = f"{self._folder}/{secrets.token_hex(8)}.draft"
        with suppress(FileNotFoundError):  # deleted meanwhile
            self._fs.makedirs(self._folder, exist_ok=True)
            self._fs.pipe_file(draft, content)
            self._fs.mv(draft, self._path)

    def delete(self) -> None:
        """With the drafts that killed writers left."""
        for path in self._fs.find(self._folder):
            with suppress(FileNotFoundError):
                self._fs.rm_file(path)
