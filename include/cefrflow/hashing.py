"""The hash behind ids, fingerprints and file names. Stores depend on it: it must never change."""

import json
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b


def hash_text(text: str, key: bytes = b"") -> str:
    return hash_each([text.encode()], key)[0]


def hash_each(contents: Iterable[bytes], key: bytes = b"") -> list[str]:
    fresh = blake2b(digest_size=16, key=key).copy  # copying is twice as quick as setting up again
    hashes = []
    for content in contents:
        state = fresh()
        state.update(content)
        hashes.append(state.hexdigest())
    return hashes


def hash_settings(settings: object) -> str:
    return hash_text(json.dumps(settings, sort_keys=True))


@lru_cache(maxsize=1 << 16)
def learner_hash(learner: str, secret: bytes) -> str:
    return hash_text(" ".join(unicodedata.normalize("NFC", learner).casefold().split()), secret)
