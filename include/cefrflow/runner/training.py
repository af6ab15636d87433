"""Training as a step in a DAG."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypedDict

from cefrflow.config.branches import Branch
from cefrflow.config.loading import Config
from cefrflow.config.settings import Pipeline
from cefrflow.errors import ConfigError
from cefrflow.hub.checkpoints import as_folder
from cefrflow.training.beside import current_beside, rival_in
from cefrflow.training.examples import Origin
from cefrflow.training.options import LabelledLayout, Options, Sharing
from cefrflow.training.pushing import push, require_repo
from cefrflow.training.train import Trained, timestamped, train


class Outcome(TypedDict):
    folder: str
    texts: int
    skipped: int
    calibrated: bool
    scores: dict[str, float | None]
    commit: str | None
    report: dict[str, Any]  # for the run's page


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

    def progress(_stage: str, _total: int) -> Callable[[int], object]:
        return on_progress

    trained = train(kind, origins, folder, options, LabelledLayout.given(params), progress)
    commit = push(folder, sharing.push, public=sharing.public) if sharing.push else None
    rival = _rival(config, params, trained) if trained.is_grader else None
    return Outcome(
        folder=str(folder),
        texts=trained.examples,
        skipped=trained.skipped,
        calibrated=bool(trained.evaluation.get("calibrated")),
        scores={name: score["value"] for name, score in trained.evaluation.get("overall", {}).items()},
        commit=commit,
        report={
            "kind": kind,
            "model": f"./{folder.relative_to(start)}" if trained.is_grader else None,
            "evaluation": trained.evaluation,
            "current": rival and current_beside(trained, kind, *rival, progress),
        },
    )


def _rival(config: Config, params: dict[str, Any], trained: Trained) -> tuple[Pipeline, Branch] | None:
    """In the form's pipeline, or else in the only one that runs that kind."""
    if name := params.get("pipeline"):
        pipelines = [config.pipeline(name)]
    else:
        running = (each for each in config.pipelines.values() if each.enabled)
        pipelines = [each for each in running if params["kind"] in (own.annotator.kind for own in each.listed.values())]
    branch = len(pipelines) == 1 and rival_in(pipelines[0], params["kind"], trained.scale)
    return (pipelines[0], branch) if branch else None
