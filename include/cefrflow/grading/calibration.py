"""A grader's uncertainty, as fitted to held-out labels. It is applied to raw outputs, so it needs no model."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from cefrflow.errors import ModelError
from cefrflow.hub.checkpoints import CALIBRATION_FILE, Checkpoint

FORMAT_VERSION = 2
# With 50 labels, about one calibration in four covers under 85% or over 95%. With fewer the promise means little.
FEWEST_LABELS = 50
ADVISED_LABELS = 100


@dataclass(frozen=True, kw_only=True)
class Calibration:
    kind: str
    labels: int  # how many it was fitted to
    temperature: float  # over 1 makes the model less sure
    reach: float  # a range holds the grades whose nonconformity is at most this
    review_above: float  # a text with more doubt than this is in doubt
    doubt_predicts: bool = True  # whether such texts were graded worse. If not, they need no review
    combined: bool = False  # whether it is for answers that are graded by their sentences, and not for one sentence
    model: str | None = None  # the identity of the model, which a file outside its folder must match
    settings: dict[str, Any] = field(default_factory=dict)  # those that it was fitted under, less the defaults

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.parse(json.loads(path.read_bytes()))
        except FileNotFoundError as error:
            raise ModelError(f"There is no calibration file {path}. `cefrflow calibrate` writes one.") from error
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise ModelError(f"{path} is not a calibration ({error}). Run `cefrflow calibrate` again.") from error

    @classmethod
    def parse(cls, saved: dict[str, Any]) -> Self:
        if saved.get("cefrflow_format", FORMAT_VERSION) > FORMAT_VERSION:
            raise ModelError("The model's calibration was saved by a newer cefrflow. Upgrade cefrflow to use it.")
        fitted = cls(**{key: value for key, value in saved.items() if key != "cefrflow_format"})
        if not (math.isfinite(fitted.temperature + fitted.reach + fitted.review_above) and fitted.temperature > 0):
            raise ValueError("its numbers are out of range")
        return fitted

    def as_json(self) -> dict[str, Any]:
        return {"cefrflow_format": FORMAT_VERSION} | asdict(self)

    def write(self, path: Path) -> None:
        """Renamed into place, since a pipeline may be reading it."""
        draft = path.with_name(f".{path.name}.new")
        draft.write_text(json.dumps(self.as_json(), indent=2))
        draft.replace(path)


def own_calibration(model: Checkpoint) -> dict[str, Any] | None:
    path = model.folder(weights=False) / CALIBRATION_FILE
    return Calibration.read(path).as_json() if path.exists() else None
