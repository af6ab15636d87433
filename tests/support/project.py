"""A folder with a cefrflow.yaml, driven as its user or its DAG would."""

import copy
import csv
import io
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from typer.testing import CliRunner

from cefrflow.cli.app import app
from cefrflow.config.loading import load_config
from cefrflow.corpus.corpus import IS_CURRENT, Corpus
from cefrflow.corpus.ingest import ingest
from cefrflow.corpus.rejects import rejects
from cefrflow.errors import CefrflowError
from cefrflow.publishing.gate import gate
from cefrflow.publishing.publish import publish
from cefrflow.results.compute import annotate
from cefrflow.results.pin import pin_model
from cefrflow.results.plan import plan
from cefrflow.store.store import Store

CEFRFLOW = str(Path(sys.executable).with_name("cefrflow"))
NAME = "nightly"
# Files are dated in the past, in the order written, so that none is waited for as a copy in progress.
_CLOCK = itertools.count(1_700_000_000)


def cefrflow(*arguments, cwd=None, env=None, stdin="", check=True):
    done = subprocess.run(
        [CEFRFLOW, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        input=stdin,
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def command(*arguments, typed=None, fails=None):
    """In this process, which has the model libraries loaded already."""
    result = CliRunner().invoke(app, list(map(str, arguments)), input=typed)
    if fails:
        assert isinstance(result.exception, CefrflowError)
        assert fails in str(result.exception)
        return result.stdout + str(result.exception)
    if result.exception:
        raise result.exception
    return result.stdout


def write(path, content):
    """`content` is bytes, text, or rows to save as CSV."""
    if isinstance(content, list):
        rows = [{"text": row} if isinstance(row, str) else row for row in content]
        buffer = io.StringIO()
        writer = csv.DictWriter(buffer, list(rows[0]) if rows else ["text"])
        writer.writeheader()
        writer.writerows(rows)
        content = buffer.getvalue()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    os.utime(path, (moment := next(_CLOCK), moment))
    return path


def read_dataset(folder, config="default", split="train"):
    """The files that the card names, as `datasets` would read them."""
    if not (folder / "README.md").exists():
        return []
    header = yaml.safe_load((folder / "README.md").read_text().split("---\n")[1])
    splits = next((each["data_files"] for each in header.get("configs", ()) if each["config_name"] == config), [])
    named = next((each["path"] for each in splits if each["split"] == split), [])
    paths = sorted(folder.glob(named)) if isinstance(named, str) else [folder / path for path in named]
    return pa.concat_tables(map(pq.read_table, paths)).to_pylist() if paths else []


def anywhere_under(folder, needle):
    """In any file, live or not."""

    def content(path):
        return (
            str(pq.ParquetFile(path).read().to_pylist())
            if path.suffix == ".parquet"
            else path.read_text(errors="ignore")
        )

    return [path for path in folder.rglob("*") if path.is_file() and needle in content(path)]


def files_under(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


class Project:
    def __init__(self, folder, kind, model, **settings):
        self.folder, self.inbox, self.config = folder, folder / "inbox", folder / "cefrflow.yaml"
        self.inbox.mkdir(parents=True, exist_ok=True)
        self.name, self.top, self.others = NAME, {"store": "data"}, {}
        self.settings = {
            "sources": [{"path": "inbox"}],
            "annotator": {"kind": kind, "model": str(model), "precision": "fp32"},
        }
        self.configure(**settings)

    def configure(self, top=None, annotator=None, **settings):
        self.top |= top or {}
        self.settings |= settings
        if "annotators" in self.settings:
            self.settings.pop("annotator", None)
        else:
            self.settings["annotator"] |= annotator or {}
        self.config.write_text(yaml.safe_dump(self.top | {"pipelines": {self.name: self.settings, **self.others}}))
        return self

    @property
    def pipeline(self):
        return load_config(self.config).pipeline(self.name)

    @property
    def store(self):
        return Store(self.pipeline)

    @property
    def results(self):
        """The table of the only annotator's model."""
        return self.store.results(pin_model(self.pipeline.branch(), self.store).fingerprint)

    @property
    def dataset(self):
        return Path(self.pipeline.folder)

    def write(self, name, content):
        return write(self.inbox / name, content)

    def ingest(self):
        return ingest(self.pipeline)

    def compute(self, *days, recompute=False):
        pipeline = self.pipeline
        shards = plan(pipeline, *days, recompute=recompute)["shards"]
        self.computed = sum(annotate(pipeline, shard)["texts"] for shard in shards)
        return shards

    def run(self, *days, recompute=False):
        self.ingested = self.ingest()
        gate(self.pipeline, self.ingested, self.compute(*days, recompute=recompute))
        return publish(self.pipeline)

    def rows(self, config="default", split="train"):
        return read_dataset(self.dataset, config, split)

    def column(self, name="text", config="default"):
        return sorted(row[name] for row in self.rows(config))

    def texts(self):
        """The current answers, or their sentences if the pipeline splits."""
        corpus = Corpus(self.store)
        return pl.concat(corpus.texts(self.pipeline.split_as, IS_CURRENT))

    def stored(self, *columns):
        texts = self.texts().select(columns or "text")
        return sorted(texts.rows() if len(columns) > 1 else texts.to_series())

    def rejects(self):
        return [(Path(file).name, row, reason) for file, _, row, reason, _ in rejects(self.store.ledger()).rows()]

    def cli(self, *arguments, **options):
        return cefrflow(*arguments, cwd=self.folder, **options)

    def command(self, *arguments, **options):
        return command(*arguments, "--config", self.config, **options)

    def files(self):
        return [file for config in self.manifest()["configs"] for file in config["files"]]

    def manifest(self):
        return json.loads((self.dataset / "cefrflow.json").read_text())

    def beside(self, name, **settings):
        """Another pipeline in the same config and store."""
        other = copy.copy(self)
        other.name, other.settings = name, copy.deepcopy(self.settings) | settings
        self.others[name] = other.settings
        other.others = {key: value for key, value in self.others.items() if key != name} | {self.name: self.settings}
        self.configure()
        return other

    def start_step(self, step, env=None, launcher=("-m", "cefrflow.runner.worker"), **arguments):
        """The worker process that an operator would start."""
        worker = subprocess.Popen(
            [sys.executable, *launcher],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | (env or {}),
        )
        request = {"step": step, "config": str(self.config), "pipeline": self.name, "arguments": arguments}
        print(json.dumps(request), file=worker.stdin, flush=True)
        return worker

    def step(self, step, **options):
        with self.start_step(step, **options) as worker:
            return json.loads(worker.stdout.readlines()[-1])
