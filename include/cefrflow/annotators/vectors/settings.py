"""Mean-pooled hidden states of any encoder or decoder."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cefrflow.models.annotator import Annotator, Raw, fixed_lists


@dataclass(frozen=True, kw_only=True)
class Vectors(Annotator):
    kind = "vectors"
    implementation = "cefrflow.annotators.vectors.model:VectorModel"
    trainers: ClassVar[dict[str, str]] = {"probe": "cefrflow.annotators.vectors.probe:TRAINER"}
    defining = (*Annotator.defining, "layer")
    worst_to_usual = 3.5  # an error over many dimensions varies less
    method = (
        "Each vector is the float32 mean of Transformers' `hidden_states[layer]` over the text's tokens, including "
        "those that the tokenizer adds by itself (for Gemma, one BOS). Layer -1 is the last: it comes after the final "
        "norm, and an inner layer does not. A vector that is not finite is computed again in fp32. If it still is "
        "not, NaN becomes 0, infinity becomes ±65504, and the row is flagged `sanitized`."
    )
    column_notes: ClassVar[dict[str, str]] = {
        "hidden_vector": "The pooled hidden state",
    }

    model: str = "google/gemma-2-2b"
    layer: int = -1

    def outputs(self, raw: Raw, flagged: NDArray[np.bool_]) -> dict[str, pa.Array]:
        return {"hidden_vector": fixed_lists(raw)}
