"""Notes what a step did in its pipeline's journal, which the run's report is made from."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

from airflow.sdk import BaseOperatorLink, Context

from cefrflow.config.loading import load_config
from cefrflow.operators.base import StepOperator
from cefrflow.plugins.links import RunReportLink


class ReportedOperator(StepOperator):
    operator_extra_links: Collection[BaseOperatorLink] = (RunReportLink(),)

    def perform(self, context: Context) -> Any:
        return super().execute(context)

    def execute(self, context: Context) -> Any:
        started = datetime.now(UTC)
        try:
            result = self.perform(context)
        except Exception as error:
            self._note(context, started=started, error=str(error) or type(error).__name__)
            raise
        self._note(context, started=started, result=result)
        return result

    def _note(self, context: Context, **outcome: Any) -> None:
        from cefrflow.store.journal import Entry, Journal

        if (attempt := context.get("ti")) is None:
            return
        shard = -1 if attempt.map_index is None else attempt.map_index
        try:
            about = {
                "run_id": attempt.run_id,
                "step": self.step,
                "annotator": self.annotator,
                "shard": shard,
                "ended": datetime.now(UTC),
            }
            Journal(load_config(self.config).pipeline(self.pipeline)).add(Entry.model_validate(about | outcome))
        except Exception as error:  # each file system has its own kinds, and none may hide how the step ended
            self.log.warning("This step is missing from the run's report: %s", error)
