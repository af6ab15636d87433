"""The child process in which a step runs: `python -m cefrflow.runner.worker`. It never imports Airflow.

It reads one JSON request from standard input, logs to standard error, and writes JSON events to standard output.
It ends when standard input closes, so it cannot outlive its task, even after a SIGKILL.
"""

import gc
import json
import logging
import os
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from cefrflow.config.loading import load_config
from cefrflow.errors import CefrflowError, TransientError, without_learner_text
from cefrflow.scratch import delete_own_scratch

STEPS = {
    "ingest": "cefrflow.corpus.ingest:ingest",
    "plan": "cefrflow.results.plan:plan",
    "annotate": "cefrflow.results.compute:annotate",
    "gate": "cefrflow.publishing.gate:gate",
    "publish": "cefrflow.publishing.publish:publish",
    "upkeep": "cefrflow.runner.upkeep:upkeep",
    "train": "cefrflow.runner.training:train_step",
}


def main() -> None:
    gc.set_threshold(100_000)  # the default spends seconds on the objects that imports and large files make
    request = json.loads(sys.stdin.readline())
    threading.Thread(target=_die_with_parent, args=[request], daemon=True).start()
    events = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # so that a library's stray print cannot pass for an event
    logging.basicConfig(format="%(message)s")
    logging.getLogger("cefrflow").setLevel(logging.INFO)

    def emit(**event: Any) -> None:
        print(json.dumps(event, allow_nan=False), file=events)

    try:
        emit(result=_run(request, emit))
    except CefrflowError as error:
        emit(error=error.message, retry=isinstance(error, TransientError))
    except Exception as error:
        traceback.print_tb(error.__traceback__)
        sys.stderr.flush()
        emit(error=without_learner_text(error), retry=True)
    finally:  # the parent may be gone, and its pipe with it
        _leave(request, int(sys.exception() is not None))


def _run(request: dict[str, Any], emit: Callable[..., None]) -> Any:
    step, arguments, config = request["step"], request["arguments"], load_config(request["config"])
    if step in ("annotate", "train"):
        arguments["on_progress"] = lambda count: emit(progress=count)
    return resolve_name(STEPS[step])(
        config.pipeline(request["pipeline"]) if request["pipeline"] else config, **arguments
    )


def _die_with_parent(request: dict[str, Any]) -> None:
    os.read(0, 1)
    _leave(request, 1)


def _leave(request: dict[str, Any], status: int) -> None:
    """At once, which skips the second that torch and Arrow spend on shutting down."""
    delete_own_scratch(*[Path(request["scratch"])] if "scratch" in request else [])
    os._exit(status)


if __name__ == "__main__":
    main()
