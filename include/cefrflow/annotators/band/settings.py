"""IELTS writing bands, each with its own spread."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cefrflow.errors import ConfigError
from cefrflow.grading.levels import level_of_band, parse_band
from cefrflow.grading.scales import BAND_SCALE, Numbers
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.models.annotator import Checkpoints, Raw
from cefrflow.models.grader import Grader

MAX_TOKENS = 768


@dataclass(frozen=True, kw_only=True)
class Band(Grader):
    kind = "band"
    grades_essays = True
    implementation = "cefrflow.annotators.band.model:load_band"
    trainers: ClassVar[dict[str, str]] = {"band": "cefrflow.annotators.band.trainer:TRAINER"}
    defining = (*Grader.defining, "endpoint", "served_as")
    slight = (*Grader.slight, "endpoint", "served_as")
    locating = (*Grader.locating, "base")
    scale = BAND_SCALE
    tolerance = 0.05
    reads_question = True
    counted_column = "band"
    method = (
        "A base with its LoRA adapter merged reads the essay. Of a causal base, which reads an instruction and the "
        "question first, the last token's state is taken. Of an encoder it is the mean states over the whole essay, "
        "and 15 measures of the text. A two-layer head turns that into the mean and spread of a normal distribution "
        "over bands. English only. Bands up to 4.5 and from 8.5 are unreliable."
    )
    column_notes: ClassVar[dict[str, str]] = {
        "band": "`mu` to the nearest half band, from 0 to 9",
        "mu": "The predicted band, not rounded",
        "sigma": "Its predicted standard deviation",
        "band_low": "Start of a run of bands around `band` that is meant to hold the true one 90% of the time",
        "band_high": "End of that run",
        "level": "The CEFR level of `band`; null below 4.0, where IELTS defines none",
        "needs_review": (
            "The row is flagged, or in the most doubtful fifth (uncalibrated: `sigma` is over 1, or `band` is up to "
            "4.5 or from 8.5)"
        ),
        "label": "The input's own band, if it had one",
    }

    model: str = "ndtran0101/qwen3-embedding-8b-ielts-band-lora"
    base: str | None = None
    max_tokens: int | None = MAX_TOKENS
    endpoint: str | None = None
    served_as: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.endpoint is not None and not re.fullmatch(r"https?://[\w.:\[\]-]+(/\S*)?", self.endpoint):
            raise ConfigError("endpoint must be a URL such as http://localhost:8000/v1. A key goes in VLLM_API_KEY.")
        if self.served_as and not self.endpoint:
            raise ConfigError("served_as goes with endpoint.")

    def defining_settings(self) -> dict[str, Any]:
        """A server's results are kept apart from ours, but its address may change, and is not for publishing."""
        return super().defining_settings() | ({"endpoint": "vllm"} if self.endpoint else {})

    @property
    def usual_language(self) -> str:
        return "en"

    def locate(self) -> Checkpoints:
        adapter = Checkpoint.locate(self.model, self.revision, marker="adapter_config.json")
        if self.base:
            return {"model": adapter, "base": Checkpoint.locate(self.base)}
        config = adapter.json("adapter_config.json", "base_model_name_or_path")
        return {"model": adapter, "base": Checkpoint.locate(config["base_model_name_or_path"], config.get("revision"))}

    def runs_network(self, checkpoints: Checkpoints) -> bool:
        return not self.endpoint

    def outputs(self, raw: Raw, flagged: NDArray[np.bool_]) -> dict[str, pa.Array]:
        grades = self.scale.grades(raw, self.fitted)
        band, low, high = (self.scale.step * at.astype(np.float32) for at in (grades.top, grades.low, grades.high))
        return {
            "band": pa.array(band),
            "mu": pa.array(raw[:, 0]),
            "sigma": pa.array(raw[:, 1] * np.float32(self.temperature)),
            "band_low": pa.array(low),
            "band_high": pa.array(high),
            "level": pa.array([level_of_band(value) for value in band.tolist()], pa.string()),
        } | self.review_columns(grades, flagged)

    def errors(self, raw: Raw, exact: Raw) -> Numbers:
        return np.asarray(np.abs(raw[:, 0] - exact[:, 0]))

    def label_column(self, labels: Sequence[str | None]) -> dict[str, pa.Array]:
        return {"label": pa.array([parse_band(label) for label in labels], pa.float32())}
