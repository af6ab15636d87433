"""Assembles the commands, and turns expected failures into a message and status 1."""

import io
import sys
from pkgutil import resolve_name
from typing import Annotated

import typer

from cefrflow.cli.users import users
from cefrflow.errors import CefrflowError

_COMMANDS = (
    "demo init check up run annotate train calibrate evaluate push compare "
    "status report export publish pseudonymize release forget adopt squash"
)

app = typer.Typer(
    help="Annotate learner text every night and publish it as Hugging Face datasets. Start with `cefrflow demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in _COMMANDS.split():
    app.command()(resolve_name(f"cefrflow.cli.{command}:{command}"))
app.add_typer(users, name="users")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"cefrflow {version('cefrflow')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # JSON Lines are UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app()
    except (CefrflowError, OSError) as error:
        sys.exit(f"Error: {error}")
