"""Trains a `features` grader. All three classifiers are cross-validated, and the best is saved."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from cefrflow.annotators.features.model import (
    FORMAT_VERSION,
    TERMS,
    logits,
    open_encoder,
    tf_idf,
)
from cefrflow.annotators.features.settings import MODEL_TYPE, Features
from cefrflow.errors import ConfigError, InputError, ModelError
from cefrflow.grading.agreement import agreement, confusion
from cefrflow.grading.levels import LEVELS
from cefrflow.grading.scales import LEVEL_SCALE, Numbers, Places
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.models.criteria import Criteria
from cefrflow.models.essays import bounds_of, essays_at_a_time, measured, usual_layers, whole_essays
from cefrflow.pseudonyms.vocabulary import name_test
from cefrflow.training.boundaries import with_offsets
from cefrflow.training.conformal import fit_temperature
from cefrflow.training.criteria import fit_criteria, ratings_of
from cefrflow.training.logistic import fit_logistic
from cefrflow.training.ridge import evening, fit_line
from cefrflow.training.splits import cross, folds_of
from cefrflow.training.task import HeldOut, Task, Trainer, loading
from cefrflow.writing.measures import measures

_DEFAULT_BASE, _NO_BASE = "FacebookAI/xlm-roberta-base", "none"
RECIPES = ("ordinal", "logistic", "forest")
_MOST_TERMS = {"words": 500, "letters": 3000}
# Each block's share of the variance that ridge regression sees.
_SHARES = {"measures": 0.2, "words": 0.25, "letters": 1.0, "encoder": 4.0}
_TREES = 200
_METHODS = {
    "ordinal": "Ridge regression on 15 measures, 500 word terms and 3,000 letter sequences",
    "logistic": "Balanced logistic regression on 15 measures and 500 word terms",
    "forest": f"A balanced forest of {_TREES} trees on 15 measures and 500 word terms",
}
_IMPORTANCES_KEPT = 20


@dataclass(frozen=True)
class Design:
    """Every essay's features, with terms that were chosen and weighted on the training rows alone."""

    blocks: dict[str, Numbers]
    terms: dict[str, list[str]]
    idf: dict[str, Numbers]

    @property
    def matrix(self) -> Numbers:
        return np.hstack(list(self.blocks.values()))

    def scale(self, rows: Places) -> Numbers:
        """For ridge regression: each block gets its share. Terms keep their weights within it."""
        scales = []
        for name, block in self.blocks.items():
            as_one = np.sqrt(_SHARES[name] / (block[rows].var(axis=0).sum() or 1))
            scales.append(np.full(block.shape[1], as_one) if name in TERMS else evening(block[rows], _SHARES[name]))
        return np.concatenate(scales)

    @property
    def block_of_column(self) -> Numbers:
        return np.repeat(list(self.blocks), [block.shape[1] for block in self.blocks.values()])


Fitted = tuple[dict[str, Numbers], Numbers]  # the arrays to save, and each column's importance
Fit = Callable[[Design, Places, Task, Places], Fitted]


