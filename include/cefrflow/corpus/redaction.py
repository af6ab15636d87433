"""What the marks of erasure take from answers: the whole, or some sentences.

An answer here needs `document_id`, `learner`, `text` and `sentences`.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
import polars as pl

from cefrflow.corpus.texts import UNDESCRIBED, WORDS, sentence_rows, with_sentences
from cefrflow.hashing import hash_settings, hash_text
from cefrflow.sources.documents import hashes
from cefrflow.sources.mending import letters
from cefrflow.store.marks import Kind, Mark, as_frame
from cefrflow.store.store import Store
from cefrflow.writing.sentences import LANGUAGES

_NOTHING_LOST = pl.lit(None, pl.List(pl.String))


def erasures_of(store: Store) -> "Erasures":
    key = store.secrets[0]
    own_names = {store.id, hash_text(store.place.name, key)}
    return Erasures(
        frozenset(mark for mark in store.shared.marks() if own_names.isdisjoint(mark.spared)), key, store.id
    )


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
        found = self._named(documents.select("document_id", "learner").with_row_index("place"))
        return _among(documents.height, found["place"])

    def names_sentences(self, rows: pl.DataFrame) -> pl.Series:
        """The same for sentences, by their `id`."""
        found = self._matched(rows.select("id", "learner").with_row_index("place"), "sentence_id", "id")
        return _among(rows.height, found["place"])

    def applied(self, answers: pl.DataFrame, split_as: str | None = None) -> pl.DataFrame:
        """They gain `erased`. One that has sentences cut from it gains their ids as `lost`, which is null otherwise."""
        answers = answers.with_row_index("place")
        spans = self._erased_sentences(answers).group_by("place").agg(spans=pl.concat_list("start", "end"))
        shortened = _without_spans(with_sentences(answers.join(spans, on="place"), split_as))
        # An answer that had already lost a sentence when it was erased is known by the rest.
        known = [self._matched(some, "answer", "text")["place"] for some in (answers, shortened)]
        erased = _among(answers.height, pl.concat([*known, shortened.filter(WORDS == "")["place"]]))
        whole = answers.join(spans, on="place", how="anti").with_columns(lost=_NOTHING_LOST)
        changed = pl.concat([whole, shortened.select(whole.columns)]).sort("place").drop("place")
        return changed.with_columns(erased=erased | self.names(answers))

    def implied(self, answers: pl.DataFrame) -> set[Mark]:
        """Marks of the words of what is erased by id or learner. Those hold under any ids and columns."""
        answers = answers.select("document_id", "learner", "text", "sentences")
        whole = self._named(answers)
        sentences = self._matched(self._possible_sentences(answers.with_row_index("place")), "sentence_id", "id")
        return {*self._of_words("answer", whole), *self._of_words("sentence", sentences)} - self.marks

    def reworded(self, answers: pl.DataFrame, as_read: pl.Series, language: str) -> set[Mark]:
        """Marks of the answers' sentences that were erased when they were misread, as `as_read`."""
        now = answers.select("document_id", "learner", "text", "sentences").with_row_index("place")
        erased = self._erased_sentences(now.with_columns(text=as_read).filter(as_read != now["text"]))
        erased = erased.select("place", "known_learner", "spared", old=letters(erased["text"]))
        sentences = sentence_rows(with_sentences(now.join(erased, on="place", how="semi"), language))
        pairs = sentences.with_columns(new=letters(sentences["text"])).join(erased, on="place")
        old, new = pl.col("old"), pl.col("new")
        overlapping = pairs.filter(old.str.contains(new, literal=True) | new.str.contains(old, literal=True))
        return set(self._of_words("sentence", overlapping)) - self.marks

    def _of_words(self, kind: Kind, found: pl.DataFrame) -> Iterator[Mark]:
        found = found.filter(WORDS != "")
        for value, learner, spared in zip(
            self._keyed(found, "text"), found["known_learner"], found["spared"], strict=True
        ):
            yield Mark(kind, value, learner, tuple(spared))

    def _erased_sentences(self, answers: pl.DataFrame) -> pl.DataFrame:
        sentences = self._possible_sentences(answers)
        return pl.concat([self._matched(sentences, "sentence_id", "id"), self._matched(sentences, "sentence", "text")])

    def _possible_sentences(self, answers: pl.DataFrame) -> pl.DataFrame:
        """As stored, and under each language's rules, since any may have given an erased one."""
        answers = answers.select("place", "document_id", "learner", "text", "sentences")
        if not any(mark.kind in ("sentence", "sentence_id") for mark in self.marks):
            return sentence_rows(answers.clear())
        unsplit = answers.with_columns(sentences=UNDESCRIBED["sentences"])
        ways = [answers, *(with_sentences(unsplit, language) for language in LANGUAGES)]
        return pl.concat(map(sentence_rows, ways)).unique(["place", "start", "end", "id"])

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


def _without_spans(answers: pl.DataFrame) -> pl.DataFrame:
    """Less their `spans`, and each of their own sentences that overlaps one."""
    ids = dict(sentence_rows(answers).group_by("place").agg("id").rows())
    rows = [
        _shortened(row, ids.get(row["place"], [])) for row in answers["place", "text", "sentences", "spans"].to_dicts()
    ]
    schema: dict[str, Any] = {"text": pl.String, "sentences": answers.schema["sentences"], "lost": pl.List(pl.String)}
    found = pl.DataFrame(rows, schema)
    return answers.with_columns(**UNDESCRIBED).with_columns(*found, text_hash=hashes(found["text"]))


def _shortened(answer: dict[str, Any], ids: list[str]) -> dict[str, Any]:
    text, sentences = answer["text"], answer["sentences"] or []
    stays = np.ones(len(text), bool)
    for start, end in answer["spans"]:
        stays[start:end] = False
    lost = {
        name: each for name, each in zip(ids, sentences, strict=True) if not stays[each["start"] : each["end"]].all()
    }
    for start, end in (*answer["spans"], *((each["start"], each["end"]) for each in lost.values())):
        stays[start : len(text) - len(text[end:].lstrip())] = False  # with the space after it
    moved = np.r_[0, stays.cumsum()].tolist()
    kept = [
        each | {"start": moved[each["start"]], "end": moved[each["end"]]}
        for name, each in zip(ids, sentences, strict=True)
        if name not in lost
    ]
    return {"text": "".join(compress(text, stays)).rstrip(), "sentences": kept or None, "lost": list(lost)}


def _among(count: int, places: pl.Series) -> pl.Series:
    return pl.repeat(False, count, eager=True).scatter(places.unique(), True)
