"""What each release wrote, kept in tests/fixtures. CEFRFLOW_RECORD=1 writes it anew, with that release's code from git.

The texts in it are the tests' own, and the models have tiny random bases.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from tempfile import TemporaryDirectory

import polars as pl
from deltalake import DeltaTable, write_deltalake

from support import ROOT

FIRST, SECOND = "8a5f4f9", "5a71141"
IS_RECORDING = bool(os.environ.get("CEFRFLOW_RECORD"))


def run_release(commit, script, *arguments):
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit, "include"], capture_output=True, check=True)
    with TemporaryDirectory(suffix="release") as folder, tarfile.open(fileobj=io.BytesIO(archive.stdout)) as sources:
        sources.extractall(folder, filter="data")
        checked = f"import cefrflow\nassert 'release/' in cefrflow.__file__\n{script}"
        command = [sys.executable, "-c", checked, *map(str, arguments)]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": f"{folder}/include"}, check=True)


def restore(name, folder, record):
    """Fills `folder` as `record` once did."""
    path = ROOT / f"tests/fixtures/{name}.tar.xz"
    if IS_RECORDING:
        record()
        path.parent.mkdir(exist_ok=True)
        with tarfile.open(path, "w:xz", pax_headers={"folder": str(folder)}) as archive:
            for each in sorted(set(folder.iterdir()) - {folder / "cefrflow.yaml"}):
                archive.add(each, each.name)
    with tarfile.open(path) as archive:
        for top in {name.partition("/")[0] for name in archive.getnames()}:
            shutil.rmtree(folder / top, ignore_errors=True)
        archive.extractall(folder, filter="data")
        for table, column in (("files", "name"), ("state", "value")):
            for each in folder.glob(f"data/*/{table}"):
                _move(each, column, archive.pax_headers["folder"], str(folder))


def _move(table, column, old, new):
    """A store knows its files and its dataset by their paths."""
    rows = pl.DataFrame(DeltaTable(table).to_pyarrow_table())
    moved = rows.with_columns(pl.col(column).str.replace_all(old, new, literal=True))
    write_deltalake(table, moved.to_arrow(), mode="overwrite")


_TRAIN = """
import json, sys
from pathlib import Path
from cefrflow import samples
from cefrflow.cli.app import app
folder = Path(sys.argv[1])
for name, (kind, sample, options) in json.loads(sys.argv[2]).items():
    app(["train", kind, str(samples.path(sample)), "-o", str(folder / name), *options], standalone_mode=False)
    rows = samples.read(sample)[:4]
    table = cefrflow.load(kind, folder / name, precision="fp32").annotate([row["text"] for row in rows])
    graded = {"kind": kind, "texts": [row["text"] for row in rows], "results": table.to_pylist()}
    (folder / f"{name}.json").write_text(json.dumps(graded))
"""


def record_models(folder):
    from support import tiny_models

    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 3}
    bert = tiny_models.save_model(
        folder / "bert", "bert", **tiny_models.SHAPE | small | {"max_position_embeddings": 128}
    )
    qwen = tiny_models.save_model(folder / "qwen", "qwen3", **tiny_models.DECODER_SHAPE | small | {"head_dim": 4})
    for commit, more in ((FIRST, {}), (SECOND, {f"features-{SECOND}": ["features", "german", []]})):
        trained = {
            f"prototype-{commit}": ["prototype", "swedish", ["--frozen", "--base", str(bert)]],
            f"band-{commit}": ["band", "ielts", ["--frozen", "--base", str(qwen)]],
        }
        run_release(commit, _TRAIN, folder, json.dumps(trained | more))
    for each in (bert, *folder.glob("*/evaluation")):
        shutil.rmtree(each)
