"""The Airflow plugin."""

from typing import TYPE_CHECKING, Any

from airflow.plugins_manager import AirflowPlugin
from airflow.task.priority_strategy import PriorityWeightStrategy

from cefrflow.plugins.addresses import NAV_ROUTE, PIPELINE_TAG, PREFIX, airflow_path

if TYPE_CHECKING:
    from airflow.models.taskinstance import TaskInstance

_PAGES = airflow_path() + PREFIX
_OUR_DAGS = {"dag.tags.name": [PIPELINE_TAG]}


class TonightFirst(PriorityWeightStrategy):
    """Among equals Airflow takes the oldest date first, which would put tonight's run behind a whole backfill."""

    def get_weight(self, ti: "TaskInstance") -> int:
        return 1 if (ti.run_id or "").startswith("backfill") else 100


class CefrflowPlugin(AirflowPlugin):
    name = "cefrflow"
    priority_weight_strategies = [TonightFirst]
    external_views = [
        {"name": "cefrflow", "destination": "nav", "url_route": NAV_ROUTE, "href": f"{_PAGES}/", "nav_top_level": True},
        {
            "name": "Report",
            "destination": "dag",
            "url_route": "cefrflow-report",
            "href": f"{_PAGES}/pipelines/{{DAG_ID}}",
            "applies_to": _OUR_DAGS,
        },
        {
            "name": "Report",
            "destination": "dag_run",
            "url_route": "cefrflow-run",
            "href": f"{_PAGES}/pipelines/{{DAG_ID}}/runs/{{RUN_ID}}",
            "applies_to": _OUR_DAGS,
        },
    ]

    @property
    def fastapi_apps(self) -> list[dict[str, Any]]:  # type: ignore[override]
        """Every Airflow process loads the plugin. Only the API server asks for this, and pays for its imports."""
        from cefrflow.plugins.pages import app

        return [{"name": "cefrflow", "app": app, "url_prefix": PREFIX}]
