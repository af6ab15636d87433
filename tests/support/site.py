"""Airflow's API server, as a browser reaches it."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import httpx2

from cefrflow.runner.home import Home
from support import ROOT
from support.waiting import free_port

FAB = "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager"
OWN_PAGE = {"X-Requested-With": "cefrflow", "Sec-Fetch-Site": "same-origin"}


@dataclass
class Site:
    url: str
    passwords: dict[str, str] = field(default_factory=dict)  # any other user's is their name
    routes: list[list[str]] = field(default_factory=list)

    def token(self, user):
        login = {"username": user, "password": self.passwords.get(user, user)}
        answer = httpx2.post(f"{self.url}/auth/token", json=login, trust_env=False, timeout=120)
        return answer.raise_for_status().json()["access_token"]

    def client(self, user=None):
        """Logged in by cookie, as a browser is."""
        cookies = {"_token": self.token(user)} if user else {}
        return httpx2.Client(base_url=self.url, cookies=cookies, trust_env=False, timeout=120)

    def page(self, browser, user, **options):
        """In a zone where it is seldom the config's day."""
        context = browser.new_context(**{"base_url": self.url, "timezone_id": "Pacific/Honolulu"} | options)
        context.add_cookies([{"name": "_token", "value": self.token(user), "url": self.url}])
        context.set_default_timeout(90_000)
        return context.new_page()


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def under_fab(project, **variables):
    """With no scheduler. Its database starts as a copy of the project's."""
    home, port = Home(project.config), free_port()
    home.prepare()
    with (
        closing(sqlite3.connect(home.database)) as own,
        closing(sqlite3.connect(copy := home.folder / "fab.db")) as other,
    ):
        own.backup(other)
    environment = home.environment(copy)
    environment |= {"AIRFLOW__CORE__AUTH_MANAGER": FAB, **variables}
    with running(sys.executable, "-P", ROOT / "tests/support/fab_server.py", port, env=environment) as server:
        routes = next(json.loads(line.removeprefix("ROUTES")) for line in server.stdout if line.startswith("ROUTES"))
        yield Site(f"http://127.0.0.1:{port}", routes=routes)
