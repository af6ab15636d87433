"""Annotators that give a grade with a range, and those of them whose grade is a CEFR level."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cefrflow.errors import ModelError
from cefrflow.grading.calibration import Calibration
from cefrflow.grading.levels import LEVELS, parse_level
from cefrflow.grading.scales import LEVEL_SCALE, Grades, Numbers, Scale, expected_miss, expected_place
from cefrflow.models.annotator import Annotator, Raw, fixed_lists, root_mean_square

_CRITERIA = "Each criterion's expected score, on its labels' scale. Levels run from 1 (A1) to 6 (C2)"
_FLAGGED_ONLY = "The row is flagged. On held-out labels the model's doubt did not predict its errors, so it is not used"


@dataclass(frozen=True, kw_only=True)
class Grader(Annotator):
    scale: ClassVar[Scale]
    is_grader = True
    incidental: ClassVar[tuple[str, ...]] = (*Annotator.incidental, "calibration")
    # Defining settings that move the outputs no more than rounding does, so that a calibration holds across them.
    slight: ClassVar[tuple[str, ...]] = ("precision",)

    calibration: str | None = None

    def calibrated(self, own: dict[str, Any] | None, identity: str, criteria: Sequence[str] = ()) -> Self:
        """With the file that `calibration` names, else with the calibration that came with the model.

        One that was fitted under other settings promises nothing about these outputs, and is not used.
        """
        fitted = Calibration.read(Path(self.calibration)) if self.calibration else own and Calibration.parse(own)
        if fitted and (fitted.kind != self.kind or (self.calibration and fitted.model != identity)):
            raise ModelError(
                f"{self.calibration or 'The calibration'} was fitted to another model than {self.model}, or to another "
                "revision of it. Run `cefrflow calibrate` again, or remove `calibration`."
            )
        is_of_use = fitted and fitted.settings == self.departures()
        return self.having(fitted=fitted if is_of_use else None, criteria=tuple(criteria))

    def having(self, **of_its_model: Any) -> Self:
        ready = copy(self)
        vars(ready).update(of_its_model)
        return ready

    @property
    def notes(self) -> dict[str, str]:
        notes = self.column_notes | {"criteria": _CRITERIA}
        return notes if self._trusts_doubt else notes | {"needs_review": _FLAGGED_ONLY}

    @property
    def _trusts_doubt(self) -> bool:
        return not self.fitted or self.fitted.doubt_predicts

    def departures(self) -> dict[str, Any]:
        """The settings that are not the defaults, and that move the outputs by more than rounding does."""
        defaults = {setting.name: setting.default for setting in fields(self)}
        moving = self.defining_settings().keys() - set(self.slight)
        return {key: getattr(self, key) for key in sorted(moving) if getattr(self, key) != defaults[key]}

    @property
    def temperature(self) -> float:
        return self.fitted.temperature if self.fitted else 1.0

    def margins(self, raw: Raw) -> Numbers:
        return self.scale.margins(raw, self.scale.top(raw))

    def shifts(self, raw: Raw, exact: Raw) -> Numbers:
        return np.asarray(self.scale.margins(raw, self.scale.top(exact)) - self.margins(exact))

    def doubt(self, raw: Raw) -> Numbers:
        return expected_miss(self.scale.probabilities(raw, self.temperature), self.scale.top(raw))

    def review_columns(self, grades: Grades, flagged: NDArray[np.bool_]) -> dict[str, pa.Array]:
        calibrated = np.full(len(flagged), self.fitted is not None)
        return {
            "calibrated": pa.array(calibrated),
            "needs_review": pa.array(flagged | (grades.doubtful & self._trusts_doubt)),
        }


@dataclass(frozen=True, kw_only=True)
class LevelGrader(Grader):
    scale = LEVEL_SCALE
    tolerance = 0.03
    counted_column = "level"
    column_notes: ClassVar[dict[str, str]] = {
        "level": "The most probable CEFR level",
        "probabilities": "Of A1, A2, B1, B2, C1 and C2",
        "confidence": "The probability of `level`",
        "expected_level": "The probability-weighted level, from 1 (A1) to 6 (C2)",
        "level_low": "Start of a run of levels around `level` that is meant to hold the true one 90% of the time",
        "level_high": "End of that run",
        "needs_review": "The row is flagged, or in the most doubtful fifth (uncalibrated: `confidence` is under 0.5)",
        "label": "The input's own level, if it had one",
    }

    def outputs(self, raw: Raw, flagged: NDArray[np.bool_]) -> dict[str, pa.Array]:
        grades, names = self.scale.grades(raw, self.fitted), pa.array(LEVELS)
        return {
            "level": names.take(grades.top),
            "probabilities": fixed_lists(grades.probabilities),
            "confidence": pa.array(grades.probabilities.max(axis=1).astype(np.float32)),
            "expected_level": pa.array(expected_level(grades.probabilities).astype(np.float32)),
            "level_low": names.take(grades.low),
            "level_high": names.take(grades.high),
        } | self.review_columns(grades, flagged)

    def errors(self, raw: Raw, exact: Raw) -> Numbers:
        ours, theirs = (self.scale.probabilities(each, self.temperature) for each in (raw, exact))
        return np.asarray(np.abs(ours - theirs).max(axis=1))

    def likely_worst(self, raw: Raw, exact: Raw) -> float:
        """As if each were at even odds, where a probability moves by a quarter of its logit. Sure texts hide errors."""
        return self.worst_to_usual * root_mean_square(self.shifts(raw, exact)) / self.temperature / 4

    def label_column(self, labels: Sequence[str | None]) -> dict[str, pa.Array]:
        return {"label": pa.array([parse_level(label) for label in labels], pa.string())}


def expected_level(probabilities: Numbers) -> Numbers:
    return expected_place(probabilities) + 1
