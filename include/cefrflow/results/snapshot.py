"""One annotator's texts beside their results, as they stood when it was made."""

from collections.abc import Callable, Iterable, Sequence
from typing import Self

import numpy as np
import polars as pl

from cefrflow.config.branches import Branch
from cefrflow.corpus.checks import Checks
from cefrflow.corpus.corpus import IS_CURRENT, STANDS, Corpus
from cefrflow.corpus.texts import model_input
from cefrflow.models.annotator import Annotator, Raw
from cefrflow.store.catalogue import reads_question
from cefrflow.store.spool import Spool, aligned

# A lot is the answers of one day that one run brought. It is the unit that is counted and published anew.
LOT = (pl.col("arrival") * 2**22 + pl.col("day").cast(pl.Int64) + 2**20).alias("lot")
_VERSION = ["document_id", "revision"]


class Snapshot:
    def __init__(self, corpus: Corpus, fingerprint: str, split_as: str | None, kind: type[Annotator] | None) -> None:
        """`kind` is None if its package is gone."""
        self.corpus, self.fingerprint, self.split_as, self.checks = corpus, fingerprint, split_as, Checks()
        self.results = corpus.store.results(fingerprint)
        self.key = model_input(
            reads_question=kind.reads_question if kind else reads_question(self.results),
            combines=bool(kind and kind.grades_sentences and not split_as),
        )

    @classmethod
    def of(cls, corpus: Corpus, branch: Branch, fingerprint: str) -> Self:
        snapshot = cls(corpus, fingerprint, branch.split_as, type(branch.annotator))
        snapshot.checks = Checks.of(branch)
        return snapshot

    def texts(self, where: pl.Expr, *columns: str | pl.Expr) -> Spool:
        """Of the versions that stand. Each has its `input` and what `settled` needs, and those columns."""
        found = self.corpus.texts(self.split_as, STANDS & where, self.checks)
        return Spool(rows.select(*_VERSION, "status", self.key, *columns) for rows in found)

    def pending(self, where: pl.Expr, among: pl.Expr, *columns: str, computed_after: int = 0) -> Spool:
        """Current texts with neither a result nor a reject. `where` chooses answers, and `among` their texts."""
        found = self.corpus.texts(self.split_as, IS_CURRENT & where)
        texts = Spool(rows.select(self.key, *columns).filter(among) for rows in found)
        done = self.results.frames(["input"], self._of(texts) & (pl.col("computed_at") > computed_after))
        return texts.join(Spool(done), ["input"], "anti")

    def with_results(
        self,
        texts: Spool,
        columns: Sequence[str] = (),
        read: Callable[[pl.DataFrame], pl.DataFrame] = pl.DataFrame.clone,
    ) -> Spool:
        """Each text with its latest result, as `read` makes it of `columns`. `computed_at` is null if it has none."""
        stored = [name for name in columns if name in self.results.schema.names]
        found = self.results.frames(["input", "computed_at", "failed", *stored], self._of(texts))
        return Spool(
            some.join(latest(results), on="input", how="left")
            for some, results in aligned("input", texts, Spool(map(read, found)))
        )

    def _of(self, texts: Spool) -> pl.Expr:
        return self.results.holding(rows["input"] for rows in texts)


def latest(results: pl.DataFrame) -> pl.DataFrame:
    repeats = results["input"].hash().n_unique() < results.height
    return results.sort("computed_at").unique("input", keep="last") if repeats else results


def settled(rows: Spool) -> Spool:
    """Of each answer, the newest version with no pending text. So an edit replaces all its sentences at once."""
    unusual = Spool(
        some.filter(pl.col("computed_at").is_null() | ~IS_CURRENT).select(*_VERSION, "computed_at") for some in rows
    )
    if not unusual.height:
        return rows
    ready = rows.join(unusual.filter(pl.col("computed_at").is_null()), _VERSION[::-1], "anti")
    versions = ready.map(lambda some: some.select(_VERSION)).join(unusual, ["document_id"], "semi")
    is_outdated = pl.col("revision") < pl.col("revision").max().over("document_id")
    outdated = Spool(some.filter(is_outdated) for (some,) in aligned("document_id", versions))
    return ready.join(outdated, _VERSION[::-1], "anti")


def in_lots(lots: Iterable[int]) -> pl.Expr:
    """The bounds let a reader pass over whole files."""
    keys = pl.Series(list(lots), dtype=pl.Int64)
    return (pl.col("arrival") >= arrival_of(min(keys, default=0))) & LOT.is_in(keys.implode())


def arrival_of(lot: int) -> int:
    return lot // 2**22


def raw_of(results: pl.DataFrame) -> Raw:
    return np.asarray(results["raw"].explode().to_numpy().reshape(results.height, -1))
