"""cefrflow.json: whose a dataset is, which files it has, and what they hold. The card is made from it alone."""

from collections import Counter
from collections.abc import Collection
from datetime import date
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError, computed_field, field_serializer

from cefrflow.errors import PublishError
from cefrflow.marks import Mark

FORMAT_VERSION = 2
MANIFEST, CARD = "cefrflow.json", "README.md"
DATA_PATTERN = "data/*/part-*.parquet"
OUR_DATA_FILE = r"data/\w+/part-([\d-]+-)?\d{5}-[0-9a-f]{12}\.parquet"
PLOTS = "plots"
PLOT_OF_TOTALS, PLOT_OF_DAYS = f"{PLOTS}/cefrflow-totals.svg", f"{PLOTS}/cefrflow-days.svg"
SHUFFLED = "shuffled"
NO_VALUE = "none"


class DataFile(BaseModel):
    # A path is deleted when it is superseded, so one read from outside must stay inside the dataset.
    path: Annotated[str, Field(pattern=rf"^{OUR_DATA_FILE}$")]
    group: str  # its period, or SHUFFLED
    rows: int
    size: int
    counts: dict[str, dict[str, int]]  # of "values", "flags" and "sources"
    days: dict[date, dict[str, int]] = {}  # the values of each day, unless the group is one day or SHUFFLED

    @property
    def number(self) -> int:
        return int(self.path.rsplit("-", 2)[1])

    @property
    def values_by_day(self) -> dict[date, dict[str, int]]:
        return self.days or ({} if self.group == SHUFFLED else {date.fromisoformat(self.group): self.counts["values"]})


class Column(BaseModel):
    name: str
    type: str
    note: str


class About(BaseModel):
    pipeline: str
    kind: str
    fingerprint: str
    models: list[dict[str, str]]
    settings: dict[str, Any]
    method: str
    counted_column: str
    shuffled: bool
    licenses: dict[str, list[str]]
    language: str = "any"


class Owner(BaseModel):
    store: str
    key: str  # which secret the store's marks are keyed by. It is not that secret
    counter: int
    ticket: str  # two copies of a store can reach the same count, but not the same ticket


class Manifest(BaseModel):
    format: int = FORMAT_VERSION
    about: About
    columns: list[Column]
    files: list[DataFile]
    owner: Owner | None = None  # format 1 has none
    erased: dict[str, list[Mark]] = {}  # by an owner's `key`
    card: str = ""  # as cefrflow wrote it. Whatever else the card holds is its owner's

    @field_serializer("format")
    def _as_written(self, _read: int) -> int:
        return FORMAT_VERSION

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.files]

    @property
    def size(self) -> int:
        return self.size_beyond(())

    def size_beyond(self, paths: Collection[str]) -> int:
        return sum(file.size for file in self.files if file.path not in paths)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def plots(self) -> list[str]:
        if not self.total("values").keys() - {NO_VALUE}:
            return []
        days = {day for file in self.files for day in file.values_by_day}
        return [PLOT_OF_TOTALS, PLOT_OF_DAYS] if len(days) > 1 else [PLOT_OF_TOTALS]

    def total(self, counted: str) -> dict[str, int]:
        total: Counter[str] = Counter()
        for file in self.files:
            total.update(file.counts[counted])
        return dict(sorted(total.items()))


def is_loaded(path: str) -> bool:
    """On the Hub, a reader gets every file that matches the pattern, whoever put it there."""
    return PurePosixPath(f"/{path}").match(f"/{DATA_PATTERN}")


def read_manifest(content: bytes, place: str) -> Manifest:
    try:
        manifest = Manifest.model_validate_json(content)
    except ValidationError:
        manifest = None
    if manifest is None or manifest.format > FORMAT_VERSION:
        raise PublishError(f"{MANIFEST} in {place} is damaged, or from a newer cefrflow. Restore it, or upgrade.")
    return manifest
