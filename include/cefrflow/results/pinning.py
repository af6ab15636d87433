"""One annotator as a page sees it: under the model that a run last pinned."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from cefrflow.config.branches import Branch
from cefrflow.corpus.checks import WITH_TEXT_FLAGS, with_text_flags
from cefrflow.corpus.corpus import Corpus
from cefrflow.errors import CefrflowError
from cefrflow.models.grader import Grader
from cefrflow.results.lots import grades_of
from cefrflow.results.pin import UNPINNED, Pin, pin_records, request_of
from cefrflow.results.snapshot import Snapshot, raw_of
from cefrflow.results.tally import Tally, tally_of
from cefrflow.store.spool import Spool


@dataclass(frozen=True)
class Graded:
    grade: str
    low: str
    high: str
    chances: Sequence[float]  # of each grade on the scale
    flags: Sequence[str]
    criteria: dict[str, float] | None


@dataclass(frozen=True)
class Pinning:
    """Looking at a page must not pin another model, or need the model's files."""

    branch: Branch
    pin: Pin | None
    snapshot: Snapshot
    problem: str | None = None  # with the model's calibration
    is_outdated: bool = False  # the config names another model by now

    @classmethod
    def of(cls, branch: Branch, corpus: Corpus) -> Self:
        record, problem = pin_records(corpus.store).get(branch.name), None
        if not record or record.request[0] != branch.annotator.kind:
            return cls(branch, None, Snapshot.of(corpus, branch, UNPINNED))
        try:
            pin = Pin.of(branch.annotator, record, corpus.store)
        except CefrflowError as error:
            pin, problem = Pin(branch.annotator, record.checkpoints), str(error)
        snapshot = Snapshot.of(corpus, branch, pin.fingerprint)
        return cls(branch, pin, snapshot, problem, record.request != request_of(branch.annotator))

    @property
    def grader(self) -> Grader:
        grader = self.pin.annotator if self.pin else self.branch.annotator
        assert isinstance(grader, Grader)
        return grader

    def tally(self, *, save: bool = True) -> Tally:
        return tally_of(self.branch, self.pin, self.snapshot, save=save)

    def outputs(self, texts: pl.DataFrame) -> pl.DataFrame:
        """Those of the texts that have a usable result, with it."""
        keyed = Spool([texts.with_columns(self.snapshot.key)])
        rows = self.snapshot.with_results(keyed, ["tokens", "flags", "raw", "criteria"]).collect()
        return rows.filter(~pl.col("failed"))

    def grades(self, texts: pl.DataFrame) -> dict[str, Graded]:
        """By id."""
        if not (texts.height and (rows := self.outputs(with_text_flags(texts, self.snapshot.checks))).height):
            return {}
        grader = self.grader
        graded = grades_of(grader, rows)
        said = rows.with_columns(graded["flags"]).select(WITH_TEXT_FLAGS)["flags"]
        chances = np.round(grader.scale.probabilities(raw_of(rows), grader.temperature), 3).tolist()
        criteria = rows.get_column("criteria", default=pl.Series([None] * rows.height))
        each = zip(*graded["grade", "low", "high"], chances, said.to_list(), criteria, strict=True)
        return {key: Graded(*own) for key, own in zip(rows["id"], each, strict=True)}
