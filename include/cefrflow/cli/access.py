"""Gives a command that runs outside a DAG the credentials that the DAG would have."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from cefrflow.config.loading import Config, load_config
from cefrflow.config.settings import DEFAULT_HUB_CONNECTION, Pipeline
from cefrflow.config.sources import SqlSource
from cefrflow.runner.home import Home
from cefrflow.runner.in_process import LocalAirflow, local_airflow


class Access(ExitStack):
    """Airflow takes seconds to start, so it is started only where a connection could exist."""

    def __init__(self, config: Path | None) -> None:
        super().__init__()
        self.config: Config = load_config(config)

    def chosen(self, name: str | None) -> list[str]:
        return [name] if name else [*self.config.pipelines, *self.config.mistakes]

    @cached_property
    def airflow(self) -> LocalAirflow:
        return self.enter_context(local_airflow(self.config.path))

    @contextmanager
    def pipeline(self, name: str) -> Iterator[Pipeline]:
        pipeline = self.config.pipeline(name)
        before = os.environ.get("HF_TOKEN")
        if self._may_have(pipeline.hub_connection):
            os.environ.update(self.airflow.hub_environment(pipeline))
        try:
            yield pipeline
        finally:
            os.environ.pop("HF_TOKEN", None)
            os.environ.update({"HF_TOKEN": before} if before else {})

    def queries(self, pipeline: Pipeline) -> dict[str, str]:
        return (
            self.airflow.queries(pipeline) if any(isinstance(source, SqlSource) for source in pipeline.sources) else {}
        )

    def _may_have(self, connection: str) -> bool:
        elsewhere = {f"AIRFLOW_CONN_{connection.upper()}", "AIRFLOW__SECRETS__BACKEND"} & os.environ.keys()
        return (
            bool(elsewhere) or connection != DEFAULT_HUB_CONNECTION or Home(self.config.path).has_connection(connection)
        )
