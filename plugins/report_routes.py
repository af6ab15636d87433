"""The overview, a pipeline's report and its backfills."""

from functools import partial

from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from cefrflow.config.loading import load_config
from cefrflow.config.settings import Pipeline
from cefrflow.plugins.dag_runs import cancel_backfill, scheduled_run, scheduler_of, start_backfill
from cefrflow.plugins.guards import Readable, Runnable, may
from cefrflow.plugins.responses import HEADERS, now_in, page
from cefrflow.report.backfills import Backfill
from cefrflow.report.background import Count, Recounter
from cefrflow.report.overview import cards, report_file
from cefrflow.report.runs import merge_runs
from cefrflow.report.standing import Counted, Standing, standing_of
from cefrflow.report.summary import Summary, current_summary, saved_summary
from cefrflow.store.journal import Journal

router = APIRouter()
_summaries = Recounter[Summary]()


@router.get("/")
def overview(request: Request, user: GetUserDep) -> Response:
    config = load_config()
    names = [name for name in (*config.pipelines, *config.mistakes) if may(user, "read", name)]
    counts = {name: _count(config.pipelines[name]) for name in names if name in config.pipelines}
    shown = cards(config, names, lambda pipeline: _standing(pipeline, _counted(pipeline, counts[pipeline.name])))
    return page(request, "overview", cards=shown)


@router.get("/pipelines/{dag_id}")
def report(request: Request, user: GetUserDep, pipeline: Readable) -> Response:
    count = _count(pipeline)
    rights = {"may_review": may(user, "edit", pipeline.name), "may_run": may(user, "run", pipeline.name)}
    return page(request, "pipeline", 200, standing=_standing(pipeline, _counted(pipeline, count)), **rights)


@router.get("/pipelines/{dag_id}/report.html")
def download(pipeline: Readable) -> Response:
    shown = cards(load_config(), [pipeline.name], lambda each: _standing(each, Counted(current_summary(each))))
    saved_as = {"Content-Disposition": f'attachment; filename="{pipeline.name}.html"'}
    return HTMLResponse(report_file(shown), headers=HEADERS | saved_as)


@router.get("/pipelines/{dag_id}/runs/{run_id:path}")
def run_report(request: Request, user: GetUserDep, pipeline: Readable, run_id: str) -> Response:
    entries = Journal(pipeline).run(run_id)
    runs = merge_runs([entries] if entries else [], scheduled_run(pipeline.name, run_id))
    if not runs:
        raise HTTPException(404, f"{pipeline.name} has no record of the run {run_id}.")
    # The journal names no file, since an erasure does not reach it.
    counted = _counted(pipeline, _count(pipeline)) if runs[0].total("ingest", "rejected") else None
    shown = {"pipeline": pipeline, "run": runs[0], "counted": counted, "now": now_in(pipeline.timezone)}
    return page(request, "run", 200, **shown, may_review=may(user, "edit", pipeline.name))


@router.post("/pipelines/{dag_id}/backfill")
def backfill(user: GetUserDep, pipeline: Runnable, backfill: Backfill) -> dict[str, str]:
    return {"run_id": start_backfill(pipeline.name, backfill, user.get_name())}


@router.delete("/pipelines/{dag_id}/backfill/{run_id:path}", status_code=204)
def cancel(user: GetUserDep, pipeline: Runnable, run_id: str) -> None:
    cancel_backfill(pipeline.name, run_id, user.get_name())


def _count(pipeline: Pipeline) -> Count[Summary]:
    return _summaries.begin(pipeline.name, partial(current_summary, pipeline))


def _counted(pipeline: Pipeline, count: Count[Summary]) -> Counted:
    summary = count.in_time()
    return Counted(summary) if summary else Counted(saved_summary(pipeline), is_current=False)


def _standing(pipeline: Pipeline, counted: Counted) -> Standing:
    return standing_of(pipeline, counted, scheduler_of(pipeline.name))
