"""A grader that reads an essay whole: an encoder's mean states over all of its windows, beside measures of the text."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np

from cefrflow.grading import flags
from cefrflow.grading.scales import Numbers
from cefrflow.models.annotator import Raw
from cefrflow.models.loaded import Inputs, Loaded, Scores
from cefrflow.writing.measures import measures

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

    from cefrflow.engine.engine import Engine
    from cefrflow.engine.packing import TokenIds

# Enough to fill several batches, on a CPU and on a GPU.
_ESSAYS_AT_A_TIME = {False: 64, True: 1024}
TEST_TEXT = "Das ist ein Test."


class EssayModel(Loaded):
    engine: "Engine | None"
    fewest_words: int
    # The least and the most of each measure in training. A line that went on past them would grade by length alone.
    bounds: Sequence[Sequence[float]] | None = None

    @abstractmethod
    def head(self, features: Numbers) -> Raw: ...

    def features(self, texts: Sequence[str], states: Numbers | None) -> Numbers:
        numbers = measured(texts).clip(*np.array(self.bounds or (-np.inf, np.inf), np.float32))
        return np.hstack([numbers, *self.terms(texts), *([] if states is None else [states])])

    def terms(self, texts: Sequence[str]) -> list[Numbers]:
        return []

    def score_usable(self, inputs: Inputs, *, in_floats: bool) -> Iterator[Scores]:
        for rows in batched(inputs, essays_at_a_time(self.engine)):
            texts = [inputs[row][0] for row in rows]
            words = [len(text.split()) for text in texts]
            states, tokens = whole_essays(self.engine, texts, in_floats=in_floats) if self.engine else (None, words)
            raw = self.head(features := self.features(texts, states))
            said = [
                [flags.TOO_SHORT] * (count < self.fewest_words) + [flags.NOT_FINITE] * (not np.isfinite(own).all())
                for count, own in zip(words, raw, strict=True)
            ]
            yield Scores(list(rows), raw, tokens, said, self.rated(features))

    def check_engine(self) -> None:
        if self.engine:
            self.require_same_grades(
                self.engine, lambda states: self.head(self.features([TEST_TEXT] * len(states), states))
            )


def usual_layers(config: "PreTrainedConfig") -> list[int]:
    """Four from the upper half. Side by side they do as well as the best one, which differs between corpora."""
    from cefrflow.engine.architectures import can_pack  # with Transformers, which takes seconds to import

    depth = config.get_text_config(encoder=True).num_hidden_layers
    return sorted({max(1, round(depth * sixths / 6)) for sixths in ((3, 4, 5, 6) if can_pack(config) else (4,))})


def measured(texts: Sequence[str]) -> Numbers:
    return np.array([list(measures(text).values()) for text in texts], np.float32)


def bounds_of(numbers: Numbers) -> list[list[float]]:
    return [numbers.min(axis=0).tolist(), numbers.max(axis=0).tolist()]


def essays_at_a_time(engine: "Engine | None") -> int:
    return _ESSAYS_AT_A_TIME[bool(engine and engine.hardware.is_gpu)]


def whole_essays(engine: "Engine", texts: Sequence[str], *, in_floats: bool = True) -> tuple[Numbers, list[int]]:
    """Each one's mean state, and its tokens."""
    essays = engine.tokenizer.windows(texts)
    states = engine.pool([window for essay in essays for window in essay], in_floats=in_floats)
    return over_windows(states, essays), [sum(map(len, essay)) for essay in essays]


def over_windows(states: Numbers, essays: "Sequence[list[TokenIds]]") -> Numbers:
    """From a state for each window to one for each essay."""
    firsts = np.cumsum([0, *map(len, essays)])[:-1]
    lengths = np.array([[len(window)] for essay in essays for window in essay], np.float64)
    return np.asarray(np.add.reduceat(states * lengths, firsts) / np.add.reduceat(lengths, firsts), np.float32)
