"""The operators. Each returns counts and locations, never texts or vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from cefrflow.config.settings import Pipeline
from cefrflow.operators.assets import PUBLISHED
from cefrflow.operators.backfills import is_backfill, later_run_of_backfill
from cefrflow.operators.base import StepOperator
from cefrflow.operators.days import days_of_run
from cefrflow.operators.queries import spool_queries
from cefrflow.operators.reported import ReportedOperator
from cefrflow.plugins.links import HubCommitLink, RunReportLink


class IngestOperator(ReportedOperator):
    """Reads what has changed in the pipeline's sources into its store."""

    step = "ingest"

    def arguments(self, context: Context, pipeline: Pipeline, scratch: Path) -> dict[str, Any]:
        return {"queries": spool_queries(pipeline, scratch)}


class PlanOperator(ReportedOperator):
    """Returns the shards to map AnnotateOperator over.

    A backfill run takes the days of its own interval. Any other run takes all that is pending, unless the DAG's
    params `first_day` or `last_day` narrow it, or else an interval that was given with it. The param `recompute` takes
    texts that have a result too.
    """

    step = "plan"
    runs_alone = False  # as under `cefrflow run`

    def arguments(self, context: Context, pipeline: Pipeline, scratch: Path) -> dict[str, Any]:
        first, last = days_of_run(context, pipeline.timezone)
        recompute = bool((context.get("params") or {}).get("recompute"))
        return {
            "first_day": first,
            "last_day": last,
            "recompute": recompute,
            "alone": self.runs_alone,
            "annotator": self.annotator,
        }

    def execute(self, context: Context) -> Any:
        return super().execute(context)["shards"]


class AnnotateOperator(ReportedOperator):
    """Runs the model over one shard, on a GPU if the worker has one."""

    step = "annotate"
    template_fields: Sequence[str] = (*StepOperator.template_fields, "shard")

    def __init__(self, *, shard: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shard = shard

    def arguments(self, context: Context, pipeline: Pipeline, scratch: Path) -> dict[str, Any]:
        return {"shard": self.shard}

    def device(self, pipeline: Pipeline) -> str:
        return pipeline.chosen(self.shard["annotator"])[0].annotator.device


class GateOperator(ReportedOperator):
    """Fails unless the results are fit to publish. `ingested` and `shards` are the outputs of ingest and plan."""

    step = "gate"
    template_fields: Sequence[str] = (*StepOperator.template_fields, "ingested", "shards")

    def __init__(self, *, ingested: Any = None, shards: Any = (), **kwargs: Any) -> None:
        # With nothing pending the mapped task is skipped, and under the default rule so would this be.
        super().__init__(**{"trigger_rule": "none_failed", **kwargs})
        self.ingested = ingested
        self.shards = shards

    def arguments(self, context: Context, pipeline: Pipeline, scratch: Path) -> dict[str, Any]:
        return {"ingested": self.ingested, "shards": list(self.shards or ()), "annotator": self.annotator}


class PublishOperator(ReportedOperator):
    """Commits the dataset if it has changed. A backfill's runs leave that to the last of them.

    `gates` has the output of each annotator's own gate. The configs of those that did not pass stay as they are, and
    the task fails once it has published the rest.
    """

    step = "publish"
    operator_extra_links = (RunReportLink(), HubCommitLink())
    template_fields: Sequence[str] = (*StepOperator.template_fields, "gates")

    def __init__(self, *, gates: Any = None, **kwargs: Any) -> None:
        # One at a time, or two last runs could each leave the commit to the other.
        super().__init__(
            **{"max_active_tis_per_dag": 1, "trigger_rule": "all_done" if gates else "all_success", **kwargs}
        )
        self.gates = gates
        self.commit: str | None = None

    @property
    def unfit(self) -> list[str]:
        return [name for name, passed in (self.gates or {}).items() if passed is None]

    def arguments(self, context: Context, pipeline: Pipeline, scratch: Path) -> dict[str, Any]:
        return {"unfit": self.unfit}

    def perform(self, context: Context) -> Any:
        if is_backfill(context) and not self.unfit and (later := later_run_of_backfill(context, self.task_id)):
            self.log.info("%s has yet to publish. The backfill's last run commits this day too.", later)
            return None
        published = super().perform(context)
        self.commit = published["commit"]
        if attempt := context.get("ti"):
            attempt.xcom_push(PUBLISHED, {key: published[key] for key in ("commit", "version", "configs")})
        if published["failed"]:
            self.tell(error=(said := " ".join(["The other annotators' rows are published.", *published["failed"]])))
            raise AirflowFailException(said)
        if is_backfill(context) and published["held_back"]:
            raise AirflowFailException(f"The backfill's days are not published. {' '.join(published['notes'])}")
        return published


class UpkeepOperator(StepOperator):
    """Compacts the pipeline's store."""

    step = "upkeep"
