"""Compares the sources with the `files` table, and reads the files that have changed."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from hashlib import sha256
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from cefrflow.config.settings import Pipeline, Source
from cefrflow.errors import ConfigError, InputError
from cefrflow.hashing import hash_settings
from cefrflow.sources.documents import NO_DOCUMENTS, read_documents, stated_licenses
from cefrflow.sources.listing import Fetched, InputFile, StillChanging, list_path, spooled_query

log = logging.getLogger(__name__)
Entry = dict[str, Any]  # a row of the `files` table, less its `rows`
Queries = Mapping[str, str]  # by a SQL source's number in `sources`: the file that holds its rows


@dataclass(frozen=True)
class Reading:
    entry: Entry
    documents: pl.DataFrame | None = None  # None leaves the rows of the last reading as they are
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
    return list(list_path(source, exclude=(f"{pipeline.store}/{pipeline.name}/", f"{pipeline.folder}/")))


def read_changes(pipeline: Pipeline, ledger: dict[str, Entry], queries: Queries, secret: bytes) -> list[Reading]:
    """Oldest file first. A file that has left gives a reading too."""
    listed: dict[str, tuple[InputFile, int]] = {}
    for index in range(len(pipeline.sources)):
        for file in list_source(pipeline, index, queries):
            listed.setdefault(file.name, (file, index))
    settings = [_settings(pipeline, index) for index in range(len(pipeline.sources))]
    departed = [entry for name, entry in ledger.items() if entry["present"] and name not in listed]
    changed = {
        name
        for name, (file, index) in listed.items()
        if not (old := ledger.get(name))
        or (old["version"], old["settings"], old["present"]) != (file.version, settings[index], True)
    }
    if changed or departed:
        changed |= {name for name, entry in ledger.items() if entry["contested"] and name in listed}
    readings = [Reading(entry | {"present": False}, is_news=False) for entry in departed]
    for file, index in sorted((listed[name] for name in changed), key=lambda item: (item[0].modified, item[0].name)):
        if reading := _read(pipeline, index, settings[index], file, ledger.get(file.name), secret):
            readings.append(reading)
    return readings


def parse_documents(
    pipeline: Pipeline, source: Source, fetched: Fetched, secret: bytes
) -> tuple[pl.DataFrame, set[str]]:
    """A file's rows, and the licences that they are under."""
    columns, zone = pipeline.columns_of(source), ZoneInfo(pipeline.timezone)
    contents = fetched.parse(columns)
    documents = read_documents(contents.tables, columns, pipeline.keep, source.date_order, zone, secret)
    return documents, {source.license} if source.license else {*contents.licenses, *stated_licenses(contents.tables)}


def all_documents(readings: list[Reading]) -> pl.DataFrame:
    none = _with_origin(NO_DOCUMENTS, {"name": "", "source": "", "mirror": False}, None, None)
    return pl.concat(
        [none, *(reading.documents for reading in readings if reading.documents is not None)], rechunk=True
    )


def _settings(pipeline: Pipeline, index: int) -> str:
    source = pipeline.sources[index]
    how = source.model_dump(include={"license", "date_order", "encoding"})
    columns = pipeline.columns_of(source).model_dump()
    whose = [pipeline.source_name(index), source.mirrors]
    return hash_settings([how, columns, whose, pipeline.keep, pipeline.split, pipeline.timezone])


def _read(
    pipeline: Pipeline, index: int, settings: str, file: InputFile, old: Entry | None, secret: bytes
) -> Reading | None:
    source = pipeline.sources[index]
    old = old or {"size": 0, "sha256": None, "licenses": [], "contested": False, "settings": None, "present": False}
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
        same = grew and len(fetched.data) == old["size"] and settings == old["settings"]
        same = same and old["present"] and not old["problem"]
        if same and not old["contested"]:
            return Reading(entry, is_news=False)
        documents, licenses = parse_documents(pipeline, source, fetched, secret)
    except StillChanging:
        log.info("%s is still being written, and is left for the next run", file.name)
        return None
    except InputError as error:
        return Reading(entry | {"problem": error.message}, day=file.day)
    digest.update(memoryview(fetched.data)[old["size"] :])
    entry |= {"size": len(fetched.data), "sha256": digest.hexdigest(), "licenses": sorted(licenses)}
    return Reading(entry, _with_origin(documents, entry, old.get("source"), file.day), corrects=grew, is_news=not same)


def _with_origin(documents: pl.DataFrame, entry: Entry, former_source: str | None, day: date | None) -> pl.DataFrame:
    return documents.with_columns(
        name=pl.lit(entry["name"]),
        source=pl.lit(entry["source"]),
        mirror=pl.lit(entry["mirror"]),
        former_source=pl.lit(former_source, pl.String),
        path_day=pl.lit(day, pl.Date),
    )
