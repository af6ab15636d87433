"""The pages' routes. Only the API server imports this."""

from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from airflow.api_fastapi.core_api.security import GetUserDep, get_user
from deltalake.exceptions import DeltaError
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse

from cefrflow.config.branches import Branch
from cefrflow.config.loading import load_config
from cefrflow.config.settings import Pipeline
from cefrflow.errors import CefrflowError, InputError
from cefrflow.models.grader import Grader
from cefrflow.plugins.dag_runs import scheduled_run, scheduler_of
from cefrflow.plugins.guards import Editable, Readable, may, refuse_other_sites
from cefrflow.report.background import Recounter
from cefrflow.report.overview import cards, report_file
from cefrflow.report.rendering import CONTENT_POLICY, render
from cefrflow.report.runs import merge_runs
from cefrflow.report.standing import Counted, Standing, standing_of
from cefrflow.report.summary import current_summary
from cefrflow.review.queue import review_queue
from cefrflow.review.reviews import Review, TextChanged, record_review
from cefrflow.store.journal import Journal

# FastAPI's own documentation routes would need no login.
app = FastAPI(openapi_url=None, dependencies=[Depends(get_user), Depends(refuse_other_sites)])
_recounter = Recounter()
_STATUSES: dict[type, int] = {TextChanged: 409, InputError: 422}
_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'self'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


@app.get("/")
def overview(request: Request, user: GetUserDep) -> Response:
    config = load_config()
    names = [name for name in (*config.pipelines, *config.mistakes) if may(user, "GET", name)]
    counts = {name: _recounter.begin(config.pipelines[name]) for name in names if name in config.pipelines}
    shown = cards(config, names, lambda pipeline: _standing(pipeline, counts[pipeline.name].counted()))
    return _page(request, "overview", cards=shown)


@app.get("/pipelines/{dag_id}")
def report(request: Request, user: GetUserDep, pipeline: Readable) -> Response:
    standing = _standing(pipeline, _recounter.begin(pipeline).counted())
    return _page(request, "pipeline", standing=standing, may_review=may(user, "PUT", pipeline.name))


@app.get("/pipelines/{dag_id}/report.html")
def download(pipeline: Readable) -> Response:
    shown = cards(load_config(), [pipeline.name], lambda each: _standing(each, Counted(current_summary(each))))
    saved_as = {"Content-Disposition": f'attachment; filename="{pipeline.name}.html"'}
    return HTMLResponse(report_file(shown), headers=_HEADERS | saved_as)


@app.get("/pipelines/{dag_id}/runs/{run_id:path}")
def run_report(request: Request, user: GetUserDep, pipeline: Readable, run_id: str) -> Response:
    entries = Journal(pipeline).run(run_id)
    runs = merge_runs([entries] if entries else [], scheduled_run(pipeline.name, run_id))
    if not runs:
        raise HTTPException(404, f"{pipeline.name} has no record of the run {run_id}.")
    may_review = may(user, "PUT", pipeline.name)
    return _page(request, "run", pipeline=pipeline, run=runs[0], now=_now(pipeline), may_review=may_review)


@app.get("/pipelines/{dag_id}/review")
def review_page(
    request: Request, pipeline: Editable, annotator: str | None = None, skip: Annotated[int, Query(ge=0)] = 0
) -> Response:
    branch = _grading_branch(pipeline, annotator)
    assert isinstance(branch.annotator, Grader)
    counted, scale = _recounter.begin(pipeline).counted(), branch.annotator.scale
    queue = review_queue(
        pipeline, scale, counted.summary.branches[branch.name].doubted if counted.summary else [], skip
    )
    shown = {"pipeline": pipeline, "branch": branch, "counted": counted, "queue": queue, "scale": scale.names}
    return _page(request, "review", 200, **shown, skipped=skip, now=_now(pipeline))


@app.post("/pipelines/{dag_id}/reviews", status_code=204)
def save_review(user: GetUserDep, pipeline: Editable, review: Review, annotator: str | None = None) -> None:
    record_review(pipeline, review, user.get_name(), annotator)


@app.exception_handler(HTTPException)
@app.exception_handler(RequestValidationError)
@app.exception_handler(CefrflowError)
@app.exception_handler(DeltaError)
@app.exception_handler(OSError)
def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, detail = error.status_code, "Log in to Airflow." if error.status_code == 401 else error.detail
    elif isinstance(error, RequestValidationError):
        status, detail = 422, "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
    else:
        status, detail = _STATUSES.get(type(error), 503), str(error)
    if request.method != "GET":
        return JSONResponse({"detail": detail}, status, _HEADERS)
    return _page(request, "problem", status, headline=HTTPStatus(status).phrase, detail=detail)


def _grading_branch(pipeline: Pipeline, name: str | None) -> Branch:
    """With no name, the first."""
    for branch in pipeline.branches.values():
        if branch.annotator.is_grader and name in (None, branch.name):
            return branch
    raise HTTPException(404, f"{name or pipeline.name} gives no grades, so there are none to review.")


def _standing(pipeline: Pipeline, counted: Counted) -> Standing:
    return standing_of(pipeline, counted, scheduler_of(pipeline.name))


def _now(pipeline: Pipeline) -> datetime:
    return datetime.now(ZoneInfo(pipeline.timezone))


def _page(request: Request, page: str, status: int = 200, **values: Any) -> Response:
    return HTMLResponse(render(page, request.scope["root_path"], status=status, **values), status, _HEADERS)
