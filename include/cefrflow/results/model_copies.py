"""Carries a model folder through a store on S3, to workers that share no disk with the machine that has it."""

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from cefrflow.config.branches import Branch
from cefrflow.config.settings import Pipeline
from cefrflow.errors import ModelError
from cefrflow.hashing import hash_text
from cefrflow.hub.checkpoints import Checkpoint, model_files
from cefrflow.models.annotator import Checkpoints
from cefrflow.models.grader import Grader
from cefrflow.results.pin import Pin, pin_model, pin_records
from cefrflow.store.access import delete_folder, listed, located
from cefrflow.store.store import Store


def share_model(pin: Pin, store: Store, pipeline: Pipeline) -> None:
    """Leaves the store with a copy of each pinned folder, named after its contents, and with no other."""
    if not _is_remote(store):
        return
    present = {path for copy in listed(_copies(store)) for path in listed(str(copy))}
    for identity, folder in _folders(pin):
        for file in model_files(folder.name):
            if (path := located(_copies(store)) / identity / file.name) not in present:
                path.fs.put_file(str(file), path.path)
    # Looked up after the listing, since another annotator pins its model before it uploads that.
    for identity in {path.parent.name for path in present} - _in_use(store, pipeline):
        delete_folder(f"{_copies(store)}/{identity}")


def worker_pin(branch: Branch, store: Store) -> Pin:
    """With a remote store, the model that was last planned, whatever folders this machine has."""
    if not _is_remote(store):
        return pin_model(branch, store)
    # A calibration file changes no raw output, and may be on another machine too.
    annotator = (
        replace(branch.annotator, calibration=None) if isinstance(branch.annotator, Grader) else branch.annotator
    )
    return Pin.of(annotator, pin_records(store)[branch.name], store)


def fetch_model(pin: Pin, store: Store, pipeline: Pipeline) -> Checkpoints:
    """With each folder replaced by this machine's copy of the store's."""
    if not _is_remote(store) or not _folders(pin):
        return pin.checkpoints
    from huggingface_hub import constants

    cache = Path(constants.HF_ASSETS_CACHE, "cefrflow", hash_text(store.root))
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache.with_suffix(".lock")):
        for name in {copy.name for copy in cache.iterdir()} - _in_use(store, pipeline):
            shutil.rmtree(cache / name)
        for identity, _ in _folders(pin):
            if not (cache / identity).exists():
                _download(f"{_copies(store)}/{identity}", cache / "partial").rename(cache / identity)
    return {
        role: at if at.revision else Checkpoint(str(cache / pin.identities[role]))
        for role, at in pin.checkpoints.items()
    }


def _in_use(store: Store, pipeline: Pipeline) -> set[str]:
    records = (record for name, record in pin_records(store).items() if name in pipeline.branches)
    return {pinned.identity for record in records for pinned in record.checkpoints.values()}


def _download(copy: str, folder: Path) -> Path:
    folder.mkdir()
    with suppress(FileNotFoundError):  # a later plan is replacing it
        for path in listed(copy):
            path.fs.get_file(path.path, str(folder / path.name))
    if Checkpoint(str(folder)).identity() != located(copy).name:
        delete_folder(copy)  # so that the next plan uploads it again
        raise ModelError("The model folder changed while it was copied through the store. Start a new run.")
    return folder


def _is_remote(store: Store) -> bool:
    return "://" in store.root


def _folders(pin: Pin) -> list[tuple[str, Checkpoint]]:
    return [(pin.identities[role], at) for role, at in pin.checkpoints.items() if not at.revision]


def _copies(store: Store) -> str:
    return f"{store.root}/models"
