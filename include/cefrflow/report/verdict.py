"""What the person on duty should know. It is green only if the dataset is up to date."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, get_args

from croniter import croniter

from cefrflow.report.runs import Run
from cefrflow.report.standing import Standing
from cefrflow.report.summary import Summary
from cefrflow.wording import plural

Tone = Literal["bad", "warn", "busy", "good", "idle"]
WORST_FIRST: tuple[Tone, ...] = get_args(Tone)
_LATE_AFTER = timedelta(hours=1)
# While the store is counted again, an older count vouches for nothing.
_COUNT_LASTS = timedelta(minutes=1)
_UNEXPLAINED = "No step gave a reason, so a task may have been killed. See the run's logs."
_NEXT_RUN = "To have it now, trigger the DAG."
MENDING = "Mend the file and save it under the same name, or take it out of the inbox. The next run reads it again."


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    detail: str = ""


def verdicts_on(standing: Standing) -> list[Verdict]:
    """The one that matters most comes first."""
    found, summary = [*_about_runs(standing), *_about_schedule(standing)], standing.counted.summary
    if summary:
        left = () if standing.is_running else _about_work_left(standing, summary)
        about_store = [*_about_files(summary), *left, *_about_quality(standing, summary)]
        found += sorted(about_store, key=lambda verdict: WORST_FIRST.index(verdict.tone))
    if not (summary and (standing.counted.is_current or standing.now - summary.counted_at < _COUNT_LASTS)):
        return found or [Verdict("busy", "Looking whether the dataset is up to date")]
    return found or [_all_is_well(standing.runs[0])]


def _about_runs(standing: Standing) -> Iterator[Verdict]:
    if failed := [run for run in standing.runs if run.state == "failed" and not _is_made_up_for(run, standing)]:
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


def _is_made_up_for(failed: Run, standing: Standing) -> bool:
    """By a later run of any kind that published. What that one left undone has its own verdict."""
    mends = [run.ended for run in standing.runs if run.state == "success" and run.results("publish")]
    if standing.published and any(entry.error and entry.step in ("gate", "publish") for entry in failed.entries):
        mends.append(standing.published.at)  # as by `cefrflow publish`
    return any(moment and moment > (failed.ended or failed.started) for moment in mends)


def _about_schedule(standing: Standing) -> Iterator[Verdict]:
    if not standing.pipeline.enabled:
        yield Verdict("idle", "Switched off", "It has no schedule until enabled is true in the config.")
    elif standing.scheduler.paused:
        yield Verdict("warn", "Paused in Airflow", "Nothing runs until the DAG is unpaused.")
    elif standing.runs and not standing.is_running:
        due = croniter(standing.pipeline.schedule, standing.now - _LATE_AFTER).get_prev(datetime)
        if max(run.ended or run.started for run in standing.runs) < due:
            yield Verdict("bad", "A run is overdue", f"One was due on {due.day} {due:%b at %H:%M}. Is Airflow running?")
    if not (standing.runs or standing.is_running):
        yield Verdict("idle", "No run recorded yet")


def _about_files(summary: Summary) -> Iterator[Verdict]:
    for file in summary.inbox.first_broken[:1]:
        headline = f"{plural(summary.inbox.broken, 'file')} cannot be read"
        yield Verdict("warn", headline, f"{file.name}: {file.fault}\n{MENDING}")


def _about_quality(standing: Standing, summary: Summary) -> Iterator[Verdict]:
    for run in standing.runs[:1]:
        if (rejected := run.total("ingest", "rejected")) and not summary.inbox.broken:
            yield Verdict("warn", f"The last run rejected {plural(rejected, 'row')}", _what_it_did(run))
    for name, own in summary.branches.items():
        if failing := own.audit.failing:
            said = (
                f"They hold the teacher's grade for {failing.coverage:.0%} of {failing.texts:,} random draws. "
                "Calibrate on the draws, from the review page."
            )
            yield Verdict("warn", standing.pipeline.branches[name].named("The 90% ranges do not hold"), said)


def _about_work_left(standing: Standing, summary: Summary) -> Iterator[Verdict]:
    branches = summary.branches.values()
    if pending := summary.total("pending"):
        yield Verdict("warn", f"{plural(pending, 'text')} pending", "The next scheduled run does all that is pending.")
    last = next((results[-1] for run in standing.runs if (results := run.results("publish"))), {})
    if any(own.is_unpublished for own in branches) and (last.get("held_back") or not pending):
        why = " ".join(last["notes"]) if last.get("held_back") else "The store has changed since the last publish."
        yield Verdict("warn", "The dataset is not up to date", f"{why} The next run brings it up to date.")
    if waiting := summary.inbox.waiting:
        yield Verdict(
            "idle",
            f"{plural(waiting, 'file')} waiting to be read",
            f"The next run reads what is new or changed. {_NEXT_RUN}",
        )
    if any(own.is_outdated for own in branches):
        yield Verdict("idle", "The config has changed", f"The next run takes it up. {_NEXT_RUN}")
    if reviews := sum(own.new_reviews for own in branches):
        yield Verdict(
            "idle", f"{plural(reviews, 'review')} waiting to be published", f"The next run does it. {_NEXT_RUN}"
        )


def _all_is_well(last: Run) -> Verdict:
    if last.state != "success":
        return Verdict("good", "The dataset is up to date")
    notes = [note for result in last.results("publish") for note in result["notes"]]
    return Verdict("good", "The last run went well", " ".join([_what_it_did(last), *notes]))


def _what_it_did(run: Run) -> str:
    new, annotated = run.total("ingest", "new"), run.annotated
    return f"{plural(new, 'new text')} read, {annotated:,.0f} annotated." if new or annotated else "Nothing was new."
