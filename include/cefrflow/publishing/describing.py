"""What a dataset's manifest says of its model, sources and columns."""

import polars as pl
import pyarrow as pa

from cefrflow.config.branches import Branch
from cefrflow.config.settings import Pipeline
from cefrflow.models.annotator import Annotator
from cefrflow.publishing.manifest import About, Column, Protection
from cefrflow.results.pin import Pin
from cefrflow.store.store import Store

_KEPT = "Kept from the input"
_COLUMN_NOTES = {
    "id": "Stable from night to night",
    "document_id": "The answer that the sentence is from",
    "start": "Where the sentence starts in that answer, in characters",
    "end": "Where it ends, exclusive",
    "day": "The text's own date, else the day in its path, else the day it arrived",
    "source": "The name of its source",
    "model": "The model and its revision",
    "duplicate_of": "The id of the first answer that this text's answer nearly copies, else null",
    "text": "The text, in Unicode NFC, without surrounding white space",
    "question": "The task that the text answers",
    "cefr_level": "The input's label as A1 to C2 (A2+ is A2); null if it had none, or another kind of label",
    "calibrated": "Whether the range was fitted on held-out labels. If not, it may hold the truth less often than 90%",
    "reviewed_label": "A reviewer's grade, if there is one. Uncertain texts are reviewed first: not a random sample",
    "tokens": "How many tokens the model read",
    "flags": (
        "Any of truncated, too_short, no_question, other_language and sanitized. With scrambled, repeated, "
        "copies_question or off_topic, the text is no honest attempt and its grade means little"
    ),
    "document_level": "The level of the whole answer, from those of its sentences",
    "document_level_low": "Start of a run of levels around it that is meant to hold the true one 90% of the time",
    "document_level_high": "End of that run",
    "document_calibrated": "Whether those were fitted to answers' own labels. If not, good answers get too low a level",
}


def about_dataset(branch: Branch, store: Store, pin: Pin, protection: Protection) -> About:
    stated = (
        store.ledger().scan().group_by("source").agg(pl.col("licenses").list.explode().drop_nulls().unique().sort())
    )
    annotator = branch.annotator
    return About(
        kind=annotator.kind,
        fingerprint=pin.fingerprint,
        models=pin.models,
        settings=annotator.defining_settings(),
        method=annotator.method,
        counted_column=annotator.counted_column,
        shuffled=branch.shuffles,
        licenses={source: names for source, names in sorted(stated.collect().rows()) if names},
        language=branch.language,
        protection=protection,
    )


def described_columns(pipeline: Pipeline, annotator: Annotator, schema: pa.Schema) -> list[Column]:
    """The `keep` columns come last, and may have a name that means something else in other datasets."""
    notes, own = _COLUMN_NOTES | annotator.notes, len(schema) - len(pipeline.keep)
    return [
        Column(name=field.name, type=_spelled(field.type), note=notes.get(field.name, "") if place < own else _KEPT)
        for place, field in enumerate(schema)
    ]


def unwanted_columns(pipeline: Pipeline, branch: Branch, published: list[Column]) -> list[str]:
    """Those that the config has stopped publishing."""
    wanted = {*pipeline.keep, *(f"input_{name}" for name in pipeline.keep)}
    dropped = [name for name in kept_columns(published) if name not in wanted]
    texts = [column.name for column in published if column.name in ("text", "question") and column.note != _KEPT]
    return dropped if branch.publishes_text else dropped + texts


def kept_columns(published: list[Column]) -> list[str]:
    return [column.name for column in published if column.note == _KEPT]


def _spelled(kind: pa.DataType) -> str:
    if pa.types.is_fixed_size_list(kind):
        return f"{_spelled(kind.value_type)}[{kind.list_size}]"
    if pa.types.is_list(kind):
        return f"list of {_spelled(kind.value_type)}"
    if pa.types.is_struct(kind):
        return f"struct of {', '.join(field.name for field in kind)}"
    return {"float": "float32", "date32[day]": "date"}.get(str(kind), str(kind))