def train(task: Task) -> HeldOut:
    examples, options = task.examples, task.options
    folds, rows = folds_of(examples.groups, examples.truth, options.seed), np.flatnonzero(examples.is_random)
    base, states = _encoder_states(task)
    design_for = designer(examples.texts, states)
    unseen = {recipe: np.empty((len(folds), len(LEVELS))) for recipe in RECIPES}
    rated = np.empty((len(folds), len(task.criteria)))
    advance = task.progress("Cross-validating", len(folds))
    for seen, held in cross(folds):
        design = design_for(seen)
        for recipe, raw in unseen.items():
            raw[held] = logits(design.matrix[held], CLASSIFIERS[recipe](design, seen, task, folds)[0])
        if criteria := _criteria(design, seen, task, folds):
            rated[held] = criteria.scores(design.matrix[held])
        advance(len(held))
    # Reviewed texts were picked for being hard, so they teach the classifiers but do not judge them.
    truth, fair = examples.truth[rows], {recipe: raw[rows] for recipe, raw in unseen.items()}
    offsets, fair["ordinal"] = with_offsets(fair["ordinal"], truth, examples.truth, folds[rows])
    compared = {
        recipe: agreement(confusion(truth, raw.argmax(axis=1), len(LEVELS))) for recipe, raw in fair.items() if len(raw)
    }
    best = max(compared, key=lambda name: compared[name]["weighted_f1"] + compared[name]["qwk"], default=RECIPES[0])
    recipe = options.recipe or best

    design = design_for(np.arange(len(folds)))
    arrays, importances = CLASSIFIERS[recipe](design, np.arange(len(folds)), task, folds)
    if criteria := _criteria(design, np.arange(len(folds)), task, folds):
        criteria.save(task.folder)
    if recipe == "ordinal":
        arrays["bias"] += offsets
    temperature = fit_temperature(LEVEL_SCALE, fair[recipe], truth)
    config = {
        "cefrflow_format": FORMAT_VERSION,
        "model_type": MODEL_TYPE,
        "recipe": recipe,
        "temperature": temperature,
        "base": base,
        "importances": _named(importances, design),
        "bounds": bounds_of(design.blocks["measures"]),
        "terms": design.terms,
    }
    arrays |= {f"{name}_idf": idf for name, idf in design.idf.items()}
    save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, task.folder / "model.safetensors")
    (task.folder / "config.json").write_text(json.dumps(config, indent=1))
    method = _METHODS[recipe] + (", and the mean states of the base." if base else ".")
    table = {name: {key: round(float(value), 4) for key, value in scores.items()} for name, scores in compared.items()}
    shown = Checkpoint(base["name"], base["revision"]).public_name if base else None
    raw, usage = fair[recipe] / temperature, loading("features")
    return HeldOut(rows, raw, method, usage, shown, {"recipes": table}, rated[rows] if criteria else None)


def designer(texts: list[str], states: Numbers | None) -> Callable[[Places], Design]:
    """Counts every term once. Each fold then takes the terms that are commonest in its own training rows."""
    numbers, counters = measured(texts), {name: CountVectorizer(**how) for name, how in TERMS.items()}
    try:
        counts = {name: counter.fit_transform(texts) for name, counter in counters.items()}
    except ValueError as error:
        raise InputError("The texts hold no words. Check the text column.") from error
    names = {name: counter.get_feature_names_out() for name, counter in counters.items()}
    holds_a_name = name_test(texts)
    nameless = {name: ~np.array([holds_a_name(term) for term in terms]) for name, terms in names.items()}

    def design_for(rows: Places) -> Design:
        design = Design({"measures": numbers}, {}, {})
        for name, counted in counts.items():
            texts_with = np.asarray((counted[rows] > 0).sum(axis=0))[0] * nameless[name]
            # A term that one text alone has teaches nothing.
            kept = np.argsort(-texts_with, kind="stable")[: np.clip((texts_with > 1).sum(), 1, _MOST_TERMS[name])]
            design.terms[name] = names[name][kept].tolist()
            design.idf[name] = TfidfTransformer().fit(counted[rows][:, kept]).idf_.astype(np.float32)
            design.blocks[name] = tf_idf(counted[:, kept], design.idf[name])
        if states is not None:
            design.blocks["encoder"] = states
        return design

    return design_for


def _ordinal(design: Design, rows: Places, task: Task, folds: Places) -> Fitted:
    features, blocks, scale = design.matrix[rows], design.block_of_column, design.scale(rows)
    line = fit_line(features * scale, task.examples.targets[rows], folds[rows])
    # Minus half the squared distance between the score and each level, less what all levels have in common.
    levels, weight = np.arange(len(LEVELS)), line.weight * scale
    arrays = {"weight": np.outer(levels, weight), "bias": levels * line.bias - levels**2 / 2}
    return arrays, _effects(features, weight[None], blocks)


def _criteria(design: Design, rows: Places, task: Task, folds: Places) -> Criteria | None:
    if not (names := task.criteria):
        return None
    ratings = ratings_of(task.examples, names)[rows]
    return fit_criteria(names, design.matrix[rows], design.scale(rows), ratings, folds[rows])


