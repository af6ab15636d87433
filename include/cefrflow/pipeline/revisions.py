"""Works out what the documents that were just read change in the `texts` table."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

import polars as pl

from cefrflow.batches import evened
from cefrflow.config.settings import Pipeline
from cefrflow.pipeline.continuity import UNSPLIT, whole_answers
from cefrflow.sources.garbling import is_no_text
from cefrflow.sources.rows import rows_of
from cefrflow.store.schemas import CURRENT, LEFT, MISREAD, REMOVED, REPLACED, TEXTS
from cefrflow.store.spool import Spool
from cefrflow.store.views import kept_values

# What a document can change without becoming a new version.
_DETAILS = ("label", "kept", "day", "source", "mirror")


@dataclass
class Changes:
    altered: Spool = field(default_factory=Spool)  # the `id` and `revision` of stored rows that are written anew
    new: int = 0
    edited: int = 0
    removed: int = 0


def reject_contested(documents: pl.DataFrame, held: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """An id belongs to the first present file that gave it. `held` are the rows of the files that were not read."""
    claims = documents.filter(pl.col("content").is_not_null()).select("document_id", "content", "name", "row")
    holders = held.filter(pl.col("content").is_not_null()).select(claims.columns)
    incumbents = claims.join(stored.filter(status=CURRENT), on=["document_id", "content"], how="semi")
    ranked = pl.concat([holders.join(claims, on="document_id", how="semi"), incumbents, claims])
    owners = ranked.unique("document_id", keep="first")
    lost = (pl.col("content") != pl.col("content_owner")).fill_null(False)
    reason = pl.format(
        "the id {} has other content in {}, row {}; if this is an edit, remove the old row or file",
        "document_id",
        "name_owner",
        "row_owner",
    )
    return documents.join(owners, on="document_id", how="left", suffix="_owner", maintain_order="left").select(
        pl.exclude("content", "reason", "contested", "^.*_owner$"),
        content=pl.when(~lost).then("content"),
        reason=pl.when(lost).then(reason).otherwise("reason"),
        contested=lost,
    )


def work_out(
    pipeline: Pipeline,
    documents: pl.DataFrame,
    gone: pl.DataFrame,
    inherited: pl.DataFrame,
    stored: pl.DataFrame,
    revision: int,
    today: date,
    erased: pl.Series,
    changes: Changes,
) -> Iterator[pl.DataFrame]:
    """The rows to write. It adds to `changes`. `stored` has every version of the documents read or gone."""
    merged = _merged(pipeline, documents, inherited, stored, today)
    fresh = merged.filter(~pl.col("unchanged"))
    for some in evened([fresh]):
        added = rows_of(some, pipeline.split_as).filter(~pl.col("id").is_in(erased.implode()))
        added = added.with_columns(
            revision=pl.lit(revision, pl.Int64), status=pl.lit(CURRENT), retired_on=pl.lit(None, pl.Date)
        )
        yield added.select(TEXTS.names)
    current = stored.filter(status=CURRENT)
    replaced = current.join(fresh, on="document_id", how="semi").with_columns(status=pl.lit(REPLACED))
    gone = pl.concat([gone.join(documents, on="document_id", how="anti"), _never_texts(documents, current)])
    how = gone.group_by("document_id").agg(
        how=pl.when(pl.col("misread").any()).then(pl.lit(MISREAD)).otherwise(pl.lit(REMOVED))
    )
    removed = stored.filter(~pl.col("status").is_in(LEFT)).join(how, on="document_id")
    details = merged.filter("unchanged").select("document_id", *_DETAILS)
    updated = (
        current.join(details, on="document_id", suffix="_new")
        .filter(pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"{name}_new")) for name in _DETAILS))
        .with_columns(pl.col(f"{name}_new").alias(name) for name in _DETAILS)
    )
    retired = pl.concat([replaced, removed.with_columns(status="how").drop("how")]).with_columns(retired_on=today)
    edited = replaced["document_id"].n_unique()
    yield (altered := pl.concat([retired, updated.select(TEXTS.names)]))
    changes.altered.add(altered.select("id", "revision"))
    changes.new += fresh.height - edited
    changes.edited += edited
    changes.removed += removed["document_id"].n_unique()


def _never_texts(documents: pl.DataFrame, current: pl.DataFrame) -> pl.DataFrame:
    """A rejected row keeps its stored text, unless that is garbled itself, or an error value, or no answer."""
    rejected = documents.filter(pl.col("content").is_null()).join(
        documents.drop_nulls("content"), on="document_id", how="anti"
    )
    kept = whole_answers(current.join(rejected, on="document_id", how="semi"))
    return kept.filter(is_no_text(kept["text"])).select("document_id", misread=True)


def _merged(
    pipeline: Pipeline, documents: pl.DataFrame, inherited: pl.DataFrame, stored: pl.DataFrame, today: date
) -> pl.DataFrame:
    """One row for each document. The newest file that has a label or a `keep` column gives its value."""
    values = ["label", *(f"kept {name}" for name in pipeline.keep)]
    # A file that is only read again must not undo what a newer one said. Its values fill the gaps.
    old_news = {name: pl.col("old_news") for name in values} | {"label": pl.col("old_news") & ~pl.col("relabelled")}
    accepted = documents.filter(pl.col("content").is_not_null()).with_columns(kept_values(pipeline.keep))
    accepted = accepted.with_columns(
        *(pl.when(~old_news[name]).then(pl.col(name)).alias(name) for name in values),
        *(pl.col(name).alias(f"any_{name}") for name in values),
    )
    if accepted["document_id"].n_unique() < accepted.height:
        accepted = accepted.with_columns(
            pl.col(*values, *(f"any_{name}" for name in values)).last(ignore_nulls=True).over("document_id"),
            pl.col("path_day").min().over("document_id"),
            pl.col("mirror").all().over("document_id"),
        ).unique("document_id", keep="first", maintain_order=True)
    before = _before(stored, inherited).with_columns(kept_values(pipeline.keep))
    before = before.select(
        "document_id", "inherited", pl.col("status", "content", "day", "source", *values).name.prefix("old_")
    )
    is_current = (pl.col("old_status") == CURRENT).fill_null(False)
    unchanged = is_current & ~pl.col("inherited") & (pl.col("content") == pl.col("old_content"))
    same_answer = is_current & (pl.col("inherited") | pl.col("old_content").str.starts_with(UNSPLIT))
    source_names = [pipeline.source_name(index) for index in range(len(pipeline.sources))]
    # A text stays with the source that first gave it, unless that source has another name now.
    keeps_source = pl.col("old_source").is_in(source_names) & pl.col("old_source").ne_missing(pl.col("former_source"))
    label, *kept = (pl.coalesce(name, pl.when(same_answer).then(f"old_{name}"), f"any_{name}") for name in values)
    nothing = pl.lit(None, pl.String)
    return accepted.join(before, on="document_id", how="left", maintain_order="left").with_columns(
        unchanged=unchanged,
        day=pl.coalesce("date", "old_day", "path_day", pl.lit(today)),
        label=nothing if pipeline.split else label,
        kept=pl.struct(map(pl.Expr.alias, kept, pipeline.keep)).struct.json_encode() if kept else nothing,
        source=pl.when(same_answer & keeps_source).then("old_source").otherwise("source"),
    )


def _before(stored: pl.DataFrame, inherited: pl.DataFrame) -> pl.DataFrame:
    """A row of each document's latest version. One that takes over from another id inherits that one's."""
    latest = stored.sort("revision").unique("document_id", keep="last").with_columns(inherited=False)
    passed_on = inherited.join(latest.filter(status=CURRENT), on="document_id", how="anti").with_columns(inherited=True)
    return pl.concat([passed_on, latest]).unique("document_id", keep="first")
