"""`cefrflow init`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from cefrflow.cli.terminal import say
from cefrflow.errors import ConfigError


def init(folder: Annotated[Path, Argument(metavar="[DIR]")] = Path()) -> None:
    """Write a commented cefrflow.yaml and its inbox folders."""
    from importlib.resources import files

    from cefrflow.config.loading import load_config
    from cefrflow.config.sources import PathSource

    path = folder / "cefrflow.yaml"
    if path.exists():
        raise ConfigError(f"{path} exists already, and was left as it is.")
    folder.mkdir(parents=True, exist_ok=True)
    path.write_bytes(files("cefrflow.config").joinpath("standard.yaml").read_bytes())
    for pipeline in load_config(path).pipelines.values():
        for source in pipeline.sources:
            if isinstance(source, PathSource):
                Path(source.path).mkdir(parents=True, exist_ok=True)
    say(f"Wrote {path}. Next, in that folder:")
    say("  1. Put Swedish answers in inbox/swedish, such as a spreadsheet with a column called text.")
    say("  2. cefrflow check                    tests the settings, files and model")
    say("  3. cefrflow run swedish_sentences    grades them now")
    say("  4. cefrflow up                       grades what is new every night")
