"""Calibrates a pipeline's grader on the random draws that its teachers have graded. It needs no model."""

import numpy as np

from cefrflow.errors import InputError
from cefrflow.grading.calibration import FEWEST_LABELS, Calibration
from cefrflow.grading.flags import COMBINED
from cefrflow.results.pin import keep_calibration
from cefrflow.results.pinning import Pinning
from cefrflow.results.snapshot import raw_of
from cefrflow.review.reviews import draws, every_review, texts_reviewed
from cefrflow.training.conformal import fit_calibration, mostly


def calibrate_on_draws(pinning: Pinning) -> Calibration:
    corpus, grader = pinning.snapshot.corpus, pinning.grader
    if grader.calibration:
        raise InputError("The config names a calibration file, which would count instead. Remove `calibration` first.")
    rows = pinning.outputs(texts_reviewed(corpus, draws(every_review(corpus.store, grader.scale))))
    is_combined = rows["flags"].list.contains(COMBINED).to_numpy()
    rows = rows.filter(is_combined == mostly(is_combined))
    if rows.height < FEWEST_LABELS or not pinning.pin:
        raise InputError(f"{rows.height} random draws can be used, and calibrating takes {FEWEST_LABELS}.")
    truth = np.array([grader.scale.names.index(label) for label in rows["reviewed_label"]])
    fitted = fit_calibration(grader.kind, grader.scale, raw_of(rows), truth, combined=mostly(is_combined))
    keep_calibration(corpus.store, pinning.pin, fitted)
    return fitted
