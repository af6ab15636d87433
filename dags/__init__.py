"""The DAGs: wiring only."""
