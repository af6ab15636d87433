"""Finds the names of a pipeline's own learners. They are known only as keyed hashes of their parts."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from cefrflow.hashing import hash_text
from cefrflow.pseudonyms.lexicon import Lexicon, is_among, people
from cefrflow.pseudonyms.spans import WORD, Span, are_joined, has_own_capital

_PART = re.compile(r"(?<![^\W_])[^\W\d_]{2,}(?=\d*(?![^\W_]))")  # not the letters within a code
_DETERMINER = re.compile(
    r"\b(?:d(?:er|ie|as|e[mns])|(?:[dkms]?ein|dies|unser)\w{0,2}|[aiu]m|zu[mr]|vom) $", re.IGNORECASE
)
# Names that often open a sentence as something else. There they are taken only before a verb or an "and".
_OPENERS = {"hans", "per", "will", "may", "can", "an", "man", "min", "de", "du", "di", "so", "do", "he", "in", "my"}
_AFTER_A_SUBJECT = re.compile(r" (?:är|var|har|bor|och|is|was|has|and|ist|war|hat|und|\w+(?:de|ed))\b|['’]s\b")


@lru_cache(maxsize=1 << 17)
def part_hash(word: str, key: bytes) -> str:
    """The same with or without accents, which classmates leave out."""
    letters = unicodedata.normalize("NFKD", word.casefold())
    return hash_text("".join(letter for letter in letters if not unicodedata.combining(letter)), key)


def parts_of(learner: str, key: bytes) -> set[str]:
    """Whether a part is an ordinary word is asked where a text has it."""
    return {part_hash(part, key) for part in _PART.findall(unicodedata.normalize("NFC", learner.partition("@")[0]))}


@dataclass(frozen=True)
class Learners:
    parts: Mapping[str, int]  # each with the number of the ingest that brought it
    key: bytes

    def has(self, word: str) -> bool:
        return part_hash(word, self.key) in self.parts

    def had(self, word: str, revision: int) -> bool:
        """By the time of that ingest."""
        return self.parts.get(part_hash(word, self.key), revision + 1) <= revision

    def may_name(self, word: str) -> bool:
        return self.has(word) or (word[-1] in "sS" and self.has(word[:-1]))

    def words_in(self, text: str) -> list[re.Match[str]]:
        return [word for word in WORD.finditer(text) if self.may_name(word[0])] if self.parts else []


def named_in(words: list[re.Match[str]], lexicon: Lexicon) -> Iterator[Span]:
    """Those of `Learners.words_in` that are names here. One that is, makes a name of its neighbours."""
    for run in _runs(words):
        sure = [word for word in run if _is_a_name(word, lexicon)]
        if sure or (len(run) > 1 and all(word[0].lower() in people() and word[0][0].isupper() for word in run)):
            is_lower = any(word[0].islower() for word in sure)
            yield from (Span(*word.span(), "person") for word in run if is_lower or not word[0].islower())


def _runs(words: Iterable[re.Match[str]]) -> list[list[re.Match[str]]]:
    runs: list[list[re.Match[str]]] = []
    for word in words:
        if not (runs and are_joined(runs[-1][-1], word)):
            runs.append([])
        runs[-1].append(word)
    return runs


def _is_a_name(word: re.Match[str], lexicon: Lexicon) -> bool:
    spelled, text = word[0].lower(), word.string
    is_listed = is_among(spelled, people())
    if not lexicon.is_ordinary(spelled):
        return is_listed or len(spelled) > 3  # a shorter one is likelier to be an abbreviation, such as SFI
    if not (is_listed and word[0][0].isupper()):
        return False
    if has_own_capital(word):
        return not (lexicon.capitalises_nouns and _DETERMINER.search(text, max(0, word.start() - 9), word.start()))
    return spelled not in _OPENERS or bool(_AFTER_A_SUBJECT.match(text, word.end()))
