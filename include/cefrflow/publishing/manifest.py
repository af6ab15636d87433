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
from cefrflow.pseudonyms.spans import Level
from cefrflow.publishing.splits import SPLITS, TRAIN, UNSPLIT
from cefrflow.store.marks import Mark

FORMAT_VERSION = 3
MANIFEST, CARD = "cefrflow.json", "README.md"
_STEM = f"({'|'.join([UNSPLIT, *SPLITS])})"
OUR_DATA_FILE = rf"data/([\w-]+/)?\w+/{_STEM}-([\d-]+-)?\d{{5}}-[0-9a-f]{{12}}\.parquet"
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
    def stem(self) -> str:
        return self.path.rpartition("/")[2].partition("-")[0]

    @property
    def values_by_day(self) -> dict[date, dict[str, int]]:
        return self.days or ({} if self.group == SHUFFLED else {date.fromisoformat(self.group): self.counts["values"]})


class Column(BaseModel):
    name: str
    type: str
    note: str


class Protection(BaseModel):
    """What was replaced in a config's rows."""

    level: Level = "none"
    model: str | None = None  # that found the names
    fingerprint: str | None = None
    name_parts: int = 0  # how many of the learners' were known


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
    protection: Protection = Protection()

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
    def splits(self) -> dict[str, list[DataFile]]:
        """Those that have files, since one that matches none does not load."""
        stems = {name: (name, UNSPLIT) if name == TRAIN else (name,) for name in SPLITS}
        every = {name: [file for file in self.files if file.stem in stems[name]] for name in SPLITS}
        return {name: files for name, files in every.items() if files}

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


class Release(BaseModel):
    name: str
    repo: str
    day: date
    rows: dict[str, int]  # of each config, as it was released
    models: dict[str, str]
    methods: dict[str, str]  # each config's fingerprint and level of protection
    changes: str  # since the release before
    lost: int = 0  # rows that were erased from it

    def with_rows_left(self, count: int | None) -> "Release":
        return self if count is None else self.model_copy(update={"lost": sum(self.rows.values()) - count})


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
    weakest: Level = "none"  # the least protection that any of its commits has had
    releases: list[Release] = []  # the oldest first
    release: str | None = None  # the one that this is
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
    return bool(re.fullmatch(rf"data/([^/]+/){{1,2}}{_STEM}-[^/]*\.parquet", path))


def read_manifest(content: bytes, place: str) -> Manifest:
    try:
        return Manifest.model_validate_json(content)
    except ValidationError:
        raise PublishError(
            f"{MANIFEST} in {place} is damaged, or from a newer cefrflow. Restore it, or upgrade."
        ) from None
