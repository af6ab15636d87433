"""cefrflow.yaml: what it can say, and how it is read."""
