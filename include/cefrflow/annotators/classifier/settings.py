"""CEFR levels from a sequence classifier, such as those that are on the Hub already."""

from dataclasses import dataclass

from cefrflow.errors import ModelError, some
from cefrflow.grading.scales import LEVEL_SCALE
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.models.annotator import Checkpoints
from cefrflow.models.grader import LevelGrader


@dataclass(frozen=True, kw_only=True)
class Classifier(LevelGrader):
    kind = "classifier"
    grades_essays = True
    implementation = "cefrflow.annotators.classifier.model:ClassifierModel"
    method = (
        "A Transformers sequence classifier gives a logit for each of its labels, which go through a softmax. Labels "
        "of one level, such as B1 and B1+, are added up. A level that it has no label for is never given."
    )

    model: str = "UniversalCEFR/xlm-roberta-base-cefr-all-classifier"
    max_tokens: int | None = 512

    def locate(self) -> Checkpoints:
        checkpoints = super().locate()
        levels_of(checkpoints["model"])  # so that a wrong model is refused before its weights are fetched
        return checkpoints


def levels_of(model: Checkpoint) -> list[int]:
    """For each of the classifier's logits, its level's place on the scale."""
    config = model.json("config.json")
    labels = [str(label) for _, label in sorted((int(at), label) for at, label in config.get("id2label", {}).items())]
    places = [place for label in labels if (place := LEVEL_SCALE.place(label)) is not None]
    if len(places) < len(labels) or len(set(places)) < 2:
        raise ModelError(
            f"The labels of {model.name} are not CEFR levels: {some(labels, 6) or 'it has none'}. If you know which "
            "level each stands for, write that in id2label of config.json, in a folder with a copy of the model."
        )
    if config.get("problem_type") not in (None, "single_label_classification"):
        raise ModelError(f"{model.name} is for {config['problem_type']}, so its logits are no choice of one level.")
    return places
