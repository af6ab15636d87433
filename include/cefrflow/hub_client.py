"""The Hub client with what it lacks by default: a timeout, and retries on every kind of call."""

import logging
import os
import random
import re
import time
from collections.abc import Callable
from functools import cache
from json import JSONDecodeError
from typing import TypeVar

import httpx2
from huggingface_hub import HfApi, errors, set_client_factory
from huggingface_hub.utils._http import default_client_factory

from cefrflow.errors import TransientError

log = logging.getLogger(__name__)
_Result = TypeVar("_Result")
# The Hub gives a commit 60 seconds.
_TIMEOUT_SECONDS = float(os.environ.get("CEFRFLOW_HUB_TIMEOUT", "120"))
_ATTEMPTS = 6
# 409: another commit holds the repo's lock. 412: the parent commit is no longer the head.
_PASSING = {408, 409, 412, 429}
_LONGEST_WAIT_SECONDS = 3600


class Outpaced(Exception):
    """Someone else committed first."""


@cache
def hub_api() -> HfApi:
    def with_timeout() -> httpx2.Client:
        client = default_client_factory()
        client.timeout = httpx2.Timeout(_TIMEOUT_SECONDS)
        return client

    set_client_factory(with_timeout)
    return HfApi()


def with_retries(attempt: Callable[[], _Result], service: str = "The Hub") -> _Result:
    """A call that failed may still have landed, so `attempt` must begin by looking at how things stand."""
    for number in range(1, _ATTEMPTS + 1):
        try:
            return attempt()
        except Exception as error:
            wait = _wait_after(error, number)
            if wait is None:
                raise
            failure = f"{type(error).__name__} {getattr(getattr(error, 'response', None), 'status_code', '')}".strip()
            if number < _ATTEMPTS:
                log.warning("%s failed (%s). Trying again in %.0f s.", service, failure, wait)
                time.sleep(wait)
    raise TransientError(f"{service} failed {_ATTEMPTS} times, last with {failure}. Check the network, and run again.")


def _wait_after(error: BaseException | None, number: int) -> float | None:
    """None if waiting will not help."""
    backoff: float = 0.5 * 2 ** (number - 1) * random.uniform(0.5, 1)
    if isinstance(error, errors.HfHubHTTPError | httpx2.HTTPStatusError):
        status, headers = error.response.status_code, error.response.headers
        if status not in _PASSING and status < 500:
            return None
        asked = re.fullmatch(r"(\d+)", headers.get("Retry-After", ""))
        asked = asked or (status == 429 and re.search(r"\bt=(\d+)", headers.get("RateLimit", ""))) or None
        return min(int(asked[1]), _LONGEST_WAIT_SECONDS) + backoff if asked else backoff
    # An HTML error page gives JSONDecodeError, and Xet raises the built-in ConnectionError.
    if isinstance(error, Outpaced | httpx2.TransportError | JSONDecodeError | ConnectionError | TimeoutError):
        return backoff
    # A failed LFS upload or download wraps its cause.
    wraps = isinstance(error, RuntimeError | errors.LocalEntryNotFoundError) and error.__cause__
    return _wait_after(wraps, number) if wraps else None
