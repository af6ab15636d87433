"""The buttons on a task's Details tab. Airflow asks for each link in the task's own process, as it ends."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperatorLink

from cefrflow.plugins.addresses import run_report

if TYPE_CHECKING:
    from airflow.sdk.types import TaskInstanceKey


class RunReportLink(BaseOperatorLink):
    name = "Run report"

    def get_link(self, operator: Any, *, ti_key: "TaskInstanceKey") -> str:
        return run_report(operator.pipeline, ti_key.run_id)


class HubCommitLink(BaseOperatorLink):
    name = "Hub commit"

    def get_link(self, operator: Any, *, ti_key: "TaskInstanceKey") -> str:
        """Empty, which hides the button, if nothing was committed or the dataset is a folder."""
        commit: str = operator.commit or ""
        return commit if commit.startswith(("https://", "http://")) else ""
