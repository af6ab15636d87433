"""A private Airflow home beside cefrflow.yaml, and the settings that make it safe."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from filelock import FileLock

from cefrflow.config.loading import CONFIG_VARIABLE
from cefrflow.engine.cards import visible_gpus
from cefrflow.errors import CefrflowError
from cefrflow.runner.accounts import Accounts

GPU_POOL = "gpu"
AIRFLOW = [sys.executable, "-P", "-m", "airflow"]
# These give way to the user's own environment.
_DEFAULTS = {
    "AIRFLOW__CEFRFLOW__GPU_POOL": GPU_POOL,
    "AIRFLOW__CEFRFLOW__GPU_QUEUE": "gpu",
}
_SLOTS_BESIDE_SHARDS = 5


def gpu_slots() -> int:
    """One shard on each GPU, or one on the CPU."""
    return max(1, len(visible_gpus()))


class Home:
    def __init__(self, config: Path) -> None:
        self.config = config
        self.folder = config.parent / ".cefrflow"
        self.database = self.folder / "airflow.db"
        self.logs = self.folder / "logs"
        self.accounts = Accounts(self.folder)
        self.passwords = self.accounts.passwords

    def environment(self, database: Path | None = None) -> dict[str, str]:
        """Whatever other Airflow this user has, its database and settings file are left alone."""
        return {
            **_DEFAULTS,
            "AIRFLOW__CORE__PARALLELISM": str(gpu_slots() + _SLOTS_BESIDE_SHARDS),
            **os.environ,
            CONFIG_VARIABLE: str(self.config),
            "AIRFLOW_HOME": str(self.folder),
            "AIRFLOW_CONFIG": str(self.folder / "airflow.cfg"),
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{database or self.database}",
            "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
            "AIRFLOW__CORE__DAGS_FOLDER": str(files("cefrflow.dags")),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        }

    def make_folder(self) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self.logs.mkdir(exist_ok=True)
        (self.folder / ".gitignore").write_text("*\n")

    def prepare(self) -> None:
        """Makes or upgrades the database. Airflow writes its own secrets into airflow.cfg the first time."""
        self.make_folder()
        migrated = self.folder / f"migrated-{version('apache-airflow-core')}"
        with FileLock(self.folder / "prepare.lock"):
            if not (migrated.exists() and self.database.exists()):
                self.airflow("db", "migrate")
                migrated.touch()

    def has_connection(self, name: str) -> bool:
        if not self.database.exists():
            return False
        with closing(sqlite3.connect(self.database)) as database:
            return bool(database.execute("select 1 from connection where conn_id = ?", [name]).fetchone())

    def airflow(self, *arguments: str) -> None:
        done = subprocess.run([*AIRFLOW, *arguments], env=self.environment(), capture_output=True, text=True)
        if done.returncode:
            raise CefrflowError(f"`airflow {' '.join(arguments)}` failed:\n{(done.stdout + done.stderr)[-2000:]}")
