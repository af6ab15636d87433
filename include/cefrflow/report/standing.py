"""All that a report says about one pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from cefrflow.config.settings import Pipeline
from cefrflow.publishing.memory import LastPublish, last_built, last_publish
from cefrflow.report.backfills import Progress, progress_of
from cefrflow.report.runs import RUN_PREFIX, Run, merge_runs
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
    runs: list[Run]  # that have started
    backfills: list[Progress]  # the report's own, which have not ended
    published: LastPublish | None
    changes: dict[str, str]  # of each annotator's grades, when its model last changed
    scheduler: Scheduler
    now: datetime

    @property
    def is_running(self) -> bool:
        waiting = self.scheduler.queued or any(run.is_under_way for run in self.runs)
        return bool(waiting) and not self.scheduler.paused

    @property
    def is_changing(self) -> bool:
        return self.is_running or not self.counted.is_current


def standing_of(pipeline: Pipeline, counted: Counted, scheduler: Scheduler) -> Standing:
    runs = merge_runs(Journal(pipeline).latest_runs(RUNS_SHOWN), scheduler.runs)
    now, store = datetime.now(ZoneInfo(pipeline.timezone)), Store(pipeline, read_only=True)
    backfills = [
        progress_of(run, store) for run in reversed(runs) if run.is_under_way and run.id.startswith(RUN_PREFIX)
    ]
    changes = {name: built.change for name, built in last_built(store).configs.items() if built.change}
    started = [run for run in runs if run.state != "queued"][:RUNS_SHOWN]
    return Standing(pipeline, counted, started, backfills, last_publish(store), changes, scheduler, now)
