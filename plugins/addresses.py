"""Where the pages are."""

from urllib.parse import quote, urlsplit

from airflow.sdk import conf

PREFIX = "/cefrflow"
NAV_ROUTE = "cefrflow"
PIPELINE_TAG = "cefrflow-pipeline"  # DAGs that have it get a Report tab
TRAINING_TAG = "cefrflow-training"
TRAINING_REPORT = "report"  # the XCom that a training run's report is made from


def airflow_path() -> str:
    """Empty, unless Airflow is served under a path."""
    return urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")


def run_report(pipeline: str, run_id: str) -> str:
    """Inside Airflow's own frame, which opens whatever path follows the route."""
    page = f"{airflow_path()}{PREFIX}/pipelines/{quote(pipeline, safe='')}/runs/{quote(run_id, safe='')}"
    return f"{airflow_path()}/plugin/{NAV_ROUTE}{page}"
