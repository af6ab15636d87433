"""Works out what the documents that were just read change in the `texts` table."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.sources.documents import hashes, numbered
from cefrflow.sources.sentences import sentence_spans
from cefrflow.store.schemas import CURRENT, REMOVED, REPLACED, TEXTS

# What a document can change without becoming a new version.
_DETAILS = ("label", "kept", "source", "mirror")


@dataclass(frozen=True)
class Changes:
    added: pl.DataFrame
    altered: pl.DataFrame
    new: int
    edited: int
    removed: int


def reject_contested(documents: pl.DataFrame, held: pl.LazyFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """An id belongs to the first present file that gave it. `held` are the rows of the files that were not read."""
    claims = documents.filter(pl.col("content").is_not_null()).select("document_id", "content", "name", "row")
    holders = held.filter(pl.col("content").is_not_null()).select(claims.columns)
    incumbents = claims.join(stored.filter(status=CURRENT), on=["document_id", "content"], how="semi")
    ranked = pl.concat([holders.join(claims.lazy(), on="document_id", how="semi").collect(), incumbents, claims])
    owners = ranked.unique("document_id", keep="first")
    lost = (pl.col("content") != pl.col("content_owner")).fill_null(False)
    reason = pl.format(
        "the id {} has other content in {}, row {}; if this is an edit, remove the old row or file",
        "document_id",
        "name_owner",
        "row_owner",
    )
    return documents.join(owners, on="document_id", how="left", suffix="_owner", maintain_order="left").select(
        pl.exclude("content", "reason", "^.*_owner$"),
        content=pl.when(~lost).then("content"),
        reason=pl.when(lost).then(reason).otherwise("reason"),
        contested=lost,
    )


def work_out(
    pipeline: Pipeline, documents: pl.DataFrame, gone: pl.DataFrame, stored: pl.DataFrame, revision: int, today: date
) -> Changes:
    """`stored` has every version of the documents that were read or are gone."""
    merged = _merged(pipeline, documents, stored, today)
    fresh = merged.filter(~pl.col("unchanged"))
    added = (_sentences(fresh) if pipeline.split else _whole(fresh)).with_columns(
        revision=pl.lit(revision, pl.Int64), status=pl.lit(CURRENT), retired_on=pl.lit(None, pl.Date)
    )
    current = stored.filter(status=CURRENT)
    replaced = current.join(fresh, on="document_id", how="semi").with_columns(status=pl.lit(REPLACED))
    removed = stored.filter(pl.col("status") != REMOVED).join(gone, on="document_id", how="semi")
    details = merged.filter("unchanged").select("document_id", *_DETAILS)
    updated = (
        current.join(details, on="document_id", suffix="_new")
        .filter(pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"{name}_new")) for name in _DETAILS))
        .with_columns(pl.col(f"{name}_new").alias(name) for name in _DETAILS)
    )
    retired = pl.concat([replaced, removed.with_columns(status=pl.lit(REMOVED))]).with_columns(retired_on=today)
    edited = replaced["document_id"].n_unique()
    return Changes(
        added=added.select(TEXTS.names),
        altered=pl.concat([retired, updated.select(TEXTS.names)]),
        new=fresh.height - edited,
        edited=edited,
        removed=removed["document_id"].n_unique(),
    )


def _merged(pipeline: Pipeline, documents: pl.DataFrame, stored: pl.DataFrame, today: date) -> pl.DataFrame:
    """One row for each document. The newest file that has a label or `keep` column gives its value."""
    accepted = documents.filter(pl.col("content").is_not_null())
    if accepted["document_id"].n_unique() < accepted.height:
        accepted = accepted.with_columns(
            pl.col("label", "kept").last(ignore_nulls=True).over("document_id"),
            pl.col("path_day").min().over("document_id"),
            pl.col("mirror").all().over("document_id"),
        ).unique("document_id", keep="first", maintain_order=True)
    latest = stored.sort("revision").unique("document_id", keep="last")
    before = latest.select("document_id", pl.col("status", "content", "day", *_DETAILS).name.prefix("old_"))
    unchanged = ((pl.col("content") == pl.col("old_content")) & (pl.col("old_status") == CURRENT)).fill_null(False)
    source_names = [pipeline.source_name(index) for index in range(len(pipeline.sources))]
    # A text stays with the source that first gave it, unless that source has another name now.
    keeps_source = pl.col("old_source").is_in(source_names) & pl.col("old_source").ne_missing(pl.col("former_source"))
    nothing = pl.lit(None, pl.String)
    return accepted.join(before, on="document_id", how="left", maintain_order="left").with_columns(
        unchanged=unchanged,
        day=pl.coalesce("date", "old_day", "path_day", pl.lit(today)),
        label=nothing if pipeline.split else pl.coalesce("label", pl.when(unchanged).then("old_label")),
        kept=pl.coalesce("kept", pl.when(unchanged).then("old_kept")) if pipeline.keep else nothing,
        source=pl.when(unchanged & keeps_source).then("old_source").otherwise("source"),
    )


def _whole(documents: pl.DataFrame) -> pl.DataFrame:
    return documents.with_columns(id="document_id", start=pl.lit(None, pl.Int32), end=pl.lit(None, pl.Int32))


def _sentences(documents: pl.DataFrame) -> pl.DataFrame:
    """A sentence's id follows its words, not its place, so an edit elsewhere in the document leaves it alone."""
    spans = [
        (row, start, end, text[start:end])
        for row, text in enumerate(documents["text"].to_list())
        for start, end in sentence_spans(text)
    ]
    schema = {"of": pl.UInt32, "start": pl.Int32, "end": pl.Int32, "text": pl.String}
    found = pl.DataFrame(spans, schema, orient="row")
    rows = documents.drop("text")[found["of"]].with_columns(*found.drop("of"), text_hash=hashes(found["text"]))
    rows = rows.with_columns(id=pl.format("{}:{}", "document_id", pl.col("text_hash").str.head(12)))
    return rows.with_columns(id=numbered("id"))
