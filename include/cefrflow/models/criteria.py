"""A rubric's columns, each a straight line on what a grader has already read of an essay."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np

from cefrflow.errors import ModelError
from cefrflow.grading.scales import Numbers
from cefrflow.hub.checkpoints import Checkpoint

FORMAT_VERSION = 1
_NAMES_FILE, _LINES_FILE = "criteria.json", "criteria.npz"


@dataclass(frozen=True)
class Criteria:
    names: Sequence[str]
    weight: Numbers  # features x criteria
    bias: Numbers
    bounds: Numbers  # the lowest ratings that it was taught, and the highest

    @classmethod
    def of(cls, model: Checkpoint) -> Self | None:
        if not (names := own_criteria(model)):
            return None
        try:
            with np.load(model.file(_LINES_FILE), allow_pickle=False) as arrays:
                return cls(names, **arrays)
        except (BadZipFile, ValueError, EOFError, TypeError) as error:
            raise ModelError(f"{_LINES_FILE} of {model.name} is damaged. Fetch the model again.") from error

    def save(self, folder: Path) -> None:
        (folder / _NAMES_FILE).write_text(json.dumps({"cefrflow_format": FORMAT_VERSION, "names": list(self.names)}))
        np.savez(folder / _LINES_FILE, weight=self.weight, bias=self.bias, bounds=self.bounds)

    def scores(self, features: Numbers) -> Numbers:
        return np.asarray((features @ self.weight + self.bias).clip(*self.bounds))

    def cells(self, features: Numbers) -> list[dict[str, float] | None]:
        return [
            dict(zip(self.names, own.tolist(), strict=True)) if np.isfinite(own).all() else None
            for own in self.scores(features)
        ]


def own_criteria(model: Checkpoint) -> list[str]:
    if not (model.folder(weights=False) / _NAMES_FILE).exists():
        return []
    model.require_format(saved := model.json(_NAMES_FILE, "names"), FORMAT_VERSION)
    return list(saved["names"])
