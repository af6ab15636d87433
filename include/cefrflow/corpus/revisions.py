"""Works out what the documents that were just read change in the `answers` table."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import IS_CURRENT, STANDS
from cefrflow.corpus.texts import described, kept_values
from cefrflow.sources.batches import evened
from cefrflow.sources.garbling import is_no_text
from cefrflow.store.schemas import ANSWERS, CURRENT, MISREAD, REMOVED, REPLACED
from cefrflow.store.spool import Spool

# What a document can change without becoming a new version.
_DETAILS = ("label", "kept", "source", "mirror")


@dataclass
class Changes:
    altered: Spool = field(
        default_factory=Spool
    )  # the `document_id` and `revision` of stored rows that are written anew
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
    changes: Changes,
) -> Iterator[pl.DataFrame]:
    """The rows to write. It adds to `changes`. `stored` has every version of the documents read or gone."""
    today = pipeline.today
    merged = _merged(pipeline, documents, inherited, stored, today)
    fresh, number = merged.filter(~pl.col("unchanged")), pl.lit(revision, pl.Int64)
    for some in evened([fresh]):
        some = some.with_columns(
            revision=number, arrival=number, status=pl.lit(CURRENT), retired_on=pl.lit(None, pl.Date)
        )
        yield described(some.select(ANSWERS.names), pipeline)
    standing = stored.filter(STANDS)
    gone = pl.concat([gone.join(documents, on="document_id", how="anti"), _never_texts(documents, standing)])
    how = gone.group_by("document_id").agg(
        how=pl.when(pl.col("misread").any()).then(pl.lit(MISREAD)).otherwise(pl.lit(REMOVED))
    )
    removed = standing.join(how, on="document_id").with_columns(status="how", retired_on=today)
    altered = pl.concat(some.select(ANSWERS.names) for some in (removed, _followed(standing, merged, number, today)))
    yield altered
    changes.altered.add(altered.select("document_id", "revision"))
    edited = fresh.join(standing.filter(IS_CURRENT), on="document_id", how="semi").height
    changes.new += fresh.height - edited
    changes.edited += edited
    changes.removed += removed["document_id"].n_unique()


def _followed(standing: pl.DataFrame, merged: pl.DataFrame, revision: pl.Expr, today: date) -> pl.DataFrame:
    """The stored versions that must change to follow what was just read."""
    names = [*_DETAILS, "day", "text", "text_hash"]
    pairs = standing.join(merged.select("document_id", "unchanged", *names), on="document_id", suffix="_new")
    unchanged, text, new_text = pl.col("unchanged"), pl.col("text"), pl.col("text_new")
    stays = unchanged & IS_CURRENT
    # An answer that was rebuilt from its sentences gets its own white space back.
    respaced = stays & (text.str.replace_all(r"\s", " ") == new_text.str.replace_all(r"\s", " "))
    takes = dict.fromkeys(_DETAILS, stays) | {"day": pl.lit(True), "text": respaced, "text_hash": respaced}
    differs = (takes[name] & pl.col(name).ne_missing(pl.col(f"{name}_new")) for name in names)
    return pairs.filter(pl.any_horizontal(~unchanged, *differs)).with_columns(
        *(pl.when(takes[name]).then(f"{name}_new").otherwise(name).alias(name) for name in names),
        arrival=pl.when(unchanged).then("arrival").otherwise(revision),
        status=pl.when(unchanged).then("status").otherwise(pl.lit(REPLACED)),
        retired_on=pl.when(unchanged | ~IS_CURRENT).then("retired_on").otherwise(today),
    )


def _never_texts(documents: pl.DataFrame, standing: pl.DataFrame) -> pl.DataFrame:
    """A rejected row keeps its stored text, unless that is garbled itself, or an error value, or no answer."""
    rejected = documents.filter(pl.col("content").is_null()).join(
        documents.drop_nulls("content"), on="document_id", how="anti"
    )
    kept = standing.filter(IS_CURRENT).join(rejected, on="document_id", how="semi")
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
    same_answer = is_current & (pl.col("inherited") | (pl.col("content") == pl.col("old_content")))
    source_names = [pipeline.source_name(index) for index in range(len(pipeline.sources))]
    # A text stays with the source that first gave it, unless that source has another name now.
    keeps_source = pl.col("old_source").is_in(source_names) & pl.col("old_source").ne_missing(pl.col("former_source"))
    label, *kept = (pl.coalesce(name, pl.when(same_answer).then(f"old_{name}"), f"any_{name}") for name in values)
    nothing = pl.lit(None, pl.String)
    return accepted.join(before, on="document_id", how="left", maintain_order="left").with_columns(
        unchanged=unchanged,
        day=pl.coalesce("date", "old_day", "path_day", pl.lit(today)),
        label=label,
        kept=pl.struct(map(pl.Expr.alias, kept, pipeline.keep)).struct.json_encode() if kept else nothing,
        source=pl.when(same_answer & keeps_source).then("old_source").otherwise("source"),
    )


def _before(stored: pl.DataFrame, inherited: pl.DataFrame) -> pl.DataFrame:
    """A row of each document's latest version. One that takes over from another id inherits that one's."""
    latest = stored.sort("revision").unique("document_id", keep="last").with_columns(inherited=False)
    passed_on = inherited.join(latest.filter(status=CURRENT), on="document_id", how="anti").with_columns(inherited=True)
    return pl.concat([passed_on, latest]).unique("document_id", keep="first")
