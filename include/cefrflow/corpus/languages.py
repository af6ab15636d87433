"""Which languages a text could be in. That is worked out once, and holds whatever language is expected of it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import polars as pl

from cefrflow.errors import ConfigError
from cefrflow.grading import flags

# Short Swedish often looks Danish or Norwegian, so another language must be this many times as likely.
_ODDS = 100
_ENOUGH_CHARACTERS = 1000


def with_languages(rows: pl.DataFrame) -> pl.DataFrame:
    """Fills `languages` where it is null."""
    if not rows["languages"].has_nulls():
        return rows
    opening = pl.when(pl.col("languages").is_null()).then(pl.col("text").str.head(_ENOUGH_CHARACTERS))
    texts = rows.select(opening.drop_nulls().unique()).to_series().to_list()
    found = opening.replace_strict(texts, list(map(_could_be_in, texts)), default=None, return_dtype=pl.String)
    return rows.with_columns(languages=pl.coalesce("languages", found))


def is_foreign(language: str) -> pl.Expr:
    return ~pl.col("languages").str.contains(f" {language} ", literal=True)


def language_flags(texts: Sequence[str | None], language: str) -> list[list[str]]:
    """Each text's flag, if it has earned one. `language` is an ISO 639-1 code, or `any`."""
    if language == "any":
        return [[] for _ in texts]
    require_known(language)
    return [[flags.OTHER_LANGUAGE] * (f" {language} " not in _could_be_in(text or "")) for text in texts]


def require_known(language: str) -> None:
    if language not in _identifier().labels:
        raise ConfigError(f"language: {language} is not a code that can be recognised, such as sv, de, en or any.")


def _could_be_in(text: str) -> str:
    """Codes, each between spaces."""
    ranked = _identifier().rank(text[:_ENOUGH_CHARACTERS])
    least = ranked[0][1] / _ODDS
    return f" {' '.join(sorted(code for code, probability in ranked if probability >= least))} "


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
