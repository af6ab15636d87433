"""Real Airflow inside the CLI's own process, for `run` and for reading connections."""

import gc
import logging
import os
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cefrflow.config.settings import Pipeline
from cefrflow.errors import ConfigError
from cefrflow.runner.home import Home
from cefrflow.scratch import scratch_folder


class LocalAirflow:
    """Airflow reads its settings once, on import, so a process can have only one of these."""

    def __init__(self, log: Path, scratch: Path) -> None:
        self.log, self._scratch = log, scratch

    def run(self, name: str, params: dict[str, Any], watcher: Callable[[dict[str, Any]], None]) -> bool:
        """Runs the pipeline's DAG to its end. True if it succeeded."""
        with self._logging():
            from cefrflow.dags.factory import build_dags
            from cefrflow.operators.base import StepOperator
            from cefrflow.operators.steps import PlanOperator

            dag = build_dags()[f"dag_{name}"]
            for task in dag.tasks:
                task.retries = 0  # someone is waiting, and can run it again
            PlanOperator.runs_alone = True
            StepOperator.watchers[:] = [watcher]
            return bool(dag.test(logical_date=None, run_conf=params).state == "success")

    def parse_dags(self) -> None:
        with self._logging():
            from cefrflow.dags.factory import build_dags

            build_dags()

    def hub_environment(self, pipeline: Pipeline) -> dict[str, str]:
        with self._logging():
            from cefrflow.plugins.hook import HuggingFaceHook

            return HuggingFaceHook(pipeline.hub_connection).environment()

    def queries(self, pipeline: Pipeline) -> dict[str, str]:
        with self._logging():
            from cefrflow.operators.queries import spool_queries

            try:
                return spool_queries(pipeline, self._scratch)
            except ConfigError:
                raise
            except Exception as error:  # each database driver has its own kinds
                raise ConfigError(f"The query failed: {error}") from error

    @contextmanager
    def _logging(self) -> Iterator[None]:
        """Airflow writes to both standard streams, from Python and from its children."""
        originals = {stream: os.dup(stream) for stream in (1, 2)}
        with self.log.open("ab") as log:
            try:
                _point_streams(dict.fromkeys(originals, log.fileno()))
                yield
            finally:
                _point_streams(originals)
                for original in originals.values():
                    os.close(original)


def _point_streams(targets: dict[int, int]) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    for stream, target in targets.items():
        os.dup2(target, stream)


@contextmanager
def local_airflow(config: Path) -> Iterator[LocalAirflow]:
    """On a copy of the database: it has the UI's connections, and a live scheduler never takes its tasks."""
    home = Home(config)
    home.prepare()
    with TemporaryDirectory(dir=home.folder, prefix="run-") as scratch, scratch_folder() as spools:
        copy = Path(scratch, "airflow.db")
        with closing(sqlite3.connect(home.database)) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
        # As a server process, Airflow looks for connections in its database.
        os.environ.update(home.environment(copy), _AIRFLOW_PROCESS_CONTEXT="server")
        # Airflow closes its async SQLite connection at exit in a way that logs a harmless traceback.
        logging.getLogger("sqlalchemy.pool.impl.AsyncAdaptedQueuePool").addFilter(lambda _record: False)
        # Starting Airflow makes millions of objects that stay. Collecting among them, and at exit, takes seconds.
        gc.set_threshold(1_000_000)
        yield LocalAirflow(home.logs / "cli.log", spools)
        gc.freeze()
