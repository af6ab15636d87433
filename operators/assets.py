"""A pipeline's dataset as an Airflow asset, so that other DAGs can follow it."""

from pathlib import Path
from typing import Any

from airflow.sdk import Asset, BaseOperator, Context
from airflow.sdk.exceptions import AirflowSkipException

from cefrflow.config.loading import dataset_asset_name, load_config
from cefrflow.config.settings import Pipeline

PUBLISHED = "published"  # the key under which PublishOperator leaves its result, even if it then fails
_ANNOUNCED = "announced"


def dataset_asset(pipeline: str, config: str | None = None) -> Asset:
    return asset_of(load_config(config).pipeline(pipeline))


def asset_of(pipeline: Pipeline) -> Asset:
    folder = pipeline.folder if "://" in pipeline.folder else Path(pipeline.folder).as_uri()
    uri = f"hf://datasets/{pipeline.publish.repo}" if pipeline.publish.repo else folder
    return Asset(dataset_asset_name(pipeline.name), uri, group="dataset")


class AnnounceOperator(BaseOperator):
    """Gives `asset` an event if the dataset has had a commit since the last one, and is skipped otherwise.

    Airflow makes an event whenever a task with an outlet succeeds, so the publishing task cannot have the outlet.
    """

    def __init__(self, *, asset: Asset, publish_task: str = "publish", **kwargs: Any) -> None:
        super().__init__(outlets=[asset], **kwargs)
        self.asset, self.publish_task = asset, publish_task

    def execute(self, context: Context) -> None:
        published = context["ti"].xcom_pull(self.publish_task, key=PUBLISHED)
        memory = context["asset_state_store"][self.asset]
        if not (published and published["version"]) or memory.get(_ANNOUNCED) == published["version"]:
            raise AirflowSkipException("Nothing was committed.")
        rows = {name: held["rows"] for name, held in published["configs"].items()}
        context["outlet_events"][self.asset].extra = {"commit": published["commit"], "rows": rows}
        memory.set(_ANNOUNCED, published["version"])