def _logistic(design: Design, rows: Places, task: Task, folds: Places) -> Fitted:
    features, used = design.matrix[rows], design.block_of_column != "letters"
    weight = np.zeros((len(LEVELS), len(used)))
    is_term = design.block_of_column[used] == "words"
    weight[:, used], bias = fit_logistic(features[:, used], task.examples.truth[rows], as_they_are=is_term)
    return {"weight": weight, "bias": bias}, _effects(features, weight, design.block_of_column)


def _forest(design: Design, rows: Places, task: Task, folds: Places) -> Fitted:
    used = np.flatnonzero(design.block_of_column != "letters")
    forest = RandomForestClassifier(_TREES, class_weight="balanced", random_state=task.options.seed, n_jobs=-1)
    forest.fit(design.matrix[rows][:, used], task.examples.truth[rows])
    importances = np.zeros(len(design.block_of_column))
    importances[used] = forest.feature_importances_
    return forest_arrays(forest, used), importances


def forest_arrays(forest: Any, columns: Places) -> dict[str, Numbers]:
    trees = [estimator.tree_ for estimator in forest.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots, nodes = np.cumsum([0, *sizes[:-1]]), np.arange(sum(sizes))

    def joined(name: str) -> Numbers:
        return np.concatenate([getattr(tree, name) for tree in trees])

    is_leaf, votes = joined("children_left") < 0, np.zeros((len(nodes), len(LEVELS)), np.float32)
    votes[:, forest.classes_] = joined("value")[:, 0]
    children = {
        side: np.where(is_leaf, nodes, joined(f"children_{side}") + roots.repeat(sizes)) for side in ("left", "right")
    }
    feature = columns[joined("feature").clip(0)]
    return children | {"roots": roots, "feature": feature, "threshold": joined("threshold"), "votes": votes}


CLASSIFIERS: dict[str, Fit] = {"ordinal": _ordinal, "logistic": _logistic, "forest": _forest}


def _effects(features: Numbers, weight: Numbers, blocks: Numbers) -> Numbers:
    """How far each column moves the logits. The encoder's columns count together, in the first of them."""
    effects, inside = np.abs(weight).mean(axis=0) * features.std(axis=0), blocks == "encoder"
    if inside.any():
        effects[inside] = 0
        effects[inside.argmax()] = (features[:, inside] @ weight[:, inside].T).std(axis=0).mean()
    return np.asarray(effects)


def _named(importances: Numbers, design: Design) -> dict[str, float]:
    names = [*measures(""), *(f'{block} "{term}"' for block, terms in design.terms.items() for term in terms)]
    named = dict(zip(names, importances.tolist(), strict=False))
    if "encoder" in design.blocks:
        named["the encoder's states"] = float(importances[len(names) :].sum())
    return dict(sorted(named.items(), key=lambda pair: -pair[1])[:_IMPORTANCES_KEPT])


def _encoder_states(task: Task) -> tuple[dict[str, Any] | None, Numbers | None]:
    options, texts = task.options, task.examples.texts
    if (options.base or "").lower() == _NO_BASE:
        if options.layer is not None:
            raise ConfigError("layer needs a base.")
        return None, None
    from cefrflow.engine.self_check import load_proven
    from cefrflow.engine.weights import read_config

    base = Checkpoint.locate(options.base or _DEFAULT_BASE)
    layers = usual_layers(read_config(base)) if options.layer is None else [options.layer]
    settings = Features(model=base.name)
    engine = load_proven(
        lambda hardware: open_encoder(base, layers, settings, hardware), options.device, options.precision
    )
    advance, found = task.progress("Reading the texts", len(texts)), []
    for some in batched(texts, essays_at_a_time(engine), strict=False):
        found.append(whole_essays(engine, some)[0])
        advance(len(some))
    if not np.isfinite(every := np.concatenate(found)).all():
        raise ModelError(f"{base.name} gives values that are not finite. Choose another base.")
    return {"name": base.name, "revision": base.revision, "layer": layers[-1], "earlier_layers": layers[:-1]}, every


TRAINER = Trainer(train, LEVEL_SCALE, {"base", "frozen", "recipe", "layer", "criteria", "by"}, RECIPES)
