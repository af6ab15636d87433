"""`cefrflow up`."""

from typing import Annotated

from typer import Option

from cefrflow.cli.options import ConfigFile
from cefrflow.cli.terminal import say


def up(
    port: Annotated[int, Option(min=1, max=65535)] = 8080,
    host: Annotated[
        str, Option(help="Change it only inside a container whose port is kept on loopback.")
    ] = "127.0.0.1",
    config: ConfigFile = None,
) -> None:
    """Start Airflow with the DAGs, the GPU pool and the UI."""
    from cefrflow.config.loading import load_config
    from cefrflow.runner.home import Home
    from cefrflow.runner.server import serve

    loaded = load_config(config)
    home = Home(loaded.path)
    for mistake in loaded.mistakes.values():
        say(f"This pipeline will fail until it is corrected: {mistake}")
    say("Starting Airflow...")

    def announce(url: str) -> None:
        say(f"Airflow is ready at {url}. Log in as admin, with the password in {home.passwords}.")
        say("`cefrflow users add NAME` gives a teacher a login.")
        say("Each pipeline that is switched on runs now, and then on its schedule. Ctrl-C stops it.")

    serve(home, host, port, announce)
