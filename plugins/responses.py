"""How the pages answer."""

from datetime import datetime
from http import HTTPStatus
from typing import Any
from zoneinfo import ZoneInfo

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse

from cefrflow.errors import InputError
from cefrflow.report.rendering import CONTENT_POLICY, render
from cefrflow.review.reviews import TextChanged

HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'self'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
_STATUSES: dict[type, int] = {TextChanged: 409, InputError: 422}


def page(request: Request, name: str, status: int = 200, **values: Any) -> Response:
    return HTMLResponse(render(name, request.scope["root_path"], status=status, **values), status, HEADERS)


def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, detail = error.status_code, "Log in to Airflow." if error.status_code == 401 else error.detail
    elif isinstance(error, RequestValidationError):
        status, detail = 422, "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
    else:
        status, detail = _STATUSES.get(type(error), 503), str(error)
    if request.method != "GET":
        return JSONResponse({"detail": detail}, status, HEADERS)
    return page(request, "problem", status, headline=HTTPStatus(status).phrase, detail=detail)


def now_in(timezone: str) -> datetime:
    return datetime.now(ZoneInfo(timezone))
