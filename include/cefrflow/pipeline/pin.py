"""Pins a pipeline to exact model files, and fingerprints whatever defines its results."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cefrflow.annotators.annotator import Annotator, Checkpoints
from cefrflow.annotators.calibration import own_calibration
from cefrflow.checkpoints import Checkpoint, model_files
from cefrflow.hashing import hash_settings
from cefrflow.store.store import Store
from cefrflow.store.views import Snapshot


@dataclass(frozen=True)
class Pin:
    annotator: Annotator
    checkpoints: Checkpoints
    identities: dict[str, str]  # by role: a Hub commit, or a hash of a folder's files
    stamps: tuple[str | None, ...] = ()  # of the folders, which differ if a file has been written since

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
        return model_label(self.models)

    def snapshot(self, store: Store) -> Snapshot:
        return Snapshot(store, self.fingerprint, reads_question=self.annotator.reads_question)


def model_label(models: list[dict[str, str]]) -> str:
    return f"{models[0]['name']}@{models[0]['revision'][:12]}"


def pin_model(annotator: Annotator, store: Store) -> Pin:
    """A Hub name is resolved once, and stays at that commit until `model`, `revision` or `base` changes."""
    request = [annotator.kind, annotator.model, annotator.revision, getattr(annotator, "base", None)]

    def refreshed(saved: dict[str, Any] | None) -> dict[str, Any]:
        earlier = saved["checkpoints"] if saved and saved["request"] == request else {}
        if earlier and all(entry["revision"] or entry["stamp"] == _stamp(entry["name"]) for entry in earlier.values()):
            return {"request": request, "checkpoints": earlier}
        pinned = {entry["name"]: entry for entry in earlier.values() if entry["revision"]}
        located = {
            role: pinned.get(at.name) or _entry(at, grades=role == "model" and annotator.is_grader)
            for role, at in annotator.locate().items()
        }
        return {"request": request, "checkpoints": located}

    return _pin(annotator, store.update_state("model", refreshed)["checkpoints"])


def saved_pin(annotator: Annotator, store: Store) -> Pin:
    """The model as it was last pinned. It looks at no folder."""
    return _pin(annotator, store.read_state("model")["checkpoints"])


def _pin(annotator: Annotator, entries: dict[str, Any]) -> Pin:
    checkpoints = {role: Checkpoint(entry["name"], entry["revision"]) for role, entry in entries.items()}
    annotator = annotator.calibrated(entries["model"].get("calibration"), entries["model"]["identity"])
    identities = {role: entry["identity"] for role, entry in entries.items()}
    return Pin(annotator, checkpoints, identities, tuple(entry.get("stamp") for entry in entries.values()))


def _entry(checkpoint: Checkpoint, *, grades: bool) -> dict[str, Any]:
    """The model's own calibration is kept here, so that reading results needs no Hub."""
    stamp = {} if checkpoint.revision else {"stamp": _stamp(checkpoint.name)}
    entry = {"name": checkpoint.name, "revision": checkpoint.revision, "identity": checkpoint.identity()} | stamp
    return entry | {"calibration": own_calibration(checkpoint) if grades else None}


def _stamp(folder: str) -> str:
    """Changes when a file might have, which spares hashing gigabytes every night."""
    stats = {path.name: path.stat() for path in model_files(folder)}
    return hash_settings({name: [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns] for name, stat in stats.items()})
