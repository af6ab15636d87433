"""Labelled texts, from files, a Hub dataset or a pipeline's store."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from cefrflow.config.settings import Pipeline
from cefrflow.config.sources import Columns, HubSource, Labels, PathSource
from cefrflow.corpus.likeness import copy_pairs
from cefrflow.corpus.texts import kept_values
from cefrflow.errors import ConfigError, InputError, TransientError
from cefrflow.grading.flags import MOST_CHARACTERS
from cefrflow.grading.levels import is_number, mapped_label
from cefrflow.grading.scales import LEVEL_SCALE, Numbers, Places, Scale
from cefrflow.models.roles import LEARNER_NAMES, find_column, matching, missing_column
from cefrflow.publishing.manifest import MANIFEST
from cefrflow.review.labelled import labelled_texts
from cefrflow.scratch import scratch_folder
from cefrflow.sources.columns import as_text, role_cells
from cefrflow.sources.hub import hub_dataset
from cefrflow.sources.listing import InputFile, StillChanging, list_path
from cefrflow.sources.reader_process import naming, read_path
from cefrflow.sources.tables import Table
from cefrflow.training.options import LabelledLayout, Layout
from cefrflow.training.splits import gist, groups_of

log = logging.getLogger(__name__)
Origin = str | Path | Pipeline
NUMBERS_NEED_LABELS = "Numbers count as levels only with a mapping, since 1 can be best or worst: --labels 1=A1,2=A2."


@dataclass(frozen=True)
class Examples:
    texts: list[str]
    questions: list[str]
    truth: Places  # the label; of a low and a high one, the high
    lows: Places
    groups: Places
    # False where a teacher graded the text only because the model doubted it.
    is_random: NDArray[np.bool_]
    skipped: int
    columns: dict[str, list[str | None]] = field(default_factory=dict, kw_only=True)  # others that were asked for

    @property
    def lengths(self) -> Numbers | None:
        return np.array([len(text) for text in self.texts])

    @property
    def targets(self) -> NDArray[np.float64]:
        """Halfway between low and high is the better guide. It is moved up to where the labels lie."""
        halfway = (self.truth + self.lows) / 2
        return np.asarray(halfway + (self.truth - halfway).mean())


def columns_of(layout: Layout) -> Columns:
    return Columns(**{role: getattr(layout, f"{role}_column", None) for role in Columns.model_fields})


def parse_labels(spelled: str | None) -> dict[str, str]:
    """`1=A1,2=A2`"""
    pairs = [pair.rpartition("=") for pair in (spelled or "").split(",") if pair.strip()]
    try:
        return TypeAdapter(Labels).validate_python({given.strip(): grade.strip() for given, _, grade in pairs})
    except ValidationError:
        raise ConfigError("labels: write each label with its level or band, such as 1=A1,2=A2.") from None


def read_tables(origin: str | Path, columns: Columns, encoding: str | None = None) -> Iterator[tuple[str, list[Table]]]:
    """Each file's name and tables."""
    if Path(origin).is_file():
        with naming(origin):
            yield str(origin), read_path(Path(origin), columns, encoding)
        return
    for file in files_at(origin, encoding):
        try:
            with naming(file.name), scratch_folder() as scratch:
                tables = list(file.fetch(scratch).parse(columns).tables())
        except StillChanging:
            raise TransientError(f"{file.name} is still being written. Try again when it is whole.") from None
        yield file.name, tables


def files_at(origin: str | Path, encoding: str | None = None) -> list[InputFile]:
    """`origin` is a file, folder, glob or fsspec URL, or hub:OWNER/NAME[:SPLIT]."""
    if named := re.fullmatch(r"hub:([\w.-]+/[\w.-]+)(?::([\w.-]+))?", str(origin)):
        files = [hub_dataset(named[1], HubSource(hub=named[1], split=named[2] or "train", encoding=encoding))]
    else:
        where = Path(origin, "data") if Path(origin, MANIFEST).exists() else origin
        try:
            source = PathSource.model_validate({"path": str(where), "encoding": encoding}, context=Path.cwd())
        except ValidationError as error:
            raise ConfigError(f"{origin}: {error.errors()[0]['msg']}") from None
        files = list(list_path(source))
    if not files:
        raise InputError(f"There is no file at {origin}.")
    return files


