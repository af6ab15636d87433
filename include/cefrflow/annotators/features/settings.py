"""CEFR levels for German essays, from measures of the text and, unless it has none, an encoder's states."""

from dataclasses import dataclass
from typing import ClassVar

from cefrflow.errors import ConfigError, ModelError
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.models.annotator import Checkpoints
from cefrflow.models.grader import LevelGrader

MODEL_TYPE = "cefr_features"


@dataclass(frozen=True, kw_only=True)
class Features(LevelGrader):
    kind = "features"
    grades_essays = True
    implementation = "cefrflow.annotators.features.model:FeaturesModel"
    trainers: ClassVar[dict[str, str]] = {"features": "cefrflow.annotators.features.trainer:TRAINER"}
    locating = (*LevelGrader.locating, "base")
    worst_to_usual = 6.0  # as measured on MERLIN's essays
    method = (
        "A classifier reads 15 measures of the essay, such as its length and its words' variety, and the TF-IDF "
        "weights of common words and letter sequences. If the model has a base, it also reads that encoder's hidden "
        "states, averaged over the whole essay. Under 20 words an essay is flagged `too_short`."
    )

    model: str = ""
    base: str | None = None

    def __post_init__(self) -> None:
        if not self.model:
            raise ConfigError("features has no published model. Train one with `cefrflow train features`, and name it.")
        super().__post_init__()

    @property
    def usual_language(self) -> str:
        return "de"

    def locate(self) -> Checkpoints:
        checkpoints = super().locate()
        config = checkpoints["model"].json("config.json")
        if config.get("model_type") != MODEL_TYPE:
            raise ModelError(f"{self.model} is not a features model. `cefrflow train features FILE` makes one.")
        if base := config.get("base"):
            named = (self.base, None) if self.base else (base["name"], base["revision"])
            checkpoints["base"] = Checkpoint.locate(*named)
        return checkpoints

    def runs_network(self, checkpoints: Checkpoints) -> bool:
        return "base" in checkpoints
