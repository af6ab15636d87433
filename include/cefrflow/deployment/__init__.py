"""Starts Airflow for the CLI, on one machine. The only part of the library that may import it."""
