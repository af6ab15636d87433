"""Published ids. A stored id is a plain hash of its words, from which a replaced number could be guessed back.

They are enciphered, not hashed again, so a store can still tell which of its rows a published one was.
"""

import re
from contextlib import suppress
from hashlib import blake2b

import polars as pl
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

_HEX = re.compile(r"(?:[0-9a-f]{2})+")
_LOOKS_KEYED = r"^[0-9a-f]{36,}(:[0-9a-f]{36,})?$"
_PACKED, _SPELLED = b"x", b"t"


class KeyedIds:
    def __init__(self, secret: bytes) -> None:
        self._cipher = AESSIV(blake2b(b"published ids", key=secret).digest())

    def keyed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Their `id`, `document_id` and `duplicate_of`. A sentence's id is still its answer's and a suffix."""
        answers = {name: self._sealed(name) for name in {*rows["document_id"], *rows["duplicate_of"].drop_nulls()}}
        ids = [
            answers[answer] if name == answer else f"{answers[answer]}:{self._sealed(name[len(answer) + 1 :], answer)}"
            for name, answer in rows.select("id", "document_id").rows()
        ]
        return rows.with_columns(
            pl.col("document_id", "duplicate_of").replace(answers), id=pl.Series(ids, dtype=pl.String)
        )

    def stored(self, published: pl.Series) -> pl.Series:
        """An id that this store did not key stays as it is."""
        likely = published.filter(published.str.contains(_LOOKS_KEYED)).unique()
        return published.replace({name: self.stored_id(name) for name in likely})

    def stored_id(self, published: str) -> str:
        answer, _, suffix = published.partition(":")
        with suppress(InvalidTag, ValueError):
            document = self._opened(answer)
            return f"{document}:{self._opened(suffix, document)}" if suffix else document
        return published

    def _sealed(self, plain: str, within: str = "") -> str:
        packed = _PACKED + bytes.fromhex(plain) if _HEX.fullmatch(plain) else _SPELLED + plain.encode()
        return self._cipher.encrypt(packed, [f":{within}".encode()]).hex()

    def _opened(self, sealed: str, within: str = "") -> str:
        packed = self._cipher.decrypt(bytes.fromhex(sealed), [f":{within}".encode()])
        return packed[1:].hex() if packed[:1] == _PACKED else packed[1:].decode()
