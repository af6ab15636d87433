"""All that a report says about one pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from cefrflow.config.settings import Pipeline
from cefrflow.publishing.memory import LastPublish, last_built, last_publish
from cefrflow.report.runs import Run, merge_runs
from cefrflow.report.summary import Summary
from cefrflow.store.journal import Journal
from cefrflow.store.store import Store

RUNS_SHOWN = 30


@dataclass(frozen=True)
class Scheduler:
    """What Airflow says of a pipeline's DAG."""

    runs: Sequence[Run] = ()
    queued: int = 0
    paused: bool = False


@dataclass(frozen=True)
class Counted:
    summary: Summary | None  # None until the first count is done
    is_current: bool = True


@dataclass(frozen=True)
class Standing:
    pipeline: Pipeline
    counted: Counted
    runs: list[Run]
    published: LastPublish | None
    changes: dict[str, str]  # of each annotator's grades, when its model last changed
    scheduler: Scheduler
    now: datetime

    @property
    def is_running(self) -> bool:
        waiting = self.scheduler.queued or any(run.state in ("running", "queued") for run in self.runs)
        return bool(waiting) and not self.scheduler.paused

    @property
    def is_changing(self) -> bool:
        return self.is_running or not self.counted.is_current


def standing_of(pipeline: Pipeline, counted: Counted, scheduler: Scheduler) -> Standing:
    runs = merge_runs(Journal(pipeline).latest_runs(RUNS_SHOWN), scheduler.runs)[:RUNS_SHOWN]
    now = datetime.now(ZoneInfo(pipeline.timezone))
    store = Store(pipeline, read_only=True)
    changes = {name: built.change for name, built in last_built(store).configs.items() if built.change}
    return Standing(pipeline, counted, runs, last_publish(store), changes, scheduler, now)
