"""The next steps that the `features` recipe proposes, each on the folds that `cefrflow train features` uses.

    python benchmarks/german_steps.py ESSAYS.jsonl [--base google-bert/bert-base-german-cased]

With a base it also fine-tunes the block below the pooled layer in each fold, which takes a CPU several minutes.
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from cefrflow.annotators.features_model import logits
from cefrflow.annotators.scales import LEVEL_SCALE
from cefrflow.checkpoints import Checkpoint
from cefrflow.config.settings import Columns
from cefrflow.engine.engine import Engine, Recipe
from cefrflow.engine.hardware import Hardware
from cefrflow.training.boundaries import with_offsets
from cefrflow.training.examples import read_examples
from cefrflow.training.features import CLASSIFIERS, Design, designer
from cefrflow.training.metrics import agreement, confusion
from cefrflow.training.options import Options
from cefrflow.training.prototype_heads import OrdinalHead
from cefrflow.training.splits import cross, folds_of
from cefrflow.training.task import Task, silently
from cefrflow.training.tuning import Schedule, Tuner

# German marks much of its grammar on a few closed classes and endings, so these stand in for a tagger.
GRAMMAR = {
    "prepositions": r"\b(an|auf|aus|bei|bis|durch|für|gegen|in|mit|nach|ohne|seit|über|um|unter|von|vor|zwischen)\b",
    "modal verbs": r"\b(kann|können|muss|müssen|soll|sollen|darf|dürfen|will|wollen)\b",
    "nouns": r"(?<=\w )[A-ZÄÖÜ]\w+",
    "derived nouns": r"(ung|heit|keit|schaft|tion)(en)?\b",
    "participles": r"\b[a-zäöü]*ge\w{3,}(t|en)\b",
    "passives": r"\b(wird|werden|wurde|wurden|worden)\b",
    "genitives": r"\b(des|eines|dessen|deren|meines|seines|ihres|wegen|trotz|aufgrund)\b",
    "datives": r"\b(dem|einem|meinem|seinem|ihrem|diesem|im|am|zum|zur|beim|vom)\b",
    "subjunctives": r"\b((wär|hätt|würd|könnt|müsst|sollt)en?|sei)\b",
    "separated particles": r"\b(ab|an|auf|aus|ein|mit|nach|statt|teil|vor|weg|zu|zurück) ?[.,!?]",
}


def grammar(text: str) -> list[float]:
    clause_depth = fmean(min(sentence.count(","), 4) for sentence in re.split(r"[.!?]+", text))
    return [clause_depth, *(len(re.findall(pattern, text)) / len(text.split()) for pattern in GRAMMAR.values())]


class Steps:
    def __init__(self, essays: Path) -> None:
        self.examples = read_examples([essays], Columns(), LEVEL_SCALE)
        self.truth, self.folds = self.examples.truth, folds_of(self.examples.groups, self.examples.truth, 0)
        self.task, design_for = Task(self.examples, Options(), Path(), silently), designer(self.examples.texts, None)
        self.designs = [design_for(seen) for seen, _ in cross(self.folds)]

    def report(self, name: str, fit: Callable[[Design, np.ndarray], np.ndarray], *, ordinal: bool = False) -> None:
        raw = np.empty((len(self.truth), 6))
        for design, (seen, unseen) in zip(self.designs, cross(self.folds), strict=True):
            raw[unseen] = fit(design, seen)[unseen]
        raw = with_offsets(raw, self.truth, self.truth, self.folds)[1] if ordinal else raw
        scores = agreement(confusion(self.truth, raw.argmax(axis=1), 6))
        print(f"{name:36} weighted F1 {scores['weighted_f1']:.3f}  QWK {scores['qwk']:.3f}", flush=True)

    def own(self, recipe: str, design: Design, rows: np.ndarray, **blocks: np.ndarray) -> np.ndarray:
        design = replace(design, blocks=design.blocks | blocks)
        return logits(design.matrix, CLASSIFIERS[recipe](design, rows, self.task, self.folds)[0])

    def forest(self, design: Design, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        features, votes = np.hstack([design.blocks["measures"], design.blocks["words"]]), np.zeros((len(labels), 6))
        forest = RandomForestClassifier(200, class_weight="balanced", random_state=0).fit(features[rows], labels[rows])
        votes[:, forest.classes_] = forest.predict_proba(features)
        return votes

    def oversampled(self, design: Design, rows: np.ndarray) -> np.ndarray:
        most = np.bincount(self.truth[rows]).max()
        drawn = [np.resize(rows[self.truth[rows] == level], most) for level in np.unique(self.truth[rows])]
        return self.forest(design, np.concatenate(drawn), self.truth)

    def two_stages(self, design: Design, rows: np.ndarray) -> np.ndarray:
        """A, B or C first, and then the level within it."""
        letters = self.forest(design, rows, self.truth // 2).argmax(axis=1)
        return sum(
            (letters == letter)[:, None] * self.forest(design, rows[self.truth[rows] // 2 == letter], self.truth)
            for letter in np.unique(self.truth[rows] // 2)
        )

    def with_encoder(self, base: str) -> None:
        hardware = Hardware.choose(precision="fp32")
        engine = Engine(Recipe(checkpoint=Checkpoint.locate(base), layer=8), hardware)
        tuner = Tuner(engine, engine.tokenizer.encode(self.examples.texts)[0], 1, hardware)
        tuner.keep_lower_states(silently)
        every, (block,) = np.arange(len(self.truth)), tuner.blocks
        untuned, pretrained = tuner.pooled(every), {name: value.clone() for name, value in block.state_dict().items()}

        def tuned(design: Design, rows: np.ndarray) -> np.ndarray:
            block.load_state_dict(pretrained)
            head = OrdinalHead(self.examples, self.folds, 1)
            head.place(untuned[rows], rows)
            groups = [{"params": list(block.parameters()), "lr": 5e-5}]
            tuner.train(rows, head.loss, groups, Schedule(2, 16, 0), silently("", 0))
            return self.own("ordinal", design, rows, encoder=tuner.pooled(every).numpy())

        self.report("ordinal + encoder", lambda *at: self.own("ordinal", *at, encoder=untuned.numpy()), ordinal=True)
        self.report("ordinal + fine-tuned encoder", tuned, ordinal=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("essays", type=Path)
    parser.add_argument("--base")
    options = parser.parse_args()
    steps = Steps(options.essays)
    more = np.hstack([steps.designs[0].blocks["measures"], [grammar(text) for text in steps.examples.texts]])
    for recipe in CLASSIFIERS:
        is_ordinal = recipe == "ordinal"
        steps.report(recipe, lambda *at, recipe=recipe: steps.own(recipe, *at), ordinal=is_ordinal)
        steps.report(
            f"{recipe} + grammar", lambda *at, recipe=recipe: steps.own(recipe, *at, measures=more), ordinal=is_ordinal
        )
    steps.report("forest, oversampled", steps.oversampled)
    steps.report("forest, C1 and C2 merged", lambda *at: steps.forest(*at, steps.truth.clip(max=4)))
    steps.report("forest, two stages", steps.two_stages)
    if options.base:
        steps.with_encoder(options.base)


if __name__ == "__main__":
    main()
