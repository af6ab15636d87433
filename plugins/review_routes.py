"""The review page: its queue, its search, a teacher's grades, and calibrating on them."""

from typing import Annotated, Any, Literal

from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import AwareDatetime

from cefrflow.config.branches import Branch
from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import Corpus
from cefrflow.plugins.guards import Editable
from cefrflow.plugins.responses import page
from cefrflow.report.background import Recounter
from cefrflow.results.pin import keep_calibration
from cefrflow.results.pinning import Pinning
from cefrflow.results.tally import Tally, saved_tally
from cefrflow.review.desk import Desk
from cefrflow.review.queue import PAGE
from cefrflow.review.reviews import Review, record_review
from cefrflow.review.search import Search
from cefrflow.store.store import Store

router = APIRouter(prefix="/pipelines/{dag_id}")
_tallies = Recounter[Tally]()
_MOST_SHOWN = 200


def _grading_branch(pipeline: Editable, annotator: str | None = None) -> Branch:
    """With no name, the first."""
    for branch in pipeline.branches.values():
        if branch.annotator.is_grader and annotator in (None, branch.name):
            return branch
    raise HTTPException(404, f"{annotator or pipeline.name} gives no grades, so there are none to review.")


Grading = Annotated[Branch, Depends(_grading_branch)]


def _desk(pipeline: Editable, branch: Grading, user: GetUserDep) -> Desk:
    return Desk(pipeline, branch, user.get_name())


AtDesk = Annotated[Desk, Depends(_desk)]


@router.get("/review")
def queue(
    request: Request, pipeline: Editable, branch: Grading, user: GetUserDep, show: Annotated[int, Query(ge=1)] = PAGE
) -> Response:
    count = _tallies.begin(f"{pipeline.name}/{branch.name}", lambda: _pinning(pipeline, branch, writes=False).tally())
    desk = _desk(pipeline, branch, user)
    tally = count.in_time()
    shortlists = (tally or saved_tally(branch, desk.pinning.snapshot.corpus.store)).shortlists
    texts = desk.queue(shortlists, min(show, _MOST_SHOWN))
    return _review_page(request, pipeline, desk, "queue", texts=texts, is_current=tally is not None)


@router.get("/review/search")
def search_form(request: Request, pipeline: Editable, desk: AtDesk) -> Response:
    return _review_page(request, pipeline, desk, "search", texts=None)


@router.post("/review/search")
def search(request: Request, pipeline: Editable, desk: AtDesk, search: Search) -> Response:
    """In a URL, a learner's name and words would end up in the server's log."""
    return _review_page(request, pipeline, desk, "search", texts=desk.search(search))


@router.get("/review/{view}")
def earlier(
    request: Request,
    pipeline: Editable,
    desk: AtDesk,
    view: Literal["mine", "disputed"],
    before: AwareDatetime | None = None,
) -> Response:
    return _review_page(request, pipeline, desk, view, texts=(desk.mine if view == "mine" else desk.disputed)(before))


@router.post("/reviews", response_model=None)
def save(request: Request, user: GetUserDep, pipeline: Editable, branch: Grading, review: Review) -> Response:
    """The page asks for HTML, and gets the text's card as it now stands."""
    text = record_review(pipeline, review, user.get_name(), branch.name)
    if "text/html" not in request.headers.get("accept", ""):
        return Response(status_code=204)
    desk = _desk(pipeline, branch, user)
    return page(request, "saved", pipeline=pipeline, desk=desk, text=desk.after_review(text))


@router.post("/review/calibration", status_code=204)
def calibrate(pipeline: Editable, branch: Grading) -> None:
    from cefrflow.training.from_draws import calibrate_on_draws  # with SciPy, which no page needs

    calibrate_on_draws(_pinning(pipeline, branch, writes=True))


@router.delete("/review/calibration", status_code=204)
def drop_calibration(pipeline: Editable, branch: Grading) -> None:
    pinning = _pinning(pipeline, branch, writes=True)
    if pinning.pin:
        keep_calibration(pinning.snapshot.corpus.store, pinning.pin, None)


def _pinning(pipeline: Pipeline, branch: Branch, *, writes: bool) -> Pinning:
    return Pinning.of(branch, Corpus(Store(pipeline, read_only=not writes)))


def _review_page(request: Request, pipeline: Pipeline, desk: Desk, view: str, **shown: Any) -> Response:
    return page(request, "review", 200, **{"is_current": True} | shown, pipeline=pipeline, desk=desk, view=view)
