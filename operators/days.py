"""Which days a run does."""

from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from airflow.sdk import Context

from cefrflow.operators.backfills import is_backfill

_DAY = timedelta(days=1)


def days_of_run(context: Context, timezone: str) -> tuple[str | None, str | None]:
    """The first and the last. None sets no limit."""
    params = context.get("params") or {}
    asked = params.get("first_day"), params.get("last_day")
    start, end = context.get("data_interval_start"), context.get("data_interval_end")

    def day(moment: datetime) -> date:
        return moment.astimezone(ZoneInfo(timezone)).date()

    if start and end and is_backfill(context):
        first, after = day(start), day(end)
    elif start and end and start < end and not any(asked) and _was_given(context):
        # To the nearest midnights, so that an end at 23:59, or a browser some hours away, means the same days.
        first, after = day(start + _DAY / 2), day(end + _DAY / 2)
        first = first if first < after else day(start)
    else:
        return asked
    return first.isoformat(), max(first, after - _DAY).isoformat()


def _was_given(context: Context) -> bool:
    """Airflow makes an interval up for a manual run that has none. Under our timetable that one is empty."""
    from airflow.serialization.encoders import coerce_to_core_timetable

    run: Any = context["dag_run"]
    if run.run_type != "manual":
        return False
    timetable = coerce_to_core_timetable(context["dag"].timetable)
    made_up = (timetable.infer_manual_data_interval(run_after=moment) for moment in (run.logical_date, run.run_after))
    return all((each.start, each.end) != (run.data_interval_start, run.data_interval_end) for each in made_up)
