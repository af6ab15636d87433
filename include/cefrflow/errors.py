"""Failures that carry a message for the user, not a traceback."""

import errno
import os
from collections.abc import Iterable

LOG_IN = "run `hf auth login`, set HF_TOKEN, or put a token in the Airflow connection `huggingface_default`"


class CefrflowError(Exception):
    """Says what went wrong and what to do. Trying again unchanged will not help.

    `quoting` may hold a learner's words. It is shown in a terminal, and left out of `message`, which is kept.
    """

    def __init__(self, message: str, quoting: str = "") -> None:
        super().__init__(f"{message} {quoting}" if quoting else message)
        self.message, self.quoting = message, quoting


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


class StoreError(TransientError):
    """A table cannot be read. It is damaged, or its server is."""


def is_out_of_room(error: BaseException) -> bool:
    """Then the machine is at fault, and not the file that was being read."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE)


def some(names: Iterable[str], limit: int = 3) -> str:
    """The first few names, for a message."""
    listed = list(names)
    more = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more


def without_learner_text(error: Exception) -> str:
    """What may be said of any error in a log."""
    if isinstance(error, CefrflowError):
        return error.message
    # These kinds of error quote the value that caused them.
    quotes_data = isinstance(error, ValueError | TypeError | LookupError) or type(error).__module__.startswith("polars")
    if quotes_data and not os.environ.get("CEFRFLOW_DEBUG"):
        return f"{type(error).__name__}. Its message may quote learner text; set CEFRFLOW_DEBUG=1 to log it."
    return f"{type(error).__name__}: {error}"
