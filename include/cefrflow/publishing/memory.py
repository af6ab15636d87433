"""The store's notes of its dataset, so that a page needs neither a token nor the network, and a night little work."""

from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any, Self

from pydantic import BaseModel

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import Corpus
from cefrflow.errors import ConfigError
from cefrflow.hashing import hash_settings
from cefrflow.models.annotator import Annotator
from cefrflow.models.grader import Grader
from cefrflow.models.kinds import kind_named
from cefrflow.publishing.history import History
from cefrflow.publishing.manifest import Subset
from cefrflow.results.comparison import Side
from cefrflow.results.snapshot import Snapshot
from cefrflow.store.store import Store


class LastPublish(BaseModel):
    destination: str
    link: str
    rows: int
    configs: dict[str, int] = {}  # the rows of each
    at: datetime | None = None  # None if the commit was found there, not made
    history: History | None = None  # of a private repo


class Lineage(BaseModel):
    """A model that a config was published with. Its results stay in the store."""

    kind: str
    fingerprint: str
    label: str
    is_split: bool

    @classmethod
    def of(cls, subset: Subset) -> Self:
        about = subset.about
        return cls(kind=about.kind, fingerprint=about.fingerprint, label=about.label, is_split=subset.is_split)

    def snapshot(self, corpus: Corpus, split_as: str | None) -> Snapshot:
        return Snapshot(corpus, self.fingerprint, (split_as or "any") if self.is_split else None, self._kind())

    def side(self, corpus: Corpus, split_as: str | None) -> Side | None:
        """None if it gave no grades, or its package is gone."""
        if (kind := self._kind()) and issubclass(kind, Grader):
            return Side(self.label, self.snapshot(corpus, split_as), kind.scale)
        return None

    def _kind(self) -> type[Annotator] | None:
        with suppress(ConfigError):
            return kind_named(self.kind)
        return None


class Built(BaseModel):
    """What a config was last brought up to date with."""

    paths: dict[str, list[str]] = {}  # by their bundle's digest, so that an unchanged one is not built again
    heads: list[tuple[str, int]] = []
    answers: str = ""  # a hash of that table's files
    rows: str | None = None  # the tally's digest
    settings: str | None = None
    reviewed_until: datetime | None = None  # of the latest review
    on: date = date.min
    had_pending: bool = True  # so that an old version of an answer may have stood in for its edit
    model: Lineage | None = None
    previous: Lineage | None = None
    change: str | None = None  # of the grades, from the previous model


class Builds(BaseModel):
    configs: dict[str, Built] = {}
    adopted: bool = False  # and not wholly published since. Its operator has agreed to lose rows


def publishing_settings(pipeline: Pipeline) -> str:
    """A hash of those that shape the dataset. Paths are left out, since they may differ between machines."""
    publish = pipeline.publish.model_dump(exclude={"folder", "name_model"})
    return hash_settings([publish, pipeline.keep, pipeline.language])


def note_publish(store: Store, found: LastPublish, *, committed: bool) -> None:
    def update(saved: dict[str, Any] | None) -> dict[str, Any]:
        earlier = LastPublish(**saved) if saved else None
        at = earlier.at if earlier and (earlier.link, earlier.rows) == (found.link, found.rows) else None
        return found.model_copy(update={"at": datetime.now(UTC) if committed else at}).model_dump(mode="json")

    store.state.update("published", update)


def last_publish(store: Store) -> LastPublish | None:
    saved = store.state.read("published")
    return LastPublish(**saved) if saved else None


def note_built(store: Store, built: dict[str, Built], names: list[str]) -> None:
    """`names` are those of all the pipeline's annotators."""

    def update(saved: dict[str, Any] | None) -> dict[str, Any]:
        last = Builds(**saved or {})
        configs = {name: each for name, each in (last.configs | built).items() if name in names}
        return Builds(configs=configs, adopted=last.adopted and len(configs) < len(names)).model_dump(mode="json")

    store.state.update("built", update)


def note_adoption(store: Store) -> None:
    store.state.update("built", lambda _saved: Builds(adopted=True).model_dump(mode="json"))


def last_built(store: Store) -> Builds:
    return Builds(**store.state.read("built") or {})


def note_release(store: Store, day: date) -> None:
    store.state.update("first release", lambda saved: saved or day.isoformat())


def first_release(store: Store) -> date | None:
    saved = store.state.read("first release")
    return date.fromisoformat(saved) if saved else None
