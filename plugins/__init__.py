"""What cefrflow adds to Airflow itself. Airflow imports these modules while it starts, so they stay light."""
