"""`cefrflow run`."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from cefrflow.cli.options import ConfigFile, PipelineName
from cefrflow.cli.terminal import progress_bars, say
from cefrflow.cli.watching import RunWatcher
from cefrflow.errors import CefrflowError, ConfigError

if TYPE_CHECKING:
    from cefrflow.runner.in_process import LocalAirflow

_DAY = ["%Y-%m-%d"]


def run(
    name: PipelineName,
    first: Annotated[
        datetime | None, Option("--from", formats=_DAY, metavar="DAY", help="Only texts from this day.")
    ] = None,
    last: Annotated[
        datetime | None, Option("--to", formats=_DAY, metavar="DAY", help="Only texts up to this day.")
    ] = None,
    recompute: Annotated[bool, Option("--recompute", help="Also redo the texts that have a result.")] = False,
    config: ConfigFile = None,
) -> None:
    """Run a pipeline's DAG now, and wait for it."""
    from cefrflow.config.loading import load_config
    from cefrflow.runner.in_process import local_airflow

    loaded = load_config(config)
    loaded.pipeline(name)
    if first and last and first > last:
        raise ConfigError("--from is after --to.")
    days = {"first_day": first and first.date().isoformat(), "last_day": last and last.date().isoformat()}
    with local_airflow(loaded.path) as airflow:
        run_and_report(airflow, name, {**days, "recompute": recompute})


def run_and_report(airflow: "LocalAirflow", name: str, params: dict[str, Any]) -> None:
    with progress_bars() as bars:
        watcher = RunWatcher(bars, name)
        succeeded = airflow.run(name, params, watcher)
    say(name)
    for line in watcher.lines():
        say(f"  {line}")
    if not succeeded:
        reasons = "\n".join(dict.fromkeys(watcher.errors)) or "The run failed."
        raise CefrflowError(f"{reasons}\nAirflow's log is {airflow.log}.")
