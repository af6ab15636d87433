"""Compares the sources with the `files` table, and reads the files that have changed."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from hashlib import sha256
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from cefrflow.config.settings import Pipeline, Source
from cefrflow.errors import ConfigError, InputError
from cefrflow.pipeline.ways import Way, Ways, settings_of
from cefrflow.sources.dates import AMBIGUOUS
from cefrflow.sources.documents import NO_DOCUMENTS, IdBasis, read_documents, stated_licenses
from cefrflow.sources.listing import InputFile, StillChanging, Unopened, list_path, spooled_query
from cefrflow.sources.tables import Table
from cefrflow.store.places import SHARED
from cefrflow.store.table import Table as StoredTable

log = logging.getLogger(__name__)
Entry = dict[str, Any]  # a row of the `files` table, less its `rows`
Queries = Mapping[str, str]  # by a SQL source's number in `sources`: the file that holds its rows
_NEVER_READ: Entry = {"size": 0, "sha256": None, "licenses": [], "contested": False, "settings": None, "present": False}
# What a document has from its file. With `old_news`, the file has said it before, and a newer one may have since.
_ORIGIN = pl.Schema(
    {"name": pl.String, "source": pl.String, "mirror": pl.Boolean, "former_source": pl.String, "path_day": pl.Date}
    | {"old_news": pl.Boolean, "relabelled": pl.Boolean}
)


@dataclass(frozen=True)
class Reading:
    entry: Entry
    documents: pl.DataFrame | None = None  # None leaves the rows of the last reading as they are
    otherwise: pl.DataFrame | None = None  # the same rows, read in other ways
    # The file begins with all the bytes that it had. What it no longer gives was then never a text: it was half of
    # a copy in progress, or was read with other settings.
    corrects: bool = False
    is_news: bool = True
    day: date | None = None  # in the path of a file that could not be read


def list_source(pipeline: Pipeline, index: int, queries: Queries) -> list[InputFile]:
    source = pipeline.sources[index]
    if source.hub:
        from cefrflow.sources.hub import hub_dataset  # the Hub client is slow to import

        return [hub_dataset(source.hub, source)]
    if source.sql:
        if str(index) not in queries:
            raise ConfigError("A sql source is read through Airflow. Use `cefrflow run`, or the DAG.")
        return [spooled_query(source, Path(queries[str(index)]))]
    own = (f"{pipeline.store}/{pipeline.name}/", f"{pipeline.store}/{SHARED}/", f"{pipeline.folder}/")
    return list(list_path(source, exclude=own))


def read_changes(pipeline: Pipeline, ledger: dict[str, Entry], queries: Queries, ways: Ways) -> list[Reading]:
    """Oldest file first. A file that has left gives a reading too."""
    listed: dict[str, tuple[InputFile, int]] = {}
    for index in range(len(pipeline.sources)):
        for file in list_source(pipeline, index, queries):
            listed.setdefault(file.name, (file, index))
    settings = [settings_of(pipeline, index) for index in range(len(pipeline.sources))]
    unlisted = tuple(name for name in listed if name.endswith("/"))
    departed = [
        entry
        for name, entry in ledger.items()
        if entry["present"] and not (name in listed or name.startswith(unlisted))
    ]
    changed = {
        name
        for name, (file, index) in listed.items()
        if ways.read_all
        or not (old := ledger.get(name))
        or (old["version"], old["settings"], old["present"]) != (file.version, settings[index], True)
    }
    if changed or departed:
        changed |= {name for name, entry in ledger.items() if entry["contested"] and name in listed}
    readings = [Reading(entry | {"present": False}, is_news=False) for entry in departed]
    for file, index in sorted((listed[name] for name in changed), key=lambda item: (item[0].modified, item[0].name)):
        if reading := _read(pipeline, index, settings[index], file, ledger.get(file.name, _NEVER_READ), ways):
            readings.append(reading)
    return readings


def ledger_of(files: StoredTable) -> dict[str, Entry]:
    return {entry["name"]: entry for entry in files.scan().drop("rows").collect().to_dicts()}


def documents_in(pipeline: Pipeline, source: Source, tables: list[Table], basis: IdBasis) -> pl.DataFrame:
    columns, zone = pipeline.columns_of(source), ZoneInfo(pipeline.timezone)
    return read_documents(tables, columns, pipeline.keep, source.date_order, zone, basis)


def joined(documents: list[pl.DataFrame | None]) -> pl.DataFrame:
    none = pl.DataFrame(schema=NO_DOCUMENTS.schema | _ORIGIN)
    return pl.concat([none, *(some for some in documents if some is not None)], rechunk=True)


def _read(pipeline: Pipeline, index: int, settings: str, file: InputFile, old: Entry, ways: Ways) -> Reading | None:
    source, way = pipeline.sources[index], ways.by_settings[settings]
    entry = old | {
        "name": file.name,
        "source": pipeline.source_name(index),
        "version": file.version,
        "settings": settings,
        "mirror": source.mirrors,
        "present": True,
        "problem": None,
    }
    try:
        fetched = file.fetch()
        digest = sha256(memoryview(fetched.data)[: old["size"]])
        grew = digest.hexdigest() == old["sha256"]
        same_bytes = grew and len(fetched.data) == old["size"]
        same = same_bytes and settings == old["settings"] and old["present"] and not old["problem"]
        if same and not (old["contested"] or ways.read_all):
            return Reading(entry, is_news=False)
        contents = fetched.parse(way.columns)
        documents = documents_in(pipeline, source, contents.tables, ways.basis)
    except StillChanging:
        log.info("%s is still being written, and is left for the next run", file.name)
        return None
    except InputError as error:
        return _rejected(entry, old, error, file.day)
    digest.update(memoryview(fetched.data)[old["size"] :])
    licenses = {source.license} if source.license else {*contents.licenses, *stated_licenses(contents.tables)}
    entry |= {"size": len(fetched.data), "sha256": digest.hexdigest(), "licenses": sorted(licenses)}
    former_way = ways.by_settings.get(old["settings"])
    relabelled = not former_way or former_way.columns.label != way.columns.label
    origin = entry | {"former_source": old.get("source"), "path_day": file.day}
    origin |= {"old_news": same_bytes, "relabelled": relabelled}
    columns = [pl.lit(origin[name], kind).alias(name) for name, kind in _ORIGIN.items()]
    others = _read_otherwise(pipeline, contents.tables, way, ways, is_ambiguous=AMBIGUOUS in documents["reason"])
    otherwise = joined([other.with_columns(columns) for other in others])
    return Reading(entry, documents.with_columns(columns), otherwise, corrects=grew, is_news=not same)


def _rejected(entry: Entry, old: Entry, error: InputError, day: date | None) -> Reading | None:
    """With no version, a file that could not be opened is tried again at each run."""
    entry = entry | {"problem": error.message} | ({"version": ""} if isinstance(error, Unopened) else {})
    is_news = any(entry[key] != old.get(key) for key in ("version", "settings", "present"))
    return None if entry == old else Reading(entry, is_news=is_news, day=day)


def _read_otherwise(
    pipeline: Pipeline, tables: list[Table], way: Way, ways: Ways, *, is_ambiguous: bool
) -> Iterator[pl.DataFrame]:
    orders = [way.model_copy(update={"date_order": order}) for order in ("day_first", "month_first") if is_ambiguous]
    for other in (*orders, *ways.former):
        columns = other.columns.model_copy(update={"text": way.columns.text})
        with suppress(InputError):  # the file lacks one of those columns
            zone = ZoneInfo(pipeline.timezone)
            yield read_documents(tables, columns, pipeline.keep, other.date_order, zone, ways.basis)
