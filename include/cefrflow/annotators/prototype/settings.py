"""CEFR levels for sentences, by nearness to each level's prototypes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cefrflow.errors import ModelError
from cefrflow.grading.flags import COMBINED
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.models.annotator import FLAGS_TYPE, Checkpoints, Raw
from cefrflow.models.grader import LevelGrader

MODEL_TYPE = "cefr_prototype"
MAX_TOKENS = 128


@dataclass(frozen=True, kw_only=True)
class Prototype(LevelGrader):
    kind = "prototype"
    grades_sentences = True
    implementation = "cefrflow.annotators.prototype.model:PrototypeModel"
    trainers: ClassVar[dict[str, str]] = {"prototype": "cefrflow.annotators.prototype.trainer:TRAINER"}
    defining = (*LevelGrader.defining, "aggregation", "prototype_order")
    locating = (*LevelGrader.locating, "base")
    method = (
        "An encoder's hidden states are averaged over the sentence's tokens and L2-normalised. The cosines between "
        "that vector and each level's prototypes, times a temperature, go through a softmax. A text of several "
        "sentences gets the mean of their levels. Under 8 tokens a sentence is flagged `too_short`."
    )

    model: str = "fffffwl/swe-cefr-sp"
    base: str | None = None
    max_tokens: int | None = MAX_TOKENS
    aggregation: Literal["auto", "mean_prototype", "mean_cosine"] = "auto"
    prototype_order: Literal["auto", "by_level", "by_prototype"] = "auto"

    @property
    def usual_language(self) -> str:
        return "sv" if self.model == Prototype.model else "any"

    def results(
        self, raw: Raw, tokens: Sequence[int], flags: Sequence[Sequence[str]], **details: Any
    ) -> dict[str, pa.Array]:
        """A calibration is for single sentences or for combined ones, and promises nothing of the others."""
        said = pa.array(flags, FLAGS_TYPE)
        is_combined = np.zeros(len(raw), bool)
        is_combined[pc.list_parent_indices(said).filter(pc.equal(said.flatten(), COMBINED))] = True
        if is_combined.any():
            flags = [[flag for flag in own if flag != COMBINED] for own in said.to_pylist()]
        columns = super().results(raw, tokens, flags, **details)
        if not self.fitted or (is_covered := is_combined == self.fitted.combined).all():
            return columns
        bare = self.having(fitted=None).results(raw, tokens, flags, **details)
        return {name: pc.if_else(is_covered, column, bare[name]) for name, column in columns.items()}

    def locate(self) -> Checkpoints:
        checkpoints = super().locate()
        config = checkpoints["model"].json("config.json")
        if config.get("model_type") != MODEL_TYPE:
            raise ModelError(
                f"{self.model} is not a {MODEL_TYPE} model. To make one from it, run "
                f"`cefrflow train prototype FILE --base {self.model}`."
            )
        if "encoder_config" not in config:  # the published format only names its encoder's architecture
            encoder = self.base or checkpoints["model"].json("config.json", "encoder_name")["encoder_name"]
            checkpoints["base"] = Checkpoint.locate(encoder)
        return checkpoints
