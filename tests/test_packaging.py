import shutil
import subprocess
import sys
import zipfile

from cefrflow.config.loading import load_config
from support import ROOT

PLACES = {
    "include/cefrflow": "cefrflow",
    "dags": "cefrflow/dags",
    "operators": "cefrflow/operators",
    "plugins": "cefrflow/plugins",
}


def test_the_wheel_holds_every_source_file_and_nothing_else(tmp_path):
    """A package left out of pyproject.toml still imports from a checkout."""
    expected = set()
    for folder, package in PLACES.items():
        copy = shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
        expected |= {f"{package}/{path.relative_to(copy)}" for path in copy.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", tmp_path], check=True, capture_output=True)
    (wheel,) = tmp_path.glob("dist/*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


def test_the_deployment_s_pipelines_are_valid():
    config = load_config(ROOT / "include/cefrflow.yaml")
    assert (len(config.pipelines), config.mistakes) == (3, {})
