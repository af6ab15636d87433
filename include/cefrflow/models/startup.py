"""Loads an annotator's model, in the fastest arithmetic that keeps it within its tolerance."""

import logging
from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name

from cefrflow.grading.calibration import own_calibration
from cefrflow.models.annotator import Annotator, Checkpoints
from cefrflow.models.criteria import own_criteria
from cefrflow.models.grader import Grader
from cefrflow.models.loaded import Loaded

log = logging.getLogger(__name__)


def load_model(annotator: Annotator, checkpoints: Checkpoints | None = None) -> Loaded:
    from cefrflow.engine.self_check import load_proven  # with torch, which takes seconds to import

    checkpoints = annotator.locate() if checkpoints is None else checkpoints
    if isinstance(annotator, Grader):
        model = checkpoints["model"]
        own, criteria = (None, []) if annotator.version else (own_calibration(model), own_criteria(model))
        annotator = annotator.calibrated(own, model.identity() if annotator.calibration else "", criteria)
    build: Callable[..., Loaded] = partial(resolve_name(annotator.implementation), annotator, checkpoints)
    if not annotator.runs_network(checkpoints):
        return load_proven(build, "cpu", "fp32")
    loaded, precision = None, annotator.precision
    if annotator.tries_int8 and precision in ("auto", "int8"):
        from cefrflow.models.int8_trial import load_in_int8

        loaded = load_in_int8(annotator, build)
    loaded = loaded or load_proven(build, annotator.device, "auto" if precision == "int8" else precision)
    log.info("%s runs on %s", annotator.model, loaded.described)
    return loaded
