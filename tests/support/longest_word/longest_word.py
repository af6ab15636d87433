from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cefrflow.models.annotator import Annotator
from cefrflow.models.loaded import Loaded, Scores


@dataclass(frozen=True, kw_only=True)
class LongestWord(Annotator):
    kind = "longest_word"
    version = "1"
    implementation = "longest_word:Finder"
    method = "It finds the longest word, and the share of words that are long."
    column_notes = {"long_share": "The share of words with `long` letters or more", "longest": "The longest word"}
    stored = Annotator.stored | {"longest": pa.string()}
    defining = (*Annotator.defining, "long")

    model: str = "longest-word"
    long: int = 7

    def outputs(self, raw, flagged):
        return {"long_share": pa.array(raw[:, 0])}


class Finder(Loaded):
    raw_width = 1

    def __init__(self, annotator, checkpoints, hardware):
        self.annotator = annotator

    def score_usable(self, inputs, *, in_floats):
        for row, (text, _question) in inputs.items():
            words = text.split()
            share = np.mean([len(word) >= self.annotator.long for word in words], dtype=np.float32)
            yield Scores([row], share.reshape(1, 1), [len(words)], [[]], {"longest": [max(words, key=len)]})
