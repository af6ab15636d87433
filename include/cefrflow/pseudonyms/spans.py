"""A stretch of a text that is to be replaced, and the words that such stretches are made of."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

Level = Literal["none", "contacts", "names"]
LEVELS: tuple[Level, ...] = ("none", "contacts", "names")  # the weakest first
WORD = re.compile(r"[^\W\d_]+(?:[\u0300-\u036f]+[^\W\d_]*)*")
# Anything but a letter, a digit or a comma before it, and a word may have its capital for being first.
_WITHIN_SENTENCE = re.compile(r"""[\w,;] +["“”'(]?$""")


class Span(NamedTuple):
    start: int
    end: int
    kind: str


def is_weaker(level: Level, other: Level) -> bool:
    return LEVELS.index(level) < LEVELS.index(other)


def without_overlaps(spans: Iterable[Span]) -> list[Span]:
    """In the text's order. Of two that overlap, the one that was given first stays."""
    taken: set[int] = set()
    kept = []
    for span in spans:
        if taken.isdisjoint(covered := range(span.start, span.end)):
            taken.update(covered)
            kept.append(span)
    return sorted(kept)


def has_own_capital(word: re.Match[str]) -> bool:
    """Whether it has one that its place does not explain."""
    return word[0][0].isupper() and bool(_WITHIN_SENTENCE.search(word.string, max(0, word.start() - 4), word.start()))


def are_joined(word: re.Match[str], following: re.Match[str]) -> bool:
    return word.string[word.end() : following.start()] in (" ", "-", "\xa0", "\n")
