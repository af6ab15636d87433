"""Who may open a page. Airflow leaves a plugin's routes open to anyone."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.base_user import BaseUser
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.configuration import conf
from airflow.models.dag import DagModel
from fastapi import Depends, HTTPException, Request

from cefrflow.config.loading import load_config
from cefrflow.config.settings import Pipeline

_RIGHTS: dict[str, tuple[Literal["GET", "PUT", "POST"], DagAccessEntity | None]] = {
    "read": ("GET", None),
    "edit": ("PUT", None),
    "run": ("POST", DagAccessEntity.RUN),
}


def may(user: BaseUser, right: Literal["read", "edit", "run"], dag_id: str) -> bool:
    """Always for one named DAG: with no name, Airflow asks only whether the user may list DAGs."""
    details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
    method, entity = _RIGHTS[right]
    return bool(get_auth_manager().is_authorized_dag(method=method, access_entity=entity, details=details, user=user))


def require_reader(user: BaseUser, dag_id: str) -> None:
    if not may(user, "read", dag_id):
        raise HTTPException(403, "You need the right to read this DAG.")


def _readable(dag_id: str, user: GetUserDep) -> Pipeline:
    require_reader(user, dag_id)
    config = load_config()
    if dag_id not in config.pipelines and dag_id not in config.mistakes:
        raise HTTPException(404, f"The DAG {dag_id} is not a pipeline, so it has no report.")
    return config.pipeline(dag_id)


def _editable(dag_id: str, user: GetUserDep) -> Pipeline:
    if not may(user, "edit", dag_id):
        raise HTTPException(403, "Reviewing shows learner text, and needs the right to edit this DAG.")
    return _readable(dag_id, user)


def _runnable(dag_id: str, user: GetUserDep) -> Pipeline:
    if not may(user, "run", dag_id):
        raise HTTPException(403, "You need the right to trigger this DAG.")
    return _readable(dag_id, user)


def refuse_other_sites(request: Request) -> None:
    """The login is a cookie, which a browser also sends for a page on another port or subdomain."""
    if request.method == "GET":
        return
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site:
        ours = site == "same-origin"
    else:  # over plain HTTP a browser gives only the origin, and a script gives neither
        hosts = {request.headers.get("host"), urlsplit(conf.get("api", "base_url", fallback="")).netloc}
        ours = origin is None or origin.partition("://")[2] in hosts - {""}
    # No form can set a header.
    has_token = request.headers.get("authorization", "").lower().startswith("bearer ")
    if not (ours and (has_token or request.headers.get("x-requested-with") == "cefrflow")):
        raise HTTPException(403, "This must come from cefrflow's own page, or from a script with a token.")


Readable = Annotated[Pipeline, Depends(_readable)]
Editable = Annotated[Pipeline, Depends(_editable)]
Runnable = Annotated[Pipeline, Depends(_runnable)]
