"""Scores the model that a pipeline has now on a new model's held-out texts, so that the two can be set side by side."""

from typing import Any, TypedDict

from cefrflow.config.branches import Branch
from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import Corpus
from cefrflow.errors import CefrflowError
from cefrflow.grading.scales import Scale
from cefrflow.models.grader import Grader
from cefrflow.models.kinds import kind_named
from cefrflow.results.pinning import Pinning
from cefrflow.store.store import Store, viewable
from cefrflow.training.existing_models import scored
from cefrflow.training.progress import Progress
from cefrflow.training.train import Trained
from cefrflow.writing.sentences import sentences_of


class Current(TypedDict):
    pipeline: str
    annotator: str | None  # its name, if the pipeline has `annotators`
    split: str | None  # what suits the new model, if this one splits
    model: str
    evaluation: dict[str, Any]
    problem: str | None  # why it has no scores


def rival_in(pipeline: Pipeline, kind: str, scale: Scale) -> Branch | None:
    """The grader that the new model would replace: one of its kind, else one on its scale."""
    alike = [
        each
        for each in pipeline.branches.values()
        if isinstance(each.annotator, Grader) and each.annotator.scale is scale
    ]
    return min(alike, key=lambda branch: branch.annotator.kind != kind, default=None)


def current_beside(trained: Trained, kind: str, pipeline: Pipeline, branch: Branch, progress: Progress) -> Current:
    """A model that cannot be loaded must not cost the new one its report."""
    name = None if pipeline.annotator else branch.name
    split = ("sentences" if _suits_sentences(trained, kind) else "none") if branch.split_as else None
    current = Current(
        pipeline=pipeline.name, annotator=name, split=split, model=branch.annotator.model, evaluation={}, problem=None
    )
    try:
        with viewable(pipeline) as pipeline:
            pinning = Pinning.of(branch, Corpus(Store(pipeline, read_only=True)))
        if not pinning.pin:
            current["problem"] = "No run has used it yet."
        elif len(trained.held_out):
            current["model"] = pinning.pin.label
            current["evaluation"] = scored(
                pinning.grader, pinning.pin.checkpoints, trained.taught, trained.held_out, progress
            )[0]
    except CefrflowError as error:
        current["problem"] = error.message
    return current


def _suits_sentences(trained: Trained, kind: str) -> bool:
    texts = trained.taught.texts
    return kind_named(kind).grades_sentences or 2 * sum(len(sentences_of(text)) == 1 for text in texts) > len(texts)
