"""Carries a model folder through a store on S3, to workers that share no disk with the machine that has it."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from cefrflow.annotators.annotator import Annotator
from cefrflow.annotators.grader import Grader
from cefrflow.checkpoints import Checkpoint, model_files
from cefrflow.errors import ModelError
from cefrflow.hashing import hash_text
from cefrflow.pipeline.pin import Pin, pin_model, saved_pin
from cefrflow.store.access import file_system
from cefrflow.store.store import Store


def share_model(pin: Pin, store: Store) -> None:
    """Leaves the store with a copy of each pinned folder, named after its contents, and with no other."""
    if not _is_remote(store):
        return
    fs, root = _copies(store)
    wanted = {f"{root}/{identity}/{file.name}": file for identity, at in _folders(pin) for file in model_files(at.name)}
    present = set(fs.find(root))
    for path in wanted.keys() - present:
        fs.put_file(str(wanted[path]), path)
    for path in present - wanted.keys():
        fs.rm_file(path)


def worker_pin(annotator: Annotator, store: Store) -> Pin:
    """With a remote store, the model that was last planned, whatever folders this machine has."""
    if not _is_remote(store):
        return pin_model(annotator, store)
    # A calibration file changes no raw output, and may be on another machine too.
    return saved_pin(replace(annotator, calibration=None) if isinstance(annotator, Grader) else annotator, store)


def fetch_model(pin: Pin, store: Store) -> Pin:
    """The same pin, with each folder replaced by this machine's copy of the store's."""
    if not _is_remote(store) or not _folders(pin):
        return pin
    from huggingface_hub import constants

    cache = Path(constants.HF_ASSETS_CACHE, "cefrflow", hash_text(store.root))
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache.with_suffix(".lock")):
        for copy in cache.iterdir():
            if copy.name not in pin.identities.values():
                shutil.rmtree(copy)
        for identity, _ in _folders(pin):
            if not (cache / identity).exists():
                _download(store, identity, cache / "partial").rename(cache / identity)
    local = {
        role: at if at.revision else Checkpoint(str(cache / pin.identities[role]))
        for role, at in pin.checkpoints.items()
    }
    return replace(pin, checkpoints=local)


def _download(store: Store, identity: str, folder: Path) -> Path:
    fs, root = _copies(store)
    folder.mkdir()
    paths = fs.find(f"{root}/{identity}")
    with suppress(FileNotFoundError):  # a later plan is replacing it
        for path in paths:
            fs.get_file(path, str(folder / Path(path).name))
    if Checkpoint(str(folder)).identity() != identity:
        for path in paths:  # so that the next plan uploads it again
            fs.rm_file(path)
        raise ModelError("The model folder changed while it was copied through the store. Start a new run.")
    return folder


def _is_remote(store: Store) -> bool:
    return "://" in store.root


def _folders(pin: Pin) -> list[tuple[str, Checkpoint]]:
    return [(pin.identities[role], at) for role, at in pin.checkpoints.items() if not at.revision]


def _copies(store: Store) -> tuple[Any, str]:
    return file_system(f"{store.root}/models")
