"""Where to keep what is slow to work out about a model. It holds no learner text, and may be deleted at any time."""

from pathlib import Path

from huggingface_hub import constants


def cache_folder(name: str) -> Path:
    """Beside the downloaded models, which every deployment keeps between runs."""
    return Path(constants.HF_ASSETS_CACHE, "cefrflow", name)
