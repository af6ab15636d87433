"""One live Airflow for the tests of the pages: `cefrflow up`, and beside it an API server under FAB."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import httpx2
import pytest
import yaml
from playwright.sync_api import sync_playwright

from cefrflow import samples
from cefrflow.runner.home import Home
from support import ROOT, programs
from support.hub import LoopbackHub
from support.project import CEFRFLOW, Project

FAB = "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager"
QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"


@dataclass
class Site:
    url: str
    passwords: dict[str, str]

    def client(self, user=None):
        """Logged in by cookie, as a browser is."""
        client = httpx2.Client(base_url=self.url, trust_env=False, timeout=120)
        if user:
            login = {"username": user, "password": self.passwords[user]}
            client.cookies["_token"] = client.post("/auth/token", json=login).raise_for_status().json()["access_token"]
        return client


@dataclass
class School:
    project: Project
    hub: LoopbackHub
    environment: dict[str, str]
    simple: Site
    fab: Site
    routes: list[list[str]]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def prepared_project(folder, model):
    """Two pipelines. The first has graded texts, so its first scheduled run loads no model."""
    project = Project(folder, "prototype", model, columns={"date": "dag"}, publish={"repo": "school/levels"})
    project.write("first.csv", [{"text": row["text"], "dag": "2026-01-01"} for row in samples.read("swedish")[:3]])
    project.ingest()
    project.compute()
    config = yaml.safe_load(project.config.read_text())
    config["pipelines"]["other"] = {"enabled": False, "sources": [{"path": "elsewhere"}], "annotator": "band"}
    project.config.write_text(yaml.safe_dump(config))
    return project


@pytest.fixture(scope="module")
def school(tmp_path_factory, prototype):
    folder, hub = tmp_path_factory.mktemp("pages"), LoopbackHub()
    project = prepared_project(folder / "project", prototype)
    home = Home(project.config)
    home.prepare()
    own = hub.environment(folder / "hf") | {"OMP_NUM_THREADS": "1"}
    users = {"AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,reader:viewer"}
    ports = free_port(), free_port()
    under_fab = home.environment(shutil.copy(home.database, folder / "fab.db")) | {"AIRFLOW__CORE__AUTH_MANAGER": FAB}
    with (
        running(CEFRFLOW, "up", "--port", ports[0], cwd=project.folder, env=os.environ | own | users) as up,
        running(sys.executable, "-P", ROOT / "tests/support/fab_server.py", ports[1], env=under_fab | own) as fab,
    ):
        routes = next(json.loads(line.removeprefix("ROUTES")) for line in fab.stdout if line.startswith("ROUTES"))
        assert any("is ready" in line for line in up.stdout)
        simple = Site(f"http://127.0.0.1:{ports[0]}", json.loads(home.passwords.read_text()))
        names = {name: name for name in ("teacher", "reader", "neighbour", "nobody")}
        yield School(project, hub, own, simple, Site(f"http://127.0.0.1:{ports[1]}", names), routes)
    hub.close()


@pytest.fixture(scope="module")
def browser():
    programs.require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET.split())
