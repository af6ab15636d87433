"""`cefrflow users`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option, Typer

from cefrflow.cli.options import ConfigFile
from cefrflow.cli.terminal import print_table, say

if TYPE_CHECKING:
    from cefrflow.runner.accounts import Accounts

users = Typer(help="Manage the logins of `cefrflow up`. A change holds at once.", no_args_is_help=True)
_ROLES = "A viewer reads reports. A reviewer also grades texts and starts runs. An admin also sees connections."


@users.command()
def add(
    name: str,
    role: Annotated[Literal["reviewer", "viewer", "admin"], Option(help=_ROLES)] = "reviewer",
    config: ConfigFile = None,
) -> None:
    """Give someone a login, and show its password."""
    password = _accounts(config, writes=True).add(name, role)
    say(f"Added {name} as {role}. Password: {password}")


@users.command()
def remove(name: str, config: ConfigFile = None) -> None:
    """End a login. That person's reviews stay."""
    _accounts(config, writes=True).remove(name)
    say(f"Removed {name}.")


@users.command("list")
def show(config: ConfigFile = None) -> None:
    """Show each login's name and role."""
    print_table([["user", "role"], *map(list, sorted(_accounts(config, writes=False).every().items()))])


def _accounts(config: Path | None, *, writes: bool) -> "Accounts":
    from cefrflow.config.loading import load_config
    from cefrflow.runner.home import Home

    home = Home(load_config(config).path)
    if writes:
        home.make_folder()
    return home.accounts
