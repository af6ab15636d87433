"""Whether last night went well, in one line."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Literal, get_args

from croniter import croniter

from cefrflow.report.standing import Standing
from cefrflow.wording import plural

Tone = Literal["bad", "warn", "busy", "good", "idle"]
WORST_FIRST: tuple[Tone, ...] = get_args(Tone)
_LATE_AFTER = timedelta(hours=1)
_UNEXPLAINED = "No step gave a reason, so a task may have been killed. See the run's logs."


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    detail: str = ""


def verdict_on(standing: Standing) -> Verdict:
    """The first thing that the person on duty should know."""
    return next(iter([*_about_runs(standing), *_about_schedule(standing), *_about_texts(standing)]))


def _about_runs(standing: Standing) -> Iterator[Verdict]:
    # A backfill run does its own day only, so its success makes up for no other run's failure.
    since_all_was_done = takewhile(lambda run: run.state != "success" or run.kind == "backfill", standing.runs)
    if failed := [run for run in since_all_was_done if run.state == "failed"]:
        which = "The last run" if failed == standing.runs[:1] else plural(len(failed), "run")
        again = " Another run is under way." if standing.is_running else ""
        yield Verdict("bad", f"{which} failed", (failed[0].error or _UNEXPLAINED) + again)
    for run in standing.runs:
        if run.state == "running" and run.error:
            yield Verdict("warn", "A step failed in the run that is under way", run.error)
    if standing.is_running:
        queued = standing.scheduler.queued
        yield Verdict("busy", "Running", f"{plural(queued, 'run')} queued." if queued else "")
    if standing.runs and standing.runs[0].state == "unfinished":
        yield Verdict("warn", "The last run has not finished", "It is still under way, or was stopped.")


def _about_schedule(standing: Standing) -> Iterator[Verdict]:
    if not standing.pipeline.enabled:
        yield Verdict("idle", "Switched off", "It has no schedule until enabled is true in the config.")
    if standing.scheduler.paused:
        yield Verdict("warn", "Paused in Airflow", "Nothing runs until the DAG is unpaused.")
    if not standing.runs:
        yield Verdict("idle", "No run recorded yet")
        return
    due = croniter(standing.pipeline.schedule, standing.now - _LATE_AFTER).get_prev(datetime)
    if (standing.runs[0].ended or standing.runs[0].started) < due:
        yield Verdict("bad", "A run is overdue", f"One was due on {due.day} {due:%b at %H:%M}. Is Airflow running?")


def _about_texts(standing: Standing) -> Iterator[Verdict]:
    summary = standing.counted.summary
    if summary and (pending := summary.total("pending")):
        yield Verdict("warn", f"{plural(pending, 'text')} pending", "The next scheduled run does all that is pending.")
    for run in standing.runs[:1]:
        new, annotated = run.total("ingest", "new"), run.annotated
        did = f"{plural(new, 'new text')} read, {annotated:,.0f} annotated." if new or annotated else "Nothing was new."
        if rejected := run.total("ingest", "rejected"):
            yield Verdict("warn", f"The last run rejected {plural(rejected, 'row')}", did)
        notes = [note for result in run.results("publish") for note in result["notes"]]
        if any(result.get("held_back") for result in run.results("publish")):
            yield Verdict("warn", "The dataset is not up to date", " ".join(notes))
        yield Verdict("good", "The last run went well", " ".join([did, *notes]))
