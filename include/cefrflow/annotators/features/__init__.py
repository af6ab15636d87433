"""CEFR levels for German essays."""
