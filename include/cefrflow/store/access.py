"""Reaches a store on S3."""

import os
from functools import lru_cache
from typing import Any

import fsspec


def storage_options(uri: str) -> dict[str, str] | None:
    """The AWS profile that s3fs uses, for delta-rs and polars. Left alone, polars reads no profile.

    None where there is none. They then find the variables, or the machine's role, by themselves.
    """
    if not uri.startswith("s3"):
        return None
    session = _session(_surroundings())
    profile = session.get_scoped_config()
    if not profile or not (credentials := session.get_credentials()):
        return None
    keys = credentials.get_frozen_credentials()
    options = {
        "AWS_ACCESS_KEY_ID": keys.access_key,
        "AWS_SECRET_ACCESS_KEY": keys.secret_key,
        "AWS_SESSION_TOKEN": keys.token,
        "AWS_REGION": os.environ.get("AWS_REGION") or session.get_config_variable("region"),
        "AWS_ENDPOINT_URL": os.environ.get("AWS_ENDPOINT_URL") or profile.get("endpoint_url"),
    }
    return {name: value for name, value in options.items() if value}


def file_system(uri: str) -> tuple[Any, str]:
    """With the path in it. Its listings are never cached."""
    return _file_system(fsspec.utils.get_protocol(uri), _surroundings()), fsspec.core.strip_protocol(uri)


def _surroundings() -> object:
    """A client takes a tenth of a second to make, so it is kept while these stay the same."""
    return os.getpid(), tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_")))


@lru_cache(maxsize=2)
def _file_system(protocol: str, _surroundings: object) -> Any:
    return fsspec.filesystem(protocol, skip_instance_cache=True, use_listings_cache=False)


@lru_cache(maxsize=1)
def _session(_surroundings: object) -> Any:
    from botocore.session import Session

    return Session()
