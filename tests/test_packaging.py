"""Installs outside the checkout. Each environment is new, and borrows only the dependencies of the one under test."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
import venv
from contextlib import closing
from pathlib import Path

import pytest

from support import ROOT
from support.project import NAME

pytestmark = pytest.mark.slow
PLACES = {
    "include/cefrflow": "cefrflow",
    "dags": "cefrflow/dags",
    "operators": "cefrflow/operators",
    "plugins": "cefrflow/plugins",
}


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, requirement):
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    # Python reads no .pth file in a folder that it reached this way, so the editable install stays out of sight.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"
    run(folder / "bin/python", "-m", "pip", "install", "--ignore-installed", *offline, requirement, cwd=folder)
    found = run(folder / "bin/python", "-c", "import cefrflow.dags; print(cefrflow.dags.__file__)", cwd=folder)
    assert Path(found.strip()).is_relative_to(packages)
    return folder


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for place in PLACES:
        shutil.copytree(ROOT / place, folder / place, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = "git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.org"
    for arguments in (["init"], ["add", "--all"], ["commit", "--no-gpg-sign", "--no-verify", "--message", "All"]):
        run(*git, *arguments)
    return folder


@pytest.fixture(scope="module")
def from_wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source)
    return install(folder / "venv", *folder.glob("*.whl"))


@pytest.fixture(scope="module")
def from_git(source, tmp_path_factory):
    return install(tmp_path_factory.mktemp("git"), f"git+{source.as_uri()}")


def test_an_install_holds_every_source_file_and_nothing_else(source, from_wheel, from_git):
    """A package left out of pyproject.toml still imports from a checkout."""

    def files(folder):
        found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        return {path for path in found if "__pycache__" not in path.parts}

    expected = {Path(package, path) for place, package in PLACES.items() for path in files(source / place)}
    for environment in (from_wheel, from_git):
        (package,) = environment.glob("lib/*/site-packages/cefrflow")
        assert {"cefrflow" / path for path in files(package)} == expected


@pytest.mark.airflow
def test_an_installed_cefrflow_runs_a_pipeline(from_git, project):
    project.write("a.csv", ["Hej på dig.", "Vi bor i ett gult hus."])
    assert "Published 2 rows" in run(from_git / "bin/cefrflow", "run", NAME, cwd=project.folder)


@pytest.mark.airflow
def test_an_existing_airflow_gains_the_dags_from_one_setting_or_one_file(from_wheel, project, tmp_path):
    """Both as docs/deployment.md gives them. The user's own DAGs stay."""
    examples = dict(re.findall(r"```(ini|python)\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL))
    home = tmp_path / "airflow"
    (home / "dags").mkdir(parents=True)
    (home / "dags/own.py").write_text("from airflow.sdk import DAG\ndag = DAG('own')\n")
    environment = {
        "PATH": os.environ["PATH"],
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "CEFRFLOW_CONFIG": str(project.config),
    }

    def airflow(*arguments):
        return run(from_wheel / "bin/python", "-m", "airflow", *arguments, env=environment, cwd=home)

    def bundles():
        airflow("dags", "reserialize")
        with closing(sqlite3.connect(home / "airflow.db")) as database:
            return dict(database.execute("select dag_id, bundle_name from dag where dag_id in ('own', ?)", [NAME]))

    (home / "airflow.cfg").write_text(examples["ini"])
    airflow("db", "migrate")
    assert bundles() == {"own": "dags-folder", NAME: "cefrflow"}
    (home / "airflow.cfg").write_text("")
    (home / "dags/levels.py").write_text(examples["python"])
    assert bundles() == {"own": "dags-folder", NAME: "dags-folder"}
