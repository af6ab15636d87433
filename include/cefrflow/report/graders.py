"""Chooses what `cefrflow compare` sets side by side."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cefrflow.config.branches import Branch
from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import Corpus
from cefrflow.errors import ConfigError
from cefrflow.models.grader import Grader
from cefrflow.publishing.memory import Built, last_built
from cefrflow.results.comparison import Comparison, Side, compare
from cefrflow.results.pin import pin_model
from cefrflow.results.snapshot import Snapshot
from cefrflow.review.reviews import standing_reviews
from cefrflow.store.store import Store, viewable


def compare_graders(pipeline: Pipeline, names: Sequence[str] = ()) -> dict[str, Comparison]:
    """Two of them, or else each against its previous model. By a title for each."""
    if len(names) > 2:
        raise ConfigError("Name two graders, or none to compare each with its previous model.")
    with viewable(pipeline) as pipeline:
        corpus = Corpus(Store(pipeline, read_only=True))
        reviews = partial(standing_reviews, corpus.store)
        chosen = [pipeline.branch(name) for name in names] or [
            each for each in pipeline.branches.values() if each.annotator.is_grader
        ]
        sides = [_side(branch, corpus) for branch in chosen]
        if len(names) == 2:
            first, second = (replace(side, name=name) for side, name in zip(sides, names, strict=True))
            return {" and ".join(names): compare(first, second, reviews)}
        built, found = last_built(corpus.store).configs, {}
        for branch, side in zip(chosen, sides, strict=True):
            last = built.get(branch.name, Built())
            # While the dataset is held back, the model that it still has is the previous one.
            earlier = (
                each for each in (last.model, last.previous) if each and each.fingerprint != side.snapshot.fingerprint
            )
            if (model := next(earlier, None)) and (before := model.side(corpus, pipeline.split_as)):
                found[branch.name] = compare(before, side, reviews)
        if not found:
            raise ConfigError(f"No grader of {pipeline.name} has published with another model. Name two to compare.")
        return found


def _side(branch: Branch, corpus: Corpus) -> Side:
    if not isinstance(branch.annotator, Grader):
        raise ConfigError(f"{branch.name} gives no grades.")
    pin = pin_model(branch, corpus.store)
    return Side(pin.label, Snapshot.of(corpus, branch, pin.fingerprint), branch.annotator.scale)
