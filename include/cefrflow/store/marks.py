"""What is kept of an erasure: hashes under the store's secret, which say nothing to anyone who lacks it."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

import polars as pl

from cefrflow.hashing import hash_text
from cefrflow.store.schemas import MARKS

Kind = Literal["learner", "document", "sentence_id", "answer", "sentence"]
# What a sentence's id has after its document's.
SENTENCE_SUFFIX = r":[0-9a-f]{12}(-\d+)?$"


class Mark(NamedTuple):
    kind: Kind
    value: str  # of an id or a text; empty for a learner
    learner: str | None = None  # if there is one, another known learner's equal text is not covered
    spared: tuple[str, ...] = ()  # the pipelines for which it does not hold


def id_marks(given: str, pipeline_id: str, key: bytes, spared: tuple[str, ...]) -> list[Mark]:
    """The pipeline's id is part of the hash, so a bare id can never match in another pipeline."""
    value = hash_text(f"{pipeline_id}/{given}", key)
    kinds: list[Kind] = ["document", "sentence_id"] if re.search(SENTENCE_SUFFIX, given) else ["document"]
    return [Mark(kind, value, None, spared) for kind in kinds]


def as_frame(marks: Iterable[Mark]) -> pl.DataFrame:
    return pl.DataFrame([(*mark[:3], list(mark.spared)) for mark in marks], pl.Schema(MARKS), orient="row")
