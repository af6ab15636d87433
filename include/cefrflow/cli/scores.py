"""What `train`, `calibrate` and `evaluate` share: where the labels are, and printing scores."""

from pathlib import Path

from cefrflow.cli.terminal import print_table
from cefrflow.config.loading import load_config
from cefrflow.errors import ConfigError
from cefrflow.training.evaluation import Evaluation, tables
from cefrflow.training.examples import Origin


def origins(files: list[str] | None, pipeline: str | None, config: Path | None) -> list[Origin]:
    if not (files or pipeline):
        raise ConfigError("Name a file of labelled texts, or a --pipeline that has some.")
    return [*(files or ()), *([load_config(config).pipeline(pipeline)] if pipeline else ())]


def print_scores(evaluation: Evaluation) -> None:
    for table in tables(evaluation, per_level_intervals=False):
        print_table(table)
