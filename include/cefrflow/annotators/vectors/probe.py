"""The steering probe: one class-weighted linear layer on a vectors dataset."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import save_file

from cefrflow.annotators.vectors.settings import Vectors
from cefrflow.config.settings import Pipeline
from cefrflow.config.sources import Columns
from cefrflow.errors import InputError
from cefrflow.grading.agreement import agreement, confusion
from cefrflow.grading.levels import LEVELS, is_number, mapped_label
from cefrflow.grading.scales import LEVEL_SCALE, Numbers, Scale
from cefrflow.hashing import hash_each
from cefrflow.models.provenance import Provenance
from cefrflow.publishing.rows import dataset_tables
from cefrflow.scratch import scratch_folder
from cefrflow.sources.columns import as_text
from cefrflow.training.conformal import fit_temperature
from cefrflow.training.examples import NUMBERS_NEED_LABELS, Examples, Origin, files_at, parse_labels, read_tables
from cefrflow.training.logistic import fit_logistic
from cefrflow.training.options import LabelledLayout
from cefrflow.training.splits import cross, folds_of, groups_of
from cefrflow.training.task import HeldOut, Task, Trainer

FORMAT_VERSION = 1
_VECTOR = "hidden_vector"
_STRENGTHS = (1e-3, 1e-2, 1e-1)


@dataclass(frozen=True)
class LabelledVectors(Examples):
    """`texts` are empty, since a vectors dataset has none."""

    states: Numbers
    tokens: Numbers | None
    model: str | None
    layer: int | None

    @property
    def lengths(self) -> Numbers | None:
        return self.tokens


def read_vectors(
    origins: Sequence[Origin], layout: LabelledLayout, scale: Scale, _kind: str, _also: Sequence[str] = ()
) -> LabelledVectors:
    label, labels = layout.label_column or "cefr_level", parse_labels(layout.labels)
    frames = [frame for origin in origins for frame in _frames(origin)]
    made_by = {found for origin in origins for found in _provenance(origin)}
    if not frames or not all(
        {_VECTOR, label} <= set(frame.columns) and frame[_VECTOR].dtype.is_nested() for frame in frames
    ):
        raise InputError(
            f"A probe needs the columns {_VECTOR} and {label}, in Parquet: what a vectors pipeline published, "
            "or the output of `cefrflow annotate vectors`."
        )
    kept = pl.col(f"^({_VECTOR}|tokens|model|document_id)$")
    frames = [frame.select(kept, label=as_text(frame[label])).cast({_VECTOR: pl.List(pl.Float32)}) for frame in frames]
    every = pl.concat(frames, how="diagonal_relaxed").drop_nulls(_VECTOR)
    models = every["model"].drop_nulls().unique().to_list() if "model" in every else []
    if max(len(models), len(made_by)) > 1 or every[_VECTOR].list.len().n_unique() > 1:
        raise InputError("The vectors come from more than one model or layer. A probe belongs to one.")
    places = [scale.place(mapped_label(given, labels)) for given in every["label"]]
    rows = every.with_columns(place=pl.Series(places, dtype=pl.Int64)).drop_nulls("place")
    if rows.is_empty():
        advice = f" {NUMBERS_NEED_LABELS}" * any(map(is_number, every["label"]))
        raise InputError(f"No vector has a level from A1 to C2 in {label}.{advice}")
    states = rows[_VECTOR].explode().to_numpy().reshape(rows.height, -1)
    if not np.isfinite(states).all():
        raise InputError("Some vectors are not finite. Annotate the texts again.")
    documents = rows["document_id"].to_list() if "document_id" in rows else [None] * rows.height
    groups, truth = groups_of(hash_each(state.tobytes() for state in states), documents), rows["place"].to_numpy()
    tokens = rows["tokens"].to_numpy() if "tokens" in rows and not rows["tokens"].has_nulls() else None
    skipped = sum(frame.height for frame in frames) - rows.height
    return LabelledVectors(
        [],
        [],
        truth,
        truth,
        groups,
        np.ones(rows.height, bool),
        skipped,
        states,
        tokens,
        next(chain((each.model for each in made_by), models), None),
        next((json.loads(each.settings).get("layer") for each in made_by), None),
    )


def _frames(origin: Origin) -> list[pl.DataFrame]:
    if isinstance(origin, Pipeline):
        return [pl.DataFrame(table) for table in dataset_tables(origin, _vectors_of(origin))]
    return [table.cells for _, tables in read_tables(origin, Columns()) for table in tables]


def _vectors_of(pipeline: Pipeline) -> str:
    names = [name for name, branch in pipeline.branches.items() if isinstance(branch.annotator, Vectors)]
    if len(names) != 1:
        raise InputError(f"{pipeline.name} must have one annotator of vectors. `cefrflow export` saves one of several.")
    return names[0]


def _provenance(origin: Origin) -> set[Provenance]:
    """Each Parquet file that cefrflow writes says what made it."""
    if isinstance(origin, Pipeline):
        return set(filter(None, [Provenance.stated_in(next(dataset_tables(origin, _vectors_of(origin))).schema)]))
    found = set()
    for file in files_at(origin):
        with scratch_folder() as scratch, suppress(pa.ArrowInvalid):
            found.add(Provenance.stated_in(pq.read_schema(file.fetch(scratch).path)))
    return set(filter(None, found))


def train(task: Task) -> HeldOut:
    vectors = task.examples
    assert isinstance(vectors, LabelledVectors)
    states, truth = vectors.states, vectors.truth
    folds = folds_of(vectors.groups, truth, task.options.seed)
    advance = task.progress("Cross-validating", len(_STRENGTHS) * len(truth))
    unseen = np.empty((len(_STRENGTHS), len(truth), len(LEVELS)))
    for raw, strength in zip(unseen, _STRENGTHS, strict=True):
        for seen, held in cross(folds):
            weight, bias = fit_logistic(states[seen], truth[seen], strength)
            raw[held] = states[held] @ weight.T + bias
            advance(len(held))
    best = int(np.argmax([agreement(confusion(truth, raw.argmax(axis=1), len(LEVELS)))["macro_f1"] for raw in unseen]))
    weight, bias = fit_logistic(states, truth, _STRENGTHS[best])
    temperature = fit_temperature(LEVEL_SCALE, unseen[best], truth)
    arrays = {"weight": weight / temperature, "bias": bias / temperature}
    save_file({name: array.astype(np.float32) for name, array in arrays.items()}, task.folder / "model.safetensors")
    config = {
        "cefrflow_format": FORMAT_VERSION,
        "model_type": "cefr_probe",
        "in_features": states.shape[1],
        "labels": LEVELS,
        "vectors_from": vectors.model,
        "layer": vectors.layer,
    }
    (task.folder / "config.json").write_text(json.dumps(config, indent=2))
    method = "One linear layer on raw mean hidden states, fitted by class-weighted logistic regression."
    stated = {"model": vectors.model, "layer": vectors.layer}
    method += "".join(f" The vectors' {key} is `{value}`." for key, value in stated.items() if value is not None)
    usage = (
        "import torch\nfrom safetensors.torch import load_file\n\n"
        f"probe = torch.nn.Linear({states.shape[1]}, 6)  # raw mean hidden states to logits of A1 to C2\n"
        'probe.load_state_dict(load_file("model.safetensors"))'
    )
    details = {"in_features": states.shape[1]}
    return HeldOut(np.arange(len(truth)), unseen[best] / temperature, method, usage, details=details)


TRAINER = Trainer(train, LEVEL_SCALE, {"frozen"}, read=read_vectors, gives_ranges=False)
