"""Airflow's REST API, logged in as admin."""

import httpx2

from support.project import NAME
from support.waiting import wait_for


class AirflowApi:
    def __init__(self, url, password):
        self.url = url
        self.client = httpx2.Client(base_url=f"{url}/api/v2", trust_env=False, timeout=60)
        self.anonymous_status = self.client.get("/dags").status_code
        login = self.client.post(f"{url}/auth/token", json={"username": "admin", "password": password})
        self.client.headers["Authorization"] = f"Bearer {login.raise_for_status().json()['access_token']}"

    def get(self, path, **params):
        return self.client.get(path, params=params).json()

    def post(self, path, **body):
        def answered():
            answer = self.client.post(path, json=body)
            return answer.status_code != 503 and [answer]  # Airflow asks for a retry while SQLite is locked

        return wait_for(answered, 60)[0].raise_for_status().json()

    def finished(self, run_type, count=1):
        def ended():
            runs = self.get(f"/dags/{NAME}/dagRuns", run_type=run_type, limit=100).get("dag_runs", [])
            return len(runs) >= count and all(run["state"] in ("success", "failed") for run in runs) and runs

        runs = wait_for(ended, 300 + 40 * count)
        states = [(task["task_id"], task["state"]) for run in runs for task in self.task_instances(run)]
        assert {run["state"] for run in runs} == {"success"}, states
        return runs

    def task_instances(self, run):
        return self.get(f"/dags/{NAME}/dagRuns/{run['dag_run_id']}/taskInstances")["task_instances"]

    def tasks(self, run):
        return {task["task_id"]: task for task in self.task_instances(run)}
