"""cefrflow.json: which files of a dataset are ours, and what they hold. The card is made from it alone."""

from collections import Counter
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError, computed_field

from cefrflow.errors import PublishError

FORMAT_VERSION = 1
MANIFEST, CARD = "cefrflow.json", "README.md"
DATA_PATTERN = "data/*/part-*.parquet"
PLOTS = "plots"
PLOT_OF_TOTALS, PLOT_OF_DAYS = f"{PLOTS}/cefrflow-totals.svg", f"{PLOTS}/cefrflow-days.svg"
SHUFFLED = "shuffled"
NO_VALUE = "none"


class DataFile(BaseModel):
    # A path is deleted when it is superseded, so one read from outside must stay inside the dataset.
    path: Annotated[str, Field(pattern=r"^data/\w+/part-[\w-]+\.parquet$")]
    group: str  # its day, or SHUFFLED
    digest: str  # of what it was built from, so that an unchanged file is not built again
    rows: int
    size: int
    counts: dict[str, dict[str, int]]  # of "values", "flags" and "sources"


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


class Manifest(BaseModel):
    format: int = FORMAT_VERSION
    about: About
    columns: list[Column]
    files: list[DataFile]
    made_from: str  # a hash of the store and the settings, so that a quiet night compares no rows

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.files]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def plots(self) -> list[str]:
        if not self.total("values").keys() - {NO_VALUE}:
            return []
        return [PLOT_OF_TOTALS, PLOT_OF_DAYS] if len({file.group for file in self.files}) > 1 else [PLOT_OF_TOTALS]

    def total(self, counted: str) -> dict[str, int]:
        total: Counter[str] = Counter()
        for file in self.files:
            total.update(file.counts[counted])
        return dict(sorted(total.items()))


def read_manifest(content: bytes, place: str) -> Manifest:
    try:
        manifest = Manifest.model_validate_json(content)
    except ValidationError:
        manifest = None
    if manifest is None or manifest.format > FORMAT_VERSION:
        raise PublishError(f"{MANIFEST} in {place} is damaged, or from a newer cefrflow. Restore it, or upgrade.")
    return manifest
