"""The examples as the trainer reads them: by sentence, as they will be graded."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from cefrflow.engine.tokenizing import Tokenizer
from cefrflow.grading.scales import Places
from cefrflow.writing.sentences import sentences_of


class Sentences:
    def __init__(self, texts: Sequence[str], tokenizer: Tokenizer) -> None:
        parts = [own if len(own := sentences_of(text)) > 1 else [text] for text in texts]
        self.counts = np.array([len(own) for own in parts])
        self.row_of = np.repeat(range(len(texts)), self.counts)
        self.ids = tokenizer.encode([sentence for own in parts for sentence in own])[0]

    def of(self, rows: Places) -> Places:
        """`rows` are in order."""
        return np.flatnonzero(np.isin(self.row_of, rows))

    def whose(self, rows: Places) -> Places:
        """For each of their sentences, its place in `rows`."""
        return np.repeat(np.arange(len(rows)), self.counts[rows])

    def by_row(self, states: Tensor, rows: Places) -> Tensor:
        """The direction that a row's sentences have in common, each counting alike."""
        sums = states.new_zeros(len(rows), states.shape[1])
        return sums.index_add(0, torch.from_numpy(self.whose(rows)), normalize(states, dim=-1))
