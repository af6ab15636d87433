"""Compares the rows of a published dataset with the store."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain

import polars as pl

from cefrflow.corpus.corpus import Corpus
from cefrflow.corpus.redaction import Erasures
from cefrflow.corpus.texts import UNDESCRIBED, every_text
from cefrflow.corpus.unread import HELD
from cefrflow.publishing.rewriting import ROWS, Copy
from cefrflow.sources.documents import hashes
from cefrflow.store.marks import SENTENCE_SUFFIX
from cefrflow.store.nesting import rebuilt
from cefrflow.store.spool import Spool, aligned

_NO_ROWS = pl.DataFrame(schema=ROWS | {"text_hash": pl.String})
_ANSWER = pl.col("id").str.replace(SENTENCE_SUFFIX, "").alias("answer")


def held_rows(corpus: Corpus, where: pl.Expr | None = None, unread: Iterable[pl.DataFrame] = ()) -> Spool:
    """Each answer and each sentence, with the columns of HELD."""
    return Spool(chain((every_text(some).select(HELD) for some in corpus.answers(where)), unread))


def strangers(copy: Copy, paths: Iterable[str], held: Spool, shortened: Collection[str] = ()) -> Iterator[pl.DataFrame]:
    """The rows that are not among `held` by their id and, where it is published, their text. They gain `text_hash`.

    An answer's rows come together. With no text to go by, the row of a `shortened` answer is one of them.
    """

    def hashed(rows: pl.DataFrame) -> pl.DataFrame:
        text_hash = pl.when(pl.col("text").is_not_null()).then(hashes(rows["text"].fill_null("")))
        return rows.with_columns(text_hash=text_hash).with_columns(_ANSWER)

    published = Spool(map(hashed, chain([_NO_ROWS], map(copy.rows, paths))))
    for rows, known in aligned("answer", published, held.map(lambda some: some.select("id", "text_hash", _ANSWER))):
        intact = known.filter(~pl.col("id").is_in(pl.Series(list(shortened), dtype=pl.String).implode()))
        by_id_alone = pl.col("text").is_null() | pl.col("is_keyed")  # which may have stand-ins
        unlike = rows.join(known, on=["id", "text_hash"], how="anti")
        yield pl.concat([unlike.filter(~by_id_alone), unlike.filter(by_id_alone).join(intact, on="id", how="anti")])


def are_erased(
    rows: pl.DataFrame, erasures: Erasures, gone: Collection[str], shortened: Collection[str] = ()
) -> pl.Series:
    """Of strangers. Nobody knows their learners, so equal words are enough."""
    gone_ids, cut_ids = (pl.Series(list(ids), dtype=pl.String).implode() for ids in (gone, shortened))
    is_noted = pl.col("id").is_in(gone_ids) | pl.col("document_id").is_in(gone_ids) | pl.col("id").is_in(cut_ids)
    # A whole row is an answer by itself, even if its file has no ids.
    is_whole = pl.col("start").is_null() | pl.col("text").is_null()
    rows = rows.with_columns(
        pl.col("document_id").fill_null(""),
        by_note=is_noted.fill_null(False),
        alone=pl.when(is_whole).then(pl.int_range(pl.len())).otherwise(-1),
        learner=pl.lit(None, pl.String),
    )
    answer = ["path", "document_id", "alone"]
    whole = rows.filter(is_whole).select(*answer, "learner", "text", "text_hash", **UNDESCRIBED)
    split = rebuilt(rows.filter(~is_whole).unique([*answer, "start"]), *answer)
    applied = erasures.applied(pl.concat([whole, split.select(whole.columns)])).select(*answer, "erased", "lost")
    lost = pl.col("lost").list.contains(pl.col("id").str.replace(r"-\d+$", ""))
    is_covered = pl.col("erased") | pl.when(is_whole).then(pl.col("lost").is_not_null()).otherwise(lost).fill_null(
        False
    )
    judged = rows.join(applied, on=answer, how="left", maintain_order="left")
    return judged.select(pl.col("by_note") | is_covered).to_series() | erasures.names_sentences(rows)


def without_heirs(rows: Spool, heirs: Spool) -> Spool:
    """Those whose words no row of `heirs` gives under another id."""
    occurrence = pl.int_range(pl.len()).over("text_hash").alias("occurrence")
    return Spool(
        some.with_columns(occurrence).join(
            others.select("text_hash", occurrence), on=["text_hash", "occurrence"], how="anti"
        )
        for some, others in aligned("text_hash", rows, heirs)
    )
