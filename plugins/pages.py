"""The pages, as one app. Only the API server imports this."""

import pyarrow as pa
from airflow.api_fastapi.core_api.security import get_user
from deltalake.exceptions import DeltaError
from fastapi import Depends, FastAPI, HTTPException
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import OperationalError

from cefrflow.errors import CefrflowError
from cefrflow.plugins import report_routes, review_routes, training_routes
from cefrflow.plugins.guards import refuse_other_sites
from cefrflow.plugins.responses import explain

# FastAPI's own documentation routes would need no login.
app = FastAPI(openapi_url=None, dependencies=[Depends(get_user), Depends(refuse_other_sites)])
for _routes in (report_routes, review_routes, training_routes):
    app.include_router(_routes.router)
for _kind in (HTTPException, RequestValidationError, CefrflowError, DeltaError, OSError, OperationalError):
    app.add_exception_handler(_kind, explain)
# Arrow imports pandas when it first makes an array, and the first teacher would wait most of a second for that.
pa.array([0])
