"""Airflow's API server under FAB: `python fab_server.py PORT`. It prints the routes of the pages, then serves."""

import json
import os
import socket
import sys
from pathlib import Path

import uvicorn
import yaml
from airflow import settings
from airflow.api_fastapi.app import create_app, get_auth_manager
from airflow.providers.fab.auth_manager.models.db import FABDBManager

# Each user's password is the name.
RIGHTS = {
    "teacher": [("can_read", "DAG:nightly"), ("can_edit", "DAG:nightly")],
    "reader": [("can_read", "DAG:nightly")],
    "neighbour": [("can_read", "DAG:other"), ("can_edit", "DAG:other")],
    "nobody": [],
    "duty": [("can_read", "DAGs"), ("can_edit", "DAGs"), ("can_create", "DAG Runs")],
}
COMPOSE = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yaml").read_text())
REVIEWER = json.loads(COMPOSE["services"]["init"]["environment"]["ROLES"])
for name in ("maja", "omar"):
    RIGHTS[name] = [(action, right["resource"]) for right in REVIEWER for action in right["action"].split(",")]

FABDBManager(settings.Session()).initdb()
app = create_app("core")
with get_auth_manager().flask_app.app_context():
    security = get_auth_manager().security_manager
    for name, rights in RIGHTS.items():
        role = security.add_role(name)
        for right in rights:
            security.add_permission_to_role(role, security.create_permission(*right))
        security.add_user(name, name, name, f"{name}@example.org", role, name)
(pages,) = (route.app for route in app.routes if getattr(route, "path", None) == "/cefrflow")
routes = [[method.upper(), path] for path, methods in pages.openapi().get("paths").items() for method in methods]
listening = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("ROUTES", json.dumps(routes), flush=True)
os.dup2(2, 1)  # nobody reads the pipe from here on
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listening])