def read_examples(
    origins: Sequence[Origin], layout: LabelledLayout, scale: Scale, kind: str = "", also: Sequence[str] = ()
) -> Examples:
    """A row with no usable text or label is skipped and counted. A pipeline gives the texts that it has for `kind`."""
    labels = parse_labels(layout.labels)
    usable, count, numbers, others = [], 0, False, {name: list[str | None]() for name in also}
    place = cache(lambda label: scale.place(mapped_label(label, labels)))
    for frame in (frame for origin in origins for frame in _frames(origin, layout, scale, kind, also)):
        count += frame.height
        for row in frame.iter_rows(named=True):
            label, reviewed = place(row["label"]), scale.place(row["reviewed_label"])
            numbers = numbers or (label is None and scale is LEVEL_SCALE and is_number(row["label"]))
            grade, low = (label, place(row.get("label_low"))) if reviewed is None else (reviewed, None)
            if grade is None or row.get("problem") or not 0 < len(row["text"]) <= MOST_CHARACTERS:
                continue
            low, high = sorted([grade, grade if low is None else low])
            learner = " ".join((row["learner"] or "").casefold().split()) or None
            usable.append((row["text"], row["question"] or "", high, low, learner, label is not None))
            for name, cells in others.items():
                cells.append(row[f"other {name}"])
    if not usable:
        raise InputError(
            f"0 of {count:,} rows have a text and a {scale.noun} from {scale.names[0]} to {scale.names[-1]}. "
            + (NUMBERS_NEED_LABELS if numbers else "Check the label column, and the grader's kind.")
        )
    texts, questions, truth, lows, learners, is_random = map(list, zip(*usable, strict=True))
    near_copies = list(copy_pairs(list(zip(texts, questions, strict=True))))
    groups = groups_of([gist(text) for text in texts], learners, pairs=near_copies)
    return Examples(
        texts,
        questions,
        np.array(truth),
        np.array(lows),
        groups,
        np.array(is_random),
        count - len(usable),
        columns=others,
    )


def _frames(
    origin: Origin, layout: LabelledLayout, scale: Scale, kind: str, also: Sequence[str]
) -> Iterator[pl.DataFrame]:
    if isinstance(origin, Pipeline):
        kept = kept_values([[*matching(origin.keep, [name]), name][0] for name in also])
        values = (value.alias(f"other {name}") for name, value in zip(also, kept, strict=True))
        texts = labelled_texts(origin, scale, kind).with_columns(values).drop("kept")
        yield texts.sort(pl.all())  # the store's order changes with upkeep
        return
    columns = columns_of(layout)
    for name, tables in read_tables(origin, columns, layout.encoding):
        with naming(name):
            frames = [_roles(table, columns, also) for table in tables if not table.is_unnumbered]
        for table in tables:
            if table.is_unnumbered:
                log.warning("Left out %s, %s: %s", name, table.part, table.problems[0])
        yield from frames


def _roles(table: Table, columns: Columns, also: Sequence[str]) -> pl.DataFrame:
    header = table.cells.columns

    def optional(*names: str) -> pl.Series:
        found = matching(header, names)
        cells = (
            as_text(table.cells[found[0]]) if found else pl.repeat(None, len(table.rows), dtype=pl.String, eager=True)
        )
        return cells.alias(names[0])

    if not columns.label and not matching(header, ["label"]) and (high := matching(header, ["label_high"])):
        columns = columns.model_copy(update={"label": high[0]})
    label = find_column(header, "label", columns.label)
    if not label and not matching(header, ["reviewed_label"]):
        raise missing_column(header, "label", columns.label)
    if label and not columns.label and label in ("level", "band") and "needs_review" in header:
        raise InputError(f"Its {label} column is a model's own grade. Name the true one with --label-column.")
    roles = [role_cells(table, role, columns) for role in ("text", "question", "label")]
    learner = role_cells(table, "learner", columns) if columns.learner or table.learner else optional(*LEARNER_NAMES)
    others = (optional(name).alias(f"other {name}") for name in also)
    return pl.DataFrame([table.problems, *roles, learner, optional("label_low"), optional("reviewed_label"), *others])
