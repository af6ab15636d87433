"""Splits Swedish answers into sentences. Learners often start in lower case, so capitals cannot decide."""

import re

_STOP = re.compile(r"""(?<![.!?…])[.!?…]+["”’»')\]]*|\n""")
_NEXT = re.compile(r"\s*(\S)")
_LAST_WORD = re.compile(r"[\w.]*$")
# These announce more, so they end no sentence. Words that can, such as "i" and "m", are left out.
_LEADING = re.compile(
    r"ang|avd|bl\.a|ca|d\.?v\.?s|dr|enl|ev|exkl|f\.[dö]|fig|fr|fr\.o\.m|frk|hr|inkl|jfr|kap|kl|m\.a\.o|mrs?|nr|obs"
    r"|p\.?g\.?a|prof|resp|s\.k|sid|t\.?ex|t\.o\.m|tel",
    re.IGNORECASE,
)
# These end a sentence if a capital follows.
_TRAILING = re.compile(
    r"apr|aug|dec|[ef]\.kr|etc|ex|febr?|forts|jan|kr|m\.?fl|m\.?m|milj|nov|o\.d(yl)?|o\.?s\.?v|okt|sek|sept?|st|tim",
    re.IGNORECASE,
)


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Start and end of each sentence, in characters. Only white space lies between them."""
    spans: list[tuple[int, int]] = []
    start = 0
    for end in [*(stop.end() for stop in _STOP.finditer(text) if _ends_sentence(text, stop)), len(text)]:
        piece = text[start:end]
        first, last = end - len(piece.lstrip()), start + len(piece.rstrip())
        if any(character.isalpha() for character in piece):
            spans.append((first, last))
        elif end < len(text) and not (spans and _has_no_word(piece)):
            continue  # a list number opens the next sentence
        elif first < last:
            spans[-1:] = [(spans[-1][0] if spans else first, last)]
        start = end
    return spans


def _has_no_word(piece: str) -> bool:
    return not any(character.isalnum() for character in piece)


def _ends_sentence(text: str, stop: re.Match[str]) -> bool:
    following = _NEXT.match(text, stop.end())
    if following is None:
        return False
    letter, spaced = following[1], following.start(1) > stop.end()
    if stop[0] == "\n":
        return not letter.islower() or "\n" in following[0]  # lower case continues a wrapped line
    if stop[0] != ".":
        # Reported speech, and a pause, carry on in lower case.
        runs_on = stop[0][-1] not in "!?" and letter.islower()
        return not runs_on and letter not in ",;:" and (spaced or letter.isalpha())
    before = _LAST_WORD.search(text[max(0, stop.start() - 30) : stop.start()])
    return _full_stop_ends(before[0] if before else "", text[following.start(1) : following.start(1) + 30], spaced)


def _full_stop_ends(word: str, after: str, spaced: bool) -> bool:
    capital = after[0].isupper()
    if _LEADING.fullmatch(word) or (len(word) == 1 and word.isupper() and capital):
        return False
    if _TRAILING.fullmatch(word):
        return capital and spaced
    if word.isdigit() and len(word) <= 2:  # an ordinal or a time
        return capital
    if spaced:
        return after[0] not in ",;:"
    # With no space after the stop: not inside an abbreviation, an address or a file name.
    is_address = "." in word or word == "www" or re.match(r"(se|com|org|net|nu|de|pdf|docx)\b|[\w.]*@", after)
    return len(word) > 1 and bool(re.match(r"[^\W\d_]{2}|[IÅ] ", after)) and (capital or not is_address)
