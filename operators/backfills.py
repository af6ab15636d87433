"""Which run of a backfill commits. One commit for each day would meet the Hub's limit of about 128 an hour."""

from datetime import timedelta
from typing import Any

from airflow.sdk import Context

_NOT_BEGUN = (None, "scheduled", "queued", "up_for_retry")
# Runs that the scheduler starts together get start times this close.
_TOGETHER = timedelta(seconds=5)


def is_backfill(context: Context) -> bool:
    return "dag_run" in context and context["dag_run"].run_type == "backfill"


def later_run_of_backfill(context: Context, task_id: str) -> str | None:
    """A run of the same backfill that has yet to begin that task, and so will either do it or turn the backfill red.

    A task is not told which backfill a run is from. But a DAG has one at a time, and cancelling it fails its queued
    runs. So a backfill's run is ours if it is queued, or if it started no earlier than this one.
    """
    ours = context["dag_run"]
    assert ours.start_date
    for run_id, states in context["ti"].get_task_states(dag_id=ours.dag_id, task_ids=[task_id]).items():
        if states.get(task_id) in _NOT_BEGUN and (run := _run(ours.dag_id, run_id)).run_type == "backfill":
            is_under_way = run.state == "running" and run.start_date >= ours.start_date - _TOGETHER
            if run.state == "queued" or is_under_way:
                return str(run_id)
    return None


def _run(dag_id: str, run_id: str) -> Any:
    """The task instance has a method for a run's state, but none for its type."""
    from airflow.sdk.execution_time.comms import GetDagRun
    from airflow.sdk.execution_time.task_runner import SUPERVISOR_COMMS

    return SUPERVISOR_COMMS.send(GetDagRun(dag_id=dag_id, run_id=run_id))
