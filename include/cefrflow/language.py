"""Notices text in another language than the one a model was made for."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from cefrflow.annotators.flags import OTHER_LANGUAGE
from cefrflow.errors import ConfigError

# Short Swedish often looks Danish or Norwegian, so another language must be this many times as likely.
_ODDS = 100
ENOUGH_CHARACTERS = 1000


def language_flags(texts: Sequence[str | None], language: str) -> list[list[str]]:
    """Each text's flag, if it has earned one. `language` is an ISO 639-1 code, or `any`."""
    if language == "any":
        return [[] for _ in texts]
    if language not in _identifier().labels:
        raise ConfigError(f"language: {language} is not a code that can be recognised, such as sv, de, en or any.")
    return [[OTHER_LANGUAGE] * _is_other(text or "", language) for text in texts]


def _is_other(text: str, language: str) -> bool:
    probabilities = dict(_identifier().rank(text[:ENOUGH_CHARACTERS]))
    return bool(max(probabilities.values()) > _ODDS * probabilities[language])


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
