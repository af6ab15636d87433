"""Training as a step in a DAG."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypedDict

from cefrflow.config.loading import Config
from cefrflow.errors import ConfigError
from cefrflow.hub.checkpoints import as_folder
from cefrflow.training.examples import Origin
from cefrflow.training.options import LabelledLayout, Options, Sharing
from cefrflow.training.pushing import push, require_repo
from cefrflow.training.train import timestamped, train


class Outcome(TypedDict):
    folder: str
    texts: int
    skipped: int
    calibrated: bool
    scores: dict[str, float | None]
    commit: str | None


def train_step(config: Config, params: dict[str, Any], on_progress: Callable[[int], object]) -> Outcome:
    """Relative paths start at the config file."""
    start, kind, sharing = config.path.parent, params["kind"], Sharing.given(params)
    origins: list[Origin] = [
        source if "://" in source or source.startswith("hub:") else start / Path(source).expanduser()
        for source in map(str.strip, params.get("sources") or ())
        if source
    ]
    origins += [config.pipeline(params["pipeline"])] if params.get("pipeline") else []
    if not origins:
        raise ConfigError("Give sources, or a pipeline whose texts have labels.")
    base = params.get("base")
    options = Options.given(params | {"base": base and str(as_folder(base, start) or base)})
    folder = start / "models" / params["name"] if params.get("name") else timestamped(start / "models", kind)
    if sharing.push:
        require_repo(sharing.push, public=sharing.public)
    trained = train(kind, origins, folder, options, LabelledLayout.given(params), lambda _stage, _total: on_progress)
    return Outcome(
        folder=str(folder),
        texts=trained.examples,
        skipped=trained.skipped,
        calibrated=bool(trained.evaluation.get("calibrated")),
        scores={name: score["value"] for name, score in trained.evaluation.get("overall", {}).items()},
        commit=push(folder, sharing.push, public=sharing.public) if sharing.push else None,
    )
