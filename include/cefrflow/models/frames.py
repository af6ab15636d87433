"""Annotates a pandas or polars frame, an Arrow table or a `datasets.Dataset`, and gives back the same type."""

import sys
from collections.abc import Callable, Mapping, Set
from typing import Any

import narwhals as nw
import pyarrow as pa

from cefrflow.errors import InputError
from cefrflow.models.roles import beside, find_column

Columns = dict[str, list[Any]]  # by role


def is_frame(given: object) -> bool:
    return _is_dataset(given) or nw.dependencies.is_into_dataframe(given)


def as_list(given: Any) -> list[Any]:
    """Of a sequence or a column. Iterating over some other things gives their keys or letters, with no error."""
    if isinstance(given, str):
        raise InputError("Give a list of texts, not one string.")
    if isinstance(given, Mapping | Set) or is_frame(given) or not hasattr(given, "__len__"):
        raise InputError(
            "Give a list of texts, a pandas or polars frame, an Arrow table or a datasets.Dataset, "
            f"not a {type(given).__name__}."
        )
    column = nw.from_native(
        pa.chunked_array([given]) if isinstance(given, pa.Array) else given, series_only=True, pass_through=True
    )
    if not isinstance(column, nw.Series):
        return list(given)
    return [None if missing else cell for cell, missing in zip(column.to_list(), column.is_null(), strict=True)]


def with_results(frame: Any, named: dict[str, str | None], annotate: Callable[[Columns], pa.Table]) -> Any:
    """`named` has the roles to read, each with its column's name if the caller gave one."""
    rows = nw.from_native(frame.with_format("arrow")[:] if _is_dataset(frame) else frame, eager_only=True)
    header = [name for name in rows.columns if isinstance(name, str)]
    found = {role: find_column(header, role, name, "{}_column") for role, name in named.items()}
    results = annotate({role: as_list(rows[name].to_native()) for role, name in found.items() if name})
    free = beside({name: name for name in header}, taken=results.column_names)
    renamed = {old: new for new, old in free.items() if old != new}
    if _is_dataset(frame):
        datasets = sys.modules["datasets"]
        return datasets.concatenate_datasets([frame.rename_columns(renamed), datasets.Dataset(results)], axis=1)
    added = nw.from_arrow(results, backend=rows.implementation)
    return rows.rename(renamed).with_columns(added.iter_columns()).to_native()


def _is_dataset(given: object) -> bool:
    """Whoever has one has imported `datasets`, which a lean image lacks."""
    return isinstance(given, getattr(sys.modules.get("datasets"), "Dataset", ()))
