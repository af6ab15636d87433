"""The keys of cefrflow.yaml, from its top down to a pipeline's."""

from datetime import date, datetime
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from croniter import croniter
from pydantic import Field, field_validator, model_validator

from cefrflow.config.branches import DEFAULT, FIELDS, PSEUDONYMS, Branch, BranchName, Listed, ListedAnnotator, ModelName
from cefrflow.config.sources import AnySource, Columns, HubSource, Source, SqlSource
from cefrflow.config.values import Location, Name, RepoName, Section, Share
from cefrflow.errors import ConfigError
from cefrflow.models.roles import plain_name
from cefrflow.pseudonyms.finder import NameFinder
from cefrflow.pseudonyms.spans import Level

NIGHTLY = "0 0 * * *"
DEFAULT_HUB_CONNECTION = "huggingface_default"


class Publish(Section):
    repo: RepoName | None = None
    folder: Location | None = None
    public: bool = False
    text: bool | None = None
    shuffle: bool | None = None
    pseudonymize: Level | None = None
    name_model: ModelName = NameFinder.model
    splits: dict[Literal["train", "validation", "test"], Share] = {}

    @property
    def protection(self) -> Level:
        return self.pseudonymize or ("names" if self.public else "contacts" if self.repo else "none")

    @field_validator("splits")
    @classmethod
    def _add_up(cls, shares: dict[str, float]) -> dict[str, float]:
        rest = 1 - shares.get("validation", 0) - shares.get("test", 0)
        if rest < 1e-9 or abs(shares.get("train", rest) - rest) > 1e-6:
            raise ValueError("train gets what validation and test leave, which must be more than nothing")
        return shares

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
    triggered_by: list[Name] = []
    sources: Annotated[list[AnySource], Field(min_length=1)]
    columns: Columns = Columns()
    keep: list[Name] = []
    split: Literal["sentences"] | None = None
    language: Annotated[str, Field(pattern=r"^([a-z]{2}|any)$")] | None = None
    annotator: ListedAnnotator | None = None
    annotators: dict[BranchName, ListedAnnotator] = {}
    shard_size: Annotated[int, Field(ge=1)] | None = None
    gate: Gate = Gate()
    publish: Publish = Publish()
    hub_connection: Name = DEFAULT_HUB_CONNECTION

    @property
    def listed(self) -> dict[str, Listed]:
        return {DEFAULT: self.annotator} if self.annotator else self.annotators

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
        if bool(self.annotator) == bool(self.annotators):
            raise ValueError("give either annotator, or annotators with a name for each")
        if len({name.lower() for name in self.listed}) < len(self.listed):
            raise ValueError("annotators: two names differ only in their capitals")
        if self.publish.shuffle and all(each.annotator.is_grader for each in self.listed.values()):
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
    def today(self) -> date:
        return datetime.now(ZoneInfo(self.timezone)).date()

    @property
    def has_named_ids(self) -> bool:
        return any(self.columns_of(source).id for source in self.sources)

    @property
    def split_as(self) -> str | None:
        """The language by whose rules answers are split, if any annotator needs it."""
        return self.main_language if any(map(self._splits, self.listed.values())) else None

    @property
    def main_language(self) -> str:
        """Unless it is set, annotators that split have the first say."""
        listed = sorted(self.listed.values(), key=self._splits, reverse=True)
        usual = (each.annotator.usual_language for each in listed)
        return self.language or next((each for each in usual if each != "any"), "any")

    @property
    def name_finder(self) -> Branch | None:
        if self.publish.protection != "names":
            return None
        device = next(iter(self.listed.values())).annotator.device
        finder = NameFinder(model=self.publish.name_model, language=self.main_language, device=device)
        return Branch(PSEUDONYMS, finder, FIELDS, "any", publishes_text=False, shuffles=False)

    @property
    def computed(self) -> dict[str, Branch]:
        """Every branch that runs a model."""
        return self.branches | ({PSEUDONYMS: finder} if (finder := self.name_finder) else {})

    @property
    def branches(self) -> dict[str, Branch]:
        return {
            name: Branch(
                name=name,
                annotator=each.annotator,
                split_as=self.split_as if self._splits(each) else None,
                language=self.language or each.annotator.usual_language,
                publishes_text=each.annotator.is_grader if self.publish.text is None else self.publish.text,
                shuffles=not each.annotator.is_grader and self.publish.shuffle is not False,
            )
            for name, each in self.listed.items()
        }

    def branch(self, name: str | None = None) -> Branch:
        """The name may be left out if there is only one."""
        if name is None and len(self.listed) == 1:
            (name,) = self.listed
        if name not in self.listed:
            which = f"no annotator {name}" if name else "several annotators"
            raise ConfigError(f"{self.name} has {which}. Name one of {', '.join(self.listed)}.")
        return self.branches[name]

    def chosen(self, name: str | None) -> list[Branch]:
        """Of those that are computed: that one, or with no name all."""
        return [self.computed.get(name) or self.branch(name)] if name else list(self.computed.values())

    def _splits(self, listed: Listed) -> bool:
        return bool(self.split) if listed.splits is None else listed.splits

    def source_name(self, index: int) -> str:
        """Published in every row, so never taken from a path, which may hold a learner's name."""
        source = self.sources[index]
        if given := source.name or (isinstance(source, HubSource) and source.hub):
            return given
        earlier = sum(type(other) is type(source) for other in self.sources[:index])
        return ("database" if isinstance(source, SqlSource) else "inbox") + (f"-{earlier + 1}" if earlier else "")
