"""The folders of a store: one for each pipeline that it has ever had, and one that they share."""

import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cefrflow.store.access import file_system

# No pipeline's name starts with an underscore.
SHARED = "_erasures"


@dataclass(frozen=True)
class Place:
    """A pipeline's folder. It outlives the pipeline's entry in the config."""

    store: str
    name: str

    @property
    def root(self) -> str:
        return f"{self.store}/{self.name}"

    @property
    def default_folder(self) -> str:
        """Where its dataset goes unless the config says otherwise."""
        return f"{self.root}/dataset"


def places_in(store: str) -> list[Place]:
    fs, root = file_system(store)
    folders = fs.ls(root, detail=False) if fs.exists(root) else []
    names = (folder.rstrip("/").rpartition("/")[2] for folder in folders if fs.exists(f"{folder}/state/_delta_log"))
    return [Place(store, name) for name in sorted(names) if name != SHARED]


def close_to_others(place: Place) -> None:
    """The store's own folder is left as it is if it holds other things too."""
    if "://" in place.store:
        return
    store, own = Path(place.store), Path(place.root)
    store.mkdir(parents=True, exist_ok=True, mode=0o750)
    own.mkdir(exist_ok=True, mode=0o750)
    for folder in (own, store):
        with suppress(PermissionError):  # another account's, whose next run closes it
            is_open = (mode := stat.S_IMODE(folder.stat().st_mode)) & stat.S_IRWXO
            if is_open and (folder == own or all(each == own or (each / "state").is_dir() for each in store.iterdir())):
                folder.chmod(mode & ~stat.S_IRWXO)
