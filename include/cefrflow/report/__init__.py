"""How pipelines stand, as HTML: the pages in Airflow, and the same report as one file. Knows nothing of Airflow."""
