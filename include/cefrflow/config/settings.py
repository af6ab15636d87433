"""Every key of cefrflow.yaml. Validation needs the file's folder as context, and makes each path absolute."""

import codecs
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from croniter import croniter
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from cefrflow.annotators import ANNOTATORS
from cefrflow.annotators.annotator import Annotator
from cefrflow.checkpoints import as_folder
from cefrflow.column_names import plain_name
from cefrflow.errors import ConfigError
from cefrflow.levels import parse_band, parse_level

NIGHTLY = "0 0 * * *"
DEFAULT_HUB_CONNECTION = "huggingface_default"
DateOrder = Literal["auto", "day_first", "month_first"]


def _absolute(location: str, info: ValidationInfo) -> str:
    return location.rstrip("/") if "://" in location else str(Path(info.context or ".", Path(location).expanduser()))


def _annotator(given: Any, info: ValidationInfo) -> Annotator:
    settings = {"kind": given} if isinstance(given, str) else given
    if not isinstance(settings, dict) or str(settings.get("kind")) not in ANNOTATORS:
        raise ValueError(f"kind must be one of {', '.join(ANNOTATORS)}")
    keys = {key: value for key, value in settings.items() if key != "kind"}
    try:
        annotator = TypeAdapter(ANNOTATORS[settings["kind"]]).validate_python(keys)
    except ConfigError as error:
        raise ValueError(str(error)) from error
    folders = {key: as_folder(keys[key], Path(info.context or ".")) for key in ("model", "base") if keys.get(key)}
    if keys.get("calibration"):
        folders["calibration"] = Path(_absolute(keys["calibration"], info))
    return replace(annotator, **{key: str(folder) for key, folder in folders.items() if folder})  # type: ignore[arg-type]


def _grade(label: str) -> str:
    if parse_level(label) is None and parse_band(label) is None:
        raise ValueError("must be a level from A1 to C2, or a band")
    return label


Name = Annotated[str, Field(min_length=1)]
Location = Annotated[Name, AfterValidator(_absolute)]
RepoName = Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+$")]
Share = Annotated[float, Field(ge=0, le=1)]
Labels = dict[Name, Annotated[Name, AfterValidator(_grade)]]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Columns(Section):
    text: Name | None = None
    question: Name | None = None
    label: Name | None = None
    id: Name | None = None
    date: Name | None = None
    learner: Name | None = None


class Source(Section):
    path: Location | None = None
    hub: RepoName | None = None
    sql: Name | None = None
    name: Name | None = None
    license: Name | None = None
    mirror: bool | None = None
    columns: Columns | None = None
    date_order: DateOrder = "auto"
    encoding: Name | None = None
    labels: Labels = {}
    revision: Name | None = None
    subset: Name | None = None
    split: Name = "train"
    connection: Name | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.path, self.hub, self.sql)) != 1:
            raise ValueError("give exactly one of path, hub and sql")
        if (self.sql is None) != (self.connection is None):
            raise ValueError("sql and connection go together")
        if not self.hub and (stray := self.model_fields_set & {"revision", "subset", "split"}):
            raise ValueError(f"{min(stray)} belongs to a hub source")
        if re.search(r"\.zip/.*\{day\}", self.path or "", re.IGNORECASE):
            raise ValueError("path: {day} cannot stand inside a ZIP")
        return self

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError as error:
            raise ValueError(str(error)) from error

    @property
    def learner_pattern(self) -> str | None:
        """The end of the path, from the first folder or file name that holds the learner."""
        found = re.search(r"[^/]*\{learner\}.*", self.path or "")
        return found[0] if found else None

    @property
    def mirrors(self) -> bool:
        return self.hub is not None if self.mirror is None else self.mirror


class Publish(Section):
    repo: RepoName | None = None
    folder: Location | None = None
    public: bool = False
    text: bool | None = None
    shuffle: bool | None = None

    @model_validator(mode="after")
    def _has_one_destination(self) -> Self:
        if self.repo and self.folder:
            raise ValueError("give repo or folder, not both")
        return self


class Gate(Section):
    max_rejected: Share = 0.5
    max_sanitized: Share = 0.01
    max_removed: Share = 0.25


class Notify(Section):
    notifier: Annotated[str, Field(pattern=r"^\w+(\.\w+)+$")]
    arguments: dict[str, Any] = {}


class Deployment(Section):
    """The keys at the top of the file."""

    store: Annotated[Location, Field(validate_default=True)] = "data"
    timezone: Name = "UTC"
    notify: Notify | None = None
    pipelines: dict[Any, Any]

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (KeyError, ValueError, OSError) as error:
            raise ValueError("must be a time zone such as UTC or Europe/Stockholm") from error


class PipelineSettings(Section):
    """The keys under a pipeline's name."""

    enabled: bool = True
    schedule: Name = NIGHTLY
    sources: Annotated[list[Source], Field(min_length=1)]
    columns: Columns = Columns()
    keep: list[Name] = []
    split: Literal["sentences"] | None = None
    language: Annotated[str, Field(pattern=r"^([a-z]{2}|any)$")] | None = None
    annotator: Annotated[Annotator, PlainValidator(_annotator)]
    shard_size: Annotated[int, Field(ge=1)] | None = None
    gate: Gate = Gate()
    publish: Publish = Publish()
    hub_connection: Name = DEFAULT_HUB_CONNECTION

    def columns_of(self, source: Source) -> Columns:
        return source.columns or self.columns

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, schedule: str) -> str:
        if len(schedule.split()) not in (1, 5) or not croniter.is_valid(schedule, strict=True):
            raise ValueError(f'must be a cron expression such as "{NIGHTLY}"')
        return schedule

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        kept = [plain_name(name) for name in self.keep]
        for columns in map(self.columns_of, self.sources):
            learner = columns.learner and plain_name(columns.learner)
            if learner in kept:
                raise ValueError("keep: the learner column is never published")
            if columns.id and plain_name(columns.id) == learner:
                raise ValueError("columns.id: ids are published, so the learner column cannot be the id")
        if len(set(kept)) < len(kept):
            raise ValueError("keep: a column is named twice")
        if self.publish.shuffle and self.annotator.is_grader:
            raise ValueError("publish.shuffle: only vector datasets are shuffled")
        return self


class Pipeline(PipelineSettings):
    """A pipeline's settings, with what it takes from the rest of the file."""

    name: str
    store: str
    timezone: str

    @property
    def folder(self) -> str:
        return self.publish.folder or f"{self.store}/{self.name}/dataset"

    @property
    def expected_language(self) -> str:
        return self.language or self.annotator.usual_language

    @property
    def split_as(self) -> str | None:
        """The language by whose rules answers are split, if they are."""
        return self.expected_language if self.split else None

    @property
    def has_named_ids(self) -> bool:
        return any(self.columns_of(source).id for source in self.sources)

    @property
    def publishes_text(self) -> bool:
        return self.annotator.is_grader if self.publish.text is None else self.publish.text

    @property
    def shuffles(self) -> bool:
        return not self.annotator.is_grader and self.publish.shuffle is not False

    def source_name(self, index: int) -> str:
        """Published in every row, so never taken from a path, which may hold a learner's name."""
        source = self.sources[index]
        if given := source.name or source.hub:
            return given
        earlier = sum(not other.hub and bool(other.sql) == bool(source.sql) for other in self.sources[:index])
        return ("database" if source.sql else "inbox") + (f"-{earlier + 1}" if earlier else "")
