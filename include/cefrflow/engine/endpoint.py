"""Takes last-token states from a vLLM pooling server, in the engine's place. Tokenising stays here."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx2
import numpy as np

from cefrflow.engine import self_check
from cefrflow.engine.hardware import Vectors
from cefrflow.engine.packing import TokenIds, in_batches
from cefrflow.engine.recipe import Recipe
from cefrflow.engine.served_models import choose_model
from cefrflow.errors import ModelError
from cefrflow.hub.client import with_retries

_KEY_VARIABLE = "VLLM_API_KEY"
_BATCH_TOKENS = 16_384
_REQUESTS_AT_ONCE = 4
_TIMEOUT_SECONDS = 600


class Endpoint:
    hardware = None

    def __init__(self, recipe: Recipe, url: str, served_as: str | None, batch_tokens: int | None) -> None:
        config = recipe.read_config()
        self.tokenizer = recipe.tokenizer(config)
        self.width: int = config.hidden_size
        self._budget = batch_tokens or _BATCH_TOKENS
        key = os.environ.get(_KEY_VARIABLE, "").strip()
        self._client = httpx2.Client(
            base_url=url.rstrip("/").removesuffix("/embeddings").removesuffix("/v1") + "/v1",
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=_TIMEOUT_SECONDS,
        )
        self._name = f"The vLLM server at {self._client.base_url.host}"
        self._model = choose_model(self._name, self._call("GET", "models")["data"], recipe, served_as)
        self._embed(self.tokenizer.encode(self_check.TEXTS)[0])

    def batches(
        self, texts: Sequence[TokenIds], later_tokens: int = 0, *, in_floats: bool = True
    ) -> Iterator[tuple[list[int], Vectors]]:
        parts = list(in_batches(texts, range(len(texts)), self._budget))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            try:
                answers = threads.map(lambda rows: self._embed([texts[row] for row in rows]), parts)
                yield from zip(parts, answers, strict=True)
            finally:
                threads.shutdown(cancel_futures=True)

    def _embed(self, texts: Sequence[TokenIds]) -> Vectors:
        request = {"model": self._model, "input": texts, "encoding_format": "float", "use_activation": False}
        answer = self._call("POST", "embeddings", request)
        found = {item.get("index"): item.get("embedding") or () for item in answer["data"]}
        if any(len(found.get(index, ())) != self.width for index in range(len(texts))):
            raise ModelError(f"{self._name} did not give a vector of {self.width} for each text. Check its model.")
        sent = sum(map(len, texts))
        if (read := (answer.get("usage") or {}).get("prompt_tokens", sent)) != sent:
            raise ModelError(f"{self._name} read {read} tokens of {sent}. It must neither cut nor add tokens.")
        vectors = np.array([found[index] for index in range(len(texts))], np.float32)
        if np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=0.02):
            raise ModelError(
                f"{self._name} normalises its vectors, and the band head needs them as they are. Start it with "
                """--pooler-config '{"pooling_type": "LAST", "use_activation": false}'."""
            )
        return vectors

    def _call(self, method: str, path: str, body: object = None) -> Any:
        try:
            return with_retries(
                lambda: self._client.request(method, path, json=body).raise_for_status().json(), self._name
            )
        except httpx2.HTTPStatusError as error:
            # The answer's body is left out, since it can quote the request.
            remedy = (
                f"Put its API key in {_KEY_VARIABLE}"
                if error.response.status_code in (401, 403)
                else "Check `endpoint`, and that it runs with --runner pooling and a --max-model-len of max_tokens"
            )
            raise ModelError(f"{self._name} answered {error.response.status_code} at /v1/{path}. {remedy}.") from None
