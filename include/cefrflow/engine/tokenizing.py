"""Turns text into exactly the ids that a model was trained on."""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from transformers import AutoTokenizer, PreTrainedConfig

from cefrflow.engine.packing import TokenIds
from cefrflow.errors import ModelError


class Tokenizer:
    """Adds the model's own special tokens. Their spelling inside a text, such as `<bos>`, stays ordinary text."""

    def __init__(self, folder: Path, config: PreTrainedConfig, limit: int, *, append_eos: bool) -> None:
        try:
            self._pretrained = AutoTokenizer.from_pretrained(folder, config=config, trust_remote_code=False)
            self._backend = self._pretrained.backend_tokenizer
        except (OSError, ValueError, AttributeError) as error:
            raise ModelError(f"The tokenizer in {folder} cannot be loaded: {error}") from error
        added = self._backend.get_added_tokens_decoder()
        # Given no files, Transformers builds a tokenizer that knows no word.
        if self._backend.get_vocab_size() <= len(added) + 1:
            raise ModelError(f"{folder} has no tokenizer. Copy the model's tokenizer.json into it.")
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True
        self._markers = {token_id for token_id, token in added.items() if token.special}
        self._markers.discard(self._pretrained.unk_token_id)

        frame = self._backend.encode("a")
        inside = [place for place, special in enumerate(frame.special_tokens_mask) if not special]
        self._opening, self._closing = frame.ids[: inside[0]], frame.ids[inside[-1] + 1 :]
        if append_eos and self._pretrained.eos_token_id is None:
            raise ModelError(f"The tokenizer in {folder} has no eos_token. Choose a causal model as the base.")
        self._appended = [self._pretrained.eos_token_id] if append_eos else []
        self._room = limit - len(self._opening) - len(self._closing)
        if self._room < 1:
            raise ModelError(f"max_tokens is {limit}, which leaves no room for text. Raise it.")

    def encode(self, texts: Sequence[str]) -> tuple[list[TokenIds], list[bool]]:
        """Each text's ids, and whether it was cut. A cut loses an appended EOS but keeps the tokenizer's own tokens."""
        bodies = self._bodies(texts)
        ids = [self._opening + body[: self._room] + self._closing for body in bodies]
        return ids, [len(body) > self._room for body in bodies]

    def windows(self, texts: Sequence[str]) -> list[list[TokenIds]]:
        """Each text whole, in as few windows as will hold it, of about equal length."""
        return [
            [self._opening + body[part] + self._closing for part in self._parts(len(body))]
            for body in self._bodies(texts)
        ]

    def located(self, texts: Sequence[str]) -> list[list[tuple[TokenIds, list[tuple[int, int]]]]]:
        """As `windows`, each with where its tokens start and end in the text."""
        nowhere = [(0, 0)] * len(self._opening)
        encodings = self._backend.encode_batch(list(texts), add_special_tokens=False)
        return [
            [(self._opening + ids[part] + self._closing, nowhere + offsets[part]) for part in self._parts(len(ids))]
            for ids, offsets in ((encoding.ids, encoding.offsets) for encoding in encodings)
        ]

    def save(self, folder: Path) -> None:
        self._pretrained.save_pretrained(folder)

    def _parts(self, length: int) -> list[slice]:
        count = max(1, math.ceil(length / self._room))
        return [slice(*edges) for edges in pairwise(length * number // count for number in range(count + 1))]

    def _bodies(self, texts: Sequence[str]) -> list[TokenIds]:
        encodings = self._backend.encode_batch_fast(list(texts), add_special_tokens=False)
        return [self._without_markers(encoding.ids) + self._appended for encoding in encodings]

    def _without_markers(self, ids: TokenIds) -> TokenIds:
        """Unigram vocabularies hold `<s>` as a piece too, and match it whatever `encode_special_tokens` says."""
        if self._markers.isdisjoint(ids):
            return ids
        return [part for token in ids for part in (self._spelled_out(token) if token in self._markers else [token])]

    def _spelled_out(self, marker: int) -> TokenIds:
        letters = (self._backend.token_to_id(letter) for letter in str(self._backend.id_to_token(marker)))
        return [self._pretrained.unk_token_id if letter is None else letter for letter in letters]
