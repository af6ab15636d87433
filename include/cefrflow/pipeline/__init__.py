"""The steps of a run, as plain functions. The operators and the CLI both call these."""
