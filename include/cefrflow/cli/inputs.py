"""The work behind `cefrflow annotate`."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from pydantic import TypeAdapter, ValidationError

from cefrflow.cli.outputs import records
from cefrflow.cli.terminal import Advance, say
from cefrflow.config.sources import Columns
from cefrflow.corpus.languages import language_flags
from cefrflow.errors import ConfigError, InputError
from cefrflow.models.annotator import Annotator
from cefrflow.models.kinds import configure, kind_named
from cefrflow.models.loaded import Loaded
from cefrflow.models.roles import beside
from cefrflow.sources.columns import role_cells
from cefrflow.sources.reader_process import naming, read_path
from cefrflow.training.options import Layout

_NUMBERS_SHOWN = 6


@dataclass(frozen=True)
class Inputs:
    cells: pl.DataFrame
    roles: pl.DataFrame


def configured(kind: str, model: str | None, pairs: Sequence[str] | None, **more: Any) -> Annotator:
    """`pairs` are the command's --set options."""
    given, types = {"model": model, **more}, kind_named(kind).setting_types()
    for pair in pairs or ():
        key, equals, given[key] = pair.partition("=")
        if not equals:
            raise ConfigError("--set takes KEY=VALUE, such as precision=fp32.")
        with suppress(KeyError, ValidationError):  # `configure` says what is wrong
            given[key] = TypeAdapter(types[key]).validate_python(given[key])
    return configure(kind, **given)


def read_inputs(files: Sequence[Path], layout: Layout, roles: Sequence[str]) -> Inputs:
    """There is nowhere to put a reject, so a malformed row stops it, before the model is loaded."""
    columns = Columns(text=layout.text_column, question=layout.question_column, label=layout.label_column)
    cells, found = [], []
    for file in files:
        with naming(file):
            for table in read_path(file, columns, layout.encoding):
                if table.is_unnumbered:  # a sheet of notes, or a photograph in a ZIP
                    print(f"Left out {file}, {table.part}: {table.problems[0]}", file=sys.stderr)
                    continue
                if (faulty := table.problems.is_not_null()).any():
                    place = ", ".join(filter(None, [table.part, f"row {table.rows.filter(faulty)[0]}"]))
                    raise InputError(f"{place}: {table.problems.filter(faulty)[0]}.")
                found.append(pl.DataFrame([role_cells(table, role, columns) for role in roles]))
                is_member = table.part and not table.has_columns
                cells.append(table.cells.select(pl.lit(table.part).alias("file"), "text") if is_member else table.cells)
    if not cells:
        raise InputError("The input has no rows.")
    return Inputs(pl.concat(cells, how="diagonal_relaxed"), pl.concat(found))


def annotate_inputs(model: Loaded, inputs: Inputs, language: str, advance: Advance) -> pa.Table:
    given = inputs.roles.to_dict(as_series=False)
    flagged = language_flags(given["text"], language)
    results = model.annotate(
        given["text"], given.get("question"), given.get("label"), flagged=flagged, on_progress=advance
    )
    cells = inputs.cells.to_arrow()
    kept = beside(dict(zip(cells.column_names, cells.columns, strict=True)), taken=results.column_names)
    return pa.table(kept | dict(zip(results.column_names, results.columns, strict=True)))


def print_json_lines(rows: Iterable[dict[str, Any]]) -> None:
    for row in rows:
        print(json.dumps(row, ensure_ascii=False))


def flag_counts(table: pa.Table) -> str:
    counts = Counter(flag for flags in table["flags"].to_pylist() for flag in flags)
    return ", ".join(f"{flag} on {count:,}" for flag, count in counts.most_common())


def prompt(model: Loaded, language: str) -> None:
    asks_question = model.annotator.reads_question
    say("End an essay with a line that holds only a full stop." if asks_question else "Type one text on each line.")
    say("Ctrl-D quits.")
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            question = input("question> ") if asks_question else ""
            text = _read_essay() if asks_question else input("text> ").strip()
            (result,) = records(model.annotate([text], [question], flagged=language_flags([text], language)))
            for name, value in result.items():
                if value is not None and value != []:
                    say(f"  {name:15} {_brief(value)}")
    say()


def _read_essay() -> str:
    lines = [input("essay> ")]
    with suppress(EOFError):
        lines += iter(input, ".")
    return "\n".join(lines)


def _brief(value: Any) -> str:
    if isinstance(value, list):
        more = f" ... ({len(value):,} values)" if len(value) > _NUMBERS_SHOWN else ""
        return " ".join(map(_brief, value[:_NUMBERS_SHOWN])) + more
    return str(round(value, 2) if isinstance(value, float) else value)
