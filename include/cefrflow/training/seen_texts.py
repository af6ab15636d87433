"""Which texts a model was trained on, as hashes, so that nobody calibrates it on them by mistake."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cefrflow.hashing import hash_text
from cefrflow.hub.checkpoints import Checkpoint
from cefrflow.training.splits import gist

FILE = "trained_on.hashes"


def record(folder: Path, texts: Sequence[str]) -> None:
    if texts:
        (folder / FILE).write_text("\n".join(sorted({hash_text(gist(text)) for text in texts})))


def were_seen(model: Checkpoint, texts: Sequence[str]) -> NDArray[np.bool_]:
    """Only a folder knows. The file is never pushed, since it would tell anyone whether a text was used."""
    path = Path(model.name, FILE)
    seen = set(path.read_text().split()) if not model.revision and path.exists() else set()
    return np.array([hash_text(gist(text)) in seen for text in texts])
