"""Reaches a store on S3."""

import os
from contextlib import suppress
from functools import lru_cache
from typing import Any

from upath import UPath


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


def located(uri: str) -> UPath:
    """Its listings are never cached."""
    protocol, _, path = uri.rpartition("://")
    top, _, rest = path.partition("/") if protocol else ("/", "", path.lstrip("/"))
    return _top(protocol or "file", top, _surroundings()) / rest


def file_system(uri: str) -> tuple[Any, str]:
    """With the path in it."""
    return (path := located(uri)).fs, path.path


def listed(uri: str) -> list[UPath]:
    try:
        return list(located(uri).iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def delete_folder(uri: str) -> None:
    fs, root = file_system(uri)
    with suppress(FileNotFoundError):
        fs.rm(root, recursive=True)


def _surroundings() -> object:
    """A client takes a tenth of a second to make, so it is kept while these stay the same."""
    return os.getpid(), tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_")))


@lru_cache(maxsize=4)
def _top(protocol: str, top: str, _surroundings: object) -> UPath:
    path = UPath(top, protocol=protocol, skip_instance_cache=True, use_listings_cache=False)
    _ = path.fs  # made now, so that the paths below share it
    return path


@lru_cache(maxsize=1)
def _session(_surroundings: object) -> Any:
    from botocore.session import Session

    return Session()
