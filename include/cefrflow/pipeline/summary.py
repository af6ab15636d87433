"""A store in a few numbers for each day. It holds no learner text."""

from datetime import date, datetime

from pydantic import BaseModel


class Day(BaseModel):
    done: int = 0
    pending: int = 0
    rejected: int = 0
    needs_review: int = 0
    grades: dict[str, int] = {}
    spans: dict[str, int] = {}  # by how many grades the 90% range holds

    @property
    def received(self) -> int:
        return self.done + self.pending + self.rejected


class Reason(BaseModel):
    finding: str
    count: int
    places: list[str]  # the first few


class Doubted(BaseModel):
    id: str
    wording: str
    grade: str
    low: str
    high: str
    chances: list[float]  # of each grade on the scale
    flags: list[str]


class Summary(BaseModel):
    made_from: str
    counted_at: datetime
    model: str | None
    calibrated: bool
    days: dict[date, Day]
    rejected: int
    reasons: list[Reason]  # the commonest
    doubted: list[Doubted]  # the least certain first
    model_problem: str | None = None

    def total(self, counted: str) -> int:
        return sum(getattr(day, counted) for day in self.days.values())
