"""A run, from the store's journal and from what a scheduler says of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any

from cefrflow import wording
from cefrflow.config.branches import PSEUDONYMS
from cefrflow.store.journal import Entry, Step

# Of a backfill that a report started. Airflow keeps `backfill__` for its own.
RUN_PREFIX = "backfill_days_"


@dataclass(frozen=True)
class Run:
    id: str
    state: str  # success, failed, cancelled, running or queued; unfinished if only the journal knows it, and has no end
    started: datetime
    ended: datetime | None
    conf: dict[str, Any] | None = None
    entries: Sequence[Entry] = ()

    @property
    def is_under_way(self) -> bool:
        return self.state in ("running", "queued")

    @property
    def scope(self) -> str | None:
        """Which days it does, and whether it recomputes."""
        own = self.conf if self.id.startswith(RUN_PREFIX) else None
        if not (asked := next((plan for plan in self.results("plan") if "recompute" in plan), own)):
            return None
        first, last = (
            asked.get(end) and wording.day(date.fromisoformat(asked[end])) for end in ("first_day", "last_day")
        )
        if first and last:
            days = first if first == last else f"{first} to {last}"
        else:
            days = f"from {first}" if first else f"up to {last}" if last else "all days"
        return f"{days}, {'recomputing' if asked.get('recompute') else 'pending texts only'}"

    @property
    def kind(self) -> str:
        kind = self.id.partition("_")[0]
        return kind if kind in ("scheduled", "backfill", "asset") else "manual"

    @property
    def error(self) -> str | None:
        return next(
            (
                f"{' '.join(filter(None, (entry.annotator, entry.step)))}: {entry.error}"
                for entry in self.entries
                if entry.error
            ),
            None,
        )

    @property
    def texts_per_minute(self) -> float | None:
        """While a model was running, for one shard at a time."""
        seconds = self.total("annotate", "seconds")
        return 60 * self.total("annotate", "texts") / seconds if seconds else None

    def of(self, annotator: str | None) -> "Run":
        """With only that annotator's steps."""
        return replace(self, entries=[entry for entry in self.entries if entry.annotator == annotator])

    @property
    def annotated(self) -> float:
        """The name model's texts are the annotators' once more."""
        return self.total("annotate", "texts") - self.of(PSEUDONYMS).total("annotate", "texts")

    def results(self, step: Step) -> list[dict[str, Any]]:
        return [entry.result for entry in self.entries if entry.step == step and entry.result]

    def total(self, step: Step, counted: str) -> float:
        return float(sum(result[counted] for result in self.results(step)))


def merge_runs(journal: list[list[Entry]], scheduled: Sequence[Run]) -> list[Run]:
    """Newest first. The scheduler's word on a run's state counts: a killed task writes nothing."""
    runs = {run.id: run for run in scheduled}
    for entries in journal:
        run_id = entries[0].run_id
        runs[run_id] = replace(runs[run_id], entries=entries) if run_id in runs else _from_journal(entries)
    return sorted(runs.values(), key=lambda run: run.started, reverse=True)


def _from_journal(entries: list[Entry]) -> Run:
    last = entries[-1]
    state = "success" if last.step == "publish" else "unfinished"
    if any(entry.error for entry in entries):
        state = "failed"
    return Run(last.run_id, state, entries[0].started, None if state == "unfinished" else last.ended, entries=entries)
