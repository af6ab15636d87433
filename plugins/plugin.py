"""The Airflow plugin."""

from typing import TYPE_CHECKING, Any, Literal

from airflow.plugins_manager import AirflowPlugin
from airflow.task.priority_strategy import PriorityWeightStrategy

from cefrflow.plugins.addresses import NAV_ROUTE, PIPELINE_TAG, PREFIX, TRAINING_TAG, airflow_path
from cefrflow.plugins.timetable import Nights

if TYPE_CHECKING:
    from airflow.models.taskinstance import TaskInstance
    from airflow.plugins_manager import ExternalViewDict

_PAGES = airflow_path() + PREFIX


def _tab(destination: Literal["dag", "dag_run"], route: str, page: str, tag: str) -> "ExternalViewDict":
    return {
        "name": "Report",
        "destination": destination,
        "url_route": route,
        "href": f"{_PAGES}/{page}",
        "applies_to": {"dag.tags.name": [tag]},
    }


class TonightFirst(PriorityWeightStrategy):
    """Among equals Airflow takes the oldest date first, which would put tonight's run behind a whole backfill."""

    def get_weight(self, ti: "TaskInstance") -> int:
        return 1 if (ti.run_id or "").startswith("backfill") else 100


class CefrflowPlugin(AirflowPlugin):
    name = "cefrflow"
    priority_weight_strategies = [TonightFirst]
    timetables = [Nights]
    external_views = [
        {"name": "cefrflow", "destination": "nav", "url_route": NAV_ROUTE, "href": f"{_PAGES}/", "nav_top_level": True},
        _tab("dag", "cefrflow-report", "pipelines/{DAG_ID}", PIPELINE_TAG),
        _tab("dag_run", "cefrflow-run", "pipelines/{DAG_ID}/runs/{RUN_ID}", PIPELINE_TAG),
        _tab("dag", "cefrflow-training", "training", TRAINING_TAG),
        _tab("dag_run", "cefrflow-trained", "training/runs/{RUN_ID}", TRAINING_TAG),
    ]

    @property
    def fastapi_apps(self) -> list[dict[str, Any]]:  # type: ignore[override]
        """Every Airflow process loads the plugin. Only the API server asks for this, and pays for its imports."""
        from cefrflow.plugins.pages import app

        return [{"name": "cefrflow", "app": app, "url_prefix": PREFIX}]
