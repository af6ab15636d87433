"""Annotate learner text and publish it as Hugging Face datasets.

Airflow imports this package while it starts, and so does every worker process: keep it free of imports.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cefrflow.models.loaded import Loaded


def load(kind: str, model: str | None = None, **settings: Any) -> "Loaded":
    """Load an annotator by Hub name or from a folder. `settings` are its keys in cefrflow.yaml."""
    from cefrflow.models.kinds import configure
    from cefrflow.models.startup import load_model

    return load_model(configure(kind, model=model, **settings))
