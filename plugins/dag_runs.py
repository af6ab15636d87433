"""What Airflow's database says of a pipeline's runs."""

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.utils.session import create_session
from sqlalchemy import Select, func, select

from cefrflow.report.runs import Run
from cefrflow.report.standing import RUNS_SHOWN, Scheduler


def scheduler_of(dag_id: str) -> Scheduler:
    # More than are shown, so that a run which the journal ranks differently still gets its state.
    started = _runs_of(dag_id).where(DagRun.start_date.is_not(None)).order_by(DagRun.start_date.desc())
    waiting = select(func.count(DagRun.id)).where(DagRun.dag_id == dag_id, DagRun.state == "queued")
    with create_session(scoped=False) as session:
        return Scheduler(
            runs=[Run(*row) for row in session.execute(started.limit(3 * RUNS_SHOWN))],
            queued=session.scalar(waiting) or 0,
            paused=bool(session.scalar(select(DagModel.is_paused).where(DagModel.dag_id == dag_id))),
        )


def scheduled_run(dag_id: str, run_id: str) -> list[Run]:
    """That run, or none."""
    with create_session(scoped=False) as session:
        return [Run(*row) for row in session.execute(_runs_of(dag_id).where(DagRun.run_id == run_id))]


def _runs_of(dag_id: str) -> Select:  # type: ignore[type-arg]
    began = func.coalesce(DagRun.start_date, DagRun.queued_at, DagRun.run_after)
    return select(DagRun.run_id, DagRun.state, began, DagRun.end_date).where(DagRun.dag_id == dag_id)
