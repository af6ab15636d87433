"""A DAG's runs in Airflow's database: what they did, and starting and cancelling a backfill."""

from datetime import UTC, datetime
from typing import Any

from airflow.api.common.mark_tasks import set_dag_run_state_to_failed
from airflow.api.common.trigger_dag import trigger_dag
from airflow.exceptions import DagNotFound
from airflow.models.dag import DagModel
from airflow.models.dagbag import DBDagBag
from airflow.models.dagrun import DagRun, DagRunNote
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from airflow.utils.state import DagRunState, State, TaskInstanceState
from airflow.utils.types import DagRunTriggeredByType
from fastapi import HTTPException
from sqlalchemy import Select, case, func, select

from cefrflow.report.backfills import Backfill
from cefrflow.report.runs import RUN_PREFIX, Run
from cefrflow.report.standing import RUNS_SHOWN, Scheduler

# Airflow has no such state. Such a run has failed, and has this note.
_CANCELLED = "Cancelled from the report by "
_BEGAN = func.coalesce(DagRun.start_date, DagRun.queued_at, DagRun.run_after)
_UNDER_WAY = DagRun.state.in_(State.unfinished_dr_states)
_IS_OURS = DagRun.run_id.startswith(RUN_PREFIX, autoescape=True)


def scheduler_of(dag_id: str) -> Scheduler:
    # More than are shown, so that a run which the journal ranks differently still gets its state.
    shown = _runs_of(dag_id).where(DagRun.start_date.is_not(None) | _IS_OURS).order_by(_BEGAN.desc())
    waiting = select(func.count(DagRun.id)).where(DagRun.dag_id == dag_id, DagRun.state == "queued")
    with create_session(scoped=False) as session:
        return Scheduler(
            runs=[Run(*row) for row in session.execute(shown.limit(3 * RUNS_SHOWN))],
            queued=session.scalar(waiting) or 0,
            paused=bool(session.scalar(select(DagModel.is_paused).where(DagModel.dag_id == dag_id))),
        )


def scheduled_run(dag_id: str, run_id: str) -> list[Run]:
    """That run, or none."""
    with create_session(scoped=False) as session:
        return [Run(*row) for row in session.execute(_runs_of(dag_id).where(DagRun.run_id == run_id))]


def left_by_run(dag_id: str, run_id: str, key: str) -> dict[str, Any] | None:
    """An XCom, unless a backend of the user's keeps it outside the database."""
    with create_session(scoped=False) as session:
        row = session.scalar(XComModel.get_many(run_id=run_id, key=key, dag_ids=dag_id, limit=1))
        value = row and XComModel.deserialize_value_primitives(row)
    return value if isinstance(value, dict) else None


def start_backfill(dag_id: str, backfill: Backfill, user: str) -> str:
    """One run, since an Airflow backfill cannot include today. Asked twice, it gives the one that is under way."""
    conf = backfill.model_dump(mode="json")
    with create_session(scoped=False) as session:
        for row in session.execute(_runs_of(dag_id).where(_IS_OURS, _UNDER_WAY)):
            if (run := Run(*row)).conf == conf:
                return run.id
        run_id = f"{RUN_PREFIX}{datetime.now(UTC).isoformat()}"
        try:
            trigger_dag(
                dag_id,
                run_id=run_id,
                conf=conf,
                triggered_by=DagRunTriggeredByType.UI,
                triggering_user_name=user,
                session=session,
            )
        except DagNotFound:
            raise HTTPException(409, f"Airflow has not read the DAG {dag_id} yet. Try again in a minute.") from None
    return run_id


def cancel_backfill(dag_id: str, run_id: str, user: str) -> None:
    with create_session(scoped=False) as session:
        run = session.scalar(select(DagRun).where(DagRun.dag_id == dag_id, DagRun.run_id == run_id, _IS_OURS))
        if run is None or (dag := DBDagBag().get_dag_for_run(run, session=session)) is None:
            raise HTTPException(404, f"{run_id} is no backfill that was started from this report.")
        if run.state not in State.unfinished_dr_states:
            raise HTTPException(409, "The backfill has ended already.")
        set_dag_run_state_to_failed(dag=dag, run_id=run_id, commit=True, session=session)
        # Airflow spares a teardown task, and the run would then end as a success.
        for task in run.get_task_instances(State.unfinished, session=session):
            task.set_state(TaskInstanceState.SKIPPED, session=session)
        run.set_state(DagRunState.FAILED)
        run.note = _CANCELLED + user


def _runs_of(dag_id: str) -> Select:  # type: ignore[type-arg]
    is_cancelled = (DagRun.state == "failed") & DagRunNote.content.startswith(_CANCELLED)
    state = case((is_cancelled, "cancelled"), else_=DagRun.state)
    columns = select(DagRun.run_id, state, _BEGAN, DagRun.end_date, DagRun.conf)
    return columns.outerjoin(DagRunNote, DagRunNote.dag_run_id == DagRun.id).where(DagRun.dag_id == dag_id)
