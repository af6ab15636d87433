"""What `train`, `calibrate` and `evaluate` share: where the labels are, and printing scores."""

from typing import Any

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table

from cefrflow.annotators import configure
from cefrflow.annotators.annotator import Annotator
from cefrflow.cli.annotating import parse_settings
from cefrflow.config.loading import load_config
from cefrflow.config.settings import Columns
from cefrflow.errors import ConfigError
from cefrflow.training.evaluation import Evaluation, tables
from cefrflow.training.examples import Origin
from cefrflow.training.options import parse_labels


def labelled(arguments: dict[str, Any]) -> tuple[list[Origin], Columns, dict[str, str]]:
    origins: list[Origin] = list(arguments["files"] or ())
    if arguments["pipeline"]:
        origins.append(load_config(arguments["config"]).pipeline(arguments["pipeline"]))
    if not origins:
        raise ConfigError("Name a file of labelled texts, or a --pipeline that has some.")
    roles = ("text", "question", "label", "learner")
    return (
        origins,
        Columns(**{role: arguments[f"{role}_column"] or None for role in roles}),
        parse_labels(arguments["labels"]),
    )


def grader(arguments: dict[str, Any]) -> Annotator:
    return configure(arguments["kind"], **{"model": arguments["model"], **parse_settings(arguments["settings"] or [])})


def print_scores(evaluation: Evaluation) -> None:
    console = Console(markup=False, highlight=False, width=110)
    for header, *rows in tables(evaluation, per_level_intervals=False):
        table = Table(*(Column(title, overflow="fold") for title in header), box=SIMPLE_HEAD)
        for row in rows:
            table.add_row(*row)
        console.print(table)
