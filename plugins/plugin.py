"""The Airflow plugin."""

from typing import TYPE_CHECKING

from airflow.plugins_manager import AirflowPlugin
from airflow.task.priority_strategy import PriorityWeightStrategy

if TYPE_CHECKING:
    from airflow.models.taskinstance import TaskInstance


class TonightFirst(PriorityWeightStrategy):
    """Among equals Airflow takes the oldest date first, which would put tonight's run behind a whole backfill."""

    def get_weight(self, ti: "TaskInstance") -> int:
        return 1 if (ti.run_id or "").startswith("backfill") else 100


class CefrflowPlugin(AirflowPlugin):
    name = "cefrflow"
    priority_weight_strategies = [TonightFirst]  # noqa: RUF012 - Airflow's own declaration
