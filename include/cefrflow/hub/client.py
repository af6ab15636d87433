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
from huggingface_hub import HfApi, errors, get_session, set_client_factory
from tenacity import RetryCallState, RetryError, Retrying, retry_if_exception, stop_after_attempt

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
    hooks = get_session().event_hooks  # they add the request's id, and honour HF_HUB_OFFLINE
    set_client_factory(lambda: httpx2.Client(event_hooks=hooks, follow_redirects=True, timeout=_TIMEOUT_SECONDS))
    return HfApi()


def with_retries[Result](attempt: Callable[[], Result], service: str = "The Hub") -> Result:
    """A call that failed may still have landed, so `attempt` must begin by looking at how things stand."""

    def failure(state: RetryCallState) -> BaseException | None:
        return state.outcome.exception() if state.outcome else None

    retrying = Retrying(
        sleep=time.sleep,
        stop=stop_after_attempt(_ATTEMPTS),
        retry=retry_if_exception(lambda error: _wait_after(error, 1) is not None),
        wait=lambda state: _wait_after(failure(state), state.attempt_number) or 0,
        before_sleep=lambda state: log.warning(
            "%s failed (%s). Trying again in %.0f s.", service, _named(failure(state)), state.upcoming_sleep
        ),
    )
    try:
        return retrying(attempt)
    except RetryError as error:
        last = _named(error.last_attempt.exception())
    raise TransientError(f"{service} failed {_ATTEMPTS} times, last with {last}. Check the network, and run again.")


def _named(error: BaseException | None) -> str:
    return f"{type(error).__name__} {getattr(getattr(error, 'response', None), 'status_code', '')}".strip()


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
