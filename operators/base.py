"""Runs a step in a freshly executed child process.

CUDA cannot start after a fork, `multiprocessing` fails inside Airflow's workers, and a child can be killed at once.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

from cefrflow.config.loading import Config, load_config
from cefrflow.config.settings import Pipeline
from cefrflow.errors import CefrflowError, TransientError
from cefrflow.plugins.hook import HuggingFaceHook
from cefrflow.runner.gpu_seats import least_busy_gpu
from cefrflow.scratch import scratch_folder

Event = dict[str, Any]
_SECONDS_BETWEEN_LOG_LINES = 30


@dataclass(frozen=True)
class Job:
    arguments: dict[str, Any]
    hub_connection: str
    pipeline: str | None = None
    device: str = "cpu"


class WorkerOperator(BaseOperator):
    """`config` is the file's path, by default CEFRFLOW_CONFIG or ./cefrflow.yaml.

    A mistake that the user must fix fails the task at once. Anything else is left to `retries`.
    """

    step: ClassVar[str]
    template_fields: Sequence[str] = ("config",)
    # Told of each event when a DAG runs inside one process, which is how the CLI draws its progress bars.
    watchers: ClassVar[list[Callable[[Event], None]]] = []

    def __init__(self, *, config: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.config = config
        self._child: subprocess.Popen[str] | None = None

    def job(self, context: Context, config: Config, scratch: Path) -> Job:
        raise NotImplementedError

    def execute(self, context: Context) -> Any:
        self.tell(started=True)
        try:
            config = load_config(self.config)
            # The child's temporary files hold learner text. Whichever of the two outlives the other deletes them.
            with scratch_folder() as scratch:
                job = self.job(context, config, scratch)
                request = {
                    "step": self.step,
                    "config": str(config.path),
                    "pipeline": job.pipeline,
                    "arguments": job.arguments,
                    "scratch": str(scratch),
                }
                environment = {
                    **os.environ,
                    **HuggingFaceHook(job.hub_connection).environment(),
                    "TMPDIR": str(scratch),
                }
                with least_busy_gpu(job.device) as seat:
                    result = self._run_child(request, environment | seat)
        except Exception as error:
            self.tell(error=str(error))
            if isinstance(error, CefrflowError) and not isinstance(error, TransientError):
                raise AirflowFailException(str(error)) from None
            raise
        self.log.info("%s: %s", self.step, json.dumps(result))
        self.tell(result=result)
        return result

    def on_kill(self) -> None:
        if self._child:
            self._child.kill()

    def tell(self, **event: Any) -> None:
        for watcher in self.watchers:
            watcher({"step": self.step, **event})

    def _run_child(self, request: dict[str, Any], environment: dict[str, str]) -> Any:
        # -P keeps the working folder off the import path.
        command = [sys.executable, "-P", "-m", "cefrflow.runner.worker"]
        pipe = subprocess.PIPE
        environment = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_DATASETS_DISABLE_PROGRESS_BARS": "1", **environment}
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, errors="replace", env=environment
        ) as child:
            assert child.stdin and child.stdout and child.stderr
            self._child = child
            logger = threading.Thread(target=self._relay_log, args=[child.stderr], daemon=True)
            logger.start()
            try:
                print(json.dumps(request), file=child.stdin, flush=True)
                outcome = self._follow(child.stdout)
                child.wait()
            finally:
                child.kill()
                logger.join()
                self._child = None
        if "result" in outcome:
            return outcome["result"]
        died = f"The {self.step} process died with status {child.returncode}. -9 often means that memory ran out."
        raise (TransientError if outcome.get("retry", True) else CefrflowError)(outcome.get("error", died))

    def _follow(self, lines: Iterable[str]) -> Event:
        done, last_logged = 0, time.monotonic()
        for line in lines:
            event: Event = json.loads(line)
            if "progress" not in event:
                return event
            self.tell(**event)
            done += event["progress"]
            if time.monotonic() - last_logged > _SECONDS_BETWEEN_LOG_LINES:
                self.log.info("%d texts done", done)
                last_logged = time.monotonic()
        return {}

    def _relay_log(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.log.info("%s", line.rstrip())


class StepOperator(WorkerOperator):
    """One step of the pipeline that has the name `pipeline` in the config. A retry resumes.

    `annotator` keeps planning and the gate to one of its annotators.
    """

    template_fields: Sequence[str] = ("pipeline", "config")

    def __init__(self, *, pipeline: str, annotator: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pipeline, self.annotator = pipeline, annotator

    def device(self, pipeline: Pipeline) -> str:
        return "cpu"

    def arguments(self, context: Context, pipeline: Pipeline, scratch: Path) -> dict[str, Any]:
        return {}

    def job(self, context: Context, config: Config, scratch: Path) -> Job:
        pipeline = config.pipeline(self.pipeline)
        return Job(
            self.arguments(context, pipeline, scratch), pipeline.hub_connection, pipeline.name, self.device(pipeline)
        )

    def tell(self, **event: Any) -> None:
        super().tell(pipeline=self.pipeline, annotator=self.annotator, **event)
