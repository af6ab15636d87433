"""Takes reviews along to a text's new id. A review still applies only to the words that the reviewer read."""

import polars as pl

from cefrflow.corpus.continuity import stored_rows_of
from cefrflow.corpus.texts import UNDESCRIBED, WORDING, every_text, with_sentences
from cefrflow.sources.mending import letters
from cefrflow.store.marks import SENTENCE_SUFFIX
from cefrflow.store.schemas import CURRENT, REVIEWS
from cefrflow.store.spool import Spool
from cefrflow.store.table import Table

_KEY = ["id", "wording", "reviewer", "reviewed_at"]


def move_reviews(reviews: Table, succeeded: Spool, formers: Spool, answers: Table, split_as: str | None) -> None:
    if not formers.height:
        return
    made = reviews.scan().with_columns(former_id=pl.col("id").str.replace(SENTENCE_SUFFIX, "")).collect()
    moved = succeeded.map(lambda pairs: made.join(pairs, on="former_id")).collect()
    renamed = moved.with_columns(id=pl.col("document_id") + pl.col("id").str.strip_prefix(pl.col("former_id")))
    misread = formers.map(
        lambda rows: made.join(
            rows.filter("misread")
            .drop_nulls("content")
            .select("former_id", "document_id", "text", "text_hash", "question_hash"),
            on="former_id",
        )
    )
    new = pl.concat([renamed.select(REVIEWS.names), _as_mended(misread.collect(), answers, split_as)]).unique(_KEY)
    reviews.replace([pl.concat([moved.select(_KEY), new.select(_KEY)])], reviews.stage([new]))


def _as_mended(reviews: pl.DataFrame, answers: Table, split_as: str | None) -> pl.DataFrame:
    """A better reading only takes away: markup, hidden text, wrong letters. What is left, the reviewer has read."""
    ids = Spool(reviews.select(document_id=column) for column in ("former_id", "document_id"))
    stored = every_text(stored_rows_of(answers, ids).collect().filter(status=CURRENT))
    mended = reviews.select("document_id", "text", "text_hash", "question_hash").unique().with_columns(**UNDESCRIBED)
    given = every_text(with_sentences(mended, split_as))
    # An heir that is stored already is not split again, so its rows may be others.
    heirs = pl.concat([given, stored.select(given.columns)])
    read = stored.select("id", WORDING, was=letters(stored["text"]), is_whole=pl.col("start").is_null())
    now = heirs.select("document_id", "start", new_id="id", new_wording=WORDING, now=letters(heirs["text"]))
    pairs = reviews.join(read, on=["id", "wording"]).join(now, on="document_id")
    pairs = pairs.filter(pl.col("is_whole") == pl.col("start").is_null())
    remains = [
        _is_left_of(new, was) if start is None else new in was
        for was, new, start in pairs.select("was", "now", "start").rows()
    ]
    kept = pairs.filter(pl.Series(remains, dtype=pl.Boolean))
    return kept.with_columns(id="new_id", wording="new_wording").select(REVIEWS.names)


def _is_left_of(new: str, old: str) -> bool:
    rest = iter(old)
    return all(letter in rest for letter in new)
