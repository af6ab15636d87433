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
    from cefrflow.engine.hardware import Hardware

Texts = Sequence[str | None]
Inputs = dict[int, tuple[str, str]]  # by row, the text and the question


@dataclass(frozen=True)
class Scores:
    """Raw outputs for some input rows. A failed row is NaN, and a flag says why."""

    rows: list[int]
    raw: Raw
    tokens: list[int]
    flags: list[list[str]]


class Loaded(ABC):
    annotator: Annotator
    hardware: "Hardware | None"  # None where a server does the work

    @property
    @abstractmethod
    def raw_width(self) -> int: ...

    @abstractmethod
    def score_usable(self, inputs: Inputs) -> Iterator[Scores]:
        """Of texts that are neither empty nor too long."""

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
            yield self.failures(faults)
        yield from self.score_usable({row: given for row, given in enumerate(inputs) if row not in faults})

    def failures(self, faults: dict[int, str]) -> Scores:
        return Scores(list(faults), self._unscored(len(faults)), [0] * len(faults), [[why] for why in faults.values()])

    def _unscored(self, count: int) -> Raw:
        return np.full((count, self.raw_width), np.nan, np.float32)


def _fault(text: str, question: str) -> str | None:
    if not isinstance(text, str) or not isinstance(question, str):
        raise InputError("Texts and questions must be strings or None.")
    if max(len(text), len(question)) > flags.MOST_CHARACTERS:
        return flags.TOO_LONG
    return None if text.strip() else flags.EMPTY
