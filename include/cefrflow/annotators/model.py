"""A loaded annotator: texts in, results out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from cefrflow.annotators import flags
from cefrflow.annotators.annotator import Annotator, Raw
from cefrflow.errors import InputError

if TYPE_CHECKING:
    from cefrflow.engine.engine import Engine

Texts = Sequence[str | None]
# Token ids are held for this much text at a time. More shares little more.
_CHUNK_CHARACTERS = 4_000_000


@dataclass(frozen=True)
class Scores:
    """Raw outputs for some input rows. A failed row is NaN, and a flag says why."""

    rows: list[int]
    raw: Raw
    tokens: list[int]
    flags: list[list[str]]


class Model(ABC):
    def __init__(self, annotator: Annotator, engine: "Engine") -> None:
        self.annotator, self.engine = annotator, engine

    @abstractmethod
    def head(self, pooled: Raw) -> Raw:
        """Pooled states to raw outputs."""

    def prompt(self, text: str, question: str) -> str:
        return text

    def warnings(self, text: str, question: str, tokens: int) -> list[str]:
        return []

    def annotate(
        self,
        texts: Texts,
        questions: Texts | None = None,
        labels: Texts | None = None,
        *,
        flagged: Sequence[list[str]] | None = None,
        on_progress: Callable[[int], object] = lambda _count: None,
    ) -> pa.Table:
        """One row for each text, in order. A text that cannot be annotated has nulls, and a flag that says why.

        `flagged` adds the caller's own flags to each row.
        """
        if isinstance(texts, str) or isinstance(questions, str):
            raise InputError("Give a list of texts, not one string.")
        if any(given is not None and len(given) != len(texts) for given in (questions, labels)):
            raise InputError("questions and labels must be as many as the texts.")
        scores = self.score_in_order(list(texts), None if questions is None else list(questions), on_progress)
        said = [own + more for own, more in zip(scores.flags, flagged, strict=True)] if flagged else scores.flags
        columns = self.annotator.results(scores.raw, scores.tokens, said)
        if not self.annotator.is_grader:
            columns |= self.annotator.label_column([None] * len(texts) if labels is None else list(labels))
        return pa.table(columns)

    def score_in_order(self, texts: Texts, questions: Texts | None, on_progress: Callable[[int], object]) -> Scores:
        count = len(texts)
        scores = Scores(list(range(count)), self._unscored(count), [0] * count, [[]] * count)
        for batch in self.score(texts, questions):
            scores.raw[batch.rows] = batch.raw
            for row, tokens, said in zip(batch.rows, batch.tokens, batch.flags, strict=True):
                scores.tokens[row], scores.flags[row] = tokens, said
            on_progress(len(batch.rows))
        return scores

    def score(self, texts: Texts, questions: Texts | None = None) -> Iterator[Scores]:
        """Yields each batch as it is done, in no set order."""
        asked = questions or [None] * len(texts)
        inputs = [(text or "", question or "") for text, question in zip(texts, asked, strict=True)]
        faults = {row: fault for row, given in enumerate(inputs) if (fault := _fault(*given))}
        if faults:
            yield self._failures(faults)
        prompts = {row: self.prompt(*given) for row, given in enumerate(inputs) if row not in faults}
        for chunk in _chunks(prompts):
            ids, cut = self.engine.tokenizer.encode([prompts[row] for row in chunk])
            if blank := {row: flags.EMPTY for row, text in zip(chunk, ids, strict=True) if not text}:
                yield self._failures(blank)
            kept = [place for place, text in enumerate(ids) if text]
            for batch, pooled in self.engine.batches([ids[place] for place in kept]):
                places = [kept[index] for index in batch]
                said = [
                    [flags.TRUNCATED] * cut[place] + self.warnings(*inputs[chunk[place]], len(ids[place]))
                    for place in places
                ]
                raw = self.head(pooled)
                for index in np.flatnonzero(~np.isfinite(pooled).all(axis=1) | ~np.isfinite(raw).all(axis=1)):
                    said[index].append(flags.SANITIZED if np.isfinite(raw[index]).all() else flags.NOT_FINITE)
                yield Scores([chunk[place] for place in places], raw, [len(ids[place]) for place in places], said)

    def require_same_grades(self, what: str, grades: Callable[[Raw], Raw], allowed: float) -> None:
        """A steep head can turn states that agree into grades that do not."""
        from cefrflow.engine.self_check import require_agreement

        fast, plain = (grades(self.head(states)) for states in (self.engine.fast_probes, self.engine.plain_probes))
        require_agreement(self.engine.name, self.engine.hardware, what, float(np.abs(fast - plain).max()), allowed)

    def _failures(self, faults: dict[int, str]) -> Scores:
        return Scores(list(faults), self._unscored(len(faults)), [0] * len(faults), [[why] for why in faults.values()])

    def _unscored(self, count: int) -> Raw:
        return np.full((count, self.head(self.engine.fast_probes).shape[1]), np.nan, np.float32)


def _fault(text: str, question: str) -> str | None:
    if not isinstance(text, str) or not isinstance(question, str):
        raise InputError("Texts and questions must be strings or None.")
    if max(len(text), len(question)) > flags.MOST_CHARACTERS:
        return flags.TOO_LONG
    return None if text.strip() else flags.EMPTY


def _chunks(prompts: dict[int, str]) -> Iterator[list[int]]:
    """Sorted, so that prompts with one beginning land in one chunk."""
    chunk: list[int] = []
    size = 0
    for row in sorted(prompts, key=prompts.__getitem__):
        chunk.append(row)
        size += len(prompts[row])
        if size >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
