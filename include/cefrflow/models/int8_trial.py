"""Loads a model in int8 if that keeps it within the tolerances, and measures how far it then errs."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import chain
from pathlib import Path
from uuid import uuid4

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from cefrflow import samples
from cefrflow.engine import int8, self_check
from cefrflow.engine.caches import cache_folder
from cefrflow.engine.engine import Engine
from cefrflow.engine.fused import Fused
from cefrflow.engine.hardware import Hardware
from cefrflow.engine.int8_fit import Unsuited, int8_hardware
from cefrflow.engine.runners import note_fallback
from cefrflow.models.annotator import Annotator, Raw, root_mean_square
from cefrflow.models.loaded import Loaded

# Every so many of each bundled sample. One share gives the statistics, and another the error.
_STRIDES = {"swedish": 3, "english": 3, "german": 5, "ielts": 5}
# A text is redone if it is within this many root-mean-square errors of another grade.
_REDONE_WITHIN = 2.0
# A decoder's largest errors lie this much further out than an encoder's.
_DECODER_TAIL = 1.4
_CACHE_VERSION = b"1"
Sample = list[dict[str, str]]


def load_in_int8(annotator: Annotator, build: Callable[[Hardware], Loaded]) -> Loaded | None:
    """None if the machine or the model calls for floating point."""
    is_asked = annotator.precision == "int8"
    try:
        hardware = int8_hardware(annotator.device, is_asked=is_asked)
        return _switched(build(hardware), hardware)
    except Unsuited as error:
        note_fallback("int8", error, logging.WARNING if is_asked else logging.DEBUG)
        return None
    except (self_check.Disagreement, RuntimeError) as error:
        note_fallback("int8", error, logging.WARNING if is_asked else logging.INFO)
    gc.collect()  # or its weights would still be held while the next are loaded
    return None


def _switched(model: Loaded, hardware: Hardware) -> Loaded:
    engine, annotator = model.engine, model.annotator
    assert isinstance(engine, Engine)
    if not isinstance(fused := engine.runner, Fused):
        raise Unsuited("it needs fused blocks")
    path = _cache_file(model, engine)
    kept = _read(path)
    if kept:
        _require_tolerance(annotator, engine, kept)
        statistics = [kept[str(place)] for place in range(len(fused.matrices))]
    else:
        prompts = [model.prompt(row["text"], row.get("question", "")) for row in chain(*_samples(0))]
        statistics = fused.statistics(engine.tokenizer.encode(prompts)[0])
    engine.use_int8(fused.in_int8(statistics), hardware)
    if not kept:
        kept = {str(place): each for place, each in enumerate(statistics)}
        for name, rows in zip(_STRIDES, _samples(1), strict=True):
            kept[name] = torch.from_numpy(np.stack([_raw(model, rows, in_floats=floats) for floats in (False, True)]))
        _write(path, kept)
        _require_tolerance(annotator, engine, kept)
    model.rounding = _REDONE_WITHIN * _on_worst_sample(lambda *raws: root_mean_square(annotator.shifts(*raws)), kept)
    return model


def _require_tolerance(annotator: Annotator, engine: Engine, kept: dict[str, torch.Tensor]) -> None:
    worst = _on_worst_sample(annotator.likely_worst, kept) * (_DECODER_TAIL if engine.backbone.shares_prefixes else 1)
    if not worst <= annotator.tolerance:
        raise self_check.Disagreement(f"its results may err by {worst:.2g}, and {annotator.tolerance:.2g} is allowed")


def _on_worst_sample(measure: Callable[[Raw, Raw], float], kept: dict[str, torch.Tensor]) -> float:
    """It is not known which sample is most like the user's texts."""
    return float(np.max([measure(*kept[name].numpy()) for name in _STRIDES]))


def _samples(share: int) -> Iterator[Sample]:
    return (samples.read(name)[share::stride] for name, stride in _STRIDES.items())


def _raw(model: Loaded, rows: Sample, *, in_floats: bool) -> Raw:
    inputs = {place: (row["text"], row.get("question", "")) for place, row in enumerate(rows)}
    raw = np.empty((len(rows), model.raw_width), np.float32)
    for scores in model.score_usable(inputs, in_floats=in_floats):
        raw[scores.rows] = scores.raw
    return raw


def _cache_file(model: Loaded, engine: Engine) -> Path:
    """Named by what the loaded model gives, which follows its weights and settings wherever they came from."""
    outputs = _raw(model, [{"text": text} for text in self_check.TEXTS], in_floats=True)
    known_by = [_CACHE_VERSION, bytes(int8.pairs_saturate()), engine.plain_probes.tobytes(), outputs.tobytes()]
    return cache_folder("int8") / f"{sha256(b'/'.join(known_by)).hexdigest()[:32]}.safetensors"


def _read(path: Path) -> dict[str, torch.Tensor]:
    with suppress(OSError, SafetensorError):
        return load_file(path)
    return {}


def _write(path: Path, tensors: dict[str, torch.Tensor]) -> None:
    """With no cache to write to, each load measures anew."""
    with suppress(OSError, SafetensorError):
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file(tensors, draft := path.with_name(uuid4().hex))
        draft.replace(path)
