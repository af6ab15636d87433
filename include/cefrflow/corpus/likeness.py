"""Tells near copies apart from texts on the same subject. MinHash proposes a pair, and their words decide."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched

import numpy as np
from rensa import RMinHash

# Stored bands are of use only under the same method.
METHOD = f"1/{RMinHash.ALGORITHM_VERSION}"
# In runs of three words. Shorter texts are often alike by chance.
_FEWEST_RUNS = 18
# Changing one word in twenty leaves about 0.74 of all runs shared.
_LEAST_SHARED = 0.55
# They miss one such pair in a thousand, and propose almost no others.
_BANDS, _BAND_WIDTH = 20, 4
# So that a text which thousands hand in costs no more than another.
_MOST_IN_A_BAND = 3
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93], np.uint64)
LONG_ENOUGH = rf"(?:\w+\W+){{{_FEWEST_RUNS + 1}}}\w"
Answer = tuple[str, str | None]  # its text and its question


def runs_of(answer: Answer) -> set[str]:
    """Less the question's, which many begin by repeating."""
    text, question = (re.findall(r"\w+", (each or "").casefold()) for each in answer)
    own, asked = ({" ".join(run) for run in zip(each, each[1:], each[2:], strict=False)} for each in (text, question))
    return own - asked


def bands_of(answers: Iterable[Answer]) -> Iterator[list[int]]:
    """Near copies very likely have one in common. A short text has none."""
    for runs in batched(map(runs_of, answers), 500, strict=False):
        digests = np.array(RMinHash.digests_from_token_sets(runs, _BANDS * _BAND_WIDTH, 0), np.uint64)
        bands = digests.reshape(-1, _BANDS, _BAND_WIDTH) @ _MIXERS + np.arange(_BANDS, dtype=np.uint64)
        for own, some in zip(runs, bands.view(np.int64).tolist(), strict=True):
            yield some if len(own) >= _FEWEST_RUNS else []


class Earlier:
    """Answers by their bands. Each is known by its place in `answers`."""

    def __init__(self, answers: Sequence[Answer]) -> None:
        self._answers, self._by_band = answers, defaultdict[int, list[int]](list)

    def copied_by(self, place: int, bands: list[int]) -> list[int]:
        """The earliest first."""
        likely = sorted({other for band in bands for other in self._by_band.get(band, ())})
        own = runs_of(self._answers[place]) if likely else set()
        others = ((other, runs_of(self._answers[other])) for other in likely)
        return [other for other, runs in others if len(own & runs) >= _LEAST_SHARED * len(own | runs)]

    def add(self, place: int, bands: list[int]) -> list[int]:
        """Returns the bands that had room for it."""
        free = [band for band in bands if len(self._by_band[band]) < _MOST_IN_A_BAND]
        for band in free:
            self._by_band[band].append(place)
        return free


def copy_pairs(answers: Sequence[Answer]) -> Iterator[tuple[int, int]]:
    earlier = Earlier(answers)
    for place, bands in enumerate(bands_of(answers)):
        yield from ((place, other) for other in earlier.copied_by(place, bands))
        earlier.add(place, bands)
