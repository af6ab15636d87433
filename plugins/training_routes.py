"""The reports of training runs."""

from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import APIRouter, Depends, HTTPException, Request, Response

from cefrflow.config.loading import TRAINING_DAG
from cefrflow.plugins.addresses import TRAINING_REPORT
from cefrflow.plugins.dag_runs import left_by_run, scheduled_run, scheduler_of
from cefrflow.plugins.guards import require_reader
from cefrflow.plugins.responses import page
from cefrflow.report.runs import Run


def _require_right(user: GetUserDep) -> None:
    require_reader(user, TRAINING_DAG)


router = APIRouter(prefix="/training", dependencies=[Depends(_require_right)])


@router.get("")
def latest(request: Request) -> Response:
    runs = scheduler_of(TRAINING_DAG).runs
    return _report(request, runs[0] if runs else None)


@router.get("/runs/{run_id:path}")
def of_run(request: Request, run_id: str) -> Response:
    if not (runs := scheduled_run(TRAINING_DAG, run_id)):
        raise HTTPException(404, f"There is no training run {run_id}.")
    return _report(request, runs[0])


def _report(request: Request, run: Run | None) -> Response:
    return page(request, "training", run=run, outcome=run and left_by_run(TRAINING_DAG, run.id, TRAINING_REPORT))
