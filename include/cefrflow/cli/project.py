"""`cefrflow init`, `check` and `up`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cefrflow.cli.options import ConfigFile, SomePipeline
from cefrflow.cli.terminal import say
from cefrflow.errors import CefrflowError, ConfigError
from cefrflow.wording import plural


def init(folder: Annotated[Path, Argument(metavar="[DIR]")] = Path()) -> None:
    """Write a commented cefrflow.yaml and its inbox folders."""
    from importlib.resources import files

    from cefrflow.config.loading import load_config

    path = folder / "cefrflow.yaml"
    if path.exists():
        raise ConfigError(f"{path} exists already, and was left as it is.")
    folder.mkdir(parents=True, exist_ok=True)
    path.write_bytes(files("cefrflow.config").joinpath("standard.yaml").read_bytes())
    for pipeline in load_config(path).pipelines.values():
        for source in pipeline.sources:
            if source.path:
                Path(source.path).mkdir(parents=True, exist_ok=True)
    say(f"Wrote {path}. Next, in that folder:")
    say("  1. Put Swedish answers in inbox/swedish, such as a spreadsheet with a column called text.")
    say("  2. cefrflow check                    tests the settings, files and model")
    say("  3. cefrflow run swedish_sentences    grades them now")
    say("  4. cefrflow up                       grades what is new every night")


def check(name: SomePipeline = None, config: ConfigFile = None) -> None:
    """Test settings, sources, model access, memory and write access."""
    from cefrflow.cli.access import Access
    from cefrflow.pipeline.check import check as findings

    failures = 0
    with Access(config) as access:
        for chosen in access.chosen(name):
            say(chosen)
            try:
                with access.pipeline(chosen) as pipeline:
                    if not (pipeline.enabled or name):
                        say(f"  off     settings are valid; `cefrflow check {chosen}` tests the rest")
                        continue
                    for finding in findings(pipeline, lambda: access.airflow.queries(pipeline)):
                        say(f"  {'ok' if finding.passed else 'FAILED':7} {finding.subject}: {finding.said}")
                        failures += not finding.passed
            except ConfigError as error:
                say(f"  FAILED  settings: {error}")
                failures += 1
        if access.config.notify:
            access.airflow.parse_dags()
    if failures:
        raise CefrflowError(f"{plural(failures, 'check')} failed.")


def up(
    port: Annotated[int, Option(min=1, max=65535)] = 8080,
    host: Annotated[
        str, Option(help="Change it only inside a container whose port is kept on loopback.")
    ] = "127.0.0.1",
    config: ConfigFile = None,
) -> None:
    """Start Airflow with the DAGs, the GPU pool and the UI."""
    from cefrflow.config.loading import load_config
    from cefrflow.deployment.home import Home
    from cefrflow.deployment.server import serve

    loaded = load_config(config)
    home = Home(loaded.path)
    for mistake in loaded.mistakes.values():
        say(f"This pipeline will fail until it is corrected: {mistake}")
    say("Starting Airflow...")

    def announce(url: str) -> None:
        say(f"Airflow is ready at {url}. Log in as admin, with the password in {home.passwords}.")
        say("Each pipeline that is switched on runs now, and then on its schedule. Ctrl-C stops it.")

    serve(home, host, port, announce)
