"""Splits answers into sentences. Learners often start in lower case, so capitals cannot decide."""

import re
from functools import cache
from typing import NamedTuple

from cefrflow.writing.word_classes import classes_for

# A run of white space is one stop, or each of its line ends would look through the rest of it.
_STOP = re.compile(r"""(?<![.!?…])[.!?…]+["”’»')\]]*|\n\s*""")
_NEXT = re.compile(r"\s*(\S)")
_LAST_WORD = re.compile(r"(?<![\w.])[\w.]*$")
MAY_BE_SEVERAL = r"[.!?…\n][^\w.!?…\n]*\w"
_NOTHING = "(?!)"
_MONTHS = "januar|jänner|februar|märz|april|mai|juni|juli|august|september|oktober|november|dezember"


class _Rules(NamedTuple):
    leading: str  # abbreviations that announce more, and so end no sentence. Words that can, such as "i", are left out
    trailing: str  # abbreviations that end a sentence if a capital follows
    before_number: str = _NOTHING  # words that are abbreviations only where a number follows
    ordinal: str = _NOTHING  # around a number whose stop ends nothing, though a capital follows
    stop: re.Pattern[str] = _STOP
    initial: str = "."


_RULES = {
    "sv": _Rules(
        r"ang|avd|bl\.a|ca|d\.?v\.?s|dr|enl|ev|exkl|f\.[dö]|fig|fr|fr\.o\.m|frk|hr|inkl|jfr|kap|kl|m\.a\.o|mrs?|nr|obs"
        r"|p\.?g\.?a|prof|resp|s\.k|sid|t\.?ex|t\.o\.m|tel",
        r"apr|aug|dec|[ef]\.kr|etc|ex|febr?|forts|jan|kr|m\.?fl|m\.?m|milj|nov|o\.d(yl)?|o\.?s\.?v|okt|sek|sept?|st"
        r"|tim",
    ),
    "en": _Rules(
        r"approx|ca|capt|cf|dr|e\.?g|esp|gen|i\.?e|incl|mrs?|ms|mt|p\.s|prof|rev|sgt|st|viz|vs",
        r"[ap]\.m|apr|aug|ave|co|corp|dec|dept|etc|feb|inc|jan|jr|ltd|nov|oct|ph\.d|rd|sept?|sr|u\.k|u\.s(\.a)?",
        before_number="fig|no|p|pp|tel|vol",
        initial="[^I]",
    ),
    "de": _Rules(
        r"b|bspw|bzgl|bzw|ca|d|d\.h|dipl|dr|evtl|fam|fr|geb|gem|ggf|h|hr|i\.d\.r|ing|inkl|lt|mind|nr|o|p\.s|prof|s|sog"
        r"|st|tel|u|u\.a|v|v\.a|vgl|wg|z|z\.?b|z\.t|zzgl",
        r"a|ä|aug|dez|etc|febr?|jan|jh|max|mio|mrd|nov|o\.ä|okt|sept?|std|\w*str|usw",
        before_number="abs|art|kap|min",
        # Nouns have capitals, so "am 3. Mai" and "die 2. Klasse" must be told by their neighbours.
        ordinal=r"\b(am|im|vom|zum|zur|beim|ab|d(er|ie|as|em|en|es)|([msd]?ein|ihr|unser)e?[mnr]?) \d+\. "
        rf"|\d\. ({_MONTHS})\b",
        stop=re.compile(_STOP.pattern.replace("”", "”“‘«")),
    ),
}
LANGUAGES = tuple(_RULES)


def sentence_spans(text: str, language: str = "sv") -> list[tuple[int, int]]:
    """Start and end of each sentence, in characters. Only white space lies between them.

    A language with no rules of its own gets the Swedish ones.
    """
    rules = _RULES.get(language, _RULES["sv"])
    ends = [stop.end() for stop in rules.stop.finditer(text) if _ends_sentence(text, stop, rules)]
    spans: list[tuple[int, int]] = []
    start = seen = 0
    for end in [*ends, len(text)]:
        new, opens_with_number, seen = text[seen:end], start < seen, end
        has_letter = any(map(str.isalpha, new))
        if not has_letter and end < len(text) and (opens_with_number or not spans or any(map(str.isalnum, new))):
            continue  # a list number opens the next sentence
        piece = text[start:end]
        first, last = end - len(piece.lstrip()), start + len(piece.rstrip())
        if has_letter:
            spans.append((first, last))
        elif first < last:
            spans[-1:] = [(spans[-1][0] if spans else first, last)]
        start = end
    return spans


def sentences_of(text: str) -> list[str]:
    """By the rules of the language that it seems to be in."""
    if not _compiled(MAY_BE_SEVERAL).search(text):
        return [text]
    language = classes_for(text.lower().split()).language
    return [text[start:end] for start, end in sentence_spans(text, language)]


def _ends_sentence(text: str, stop: re.Match[str], rules: _Rules) -> bool:
    following = _NEXT.match(text, stop.end())
    if following is None:
        return False
    letter, spaced = following[1], following.start(1) > stop.end()
    if stop[0][0] == "\n":
        return not letter.islower() or "\n" in stop[0][1:]  # lower case continues a wrapped line
    if stop[0] != ".":
        # Reported speech, and a pause, carry on in lower case.
        runs_on = stop[0][-1] not in "!?" and letter.islower()
        return not runs_on and letter not in ",;:" and (spaced or letter.isalpha())
    before, after = text[max(0, stop.start() - 30) : stop.start()], text[following.start(1) : following.start(1) + 30]
    return _full_stop_ends(before, after, spaced, rules)


def _full_stop_ends(before: str, after: str, spaced: bool, rules: _Rules) -> bool:
    word, capital = found[0] if (found := _LAST_WORD.search(before)) else "", after[0].isupper()
    is_initial = len(word) == 1 and word.isupper() and capital and re.match(rules.initial, word)
    if is_initial or _is(word, rules.leading) or (after[0].isdigit() and _is(word, rules.before_number)):
        return False
    if _is(word, rules.trailing):
        return capital and spaced
    if word.isdigit() and len(word) <= 2:  # an ordinal or a time
        return capital and not _compiled(rules.ordinal).search(f"{' '.join(before.split()[-2:])}. {after.split()[0]}")
    if spaced:
        return after[0] not in ",;:"
    # With no space after the stop: not inside an abbreviation, an address or a file name.
    is_address = "." in word or word == "www" or re.match(r"(se|com|org|net|nu|de|pdf|docx)\b|[\w.]*@", after)
    return len(word) > 1 and bool(re.match(r"[^\W\d_]{2}|[IÅ] ", after)) and (capital or not is_address)


def _is(word: str, pattern: str) -> bool:
    return bool(_compiled(pattern).fullmatch(word))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)
