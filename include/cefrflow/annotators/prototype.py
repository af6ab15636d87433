"""CEFR levels for sentences, by nearness to each level's prototypes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cefrflow.annotators.annotator import COVERAGE, Annotator, Checkpoints, Raw, fixed_lists, review_columns
from cefrflow.annotators.model import Model
from cefrflow.checkpoints import Checkpoint
from cefrflow.errors import ModelError
from cefrflow.levels import LEVELS, parse_level

if TYPE_CHECKING:
    from cefrflow.engine.hardware import Hardware

MODEL_TYPE = "cefr_prototype"
MAX_TOKENS = 128
# Every run of adjacent levels, narrowest first.
_LOWS, _HIGHS = np.array([(low, low + span) for span in range(len(LEVELS)) for low in range(len(LEVELS) - span)]).T


@dataclass(frozen=True, kw_only=True)
class Prototype(Annotator):
    kind = "prototype"
    counted_column = "level"
    method = (
        "An encoder's hidden states are averaged over the sentence's tokens and L2-normalised. The cosines between "
        "that vector and each level's prototypes, times a temperature, go through a softmax. The model grades "
        "sentences, not documents. Under 8 tokens a sentence is flagged `too_short`."
    )
    column_notes: ClassVar[dict[str, str]] = {
        "level": "The most probable CEFR level",
        "probabilities": "Of A1, A2, B1, B2, C1 and C2",
        "confidence": "The probability of `level`",
        "expected_level": "The probability-weighted level, from 1 (A1) to 6 (C2)",
        "level_low": "Start of the narrowest run of levels around `level` that has 90% of the probability",
        "level_high": "End of that run",
        "needs_review": "The row is flagged, or `confidence` is under 0.5",
        "label": "The input's own level, if it had one",
    }

    model: str = "fffffwl/swe-cefr-sp"
    base: str | None = None
    max_tokens: int | None = MAX_TOKENS
    aggregation: Literal["auto", "mean_prototype", "mean_cosine"] = "auto"
    prototype_order: Literal["auto", "by_level", "by_prototype"] = "auto"

    @property
    def usual_language(self) -> str:
        return "sv" if self.model == Prototype.model else "any"

    def locate(self) -> Checkpoints:
        checkpoints = super().locate()
        config = checkpoints["model"].json("config.json")
        if config.get("model_type") != MODEL_TYPE:
            raise ModelError(
                f"{self.model} is not a {MODEL_TYPE} model. To make one from it, run "
                f"`cefrflow train prototype FILE --base {self.model} --frozen`."
            )
        if "encoder_config" not in config:  # the published format only names its encoder's architecture
            encoder = self.base or checkpoints["model"].json("config.json", "encoder_name")["encoder_name"]
            checkpoints["base"] = Checkpoint.locate(encoder)
        return checkpoints

    def build(self, checkpoints: Checkpoints, hardware: "Hardware") -> Model:
        from cefrflow.annotators.prototype_model import PrototypeModel

        return PrototypeModel(self, checkpoints, hardware)

    def outputs(self, raw: Raw, flagged: NDArray[np.bool_]) -> dict[str, pa.Array]:
        probabilities = softmax(raw.astype(np.float64))
        level, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
        low, high = level_range(probabilities)
        names = pa.array(LEVELS)
        return {
            "level": names.take(level),
            "probabilities": fixed_lists(probabilities),
            "confidence": pa.array(confidence.astype(np.float32)),
            "expected_level": pa.array(expected_level(probabilities).astype(np.float32)),
            "level_low": names.take(low),
            "level_high": names.take(high),
        } | review_columns(flagged | (confidence < 0.5))

    def doubt(self, raw: Raw) -> NDArray[Any]:
        return np.asarray(1 - softmax(raw).max(axis=1))

    def label_column(self, labels: Sequence[str | None]) -> dict[str, pa.Array]:
        return {"label": pa.array([parse_level(label) for label in labels], pa.string())}


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def expected_level(probabilities: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(probabilities @ np.arange(1, len(LEVELS) + 1))


def level_range(probabilities: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The narrowest run that holds the top level and enough probability; of equally narrow runs, the most probable."""
    below = np.pad(probabilities.cumsum(axis=1), ((0, 0), (1, 0)))
    mass = below[:, _HIGHS + 1] - below[:, _LOWS]
    top = probabilities.argmax(axis=1)[:, None]
    enough = (mass >= COVERAGE) & (top >= _LOWS) & (top <= _HIGHS)
    best = np.where(enough, _HIGHS - _LOWS - mass, np.inf).argmin(axis=1)
    return _LOWS[best], _HIGHS[best]
