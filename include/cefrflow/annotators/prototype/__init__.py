"""CEFR levels for sentences."""
