"""Pins an annotator to exact model files, and fingerprints whatever defines its results."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel

from cefrflow.config.branches import Branch
from cefrflow.grading.calibration import Calibration, own_calibration
from cefrflow.hashing import hash_settings
from cefrflow.hub.checkpoints import Checkpoint, model_files
from cefrflow.models.annotator import Annotator, Checkpoints
from cefrflow.models.criteria import own_criteria
from cefrflow.models.grader import Grader
from cefrflow.models.provenance import model_label
from cefrflow.store.store import Store

_KEY, _CALIBRATIONS = "models", "calibrations"
UNPINNED = "unknown"  # a fingerprint under which every text is pending


class Pinned(BaseModel):
    name: str
    revision: str | None
    identity: str  # a Hub commit, or a hash of a folder's files
    stamp: str | None = None  # of a folder. It differs if a file has been written since
    calibration: dict[str, Any] | None = None  # the model's own, so that reading results needs no Hub
    criteria: list[str] = []


class PinRecord(BaseModel):
    request: list[str | None]  # the settings that named the model
    checkpoints: dict[str, Pinned]  # by role


@dataclass(frozen=True)
class Pin:
    annotator: Annotator
    pinned: dict[str, Pinned]
    is_calibrated_on_draws: bool = False

    @classmethod
    def of(cls, annotator: Annotator, record: PinRecord, store: Store) -> Self:
        """A calibration on the store's random draws goes before the model's own, and after a file in the config."""
        model = record.checkpoints["model"]
        pin = cls(annotator.calibrated(model.calibration, model.identity, model.criteria), record.checkpoints)
        grader, saved = pin.annotator, (store.state.read(_CALIBRATIONS) or {}).get(_subject(pin))
        if saved and isinstance(grader, Grader) and not grader.calibration:
            return cls(grader.having(fitted=Calibration.parse(saved)), pin.pinned, is_calibrated_on_draws=True)
        return pin

    @property
    def checkpoints(self) -> Checkpoints:
        return {role: Checkpoint(each.name, each.revision) for role, each in self.pinned.items()}

    @property
    def identities(self) -> dict[str, str]:
        return {role: each.identity for role, each in self.pinned.items()}

    @property
    def fingerprint(self) -> str:
        annotator = self.annotator
        details = [f"{name}: {kind}" for name, kind in annotator.details.items()]
        return hash_settings([annotator.kind, annotator.defining_settings(), self.identities, *details])[:16]

    @property
    def grading(self) -> str:
        """Changes when the same raw outputs would give other columns. Empty where nothing is calibrated."""
        return hash_settings(self.annotator.fitted.as_json()) if self.annotator.fitted else ""

    @property
    def models(self) -> list[dict[str, str]]:
        return [
            {"role": role, "name": at.public_name, "revision": self.identities[role]}
            for role, at in self.checkpoints.items()
        ]

    @property
    def label(self) -> str:
        return model_label(self.checkpoints["model"].public_name, self.identities["model"])


def pin_model(branch: Branch, store: Store) -> Pin:
    """A Hub name is resolved once, and stays at that commit until a setting that names the model changes."""
    annotator, request, records = branch.annotator, request_of(branch.annotator), pin_records(store)
    # Another name's record serves too, so renaming an annotator moves it to no newer commit.
    alike = (each for each in (records.get(branch.name), *records.values()) if each and each.request == request)
    pinned = next((each.checkpoints for each in alike), {})
    if not pinned or any(not each.revision and each.stamp != _stamp(each.name) for each in pinned.values()):
        on_the_hub = {each.name: each for each in pinned.values() if each.revision}
        pinned = {
            role: on_the_hub.get(at.name)
            or _pinned(at, grades=role == "model" and annotator.is_grader and not annotator.version)
            for role, at in annotator.locate().items()
        }
    record = PinRecord(request=request, checkpoints=pinned)
    store.state.update(_KEY, lambda saved: (saved or {}) | {branch.name: record.model_dump()})
    return Pin.of(annotator, record, store)


def request_of(annotator: Annotator) -> list[str | None]:
    named = [getattr(annotator, key) for key in annotator.locating]
    return [annotator.kind, *named, *[None] * (3 - len(named)), *filter(None, [annotator.version])]


def keep_calibration(store: Store, pin: Pin, fitted: Calibration | None) -> None:
    """None goes back to the model's own."""
    store.state.update(_CALIBRATIONS, lambda saved: (saved or {}) | {_subject(pin): fitted and fitted.as_json()})


def _subject(pin: Pin) -> str:
    """With the model's own calibration, so that a later `cefrflow calibrate` is not overruled."""
    return hash_settings([pin.fingerprint, pin.pinned["model"].calibration])


def pin_records(store: Store) -> dict[str, PinRecord]:
    """Each annotator's model as it was last pinned, by its name. This looks at no folder."""
    return {name: PinRecord(**saved) for name, saved in (store.state.read(_KEY) or {}).items()}


def _pinned(checkpoint: Checkpoint, *, grades: bool) -> Pinned:
    stamp = None if checkpoint.revision else _stamp(checkpoint.name)
    pinned = Pinned(**vars(checkpoint), stamp=stamp, identity=checkpoint.identity())
    if grades:
        pinned.calibration, pinned.criteria = own_calibration(checkpoint), own_criteria(checkpoint)
    return pinned


def _stamp(folder: str) -> str:
    """Changes when a file might have, which spares hashing gigabytes every night."""
    stats = {path.name: path.stat() for path in model_files(folder)}
    return hash_settings({name: [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns] for name, stat in stats.items()})
