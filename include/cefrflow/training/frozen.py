"""`train --frozen`: fits a grader's head and leaves the base model as it is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from cefrflow.checkpoints import Checkpoint
from cefrflow.config.settings import Columns
from cefrflow.errors import ConfigError
from cefrflow.training import band, prototype
from cefrflow.training.examples import read_examples
from cefrflow.training.fitting import Progress

_TRAINERS = {"prototype": prototype, "band": band}


@dataclass(frozen=True)
class Trained:
    folder: Path
    examples: int
    skipped: int
    scores: dict[str, float]  # from 5-fold cross-validation


def train_frozen(
    kind: str,
    files: Sequence[Path],
    base: str | None = None,
    folder: Path | None = None,
    columns: Columns | None = None,
    seed: int = 0,
    progress_for: Callable[[int], Progress] = lambda _total: lambda _count: None,
) -> Trained:
    if kind not in _TRAINERS:
        raise ConfigError(f"{kind} cannot be trained. The graders are {' and '.join(_TRAINERS)}.")
    trainer = _TRAINERS[kind]
    folder = folder or Path("models", f"{kind}-{datetime.now():%Y%m%d-%H%M%S}")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} exists already. Name a new folder, or delete that one.")
    examples = read_examples(files, columns or Columns(), trainer.target_of)
    checkpoint = Checkpoint.locate(base or trainer.DEFAULT_BASE)
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Renamed into place, so that a pipeline never sees half a model.
    with TemporaryDirectory(dir=folder.parent, prefix=".training-") as scratch:
        draft = Path(scratch, "model")
        draft.mkdir()
        scores = trainer.train(examples, checkpoint, draft, seed, progress_for(len(examples.texts)))
        draft.replace(folder)
    return Trained(folder, len(examples.texts), examples.skipped, scores)
