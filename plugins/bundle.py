"""The standard DAGs as a DAG bundle, so that an existing Airflow needs no DAG file for them."""

from importlib.resources import files
from typing import Any

from airflow.dag_processing.bundles.local import LocalDagBundle


class CefrflowBundle(LocalDagBundle):
    """Serves the DAGs of the cefrflow.yaml that CEFRFLOW_CONFIG names."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(path=str(files("cefrflow.dags")), **kwargs)
