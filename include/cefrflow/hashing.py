"""The hash behind ids, fingerprints and file names. Stores depend on it: it must never change."""

import json
from hashlib import blake2b


def hash_text(text: str, key: bytes = b"") -> str:
    return blake2b(text.encode(), digest_size=16, key=key).hexdigest()


def hash_settings(settings: object) -> str:
    return hash_text(json.dumps(settings, sort_keys=True))
