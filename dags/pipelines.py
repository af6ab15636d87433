"""The file that Airflow parses: every DAG of the cefrflow.yaml that CEFRFLOW_CONFIG names."""

from cefrflow.dags.factory import build_dags

globals().update(build_dags())
