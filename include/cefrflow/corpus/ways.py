"""The ways in which a pipeline has read its sources. With them a text is recognised after the config has changed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BaseModel

from cefrflow.config.settings import Pipeline
from cefrflow.config.sources import Columns, DateOrder, Source
from cefrflow.corpus.ledger import FileRecord
from cefrflow.hashing import hash_settings
from cefrflow.sources.documents import IdBasis
from cefrflow.store.store import Store

_KEY = "ways"
_READERS = 3  # goes up when a release reads the same bytes better


class Way(BaseModel, frozen=True):
    columns: Columns
    date_order: DateOrder
    learner_in_path: bool = False
    labels: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, pipeline: Pipeline, source: Source) -> "Way":
        columns, labels = pipeline.columns_of(source), tuple(source.labels.items())
        return cls(
            columns=columns, date_order=source.date_order, learner_in_path=bool(source.learner_pattern), labels=labels
        )

    @property
    def of_identity(self) -> "Way":
        """Less what cannot give the same words another id."""
        return self.model_copy(
            update={"columns": self.columns.model_copy(update={"text": None, "label": None}), "labels": ()}
        )


@dataclass(frozen=True)
class Ways:
    basis: IdBasis
    by_settings: dict[str, Way]  # by the hash that the ledger has
    former: set[Way]  # those that no source is read in now
    read_all: bool  # even the unchanged files, since an earlier release read them

    def save(self, store: Store) -> None:
        ways = {settings: way.model_dump(mode="json") for settings, way in self.by_settings.items()}
        store.state.update(
            _KEY,
            lambda saved: {
                "zone": self.basis.zone.key,
                "ways": (saved or {}).get("ways", {}) | ways,
                "readers": _READERS,
            },
        )


def ways_of(pipeline: Pipeline, store: Store, recorded: Mapping[str, FileRecord]) -> Ways:
    saved = store.state.read(_KEY)
    earlier = {settings: Way(**way) for settings, way in saved["ways"].items()} if saved else {}
    current = {settings_of(pipeline, index): Way.of(pipeline, source) for index, source in enumerate(pipeline.sources)}
    former = {way.of_identity for way in earlier.values()} - {way.of_identity for way in current.values()}
    zone = saved["zone"] if saved else _first_zone(pipeline, {record.settings for record in recorded.values()})
    others = [secret for secret in store.secrets if secret != store.secret]
    return Ways(
        IdBasis(ZoneInfo(zone), store.secret, others),
        earlier | current,
        former,
        read_all=(saved or {}).get("readers") != _READERS,
    )


def settings_of(pipeline: Pipeline, index: int, split: str | None = None) -> str:
    """Changes when the source's files must be read again. Before format 3, `split` was part of it."""
    source = pipeline.sources[index]
    how = source.model_dump(include={"license", "date_order", "encoding"})
    how |= {key: value for key in ("labels", "learner_pattern") if (value := getattr(source, key))}
    columns = pipeline.columns_of(source).model_dump()
    whose = [pipeline.source_name(index), source.mirrors]
    return hash_settings([how, columns, whose, pipeline.keep, split, pipeline.timezone])


def _first_zone(pipeline: Pipeline, recorded_settings: Collection[str]) -> str:
    """The zone in which ids take their day. Format 1 kept it only inside the hash of each file's settings."""
    for zone in (pipeline.timezone, *sorted(available_timezones())) if recorded_settings else ():
        there = pipeline.model_copy(update={"timezone": zone})
        if any(settings_of(there, 0, split) in recorded_settings for split in (None, "sentences")):
            return zone
    return pipeline.timezone
