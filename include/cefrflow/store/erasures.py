"""Which rows the marks of erasure cover.

Rows have the columns of ROW. A `revision` of a document is one whole row, with no `start`, or a row for each sentence.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import polars as pl

from cefrflow.hashing import hash_settings
from cefrflow.marks import Kind, Mark
from cefrflow.sources.documents import hashes
from cefrflow.sources.mending import letters
from cefrflow.sources.rows import WORDS, sentence_rows, whole_rows
from cefrflow.store.resplitting import possible_sentences
from cefrflow.store.schemas import MARKS
from cefrflow.store.spool import Spool, aligned
from cefrflow.store.table import Table

ROW = ["id", "document_id", "revision", "learner", "start", "text"]
_VERSION = ["document_id", "revision"]


@dataclass(frozen=True)
class Erasures:
    """The marks that hold for one pipeline."""

    marks: frozenset[Mark]
    key: bytes
    pipeline_id: str

    @cached_property
    def digest(self) -> str:
        return hash_settings(sorted(map(repr, self.marks))) if self.marks else ""

    def plus(self, marks: Iterable[Mark]) -> Self:
        return replace(self, marks=self.marks.union(marks))

    def translated(self, aliases: Mapping[str, str]) -> set[Mark]:
        """Copies of the marks that name one of these learners by their hash under another pipeline's secret."""
        return {mark._replace(learner=own) for mark in self.marks if (own := aliases.get(mark.learner or ""))}

    def names(self, documents: pl.DataFrame) -> pl.Series:
        """Whether each document is erased by its `document_id` or its `learner`. It needs no text."""
        found = self._named(documents.select("document_id", "learner").with_row_index("at"))
        return _among(documents.height, found["at"])

    def covers(self, rows: pl.DataFrame) -> pl.Series:
        """Whether each row is erased. It is if any part of it is, however that was split."""
        rows = rows.select(ROW).with_row_index("at")
        cut_out = self._erased_sentences(rows).select("at")
        # An answer that had already lost a sentence when it was erased is known by the rest.
        rest = rows.join(rows.join(cut_out, on="at", how="semi"), on=_VERSION, how="semi").join(
            cut_out, on="at", how="anti"
        )
        erased = self._matched(pl.concat([answers(rows), answers(rest)]), "answer", "text")
        whole = rows.join(erased, on=_VERSION, how="semi")
        return _among(rows.height, pl.concat([cut_out["at"], whole["at"], self._named(rows)["at"]]))

    def implied(self, rows: pl.DataFrame) -> set[Mark]:
        """Marks of the words of rows that are erased by id or learner. Those hold under any ids and columns."""
        rows = rows.select(ROW).with_row_index("at")
        named = self._named(rows).select(*_VERSION, "known_learner", "spared").unique()
        whole = answers(rows.join(named, on=_VERSION, how="semi")).join(named, on=_VERSION)
        sentences = self._matched(self._sentences(rows), "sentence_id", "id")
        return {*self._of_words("answer", whole), *self._of_words("sentence", sentences)} - self.marks

    def reworded(self, documents: pl.DataFrame, as_read: pl.Series, language: str) -> set[Mark]:
        """Marks of the documents' sentences that were erased when they were misread, as `as_read`."""
        if not self._cuts_sentences:
            return set()
        now = whole_rows(documents.select("document_id", "learner", "text")).with_row_index("revision")
        erased = self._erased_sentences(now.with_columns(text=as_read).filter(as_read != now["text"]))
        erased = erased.select("revision", "known_learner", "spared", old=letters(erased["text"]))
        sentences = sentence_rows(now.join(erased, on="revision", how="semi"), language)
        pairs = sentences.with_columns(new=letters(sentences["text"])).join(erased, on="revision")
        old, new = pl.col("old"), pl.col("new")
        overlapping = pairs.filter(old.str.contains(new, literal=True) | new.str.contains(old, literal=True))
        return set(self._of_words("sentence", overlapping)) - self.marks

    @cached_property
    def _cuts_sentences(self) -> bool:
        return any(mark.kind in ("sentence", "sentence_id") for mark in self.marks)

    def _of_words(self, kind: Kind, found: pl.DataFrame) -> Iterator[Mark]:
        found = found.filter(WORDS != "")
        for value, learner, spared in zip(
            self._keyed(found, "text"), found["known_learner"], found["spared"], strict=True
        ):
            yield Mark(kind, value, learner, tuple(spared))

    def _erased_sentences(self, rows: pl.DataFrame) -> pl.DataFrame:
        sentences = self._sentences(rows)
        return pl.concat([self._matched(sentences, "sentence_id", "id"), self._matched(sentences, "sentence", "text")])

    def _sentences(self, rows: pl.DataFrame) -> pl.DataFrame:
        return possible_sentences(rows) if self._cuts_sentences else rows.clear()

    def _named(self, rows: pl.DataFrame) -> pl.DataFrame:
        by_learner = rows.join(self._of_kind("learner").select("learner", "spared"), on="learner")
        by_id = self._matched(rows, "document", "document_id")
        return pl.concat([by_id, by_learner.with_columns(known_learner="learner").select(by_id.columns)])

    def _matched(self, rows: pl.DataFrame, kind: Kind, column: str) -> pl.DataFrame:
        """The rows whose `column` has a mark, with that mark's `spared`, and the learner that either of them knows."""
        marks = self._of_kind(kind).select("value", "spared", marked="learner")
        rows = rows.drop_nulls(column) if marks.height else rows.clear()
        found = rows.with_columns(value=self._keyed(rows, column)).join(marks, on="value")
        anothers = (pl.col("learner") != pl.col("marked")).fill_null(False)
        return found.filter(~anothers).select(*rows.columns, "spared", known_learner=pl.coalesce("learner", "marked"))

    def _keyed(self, rows: pl.DataFrame, column: str) -> pl.Series:
        plain = WORDS if column == "text" else pl.lit(f"{self.pipeline_id}/") + pl.col(column)
        return hashes(rows.select(plain).to_series(), self.key)

    def _of_kind(self, kind: Kind) -> pl.DataFrame:
        return as_frame(mark for mark in self.marks if mark.kind == kind)


def as_frame(marks: Iterable[Mark]) -> pl.DataFrame:
    return pl.DataFrame([(*mark[:3], list(mark.spared)) for mark in marks], pl.Schema(MARKS), orient="row")


def stored_rows(texts: Table) -> Iterator[pl.DataFrame]:
    """Every version of every text, some whole documents at a time."""
    return (rows for (rows,) in aligned("document_id", Spool(texts.frames(ROW))))


def covered_texts(texts: Table, erasures: Erasures) -> pl.DataFrame:
    """The id, document and revision of each stored text that is erased."""
    found = (rows.filter(erasures.covers(rows)).select("id", *_VERSION) for rows in stored_rows(texts))
    return pl.concat(found)


def answers(rows: pl.DataFrame) -> pl.DataFrame:
    """One row for each version of a document, with its sentences joined."""
    whole, columns = pl.col("start").is_null(), [*_VERSION, "learner", "text"]
    sentences = rows.filter(~whole).sort("start").group_by(_VERSION)
    joined = sentences.agg(pl.col("learner").first(), pl.col("text").str.join(""))
    return pl.concat([rows.filter(whole).select(columns), joined.select(columns)])


def _among(count: int, places: pl.Series) -> pl.Series:
    return pl.repeat(False, count, eager=True).scatter(places.unique(), True)
