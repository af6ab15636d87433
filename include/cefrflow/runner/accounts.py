"""The logins of `cefrflow up`. Their passwords are in the simple auth manager's own file."""

import json
import os
import re
import secrets
from configparser import ConfigParser
from pathlib import Path
from typing import Literal

from filelock import FileLock

from cefrflow.errors import ConfigError

Role = Literal["reviewer", "viewer", "admin"]
AIRFLOW_ROLES: dict[str, str] = {"reviewer": "user", "viewer": "viewer", "admin": "admin"}
USERS_VARIABLE = "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS"


class Accounts:
    def __init__(self, home: Path) -> None:
        self.passwords = home / "simple_auth_manager_passwords.json.generated"
        self._home, self._roles, self._lock = home, home / "users.json", FileLock(home / "users.lock")

    def added(self) -> dict[str, str]:
        """Each name's role."""
        return _read(self._roles)

    def every(self) -> dict[str, str]:
        """With those that Airflow's own settings name."""
        settings = ConfigParser(interpolation=None)
        settings.read(self._home / "airflow.cfg", encoding="utf-8")
        usual = settings.get("core", "simple_auth_manager_users", fallback="admin:admin")
        configured = (each.strip().split(":") for each in os.environ.get(USERS_VARIABLE, usual).split(",") if each)
        return {name: role for name, role, *_ in configured} | self.added()

    def add(self, name: str, role: Role) -> str:
        """Returns the password."""
        if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
            raise ConfigError("A user's name has at most 64 letters, digits and . @ _ -, such as maja.lind.")
        with self._lock:
            if taken := next((each for each in self.every() if each.casefold() == name.casefold()), None):
                raise ConfigError(
                    f"There is a user {taken} already. For a new password, remove them and add them again."
                )
            _write(self.passwords, _read(self.passwords) | {name: (password := secrets.token_hex(10))})
            _write(self._roles, self.added() | {name: role})
        return password

    def remove(self, name: str) -> None:
        with self._lock:
            if name not in self.added():
                is_configured = name in self.every()
                raise ConfigError(
                    f"{name} comes from Airflow's own settings." if is_configured else f"There is no user {name}."
                )
            for path in (self._roles, self.passwords):
                _write(path, {each: value for each, value in _read(path).items() if each != name})


def _read(path: Path) -> dict[str, str]:
    return dict(json.loads((path.exists() and path.read_bytes().strip()) or "{}"))


def _write(path: Path, values: dict[str, str]) -> None:
    """Renamed into place, since Airflow may be reading it."""
    draft = path.with_suffix(".new")
    draft.touch(0o600)
    draft.write_text(json.dumps(values), encoding="utf-8")
    draft.replace(path)
