"""`cefrflow demo`: the real DAGs on bundled samples."""

import gc
import json
import shlex
import sys
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument

from cefrflow import samples
from cefrflow.cli.report import report
from cefrflow.cli.run import run_and_report
from cefrflow.cli.terminal import progress_bar, say
from cefrflow.errors import ConfigError

_GRADERS = {
    "swedish": ("prototype", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"),
    "english": ("prototype", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"),
    "ielts": ("band", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "german": ("features", "none"),
}
_CRITERIA = {"german": "grammar,vocabulary"}
_HELD_BACK = 4  # every fourth sample is graded, and the rest are trained on


def demo(folder: Annotated[Path, Argument(metavar="[DIR]")] = Path("cefrflow-demo")) -> None:
    """Run the real DAGs on bundled samples, with small open models."""
    from cefrflow.cli.demo_results import as_a_term, show_results
    from cefrflow.config.loading import load_config
    from cefrflow.runner.in_process import local_airflow
    from cefrflow.training.options import Options
    from cefrflow.training.train import train

    config = _write_config(folder)
    say("The first run downloads two small open models, 750 MB in all.\n")
    _write_rows(folder / "inbox/english/samples.jsonl", samples.read("english"))
    for name, (kind, base) in _GRADERS.items():
        rows = samples.read(name)
        _write_rows(
            folder / f"inbox/{name}/samples.jsonl", (as_a_term if name == "ielts" else list)(rows[::_HELD_BACK])
        )
        if not (folder / "models" / name).exists():
            with TemporaryDirectory() as scratch, progress_bar(f"Training {kind}") as progress:
                labelled = Path(scratch, "labelled.jsonl")
                _write_rows(labelled, [row for number, row in enumerate(rows) if number % _HELD_BACK])
                options = Options(base=base, frozen=True, criteria=_CRITERIA.get(name))
                trained = train(kind, [labelled], folder / "models" / name, options, progress=progress)
            say(f"Trained {kind} on {trained.examples} samples. Its card is {trained.folder / 'README.md'}.")
    say()
    with local_airflow(config) as airflow:
        for name in load_config(config).pipelines:
            run_and_report(airflow, name, {})
    gc.unfreeze()  # or Triton, which training has loaded here, would report its objects as leaks at exit
    show_results(load_config(config))
    report(output=folder / "report.html", config=config)

    command = "cefrflow" if which("cefrflow") == sys.argv[0] else shlex.quote(sys.argv[0])
    say("\nThese grades show the mechanics only: the models are stand-ins, fitted to a few model-written,")
    say("model-labelled samples. Do not grade learners with them.\n\nNext:")
    say(f"  Open a dataset     datasets.load_dataset({str(folder / 'datasets/swedish_sentences')!r})")
    say(f"  Or one of three    datasets.load_dataset({str(folder / 'datasets/ielts_essays')!r}, 'band')")
    say(f"  Compare graders    {command} compare ielts_essays sentences band --config {shlex.quote(str(config))}")
    say(f"  Try a sentence     {command} annotate prototype --model {shlex.quote(str(folder / 'models/swedish'))}")
    say(f"  See it in Airflow  {command} up --config {shlex.quote(str(folder / 'cefrflow.yaml'))}")
    say(f"  Use your own text  {command} init my-corpus")


def _write_config(folder: Path) -> Path:
    config, wanted = folder.absolute() / "cefrflow.yaml", samples.path("demo").with_suffix(".yaml").read_text()
    is_a_demo = config.exists() and config.read_text().startswith(wanted.splitlines()[0])
    if not is_a_demo:
        if folder.exists() and any(folder.iterdir()):
            raise ConfigError(f"{folder} is not empty. Name a new folder for the demo.")
        folder.mkdir(parents=True, exist_ok=True)
        config.write_text(wanted)
    return config


def _write_rows(path: Path, rows: list[dict[str, str]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
