"""Failures that carry a message for the user, not a traceback."""

from collections.abc import Iterable

LOG_IN = "run `hf auth login`, set HF_TOKEN, or put a token in the Airflow connection `huggingface_default`"


class CefrflowError(Exception):
    """Says what went wrong and what to do. Trying again unchanged will not help."""


class ConfigError(CefrflowError):
    """A setting is wrong."""


class InputError(CefrflowError):
    """A file cannot be read as it is."""


class ModelError(CefrflowError):
    """A model cannot be fetched, loaded or trusted."""


class GateError(CefrflowError):
    """The results are not fit to publish."""


class PublishError(CefrflowError):
    """The destination cannot take the dataset."""


class TransientError(CefrflowError):
    """May pass by itself, so Airflow retries the task."""


def some(names: Iterable[str], limit: int = 3) -> str:
    """The first few names, for a message."""
    listed = list(names)
    more = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more
