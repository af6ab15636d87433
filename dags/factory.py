"""Builds a DAG for each pipeline in cefrflow.yaml, one for training and one for upkeep."""

import re
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pendulum
from airflow.sdk import DAG, Asset, AssetAny, AssetOrTimeSchedule, Param, TaskGroup, conf

from cefrflow.config.loading import TRAINING_DAG, UPKEEP_DAG, Config, load_config
from cefrflow.config.settings import NIGHTLY, Pipeline
from cefrflow.dags.training import training_params
from cefrflow.errors import ConfigError
from cefrflow.operators import (
    AnnotateOperator,
    AnnounceOperator,
    GateOperator,
    IngestOperator,
    PlanOperator,
    PublishOperator,
    TrainOperator,
    UpkeepOperator,
)
from cefrflow.operators.assets import asset_of
from cefrflow.plugins.addresses import PIPELINE_TAG, TRAINING_TAG
from cefrflow.plugins.timetable import Nights

_TONIGHT_FIRST = "cefrflow.plugins.plugin.TonightFirst"
_SUNDAY_NOON = "0 12 * * 0"


def build_dags(config_path: str | Path | None = None) -> dict[str, DAG]:
    """In a DAG file: `globals().update(build_dags())`."""
    config = load_config(config_path)
    dags = [_pipeline_dag(config, pipeline) for pipeline in config.pipelines.values()]
    dags += [_mistake_dag(config, name) for name in config.mistakes]
    return {f"dag_{dag.dag_id}": dag for dag in (*dags, _training_dag(config), _upkeep_dag(config))}


def _pipeline_dag(config: Config, pipeline: Pipeline) -> DAG:
    day: dict[str, Any] = {"type": ["null", "string"], "format": "date"}
    params = {
        "recompute": Param(False, type="boolean", description="Also redo the texts that have a result."),
        "first_day": Param(None, **day, description="Only texts from this day on. Airflow's Backfill ignores it."),
        "last_day": Param(None, **day, description="Only texts up to this day. Airflow's Backfill ignores it."),
    }
    kinds = ", ".join(branch.annotator.kind for branch in pipeline.branches.values())
    summary = f"Annotates with {kinds}, and publishes to {pipeline.publish.repo or 'a folder'}."
    schedule, triggers = (pipeline.schedule, pipeline.triggered_by) if pipeline.enabled else (None, [])
    step: dict[str, Any] = {"pipeline": pipeline.name, "config": str(config.path)}
    # With no pool for them, each annotator would load its model at once.
    limit = {"max_active_tasks": 1} if _on_a_gpu()["max_active_tis_per_dag"] else {}
    with _dag(
        config, pipeline.name, schedule, PIPELINE_TAG, triggers=triggers, description=summary, params=params, **limit
    ) as dag:
        ingest = IngestOperator(task_id="ingest", max_active_tis_per_dag=1, **step)
        if pipeline.annotator:
            publish = _branch(ingest, step) >> PublishOperator(task_id="publish", **step)
        else:
            gates = {}
            for name in pipeline.computed:
                with TaskGroup(name):
                    gates[name] = _branch(ingest, step | {"annotator": name}).output
            publish = PublishOperator(task_id="publish", gates=gates, **step)
        # As a teardown it runs whether or not publishing failed, and does not decide the run's state.
        publish >> AnnounceOperator(task_id="announce", asset=asset_of(pipeline)).as_teardown()
    return dag


def _branch(ingest: IngestOperator, step: dict[str, Any]) -> GateOperator:
    plan = PlanOperator(task_id="plan", **step)
    annotate = AnnotateOperator.partial(task_id="annotate", **_on_a_gpu(), **step).expand(shard=plan.output)
    gate = GateOperator(task_id="gate", ingested=ingest.output, shards=plan.output, **step)
    ingest >> plan >> annotate >> gate
    return gate


def _training_dag(config: Config) -> DAG:
    summary = "Trains and calibrates a model on your labelled texts. Trigger it with its form."
    with _dag(
        config, TRAINING_DAG, None, TRAINING_TAG, description=summary, params=training_params([*config.pipelines])
    ) as dag:
        TrainOperator(task_id="train", config=str(config.path), retries=0, **_on_a_gpu())
    return dag


def _on_a_gpu() -> dict[str, Any]:
    pool = conf.get("cefrflow", "gpu_pool", fallback="default_pool")
    return {
        "pool": pool,
        "queue": conf.get("cefrflow", "gpu_queue", fallback="default"),
        # With no pool of their own, 16 shards would each load the model at once.
        "max_active_tis_per_dag": 1 if pool == "default_pool" else None,
    }


def _mistake_dag(config: Config, name: str) -> DAG:
    """Stands in for the pipeline and fails each night with the mistake. Raising here would take every DAG down."""
    dag_id = re.sub(r"[^\w.-]+|\.\.+", "_", name)[:100] or "unnamed"
    if dag_id != name or name == UPKEEP_DAG:
        dag_id += ".misnamed"
    with _dag(config, dag_id, NIGHTLY, PIPELINE_TAG, "mistake", description=config.mistakes[name][:2000]) as dag:
        IngestOperator(task_id="ingest", pipeline=name, config=str(config.path))
    return dag


def _upkeep_dag(config: Config) -> DAG:
    with _dag(
        config, UPKEEP_DAG, _SUNDAY_NOON, description="Compacts each pipeline's store.", max_active_tasks=1
    ) as dag:
        for name in config.pipelines:
            UpkeepOperator(task_id=name, pipeline=name, config=str(config.path))
    return dag


def _dag(
    config: Config, dag_id: str, schedule: str | None, *tags: str, triggers: Sequence[str] = (), **arguments: Any
) -> DAG:
    timetable: Any = Nights(schedule, config.timezone) if schedule else None
    assets = AssetAny(*(Asset(each) if "://" in each else Asset.ref(name=each) for each in triggers))
    return DAG(
        dag_id,
        schedule=AssetOrTimeSchedule(timetable=timetable, assets=assets) if timetable and triggers else timetable,
        # Early enough for any backfill. A missed night needs no catch-up, since a run does all that is pending.
        start_date=pendulum.datetime(2000, 1, 1, tz=config.timezone),
        catchup=False,
        is_paused_upon_creation=False,
        max_active_runs=1,
        # On the DAG, because a task's own callback does not fire when the task is killed.
        on_failure_callback=_notifier(config),
        default_args={"retries": 2, "retry_delay": timedelta(minutes=2), "weight_rule": _TONIGHT_FIRST},
        tags=["cefrflow", *tags],
        **arguments,
    )


def _notifier(config: Config) -> Callable[..., None] | None:
    if config.notify is None:
        return None
    try:
        notifier: Callable[..., None] = resolve_name(config.notify.notifier)(**config.notify.arguments)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise ConfigError(f"{config.path}: notify: {error}") from error
    return notifier
