"""Grades a text of several sentences by grading each."""

from collections.abc import Callable, Iterable, Iterator
from itertools import batched

import numpy as np

from cefrflow.grading import flags
from cefrflow.grading.answers import Combination, Profiles
from cefrflow.grading.levels import LEVELS
from cefrflow.grading.scales import LEVEL_SCALE, Numbers, Places, expected_place
from cefrflow.models.loaded import Inputs, Scores
from cefrflow.writing.sentences import sentences_of

_ANSWERS_AT_A_TIME = 500
_PASSED_ON = (flags.TRUNCATED, flags.SANITIZED, flags.NOT_FINITE)
Scorer = Callable[[Inputs], Iterable[Scores]]


def by_sentence(inputs: Inputs, score: Scorer) -> Iterator[Scores]:
    answers = {row: sentences for row, (text, _) in inputs.items() if len(sentences := sentences_of(text)) > 1}
    yield from score({row: given for row, given in inputs.items() if row not in answers})
    for some in batched(answers.items(), _ANSWERS_AT_A_TIME):
        yield _combined(dict(some), score)


def _combined(answers: dict[int, list[str]], score: Scorer) -> Scores:
    sentences = [(sentence, "") for own in answers.values() for sentence in own]
    whose = np.repeat(range(len(answers)), [len(own) for own in answers.values()])
    logits, tokens = np.zeros((len(whose), len(LEVELS))), np.zeros(len(whose), np.int64)
    said = [{flags.COMBINED} for _ in answers]
    for scores in score(dict(enumerate(sentences))):
        logits[scores.rows], tokens[scores.rows] = scores.raw, scores.tokens
        for sentence, own in zip(scores.rows, scores.flags, strict=True):
            said[whose[sentence]].update(flag for flag in own if flag in _PASSED_ON)
    raw = combined_logits(logits, tokens, whose).astype(np.float32)
    return Scores(list(answers), raw, np.bincount(whose, tokens).astype(int).tolist(), list(map(sorted, said)))


def combined_logits(logits: Numbers, tokens: Numbers, whose: Places) -> Numbers:
    """From the sentences' to their answers', which `whose` numbers from 0."""
    levels = np.where(tokens, expected_place(LEVEL_SCALE.probabilities(logits)), 0)
    return Combination().logits(Profiles.of(levels, tokens, whose))
