"""Fifteen measures of an essay. The connectors are German.

Saved models depend on their order and their definitions.
"""

import math
import re
from collections import Counter
from statistics import fmean, pstdev

_WORD = re.compile(r"[^\W\d_]+")
# A full stop after a digit or a single letter belongs to a date or an abbreviation.
_SENTENCE_END = re.compile(r"(?<![\d.])(?<!\b\w)\.+(?=\s|$)|[!?]+")
_BASIC = "und oder aber denn"
_ADVANCED = "dennoch folglich allerdings hingegen"
_SUBORDINATING = "dass daß weil wenn ob obwohl damit während nachdem bevor falls sodass indem sobald solange"


def measures(text: str) -> dict[str, float]:
    """The recipe describes the first twelve, and leaves three to choose."""
    words = _WORD.findall(text) or [""]
    counts = Counter(word.lower() for word in words)
    sentences = [length for part in _SENTENCE_END.split(text) if (length := len(_WORD.findall(part)))] or [0]

    def uses(listed: str) -> int:
        return sum(counts[word] for word in listed.split())

    return {
        "characters": len(text),
        "words": len(words),
        "sentences": len(sentences),
        "mean word length": fmean(map(len, words)),
        "type-token ratio": len(counts) / len(words),
        "share of words over 7 letters": fmean(len(word) > 7 for word in words),
        "share of words of 10 letters or more": fmean(len(word) >= 10 for word in words),
        "mean sentence length": fmean(sentences),
        "deviation of sentence length": pstdev(sentences),
        "commas a sentence": text.count(",") / len(sentences),
        "basic connectors": uses(_BASIC),
        "advanced connectors": uses(_ADVANCED),
        "root type-token ratio": len(counts) / math.sqrt(len(words)),
        "subordinating conjunctions a sentence": uses(_SUBORDINATING) / len(sentences),
        "logarithm of words": math.log(len(words)),
    }
