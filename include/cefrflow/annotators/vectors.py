"""Mean-pooled hidden states of any encoder or decoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cefrflow.annotators.annotator import Annotator, Checkpoints, Raw, fixed_lists
from cefrflow.annotators.model import Model
from cefrflow.levels import parse_level

if TYPE_CHECKING:
    from cefrflow.engine.hardware import Hardware

_LARGEST_FP16 = 65504.0


@dataclass(frozen=True, kw_only=True)
class Vectors(Annotator):
    kind = "vectors"
    tolerance = (2 - 2 * 0.999) ** 0.5  # a cosine of 0.999
    worst_to_usual = 3.5  # an error over many dimensions varies less
    is_grader = False
    counted_column = "cefr_level"
    method = (
        "Each vector is the float32 mean of Transformers' `hidden_states[layer]` over the text's tokens, including "
        "those that the tokenizer adds by itself (for Gemma, one BOS). Layer -1 is the last: it comes after the final "
        "norm, and an inner layer does not. A vector that is not finite is computed again in fp32. If it still is "
        "not, NaN becomes 0, infinity becomes ±65504, and the row is flagged `sanitized`."
    )
    column_notes: ClassVar[dict[str, str]] = {
        "hidden_vector": "The pooled hidden state",
        "cefr_level": "The input's label as A1 to C2 (A2+ is A2); null if it had none, or another kind of label",
    }

    model: str = "google/gemma-2-2b"
    layer: int = -1

    def build(self, checkpoints: Checkpoints, hardware: "Hardware") -> Model:
        from cefrflow.engine.engine import Engine
        from cefrflow.engine.recipe import Recipe

        recipe = Recipe(checkpoint=checkpoints["model"], layer=self.layer, max_tokens=self.max_tokens)
        return _VectorModel(self, Engine(recipe, hardware, self.batch_tokens, self.compile))

    def outputs(self, raw: Raw, flagged: NDArray[np.bool_]) -> dict[str, pa.Array]:
        return {"hidden_vector": fixed_lists(raw)}

    def errors(self, raw: Raw, exact: Raw) -> Raw:
        return np.asarray(np.linalg.norm(raw - exact, axis=1) / np.linalg.norm(exact, axis=1))

    def label_column(self, labels: Sequence[str | None]) -> dict[str, pa.Array]:
        return {"cefr_level": pa.array([parse_level(label) for label in labels], pa.string())}


class _VectorModel(Model):
    def head(self, pooled: Raw) -> Raw:
        return np.nan_to_num(pooled, nan=0.0, posinf=_LARGEST_FP16, neginf=-_LARGEST_FP16)
