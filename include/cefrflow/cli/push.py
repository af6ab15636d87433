"""`cefrflow push`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cefrflow.cli.terminal import say


def push(
    folder: Annotated[Path, Argument(exists=True, file_okay=False, help="From `cefrflow train`.")],
    repo: Annotated[str, Argument(metavar="OWNER/NAME", help="It is created private.")],
    public: Annotated[bool, Option("--public", help="Allow a repo that is public. It never makes one public.")] = False,
) -> None:
    """Send a trained model and its card to the Hub."""
    from cefrflow.training import pushing

    say(f"Pushed {folder}: {pushing.push(folder, repo, public=public)}")
