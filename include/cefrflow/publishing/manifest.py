"""cefrflow.json: whose a dataset is, which files it has, and what they hold. The card is made from it alone."""

import re
from collections import Counter
from collections.abc import Collection
from datetime import date
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError, model_validator

from cefrflow.config.branches import DEFAULT, BranchName
from cefrflow.errors import PublishError
from cefrflow.models.provenance import model_label
from cefrflow.store.marks import Mark

FORMAT_VERSION = 3
MANIFEST, CARD = "cefrflow.json", "README.md"
OUR_DATA_FILE = r"data/([\w-]+/)?\w+/part-([\d-]+-)?\d{5}-[0-9a-f]{12}\.parquet"
PLOTS = "plots"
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
    kind: str
    fingerprint: str
    models: list[dict[str, str]]
    settings: dict[str, Any]
    method: str
    counted_column: str
    shuffled: bool
    licenses: dict[str, list[str]]
    language: str = "any"

    @property
    def label(self) -> str:
        return model_label(self.models[0]["name"], self.models[0]["revision"])


class Subset(BaseModel):
    """One annotator's rows: what `datasets` calls a config."""

    name: BranchName
    about: About
    columns: list[Column]
    files: list[DataFile]

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.files]

    @property
    def is_split(self) -> bool:
        return any(column.name == "document_id" for column in self.columns)

    @property
    def plots(self) -> list[str]:
        """Of the totals, and then of the days."""
        if not self.total("values").keys() - {NO_VALUE}:
            return []
        days = {day for file in self.files for day in file.values_by_day}
        stem = f"{PLOTS}/cefrflow" + f"-{self.name}" * (self.name != DEFAULT)
        return [f"{stem}-totals.svg", f"{stem}-days.svg"][: 1 + (len(days) > 1)]

    def total(self, counted: str) -> dict[str, int]:
        total: Counter[str] = Counter()
        for file in self.files:
            total.update(file.counts[counted])
        return dict(sorted(total.items()))


class Owner(BaseModel):
    store: str
    key: str  # which secret the store's marks are keyed by. It is not that secret
    counter: int
    ticket: str  # two copies of a store can reach the same count, but not the same ticket


class Manifest(BaseModel):
    format: Annotated[int, Field(le=FORMAT_VERSION)] = FORMAT_VERSION
    pipeline: str
    configs: list[Subset]
    owner: Owner | None = None  # format 1 has none
    erased: dict[str, list[Mark]] = {}  # by an owner's `key`
    card: str = ""  # as cefrflow wrote it. Whatever else the card holds is its owner's

    @model_validator(mode="before")
    @classmethod
    def _with_configs(cls, saved: Any) -> Any:
        """Formats 1 and 2 describe their one config at the top."""
        if not (isinstance(saved, dict) and isinstance(saved.get("about"), dict)):
            return saved
        return saved | {"pipeline": saved["about"].get("pipeline"), "configs": [saved | {"name": DEFAULT}]}

    def config(self, name: str) -> Subset | None:
        return next((subset for subset in self.configs if subset.name == name), None)

    @property
    def rows(self) -> int:
        return sum(subset.rows for subset in self.configs)

    @property
    def paths(self) -> list[str]:
        return [path for subset in self.configs for path in subset.paths]

    @property
    def plots(self) -> list[str]:
        return [path for subset in self.configs for path in subset.plots]

    @property
    def size(self) -> int:
        return self.size_beyond(())

    def size_beyond(self, paths: Collection[str]) -> int:
        return sum(file.size for subset in self.configs for file in subset.files if file.path not in paths)


def data_folder(config: str) -> str:
    return "data" if config == DEFAULT else f"data/{config}"


def is_loaded(path: str) -> bool:
    """On the Hub, a reader gets every file that matches a config's pattern, whoever put it there."""
    return bool(re.fullmatch(r"data/([^/]+/){1,2}part-[^/]*\.parquet", path))


def read_manifest(content: bytes, place: str) -> Manifest:
    try:
        return Manifest.model_validate_json(content)
    except ValidationError:
        raise PublishError(
            f"{MANIFEST} in {place} is damaged, or from a newer cefrflow. Restore it, or upgrade."
        ) from None
