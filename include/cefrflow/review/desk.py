"""What one teacher sees of one grader's texts."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date, datetime

import polars as pl

from cefrflow.config.branches import Branch
from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import Corpus
from cefrflow.results.pinning import Graded, Pinning
from cefrflow.results.shortlists import Order, Shortlist
from cefrflow.review.claims import Claims
from cefrflow.review.queue import PAGE, next_texts
from cefrflow.review.reviews import TEXT, draws, every_review, opinions, texts_reviewed
from cefrflow.review.search import Search, find
from cefrflow.store.marks import SENTENCE_SUFFIX
from cefrflow.store.store import Store

_DISAGREES = pl.col("reviewed_label").n_unique().over(TEXT) > 1


@dataclass(frozen=True)
class Shown:
    id: str
    wording: str
    text: str
    question: str | None
    day: date
    source: str
    label: str | None  # the input's
    graded: Graded | None  # None while it is pending
    opinions: dict[str, str]  # by reviewer, the latest last
    is_drawn: bool = False


@dataclass(frozen=True)
class Page:
    texts: list[Shown]
    with_others: int = 0
    goes_on: datetime | int | None = None  # where the next page starts


class Desk:
    def __init__(self, pipeline: Pipeline, branch: Branch, reviewer: str) -> None:
        self.reviewer, self._corpus = reviewer, Corpus(Store(pipeline, read_only=True))
        self.pinning, self._claims = Pinning.of(branch, self._corpus), Claims(self._corpus, branch.name, reviewer)
        self._reviews = every_review(self._corpus.store, self.pinning.grader.scale)
        self._opinions = opinions(self._reviews)
        # Another grader on this scale may read whole answers where this one reads sentences.
        is_sentence = pl.col("id").str.contains(SENTENCE_SUFFIX) & bool(pipeline.split_as)
        self._is_ours = is_sentence == bool(branch.split_as)

    @property
    def counts(self) -> dict[str, int]:
        return {
            "mine": self._opinions.filter(reviewer=self.reviewer).height,
            "disputed": self._opinions.filter(_DISAGREES).n_unique(TEXT),
            "drawn": draws(self._reviews.filter(self._is_ours)).height,
        }

    def queue(self, shortlists: dict[Order, Shortlist], count: int = PAGE) -> Page:
        """The lists may be out of date. The words come from the store, so an edited or erased text is never shown."""
        queue = next_texts(shortlists, self._reviews, self.reviewer, self._claims, count)
        named = pl.DataFrame(
            [(text.id, text.wording) for text in queue.texts], dict.fromkeys(TEXT, pl.String), orient="row"
        )
        texts = [
            replace(text, label=None, graded=None, opinions={}, is_drawn=True) if text.wording in queue.drawn else text
            for text in self._named(named)
        ]
        return Page(texts, queue.with_others)

    def mine(self, before: datetime | None = None) -> Page:
        return self._latest(self._opinions.filter(reviewer=self.reviewer), before)

    def disputed(self, before: datetime | None = None) -> Page:
        return self._latest(self._opinions.filter(_DISAGREES).unique(TEXT, keep="last", maintain_order=True), before)

    def search(self, search: Search) -> Page:
        texts, goes_on = find(self._corpus, self.pinning.branch.split_as, search)
        return Page(self.shown(texts), goes_on=search.skip + PAGE if goes_on else None)

    def after_review(self, text: pl.DataFrame) -> Shown:
        self._claims.prolong()
        return self.shown(text)[0]

    def shown(self, texts: pl.DataFrame) -> list[Shown]:
        grades, said = self.pinning.grades(texts), defaultdict[str, dict[str, str]](dict)
        made = self._opinions.join(texts.select(TEXT), on=TEXT, maintain_order="left")
        for key, reviewer, label in made.select("id", "reviewer", "reviewed_label").rows():
            said[key][reviewer] = label
        rows = texts.select(*TEXT, "text", "question", "day", "source", "label").to_dicts()
        return [Shown(**row, graded=grades.get(row["id"]), opinions=said[row["id"]]) for row in rows]

    def _latest(self, reviews: pl.DataFrame, before: datetime | None) -> Page:
        """By time, since a place in the list would move as its texts are graded again."""
        older = (reviews.filter(pl.col("reviewed_at") < before) if before else reviews).reverse()
        goes_on = older["reviewed_at"][PAGE - 1] if older.height > PAGE else None
        return Page(self._named(older.head(PAGE).select(TEXT)), goes_on=goes_on)

    def _named(self, named: pl.DataFrame) -> list[Shown]:
        return self.shown(texts_reviewed(self._corpus, named))
