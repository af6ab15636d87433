"""Answers as the texts that an annotator reads: whole, or a sentence each."""

import json

import polars as pl

from cefrflow.config.branches import FIELDS
from cefrflow.config.settings import Pipeline
from cefrflow.corpus.checks import Checks, with_attempts
from cefrflow.corpus.languages import require_known, with_languages
from cefrflow.sources.documents import hashes, numbered
from cefrflow.sources.tables import BLANK
from cefrflow.store.nesting import SENTENCES
from cefrflow.store.schemas import ANSWERS
from cefrflow.writing.sentences import MAY_BE_SEVERAL, sentence_spans

# The same however an answer's lines were wrapped.
WORDS = pl.col("text").str.replace_all(f"[{BLANK}]+", "")
# What an answer has before anything is known of it.
UNDESCRIBED = {name: pl.lit(None, pl.Schema(ANSWERS)[name]) for name in ("languages", "attempt", "sentences")}


def model_input(*, reads_question: bool, combines: bool = False) -> pl.Expr:
    """The key of a result. The question comes first, so that a shard's essays share their prompts.

    An answer that a model `combines` from its sentences has another key than the same words as one sentence.
    """
    own = pl.col("text_hash")
    if combines:
        own = pl.when(pl.col("text").str.contains(MAY_BE_SEVERAL)).then(own.str.reverse()).otherwise(own)
    return (pl.col("question_hash") + own if reads_question else own).alias("input")


# A review belongs to an id and these words, so it does not carry over to an edit.
WORDING = model_input(reads_question=True).alias("wording")


def kept_values(keep: list[str]) -> list[pl.Expr]:
    """A column for each name, null where no file has given it."""
    decoded = pl.col("kept").str.json_decode(pl.Struct(dict.fromkeys(keep, pl.String)))
    return [decoded.struct[number].alias(f"kept {name}") for number, name in enumerate(keep)]


def whole_rows(answers: pl.DataFrame) -> pl.DataFrame:
    nowhere = pl.lit(None, pl.Int32)
    return answers.drop("sentences").with_columns(id="document_id", start=nowhere, end=nowhere)


def sentence_rows(answers: pl.DataFrame) -> pl.DataFrame:
    """A sentence's id follows its words, not its place, so an edit elsewhere in the answer leaves it alone."""
    return _sentences(answers).drop("of")


def field_rows(answers: pl.DataFrame) -> pl.DataFrame:
    """Each answer's text, question and kept values, as far as they have a letter."""
    values = {kept: list(json.loads(kept).values()) for kept in answers["kept"].drop_nulls().unique()}
    kept = pl.Series([values.get(kept, []) for kept in answers["kept"]], dtype=pl.List(pl.String))
    rows = whole_rows(answers).with_columns(text=pl.concat_list("text", "question", kept)).explode("text")
    rows = rows.filter(pl.col("text").str.contains(r"\p{L}"))
    return rows.with_columns(text_hash=hashes(rows["text"]))


def texts_of(answers: pl.DataFrame, split_as: str | None) -> pl.DataFrame:
    if split_as == FIELDS:
        return field_rows(answers)
    return sentence_rows(with_sentences(answers, split_as)) if split_as else whole_rows(answers)


def every_text(answers: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([whole_rows(answers), sentence_rows(answers)], how="diagonal")


def with_sentences(answers: pl.DataFrame, language: str | None) -> pl.DataFrame:
    """Splits those that have not been, unless `language` is None."""
    unsplit = answers.with_row_index("of").filter(pl.col("sentences").is_null()).drop_nulls("text")
    if not (language and unsplit.height):
        return answers
    spans = [
        (place, start, end, text[start:end])
        for place, text in zip(unsplit["of"].to_list(), unsplit["text"].to_list(), strict=True)
        for start, end in sentence_spans(text, language)
    ]
    found = pl.DataFrame(spans, {"of": pl.UInt32, "start": pl.Int32, "end": pl.Int32, "text": pl.String}, orient="row")
    return _nested(answers, found.with_columns(text_hash=hashes(found["text"]), languages=UNDESCRIBED["languages"]))


def described(answers: pl.DataFrame, pipeline: Pipeline) -> pl.DataFrame:
    """With all that the pipeline's annotators need to know of them."""
    answers = with_sentences(answers, pipeline.split_as)
    for branch in pipeline.branches.values():
        if Checks.of(branch).attempts:
            answers = with_attempts(answers)
        if branch.language != "any":
            require_known(branch.language)
            answers = (
                _nested(answers, with_languages(_sentences(answers))) if branch.split_as else with_languages(answers)
            )
    return answers


def _sentences(answers: pl.DataFrame) -> pl.DataFrame:
    split = answers.with_row_index("of").filter(pl.col("sentences").list.len() > 0)
    rows = split.drop("text_hash", "languages", strict=False).explode("sentences").unnest("sentences")
    rows = rows.with_columns(
        pl.col("text").str.slice(pl.col("start"), pl.col("end") - pl.col("start")),
        id=pl.format("{}:{}", "document_id", pl.col("text_hash").str.head(12)),
        label=pl.lit(None, pl.String),  # an answer's grade is not its sentences'
    )
    return rows.with_columns(id=numbered("id", "of"))


def _nested(answers: pl.DataFrame, sentences: pl.DataFrame) -> pl.DataFrame:
    """`of` says which answer a sentence is from."""
    lists = sentences.group_by("of").agg(SENTENCES.alias("new"))
    joined = answers.with_row_index("of").join(lists, on="of", how="left", maintain_order="left")
    return joined.with_columns(sentences=pl.coalesce("new", "sentences")).drop("of", "new")
