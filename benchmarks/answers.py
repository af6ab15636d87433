"""How well a sentence model's levels, combined, tell an essay's score, beside length alone.

    python benchmarks/answers.py MODEL ESSAYS.jsonl [--count 400]

Scores from 1 to 5 are rounded down and taken as five levels. Each fit is scored on essays that it has not seen.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import cefrflow
from cefrflow.grading.agreement import agreement, confusion
from cefrflow.grading.answers import Combination, Profiles
from cefrflow.grading.scales import LEVEL_SCALE, Places, expected_place
from cefrflow.training.splits import cross, folds_of
from cefrflow.writing.sentences import sentences_of


def show(name: str, profiles: Profiles, truth: Places, *, fits: bool) -> None:
    def of(rows: Places) -> Profiles:
        return Profiles(*(column[rows] for column in vars(profiles).values()))

    grades = Combination().grades(profiles)
    for seen, unseen in cross(folds_of(np.arange(len(truth)), truth, 0)) if fits else ():
        grades.put(unseen, Combination.fit(of(seen), truth[seen]).grades(of(unseen)))
    qwk, ranks = (
        agreement(confusion(truth, grades.top, 6))["qwk"],
        spearmanr(expected_place(grades.probabilities), truth),
    )
    covered = np.mean((grades.low <= truth) & (truth <= grades.high))
    print(f"{name:14} QWK {qwk:.3f}, Spearman {ranks.statistic:.3f}, coverage {covered:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("essays", type=Path)
    parser.add_argument("--count", type=int, default=400)
    options = parser.parse_args()
    rows = list(map(json.loads, options.essays.read_text(encoding="utf-8").splitlines()))[: options.count]
    essays, truth = (
        [sentences_of(row["text"]) for row in rows],
        np.array([int(float(row["label"])) - 1 for row in rows]),
    )
    model = cefrflow.load("prototype", options.model)
    model.is_given_sentences = True
    scores = model.score_in_order([sentence for essay in essays for sentence in essay], None, lambda _count: None)
    levels, whose = (
        expected_place(LEVEL_SCALE.probabilities(scores.raw)),
        np.repeat(range(len(rows)), list(map(len, essays))),
    )
    profiles = Profiles.of(levels, np.array(scores.tokens), whose)
    show("The mean", profiles, truth, fits=False)
    show("Fitted", profiles, truth, fits=True)
    show("Length alone", replace(profiles, mean=0 * profiles.mean, spread=0 * profiles.mean), truth, fits=True)


if __name__ == "__main__":
    main()
