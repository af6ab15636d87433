"""IELTS writing bands, each with its own spread."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cefrflow.annotators.annotator import COVERAGE, Annotator, Checkpoints, Raw, review_columns
from cefrflow.annotators.model import Model
from cefrflow.checkpoints import Checkpoint
from cefrflow.levels import level_of_band, parse_band

if TYPE_CHECKING:
    from cefrflow.engine.hardware import Hardware

MAX_TOKENS = 768
_SIGMAS_TO_COVER = NormalDist().inv_cdf((1 + COVERAGE) / 2)


@dataclass(frozen=True, kw_only=True)
class Band(Annotator):
    kind = "band"
    reads_question = True
    counted_column = "band"
    method = (
        "A causal model with its LoRA adapter merged reads an instruction, the question and the essay. The last "
        "token's final state goes through a two-layer head, which gives the mean and spread of a normal distribution "
        "over bands. English only. Bands up to 4.5 and from 8.5 are unreliable."
    )
    column_notes: ClassVar[dict[str, str]] = {
        "band": "`mu` to the nearest half band, from 0 to 9",
        "mu": "The predicted band, not rounded",
        "sigma": "Its predicted standard deviation",
        "band_low": "`mu` - 1.645 `sigma` as a band: the start of a 90% range",
        "band_high": "`mu` + 1.645 `sigma` as a band",
        "level": "The CEFR level of `band`; null below 4.0, where IELTS defines none",
        "needs_review": "The row is flagged, `sigma` is over 1, or `band` is up to 4.5 or from 8.5",
        "label": "The input's own band, if it had one",
    }

    model: str = "ndtran0101/qwen3-embedding-8b-ielts-band-lora"
    base: str | None = None
    max_tokens: int | None = MAX_TOKENS

    @property
    def usual_language(self) -> str:
        return "en"

    def locate(self) -> Checkpoints:
        adapter = Checkpoint.locate(self.model, self.revision, marker="adapter_config.json")
        if self.base:
            return {"model": adapter, "base": Checkpoint.locate(self.base)}
        config = adapter.json("adapter_config.json", "base_model_name_or_path")
        return {"model": adapter, "base": Checkpoint.locate(config["base_model_name_or_path"], config.get("revision"))}

    def build(self, checkpoints: Checkpoints, hardware: "Hardware") -> Model:
        from cefrflow.annotators.band_model import BandModel

        return BandModel(self, checkpoints, hardware)

    def outputs(self, raw: Raw, flagged: NDArray[np.bool_]) -> dict[str, pa.Array]:
        mu, sigma = raw.T
        band = nearest_band(mu)
        return {
            "band": pa.array(band),
            "mu": pa.array(mu),
            "sigma": pa.array(sigma),
            "band_low": pa.array(nearest_band(mu - _SIGMAS_TO_COVER * sigma)),
            "band_high": pa.array(nearest_band(mu + _SIGMAS_TO_COVER * sigma)),
            "level": pa.array([level_of_band(value) for value in band.tolist()], pa.string()),
        } | review_columns(flagged | (sigma > 1) | (band <= 4.5) | (band >= 8.5))

    def doubt(self, raw: Raw) -> NDArray[Any]:
        return raw[:, 1]

    def label_column(self, labels: Sequence[str | None]) -> dict[str, pa.Array]:
        return {"label": pa.array([parse_band(label) for label in labels], pa.float32())}


def nearest_band(mu: NDArray[Any]) -> Raw:
    """Ties go up, as IELTS rounds. `np.round` would send 6.25 down."""
    return np.asarray(np.floor(np.clip(mu.astype(np.float64), 0, 9) * 2 + 0.5) / 2, np.float32)
