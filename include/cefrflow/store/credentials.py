"""Gives delta-rs and polars the AWS profile that s3fs uses. Left alone, polars reads no profile."""

import os
from functools import lru_cache
from typing import Any


def storage_options(uri: str) -> dict[str, str] | None:
    """None where there is no profile. The libraries then find the variables, or the machine's role, by themselves."""
    if not uri.startswith("s3"):
        return None
    session = _session(tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_"))))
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


@lru_cache(maxsize=1)
def _session(_variables: object) -> Any:
    """Kept while the variables stay the same, since it renews temporary keys only when they run out."""
    from botocore.session import Session

    return Session()
