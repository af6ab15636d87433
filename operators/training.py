"""Trains a model as a task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from airflow.sdk import Context

from cefrflow.config.loading import Config
from cefrflow.config.settings import DEFAULT_HUB_CONNECTION
from cefrflow.operators.base import Job, WorkerOperator
from cefrflow.plugins.addresses import TRAINING_REPORT


class TrainOperator(WorkerOperator):
    """`settings` has the keys of the training DAG's params. Those that it lacks are taken from the run's params.

    Returns the model's folder and its held-out scores.
    """

    step = "train"
    template_fields: Sequence[str] = (*WorkerOperator.template_fields, "settings")

    def __init__(
        self, *, settings: dict[str, Any] | None = None, hub_connection: str = DEFAULT_HUB_CONNECTION, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.settings = settings
        self.hub_connection = hub_connection

    def job(self, context: Context, config: Config, scratch: Path) -> Job:
        params = {**(context.get("params") or {}), **(self.settings or {})}
        return Job({"params": params}, self.hub_connection, device=params.get("device") or "auto")

    def execute(self, context: Context) -> Any:
        try:
            outcome = super().execute(context)
        except Exception as error:
            self._leave_report(context, {"error": str(error) or type(error).__name__})
            raise
        report = outcome.pop("report")
        self._leave_report(context, outcome | report)
        return outcome

    def _leave_report(self, context: Context, report: dict[str, Any]) -> None:
        if attempt := context.get("ti"):
            attempt.xcom_push(TRAINING_REPORT, report)
