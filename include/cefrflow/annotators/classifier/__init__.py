"""CEFR levels from any Transformers sequence classifier."""
