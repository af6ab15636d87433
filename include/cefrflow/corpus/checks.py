"""Flags that are true of a text under any model. What they rest on is worked out once, and stored with the answer."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from cefrflow.config.branches import Branch
from cefrflow.corpus.languages import is_foreign, with_languages
from cefrflow.grading import flags
from cefrflow.writing.attempts import attempt_flags

WITH_TEXT_FLAGS = pl.concat_list("flags", pl.col("text_flags").str.extract_all(r"\w+")).alias("flags")


@dataclass(frozen=True)
class Checks:
    language: str = "any"
    attempts: bool = False

    @classmethod
    def of(cls, branch: Branch) -> Self:
        return cls(branch.language, branch.annotator.grades_essays and not branch.split_as)


def with_text_flags(rows: pl.DataFrame, checks: Checks) -> pl.DataFrame:
    """They gain `text_flags`, as words in one string."""
    found = [pl.lit("")]
    if checks.attempts:
        rows, found = with_attempts(rows), [pl.col("attempt")]
    if checks.language != "any":
        rows = with_languages(rows)
        found.append(pl.when(is_foreign(checks.language)).then(pl.lit(f" {flags.OTHER_LANGUAGE}")))
    return rows.with_columns(text_flags=pl.concat_str(found, ignore_nulls=True))


def with_attempts(answers: pl.DataFrame) -> pl.DataFrame:
    """Fills `attempt` where it is null."""
    if not answers["attempt"].has_nulls():
        return answers
    found = [
        " ".join(attempt_flags(text or "", question)) if known is None else known
        for text, question, known in answers.select("text", "question", "attempt").iter_rows()
    ]
    return answers.with_columns(attempt=pl.Series(found, dtype=pl.String))
