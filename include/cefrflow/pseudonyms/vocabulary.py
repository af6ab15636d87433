"""Keeps people's names out of the words that a model lists."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

from cefrflow.pseudonyms.lexicon import is_among, lexicon_for, people
from cefrflow.pseudonyms.spans import WORD


def name_test(texts: Sequence[str]) -> Callable[[str], bool]:
    """Tells whether a term, of words or of letters, spells out what may be a name in these texts."""
    spellings = Counter(word for text in texts for word in WORD.findall(text))
    lexicon = lexicon_for(" ".join(texts[:100]), "any")

    @cache
    def is_a_name(lower: str) -> bool:
        capitalised, plain = spellings[lower.title()] + spellings[lower.upper()], spellings[lower]
        is_listed = is_among(lower, people())
        if not (capitalised or plain) or (is_listed and not lexicon.is_ordinary(lower)):
            return bool(capitalised or plain)
        return capitalised > plain and ((is_listed and lexicon.is_usual_name(lower)) or not lexicon.is_known(lower))

    return lambda term: any(map(is_a_name, WORD.findall(term.lower())))
