"""What the demo shows of its results: criteria, a flagged essay and a learner's progress."""

from collections.abc import Iterable
from random import Random
from textwrap import shorten
from typing import Any

import pyarrow as pa

from cefrflow.cli.outputs import records
from cefrflow.cli.terminal import print_table, say
from cefrflow.config.loading import Config
from cefrflow.publishing.by_learner import learner_tables
from cefrflow.publishing.rows import dataset_tables


def as_a_term(essays: list[dict[str, str]]) -> list[dict[str, str]]:
    """One learner's, the weaker half in September and the better in December. The last is shuffled."""
    ordered, words = sorted(essays, key=lambda essay: float(essay["label"])), essays[-1]["text"].split()
    shuffled = {"question": essays[-1]["question"], "text": " ".join(Random(0).sample(words, len(words)))}
    return [
        essay | {"learner": "Sample learner", "date": "2026-09-15" if place < len(ordered) / 2 else "2026-12-15"}
        for place, essay in enumerate([*ordered, shuffled])
    ]


def show_results(config: Config) -> None:
    german, ielts = (config.pipeline(name) for name in ("german_essays", "ielts_essays"))
    say("\nA level, and the criteria behind it, from 1 (A1) to 6 (C2):")
    rated = sorted(_rows(dataset_tables(german)), key=lambda row: row["expected_level"])[::4]
    _show([{"text": row["text"], "level": row["level"]} | row["criteria"] for row in rated])
    say("An essay that is no honest attempt:")
    flagged = (row for row in _rows(dataset_tables(ielts, "band")) if "scrambled" in row["flags"])
    _show([{name: row[name] for name in ("text", "band", "flags", "needs_review")} for row in flagged])
    say("A learner's progress, from `export --by learner`:")
    shown = ("learner", "month", "texts", "left_out", "band", "band_low", "band_high", "trend")
    _show([{name: row[name] for name in shown} for row in _rows(learner_tables(ielts, "band"))])


def _rows(tables: Iterable[pa.Table]) -> list[dict[str, Any]]:
    return [row for table in tables for row in records(table)]


def _show(rows: list[dict[str, Any]]) -> None:
    if rows:
        print_table([list(rows[0]), *([_brief(cell) for cell in row.values()] for row in rows)])


def _brief(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.1f}"
    return (
        ", ".join(cell) if isinstance(cell, list) else "" if cell is None else shorten(str(cell), 60, placeholder=" …")
    )
