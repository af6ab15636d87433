"""Tells an essay that is no honest attempt, by counting its words. So it is the same under any grader.

benchmarks/attempts.py measures the limits. They lie beyond nearly all real essays, the weakest learners' too.
"""

import math
import re
from collections import Counter
from itertools import pairwise

from cefrflow.grading import flags
from cefrflow.writing.word_classes import WordClasses, classes_for

_TOKEN = re.compile(r"[^\W_]+|[.,!?]")  # punctuation parts words that would clash
_FEWEST_WORDS = 20
# A learner makes about this share of the clashes that chance would.
_CLASHES_IN_WRITING, _LEAST_ODDS = 0.15, 5
_REPEATED_RUN, _MOST_REPEATED = 8, 0.15
_COPIED_RUN, _MOST_COPIED = 5, 0.4
_STEM = 5
# A title, or a few lines in answer to a question, says too little of the subject.
_LONGEST_TITLE, _FEWEST_STEMS, _FEWEST_ON_A_TOPIC = 8, 4, 100
_LEAST_OVERLAP = 0.12


def attempt_flags(text: str, question: str | None) -> list[str]:
    tokens, asked = (_TOKEN.findall(each.casefold()) for each in (text, question or ""))
    words, asked = ([token for token in each if token.isalnum()] for each in (tokens, asked))
    is_long, classes = len(words) >= _FEWEST_WORDS, classes_for(words)
    found = {
        flags.SCRAMBLED: is_long and _is_scrambled(tokens, classes),
        flags.REPEATED: is_long and _share_repeated(words) > _MOST_REPEATED,
        flags.COPIES_QUESTION: _share_copied(words, asked) > _MOST_COPIED,
        flags.OFF_TOPIC: len(words) >= _FEWEST_ON_A_TOPIC and _is_off_topic(words, asked, classes),
    }
    return [flag for flag, applies in found.items() if applies]


def _is_scrambled(tokens: list[str], classes: WordClasses) -> bool:
    """Whether neighbours such as "the of" come at the rate of chance. Both rates are taken as Poisson."""
    kinds = list(map(classes.class_of.get, tokens))
    counts, pairs = Counter(kinds), Counter(pairwise(kinds))
    seen = sum(pairs[pair] for pair in classes.clashing)
    by_chance = sum(counts[one] * (counts[other] - (one == other)) for one, other in classes.clashing) / len(tokens)
    return -seen * math.log(_CLASHES_IN_WRITING) - by_chance * (1 - _CLASHES_IN_WRITING) > math.log(_LEAST_ODDS)


def _share_repeated(words: list[str]) -> float:
    runs = _runs(words, _REPEATED_RUN)
    return 1 - len(set(runs)) / len(runs)


def _share_copied(words: list[str], asked: list[str]) -> float:
    length = min(_COPIED_RUN, len(asked))
    given, runs = set(_runs(asked, length)), _runs(words, length)
    return sum(map(given.__contains__, runs)) / max(1, len(runs))


def _is_off_topic(words: list[str], asked: list[str], classes: WordClasses) -> bool:
    """By the cosine between the question's stems and the roots of their counts in the essay."""
    own, wanted = (_stems(each, classes) for each in (words, asked))
    if len(asked) <= _LONGEST_TITLE or len(wanted) < _FEWEST_STEMS or classes_for(asked) is not classes:
        return False
    return sum(math.sqrt(own[stem]) for stem in wanted) < _LEAST_OVERLAP * math.sqrt(len(wanted) * own.total())


def _stems(words: list[str], classes: WordClasses) -> Counter[str]:
    return Counter(word.removesuffix("s")[:_STEM] for word in words if word not in classes.on_no_subject)


def _runs(words: list[str], length: int) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(length)), strict=False))
