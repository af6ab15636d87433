"""The stored answers as they stand, less whatever is erased."""

from collections.abc import Iterable, Iterator

import polars as pl
from pydantic import BaseModel

from cefrflow.corpus.checks import Checks, with_text_flags
from cefrflow.corpus.redaction import erasures_of
from cefrflow.corpus.texts import WORDING, every_text, texts_of
from cefrflow.store.counts import Counts, delete_counts
from cefrflow.store.marks import SENTENCE_SUFFIX
from cefrflow.store.schemas import CURRENT, LEFT
from cefrflow.store.store import Store

STANDS = ~pl.col("status").is_in(LEFT)
IS_CURRENT = pl.col("status") == CURRENT


class Corpus:
    """One version of them. Every frame has the columns of ANSWERS, and a text's has `id`, `start` and `end` too."""

    def __init__(self, store: Store) -> None:
        self.store, self.erasures, self.table = store, erasures_of(store), store.answers()

    def answers(self, where: pl.Expr | None = None) -> Iterator[pl.DataFrame]:
        """The table's stamp says which marks it was last purged of. Only until then must each answer be examined."""
        for some in self.table.frames(where=where):
            if self.table.stamp != self.erasures.digest:
                some = self.erasures.applied(some).filter(~pl.col("erased")).select(some.columns)
            yield some

    def texts(self, split_as: str | None, where: pl.Expr, checks: Checks | None = None) -> Iterator[pl.DataFrame]:
        """They have `text_flags` too. What the config has asked for since the last ingest is worked out here."""
        return (with_text_flags(texts_of(some, split_as), checks or Checks()) for some in self.answers(where))

    def keep[Counted: BaseModel](self, counts: Counts[Counted], counted: Counted) -> None:
        """Saves what was counted of this version. An erasure since then could not see the file, so it goes again."""
        if self.store.exists:
            counts.write(counted)
            if erasures_of(self.store) != self.erasures:
                delete_counts(self.store)

    def with_ids(self, ids: Iterable[str], where: pl.Expr = IS_CURRENT) -> pl.DataFrame:
        """The answers and sentences that have these ids, with their `wording`."""
        wanted = pl.Series(list(ids), dtype=pl.String)
        likely = self.table.holding([wanted, wanted.str.replace(SENTENCE_SUFFIX, "")])
        found = (every_text(some).filter(pl.col("id").is_in(wanted.implode())) for some in self.answers(likely & where))
        return pl.concat(found).with_columns(WORDING)
