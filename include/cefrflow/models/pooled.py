"""A loaded annotator whose raw outputs are a small head on a network's pooled states."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from cefrflow.ahead import ahead
from cefrflow.grading import flags
from cefrflow.models.annotator import Annotator, Raw
from cefrflow.models.loaded import Inputs, Loaded, Scores

if TYPE_CHECKING:
    from cefrflow.engine.endpoint import Endpoint
    from cefrflow.engine.engine import Engine

# Token ids are held for this much text at a time. More shares little more.
_CHUNK_CHARACTERS = 4_000_000
_CHARACTERS_A_TOKEN = 4


class Model(Loaded):
    engine: "Engine | Endpoint"

    def __init__(self, annotator: Annotator, engine: "Engine | Endpoint") -> None:
        self.annotator, self.engine = annotator, engine

    @abstractmethod
    def head(self, pooled: Raw) -> Raw:
        """Pooled states to raw outputs."""

    def warnings(self, text: str, question: str, tokens: int) -> list[str]:
        return []

    @property
    def raw_width(self) -> int:
        return int(self.head(np.ones((1, self.engine.width), np.float32)).shape[1])

    def score_usable(self, inputs: Inputs, *, in_floats: bool) -> Iterator[Scores]:
        """Equal prompts are computed once."""
        rows_of: dict[str, list[int]] = {}
        for row, given in inputs.items():
            rows_of.setdefault(self.prompt(*given), []).append(row)
        later = sum(map(len, rows_of))
        for chunk, (ids, cut) in ahead((chunk, self.engine.tokenizer.encode(chunk)) for chunk in _chunks(rows_of)):
            later -= sum(map(len, chunk))
            if blank := [row for prompt, text in zip(chunk, ids, strict=True) if not text for row in rows_of[prompt]]:
                yield self.failures(dict.fromkeys(blank, flags.EMPTY))
            kept = [place for place, text in enumerate(ids) if text]
            texts = [ids[place] for place in kept]
            for batch, pooled in self.engine.batches(texts, later // _CHARACTERS_A_TOKEN, in_floats=in_floats):
                places = [kept[index] for index in batch]
                shared_by = [rows_of[chunk[place]] for place in places]
                raw, tokens = self.head(pooled), [len(ids[place]) for place in places]
                said = [
                    [flags.TRUNCATED] * cut[place] + self.warnings(*inputs[rows[0]], count)
                    for place, rows, count in zip(places, shared_by, tokens, strict=True)
                ]
                for index in np.flatnonzero(~np.isfinite(pooled).all(axis=1) | ~np.isfinite(raw).all(axis=1)):
                    said[index].append(flags.SANITIZED if np.isfinite(raw[index]).all() else flags.NOT_FINITE)
                yield _for_each_row(shared_by, Scores([], raw, tokens, said, self.rated(pooled)))


def _for_each_row(shared_by: list[list[int]], prompts: Scores) -> Scores:
    source = [index for index, rows in enumerate(shared_by) for _ in rows]

    def each(cells: list[Any]) -> list[Any]:
        return [cells[index] for index in source]

    rows, details = list(chain(*shared_by)), {name: each(cells) for name, cells in prompts.details.items()}
    return Scores(rows, prompts.raw[source], each(prompts.tokens), each(prompts.flags), details)


def _chunks(prompts: dict[str, list[int]]) -> Iterator[list[str]]:
    """Sorted, so that prompts with one beginning land in one chunk."""
    chunk: list[str] = []
    size = 0
    for prompt in sorted(prompts):
        chunk.append(prompt)
        size += len(prompt)
        if size >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
