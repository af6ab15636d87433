"""Pins a pipeline to exact model files, and fingerprints whatever defines its results."""

from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path
from typing import Any

from cefrflow.annotators.annotator import Annotator, Checkpoints
from cefrflow.checkpoints import SMALL_FILES, WEIGHT_FILES, Checkpoint
from cefrflow.hashing import hash_settings
from cefrflow.store.store import Store
from cefrflow.store.views import Snapshot


@dataclass(frozen=True)
class Pin:
    annotator: Annotator
    checkpoints: Checkpoints
    identities: dict[str, str]  # by role: a Hub commit, or a hash of a folder's files

    @property
    def fingerprint(self) -> str:
        return hash_settings([self.annotator.kind, self.annotator.defining_settings(), self.identities])[:16]

    @property
    def grading(self) -> str:
        """Changes when the same raw outputs would give other columns. Empty where nothing is calibrated."""
        return hash_settings(self.annotator.fitted.as_json()) if self.annotator.fitted else ""

    @property
    def models(self) -> list[dict[str, str]]:
        """For publishing, so a folder's path is left out."""
        return [
            {"role": role, "name": at.name if at.revision else Path(at.name).name, "revision": self.identities[role]}
            for role, at in self.checkpoints.items()
        ]

    @property
    def label(self) -> str:
        return f"{self.models[0]['name']}@{self.models[0]['revision'][:12]}"

    def snapshot(self, store: Store) -> Snapshot:
        return Snapshot(store, self.fingerprint, reads_question=self.annotator.reads_question)


def pin_model(annotator: Annotator, store: Store) -> Pin:
    """A Hub name is resolved once, and stays at that commit until `model`, `revision` or `base` changes."""
    request = [annotator.kind, annotator.model, annotator.revision, getattr(annotator, "base", None)]

    def refreshed(saved: dict[str, Any] | None) -> dict[str, Any]:
        earlier = saved["checkpoints"] if saved and saved["request"] == request else {}
        if earlier and all(entry["revision"] or entry["stamp"] == _stamp(entry["name"]) for entry in earlier.values()):
            return {"request": request, "checkpoints": earlier}
        pinned = {entry["name"]: entry for entry in earlier.values() if entry["revision"]}
        located = {role: pinned.get(at.name) or _entry(at) for role, at in annotator.locate().items()}
        return {"request": request, "checkpoints": located}

    entries = store.update_state("model", refreshed)["checkpoints"]
    checkpoints = {role: Checkpoint(entry["name"], entry["revision"]) for role, entry in entries.items()}
    return Pin(annotator, checkpoints, {role: entry["identity"] for role, entry in entries.items()})


def _entry(checkpoint: Checkpoint) -> dict[str, Any]:
    entry = {"name": checkpoint.name, "revision": checkpoint.revision, "identity": checkpoint.revision}
    if checkpoint.revision:
        return entry
    stamp, digests = _stamp(checkpoint.name), {}
    for path in _model_files(checkpoint.name):
        with path.open("rb") as content:
            digests[path.name] = file_digest(content, "sha256").hexdigest()
    return entry | {"identity": hash_settings(digests), "stamp": stamp}


def _stamp(folder: str) -> str:
    """Changes when a file might have, which spares hashing gigabytes every night."""
    stats = {path.name: path.stat() for path in _model_files(folder)}
    return hash_settings({name: [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns] for name, stat in stats.items()})


def _model_files(folder: str) -> list[Path]:
    return [path for pattern in (*WEIGHT_FILES, *SMALL_FILES) for path in Path(folder).glob(pattern)]
