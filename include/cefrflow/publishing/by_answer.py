"""A grader's results with a row for each answer, whether or not it grades them a sentence at a time."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl
import pyarrow as pa

from cefrflow.config.branches import Branch
from cefrflow.config.settings import Pipeline
from cefrflow.corpus.checks import Checks, with_text_flags
from cefrflow.corpus.copies import with_copies
from cefrflow.corpus.corpus import STANDS, Corpus
from cefrflow.corpus.texts import kept_values, whole_rows
from cefrflow.errors import ConfigError
from cefrflow.grading.levels import parse_level
from cefrflow.models.grader import LevelGrader
from cefrflow.models.roles import beside
from cefrflow.publishing.disguise import Disguise
from cefrflow.publishing.rows import dataset_tables
from cefrflow.results.answers import DOCUMENT_COLUMNS, combination_for, graded_sentences, with_document_levels
from cefrflow.results.pin import pin_model
from cefrflow.results.snapshot import Snapshot, settled
from cefrflow.store.spool import Spool, in_order
from cefrflow.store.store import Store, viewable

_LEVELS = {name: name.removeprefix("document_") for name in DOCUMENT_COLUMNS}
_EVERY = pl.lit(True)


def answer_tables(pipeline: Pipeline, annotator: str | None = None) -> Iterator[pa.Table]:
    """Under the ids and the pseudonyms of the dataset, by day."""
    if not (branch := pipeline.branch(annotator)).split_as:
        yield from dataset_tables(pipeline, annotator)
        return
    with viewable(pipeline) as pipeline:
        corpus = Corpus(Store(pipeline, read_only=True))
        answers = with_copies(combined_answers(corpus, branch), corpus.store)
        answers = Disguise(pipeline, corpus).applied(answers, _EVERY, is_split=False)
        for rows in in_order(answers.map(lambda some: some.with_columns(at=pl.format("{} {}", "day", "id"))), "at"):
            own = rows.select(
                *["id", "day", "source", "duplicate_of", *["text"] * branch.publishes_text, *_LEVELS.values()],
                expected_level=(pl.col("expected") + 1).cast(pl.Float32),
                sentences="graded",
                flags=pl.col("text_flags").str.extract_all(r"\w+"),
                label=pl.Series(map(parse_level, rows["label"]), dtype=pl.String),
            ).to_dict()
            kept = dict(zip(pipeline.keep, rows.select(kept_values(pipeline.keep)), strict=True))
            if rows.height:
                yield pl.DataFrame(own | beside(kept, taken=own)).to_arrow()


def combined_answers(corpus: Corpus, branch: Branch) -> Spool:
    """The stored answers whose sentences are graded, with the level that those give them."""
    if not isinstance(branch.annotator, LevelGrader):
        raise ConfigError(f"{branch.annotator.kind} gives sentences no levels, so it has none for their answers.")
    snapshot = Snapshot.of(corpus, branch, pin_model(branch, corpus.store).fingerprint)
    found = graded_sentences(snapshot, _EVERY)
    sentences = with_document_levels(settled(found).filter(~pl.col("failed")), combination_for(snapshot))
    # A spool may part an answer's sentences.
    levels = Spool(
        some.group_by("document_id", "revision")
        .agg(pl.first(*_LEVELS), expected=pl.first("document_expected"), graded=pl.len().cast(pl.Int32))
        .rename(_LEVELS)
        for some in in_order(sentences, "document_id")
    )
    checks = replace(Checks.of(branch), attempts=True)
    answers = Spool(with_text_flags(whole_rows(some), checks) for some in corpus.answers(STANDS))
    return answers.join(levels, ["revision", "document_id"])
