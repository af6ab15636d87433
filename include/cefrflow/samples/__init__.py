"""Small model-written, model-labelled texts. They serve the demo, and tell how a checkpoint orders its prototypes."""

import json
from pathlib import Path


def path(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.jsonl")


def read(name: str) -> list[dict[str, str]]:
    return [json.loads(line) for line in path(name).read_text(encoding="utf-8").splitlines()]
