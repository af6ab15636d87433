"""Runs a pipeline's SQL sources through Airflow's database hooks."""

import json
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowException, AirflowNotFoundException

from cefrflow.config.settings import Pipeline
from cefrflow.config.sources import SqlSource
from cefrflow.errors import ConfigError

_ROWS_AT_A_TIME = 10_000


def spool_queries(pipeline: Pipeline, folder: Path) -> dict[str, str]:
    """Writes each query's rows as JSON Lines, for a process that has no Airflow. Returns the files by source number."""
    spools = {}
    for index, source in enumerate(pipeline.sources):
        if isinstance(source, SqlSource):
            spools[str(index)] = str(folder / f"query-{index}.jsonl")
            _spool(_database(source.connection), source.sql, Path(spools[str(index)]))
    return spools


def _database(connection: str) -> Any:
    try:
        hook = BaseHook.get_hook(connection)
    except AirflowNotFoundException as error:
        raise ConfigError(f"There is no Airflow connection {connection}. Add it under Admin > Connections.") from error
    except AirflowException as error:
        raise ConfigError(f"{error}. Install the Airflow provider for the connection {connection}.") from error
    if not hasattr(hook, "get_records"):
        raise ConfigError(f"The Airflow connection {connection} is not a SQL database.")
    return hook


def _spool(hook: Any, query: str, path: Path) -> None:
    """Not `get_df_by_chunks`: a frame makes 6 into 6.0 beside a 6.5, so a row's id would depend on its neighbours."""
    with closing(hook.get_conn()) as database, closing(database.cursor()) as cursor, path.open("w") as spool:
        cursor.execute(query)
        names = [column[0] for column in cursor.description or ()]
        if not names or len(set(names)) < len(names):
            raise ConfigError("A source's sql must be a query whose columns all have different names.")
        while rows := cursor.fetchmany(_ROWS_AT_A_TIME):
            # A connection can ask for a cursor whose rows are dicts.
            records = (dict(row if isinstance(row, Mapping) else zip(names, row, strict=True)) for row in rows)
            spool.writelines(json.dumps(record, default=_as_text) + "\n" for record in records)


def _as_text(value: object) -> str:
    return bytes(value).decode() if isinstance(value, bytes | memoryview) else str(value)
