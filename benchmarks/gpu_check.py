"""Runs the GPU tests and the benchmark within ten minutes, and writes what they gave to one JSON file.

    python benchmarks/gpu_check.py [-o gpu-check.json] [--minutes 9.5] [STEP ...]

It needs a checkout, pytest and the engine's own dependencies: no installed cefrflow, and no network. Each step is its
own process with a share of the time, and the file is rewritten after each. With no GPU it runs a small rehearsal.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

ROOT = Path(__file__).parents[1]
SHARES = {"tests": 3, "prototype": 2, "vectors": 3, "band": 4, "memory": 2}
# Input tokens a second on an H100, and times sentence-transformers. They come from arithmetic.
TARGETS = {"prototype": (2_500_000, 4), "vectors": (150_000, 2), "band": (45_000, 1.5)}


def arguments_for(step: str, figures: Path) -> list[str]:
    tests = [
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "--confcutdir",
        "tests/gpu",
        "-p",
        "support.model_fixtures",
        "tests/gpu",
    ]
    if step in ("tests", "memory"):
        return [*tests, "-k", "true_sizes" if step == "memory" else "not true_sizes"]
    size = (
        ["--compile", "always"]
        if torch.cuda.is_available()
        else ["--blocks", "2" if step == "prototype" else "1", "--count", "2"]
    )
    return ["benchmarks/engine.py", step, "--rounds", "2", "--json", str(figures), *size]


def run(step: str, seconds: float) -> dict[str, object]:
    paths = [str(ROOT / "include"), str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
    with TemporaryDirectory() as scratch:
        figures, started = Path(scratch, "figures.json"), time.monotonic()
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "HF_HUB_OFFLINE": "1", "TMPDIR": scratch}
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = [sys.executable, "-u", *arguments_for(step, figures)]
        with subprocess.Popen(command, cwd=ROOT, env=environment, start_new_session=True, **output) as child:
            try:
                said = child.communicate(timeout=seconds)[0]
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                said = f"{child.communicate()[0]}\nIt ran out of time."
        found = {"passed": not child.returncode, "seconds": round(time.monotonic() - started), "output": said[-6000:]}
        if figures.exists():
            found |= json.loads(figures.read_text())[step] | {"target": TARGETS[step]}
        return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("steps", nargs="*", default=list(SHARES), help=", ".join(SHARES))
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--minutes", type=float, default=9.5)
    options = parser.parse_args()
    deadline, steps = time.monotonic() + 60 * options.minutes, {}
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    report = {
        "gpu": gpu,
        "versions": {name: version(name) for name in ("torch", "transformers", "peft")},
        "steps": steps,
    }
    for place, step in enumerate(options.steps):
        share = SHARES[step] / sum(SHARES[later] for later in options.steps[place:])
        steps[step] = run(step, share * (deadline - time.monotonic()))
        options.output.write_text(json.dumps(report, indent=2))
        print(f"{step}: {'passed' if steps[step]['passed'] else 'FAILED'} in {steps[step]['seconds']} s", flush=True)
    print(f"{options.output} has the figures, from {gpu or 'no GPU: this was a rehearsal'}.")
    sys.exit(not all(step["passed"] for step in steps.values()))


if __name__ == "__main__":
    main()
