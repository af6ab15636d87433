"""A loaded annotator: texts in, results out."""

import gc
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import compress, repeat
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cefrflow.errors import InputError
from cefrflow.grading import flags
from cefrflow.models.annotator import Annotator, Raw
from cefrflow.models.criteria import Criteria
from cefrflow.models.frames import as_list, is_frame, with_results
from cefrflow.writing.attempts import attempt_flags

if TYPE_CHECKING:
    from cefrflow.engine.endpoint import Endpoint
    from cefrflow.engine.engine import Engine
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
    details: dict[str, list[Any]] = field(default_factory=dict)  # the kind's stored columns besides `raw`

    def only(self, kept: NDArray[np.bool_]) -> "Scores":
        def some(cells: list[Any]) -> list[Any]:
            return list(compress(cells, kept))

        details = {name: some(cells) for name, cells in self.details.items()}
        return Scores(some(self.rows), self.raw[kept], some(self.tokens), some(self.flags), details)


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """Each text makes a few lists and no cycle. By default, searching them took a third of the host's time."""
    before = gc.get_threshold()
    gc.set_threshold(max(before[0], 100_000))
    try:
        yield
    finally:
        gc.set_threshold(*before)


class Loaded(ABC):
    """It is made from its annotator, the checkpoints that `locate` gave, and the Hardware to run on."""

    annotator: Annotator
    engine: "Engine | Endpoint | None" = None
    criteria: Criteria | None = None
    rounding = 0.0  # a result this near another grade is redone in floating point
    is_given_sentences = False  # which are never split again

    @property
    def hardware(self) -> "Hardware | None":
        """None where no network runs here."""
        return self.engine.hardware if self.engine else None

    @property
    def described(self) -> str:
        return str(self.hardware or ("a server" if self.engine else "cpu"))

    @property
    @abstractmethod
    def raw_width(self) -> int: ...

    @abstractmethod
    def score_usable(self, inputs: Inputs, *, in_floats: bool) -> Iterator[Scores]:
        """Of texts that are neither empty nor too long."""

    def prompt(self, text: str, question: str) -> str:
        return text

    def rated(self, features: Raw) -> dict[str, list[Any]]:
        """The details of Scores, if it has criteria."""
        return {"criteria": self.criteria.cells(features)} if self.criteria else {}

    def annotate(
        self,
        texts: Any,
        questions: Texts | None = None,
        labels: Texts | None = None,
        *,
        text_column: str | None = None,
        question_column: str | None = None,
        label_column: str | None = None,
        flagged: Sequence[list[str]] | None = None,
        on_progress: Callable[[int], object] = lambda _count: None,
    ) -> Any:
        """One row for each text, in order. A text that cannot be annotated has nulls, and a flag that says why.

        A list of texts gives an Arrow table. A frame or a dataset gives its own type, with the results added.
        `flagged` adds the caller's own flags to each row.
        """
        lists = {"question": questions, "label": labels}
        given = {role: as_list(cells) for role, cells in lists.items() if cells is not None}
        if not is_frame(texts):
            return self._table({"text": as_list(texts)} | given, flagged, on_progress)
        names = {"text": text_column, "question": question_column, "label": label_column}
        unread = {role: names[role] for role in self.annotator.roles if role not in given}
        return with_results(texts, unread, lambda found: self._table(found | given, flagged, on_progress))

    def _table(
        self, cells: dict[str, list[Any]], flagged: Sequence[list[str]] | None, on_progress: Callable[[int], object]
    ) -> pa.Table:
        texts = cells["text"]
        if any(len(column) != len(texts) for column in cells.values()):
            raise InputError("questions and labels must be as many as the texts.")
        scores = self.score_in_order(texts, cells.get("question"), on_progress)
        said = scores.flags
        if self.annotator.grades_essays:
            given = zip(said, scores.tokens, texts, cells.get("question", repeat(None)), strict=False)
            said = [own + attempt_flags(text, asked) if tokens else own for own, tokens, text, asked in given]
        if flagged:
            said = [own + more for own, more in zip(said, flagged, strict=True)]
        columns = self.annotator.results(scores.raw, scores.tokens, said, **scores.details)
        if not self.annotator.is_grader:
            labels = cells.get("label", [None] * len(texts))
            columns |= self.annotator.label_column([label if isinstance(label, str) else None for label in labels])
        return pa.table(columns)

    @_seldom_collecting()
    def score_in_order(self, texts: Texts, questions: Texts | None, on_progress: Callable[[int], object]) -> Scores:
        count = len(texts)
        scores = self.failures(dict.fromkeys(range(count), flags.EMPTY))
        for batch in self.score(texts, questions):
            scores.raw[batch.rows] = batch.raw
            for row, tokens, said in zip(batch.rows, batch.tokens, batch.flags, strict=True):
                scores.tokens[row], scores.flags[row] = tokens, said
            for name, cells in batch.details.items():
                for row, cell in zip(batch.rows, cells, strict=True):
                    scores.details[name][row] = cell
            on_progress(len(batch.rows))
        return scores

    def score(self, texts: Texts, questions: Texts | None = None) -> Iterator[Scores]:
        """Yields each batch as it is done, in no set order."""
        asked = questions or [None] * len(texts)
        inputs = [(text or "", question or "") for text, question in zip(texts, asked, strict=True)]
        faults = {row: fault for row, given in enumerate(inputs) if (fault := _fault(*given))}
        if faults:
            yield self.failures(faults)
        usable = {row: given for row, given in enumerate(inputs) if row not in faults}
        close_calls: Inputs = {}
        for scores in self.score_usable(usable, in_floats=False):
            if self.rounding:
                is_close = self.annotator.margins(np.nan_to_num(scores.raw)) < self.rounding
                close_calls |= {row: usable[row] for row in compress(scores.rows, is_close)}
                scores = scores.only(~is_close)
            if scores.rows:
                yield scores
        if close_calls:
            yield from self.score_usable(close_calls, in_floats=True)

    def require_same_grades(self, engine: "Engine", head: Callable[[Raw], Raw]) -> None:
        """A steep head can turn states that agree into grades that do not.

        Unless bf16 was asked for, it must leave room for texts that err more than the probes.
        """
        from cefrflow.engine.self_check import require_agreement

        annotator, raws = self.annotator, (head(engine.ladder.fast_probes), head(engine.plain_probes))
        error = annotator.errors(*raws).max() if annotator.precision == "bf16" else annotator.likely_worst(*raws)
        require_agreement(engine.name, engine.hardware, "grades", float(error), annotator.tolerance)

    def failures(self, faults: dict[int, str]) -> Scores:
        count = len(faults)
        raw = np.full((count, self.raw_width), np.nan, np.float32)
        details = {name: [None] * count for name in self.annotator.details}
        return Scores(list(faults), raw, [0] * count, [[why] for why in faults.values()], details)


def _fault(text: str, question: str) -> str | None:
    if not isinstance(text, str) or not isinstance(question, str):
        raise InputError("Texts and questions must be strings or None.")
    if max(len(text), len(question)) > flags.MOST_CHARACTERS:
        return flags.TOO_LONG
    return None if text.strip() else flags.EMPTY
