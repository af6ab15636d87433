"""Compares the sources with the `files` table, and reads the files that have changed."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.errors import ConfigError, InputError
from cefrflow.pipeline.file_documents import NONE_OTHERWISE, NUMBERS_FOR_LEVELS, FileDocuments
from cefrflow.pipeline.ways import Ways, settings_of
from cefrflow.scratch import scratch_folder
from cefrflow.sources.documents import NO_DOCUMENTS
from cefrflow.sources.listing import InputFile, StillChanging, list_path, spooled_query
from cefrflow.sources.reader_process import Unopened
from cefrflow.store.places import SHARED
from cefrflow.store.spool import Spool
from cefrflow.store.table import Table

log = logging.getLogger(__name__)
Entry = dict[str, Any]  # a row of the `files` table, less its `rows`
Queries = Mapping[str, str]  # by a SQL source's number in `sources`: the file that holds its rows
_NEVER_READ: Entry = {"size": 0, "sha256": None, "licenses": [], "contested": False, "settings": None, "present": False}
# What a document has from its file. With `old_news`, the file has said it before, and a newer one may have since.
_ORIGIN = pl.Schema(
    {"name": pl.String, "source": pl.String, "mirror": pl.Boolean, "former_source": pl.String, "path_day": pl.Date}
    | {"old_news": pl.Boolean, "relabelled": pl.Boolean}
)
_NO_DOCUMENTS = pl.DataFrame(schema=NO_DOCUMENTS.schema | _ORIGIN | {"at": pl.Int64})
_NONE_OTHERWISE = pl.DataFrame(schema=NONE_OTHERWISE.schema | {"name": pl.String})


@dataclass(frozen=True)
class Reading:
    entry: Entry
    has_rows: bool = False  # if not, those of the last reading stand
    has_unread_parts: bool = False
    # The file begins with all the bytes that it had. What it no longer gives was then never a text: it was half of
    # a copy in progress, or was read with other settings.
    corrects: bool = False
    is_reread: bool = False  # with the settings of the last reading, and better readers
    is_news: bool = True
    day: date | None = None  # in the path of a file that could not be read


@dataclass(frozen=True)
class Changed:
    readings: list[Reading] = field(default_factory=list)
    # Oldest file first, which is the order of `at`.
    documents: Spool = field(default_factory=lambda: Spool([_NO_DOCUMENTS]))
    otherwise: Spool = field(default_factory=lambda: Spool([_NONE_OTHERWISE]))  # the same rows, read in other ways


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


def read_changes(pipeline: Pipeline, ledger: dict[str, Entry], queries: Queries, ways: Ways) -> Changed:
    """A file that has left gives a reading too."""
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
    read = Changed([Reading(entry | {"present": False}, is_news=False) for entry in departed])
    with scratch_folder() as scratch:
        for file, index in sorted(
            (listed[name] for name in changed), key=lambda item: (item[0].modified, item[0].name)
        ):
            source, old = pipeline.sources[index], ledger.get(file.name, _NEVER_READ)
            entry = old | {"name": file.name, "source": pipeline.source_name(index), "version": file.version}
            entry |= {"settings": settings[index], "mirror": source.mirrors, "present": True, "problem": None}
            try:
                with (
                    TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder,
                    read.documents.all_or_none(),
                    read.otherwise.all_or_none(),
                ):
                    read.readings.append(_read(pipeline, source.license, file, entry, old, ways, read, Path(folder)))
            except StillChanging:
                log.info("%s is still being written, and is left for the next run", file.name)
            except InputError as error:
                read.readings.extend(filter(None, [_rejected(entry, old, error, file.day)]))
    return read


def ledger_of(files: Table) -> dict[str, Entry]:
    return {entry["name"]: entry for entry in files.scan().drop("rows").unique("name").collect().to_dicts()}


def _read(
    pipeline: Pipeline,
    license: str | None,
    file: InputFile,
    entry: Entry,
    old: Entry,
    ways: Ways,
    into: Changed,
    folder: Path,
) -> Reading:
    fetched = file.fetch(folder)
    size, (start, whole) = fetched.path.stat().st_size, _digests(fetched.path, old["size"])
    same_way = entry["settings"] == old["settings"]
    same = whole == old["sha256"] and same_way and old["present"] and not old["problem"]
    if same and not (old["contested"] or ways.read_all):
        return Reading(entry, is_news=False)
    way, former_way = ways.by_settings[entry["settings"]], ways.by_settings.get(old["settings"])
    relabelled = not former_way or (former_way.columns.label, former_way.labels) != (way.columns.label, way.labels)
    origin = entry | {"former_source": old.get("source"), "path_day": file.day}
    origin |= {"old_news": whole == old["sha256"], "relabelled": relabelled}
    columns = [pl.lit(origin[name], kind).alias(name) for name, kind in _ORIGIN.items()]
    found, has_unread_parts = FileDocuments(pipeline, fetched.parse(way.columns), way, ways), False
    for documents, otherwise in found:
        first = into.documents.height
        documents = documents.with_columns(*columns, at=pl.int_range(first, first + documents.height))
        was_misread = pl.col("values_mended") & ways.read_all
        into.documents.add(documents.with_columns(pl.col("old_news") & ~was_misread).drop("values_mended"))
        if otherwise.height:
            into.otherwise.add(otherwise.with_columns(name=pl.lit(file.name)))
        has_unread_parts |= documents["row"].has_nulls()
    if found.has_unmapped_numbers:
        log.warning("%s: %s", file.name, NUMBERS_FOR_LEVELS)
    entry = entry | {"size": size, "sha256": whole, "licenses": [license] if license else sorted(found.licenses)}
    return Reading(
        entry,
        has_rows=True,
        has_unread_parts=has_unread_parts,
        corrects=start == old["sha256"],
        is_reread=ways.read_all and same_way,
        is_news=not same,
    )


def _digests(path: Path, length: int) -> tuple[str, str]:
    """Of the first `length` bytes, and of them all."""
    digest = sha256()
    with path.open("rb") as file:
        while piece := file.read(min(1 << 20, length - file.tell())):
            digest.update(piece)
        start = digest.hexdigest()
        while piece := file.read(1 << 20):
            digest.update(piece)
    return start, digest.hexdigest()


def _rejected(entry: Entry, old: Entry, error: InputError, day: date | None) -> Reading | None:
    """With no version, a file that could not be opened is tried again at each run."""
    entry = entry | {"problem": error.message} | ({"version": ""} if isinstance(error, Unopened) else {})
    is_news = any(entry[key] != old.get(key) for key in ("version", "settings", "present"))
    return None if entry == old else Reading(entry, is_news=is_news, day=day)
