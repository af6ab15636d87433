"""Runs the steps: their child process, its GPU, and Airflow for the CLI. Only this folder may import Airflow."""
