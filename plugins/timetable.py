"""When a pipeline runs."""

from typing import TYPE_CHECKING

from airflow.timetables.base import DataInterval
from airflow.timetables.interval import CronDataIntervalTimetable

if TYPE_CHECKING:
    from pendulum import DateTime


class Nights(CronDataIntervalTimetable):
    """A plain cron string gives each run an interval of zero width, which a backfill could not turn into a day."""

    def infer_manual_data_interval(self, *, run_after: "DateTime") -> DataInterval:
        """Not yesterday's, or a run that was given yesterday could not be told from one that was given nothing."""
        return DataInterval.exact(run_after)
