"""Compares the sources with the ledger, and reads the files that have changed."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from cefrflow.config.settings import Pipeline
from cefrflow.config.sources import HubSource, SqlSource
from cefrflow.corpus.file_documents import NONE_OTHERWISE, NUMBERS_FOR_LEVELS, FileDocuments
from cefrflow.corpus.ledger import FileRecord, Reading
from cefrflow.corpus.texts import UNDESCRIBED
from cefrflow.corpus.ways import Ways, settings_of
from cefrflow.errors import ConfigError, InputError
from cefrflow.scratch import scratch_folder
from cefrflow.sources.documents import NO_DOCUMENTS
from cefrflow.sources.listing import InputFile, StillChanging, list_path, spooled_query
from cefrflow.sources.reader_process import Unopened
from cefrflow.store.places import SHARED
from cefrflow.store.spool import Spool

log = logging.getLogger(__name__)
Queries = Mapping[str, str]  # by a SQL source's number in `sources`: the file that holds its rows
# What a document has from its file. `old_news` means that the file is unchanged, so a newer file's values win.
_ORIGIN = pl.Schema(
    {"name": pl.String, "source": pl.String, "mirror": pl.Boolean, "former_source": pl.String, "path_day": pl.Date}
    | {"old_news": pl.Boolean, "relabelled": pl.Boolean}
)
_NO_DOCUMENTS = pl.DataFrame(schema=NO_DOCUMENTS.schema | _ORIGIN | {"at": pl.Int64}).with_columns(**UNDESCRIBED)
_NONE_OTHERWISE = pl.DataFrame(schema=NONE_OTHERWISE.schema | {"name": pl.String})


@dataclass(frozen=True)
class Changed:
    readings: list[Reading] = field(default_factory=list)
    # Oldest file first, which is the order of `at`.
    documents: Spool = field(default_factory=lambda: Spool([_NO_DOCUMENTS]))
    otherwise: Spool = field(default_factory=lambda: Spool([_NONE_OTHERWISE]))  # the same rows, read in other ways


def list_source(pipeline: Pipeline, index: int, queries: Queries) -> list[InputFile]:
    source = pipeline.sources[index]
    if isinstance(source, HubSource):
        from cefrflow.sources.hub import hub_dataset  # the Hub client is slow to import

        return [hub_dataset(source.hub, source)]
    if isinstance(source, SqlSource):
        if str(index) not in queries:
            raise ConfigError("A sql source is read through Airflow. Use `cefrflow run`, or the DAG.")
        return [spooled_query(source, Path(queries[str(index)]))]
    own = (f"{pipeline.store}/{pipeline.name}/", f"{pipeline.store}/{SHARED}/", f"{pipeline.folder}/")
    return list(list_path(source, exclude=own))


def read_changes(pipeline: Pipeline, recorded: Mapping[str, FileRecord], queries: Queries, ways: Ways) -> Changed:
    """A file that has left gives a reading too."""
    listed: dict[str, tuple[InputFile, int]] = {}
    for index in range(len(pipeline.sources)):
        for file in list_source(pipeline, index, queries):
            listed.setdefault(file.name, (file, index))
    settings = [settings_of(pipeline, index) for index in range(len(pipeline.sources))]
    unlisted = tuple(name for name in listed if name.endswith("/"))
    departed = [
        old for name, old in recorded.items() if old.present and not (name in listed or name.startswith(unlisted))
    ]
    changed = {
        name
        for name, (file, index) in listed.items()
        if ways.read_all
        or not (old := recorded.get(name))
        or (old.version, old.settings, old.present) != (file.version, settings[index], True)
    }
    if changed or departed:
        changed |= {name for name, old in recorded.items() if old.contested and name in listed}
    read = Changed([Reading(replace(old, present=False), is_news=False) for old in departed])
    with scratch_folder() as scratch:
        for file, index in sorted(map(listed.__getitem__, changed), key=lambda each: (each[0].modified, each[0].name)):
            source, old = pipeline.sources[index], recorded.get(file.name, FileRecord(file.name))
            if old.settings == settings_of(pipeline, index, "sentences"):
                old = replace(old, settings=settings[index])
            new = replace(old, source=pipeline.source_name(index), version=file.version, settings=settings[index])
            new = replace(new, mirror=source.mirrors, present=True, problem=None, problem_day=None)
            try:
                with (
                    TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder,
                    read.documents.all_or_none(),
                    read.otherwise.all_or_none(),
                ):
                    read.readings.append(_read(pipeline, source.license, file, new, old, ways, read, Path(folder)))
            except StillChanging:
                log.info("%s is still being written, and is left for the next run", file.name)
            except InputError as error:
                read.readings.extend(filter(None, [_rejected(new, old, error, file.day or pipeline.today)]))
    return read


def _read(
    pipeline: Pipeline,
    license: str | None,
    file: InputFile,
    new: FileRecord,
    old: FileRecord,
    ways: Ways,
    into: Changed,
    folder: Path,
) -> Reading:
    fetched = file.fetch(folder)
    size, (start, whole) = fetched.path.stat().st_size, _digests(fetched.path, old.size)
    same_way = new.settings == old.settings
    same = whole == old.sha256 and same_way and old.present and not old.problem
    if same and not (old.contested or ways.read_all):
        return Reading(new, is_news=False)
    way, former_way = ways.by_settings[new.settings], ways.by_settings.get(old.settings)
    relabelled = not former_way or (former_way.columns.label, former_way.labels) != (way.columns.label, way.labels)
    origin = vars(new) | {"former_source": old.source, "path_day": file.day}
    origin |= {"old_news": whole == old.sha256, "relabelled": relabelled}
    columns = [pl.lit(origin[name], kind).alias(name) for name, kind in _ORIGIN.items()]
    found, has_unread_parts = FileDocuments(pipeline, fetched.parse(way.columns), way, ways), False
    for documents, otherwise in found:
        first = into.documents.height
        documents = documents.with_columns(*columns, at=pl.int_range(first, first + documents.height), **UNDESCRIBED)
        was_misread = pl.col("values_mended") & ways.read_all
        into.documents.add(documents.with_columns(pl.col("old_news") & ~was_misread).drop("values_mended"))
        if otherwise.height:
            into.otherwise.add(otherwise.with_columns(name=pl.lit(file.name)))
        has_unread_parts |= documents["row"].has_nulls()
    if found.has_unmapped_numbers:
        log.warning("%s: %s", file.name, NUMBERS_FOR_LEVELS)
    return Reading(
        replace(new, size=size, sha256=whole, licenses=[license] if license else sorted(found.licenses)),
        has_rows=True,
        has_unread_parts=has_unread_parts,
        corrects=start == old.sha256,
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


def _rejected(new: FileRecord, old: FileRecord, error: InputError, day: date) -> Reading | None:
    new = replace(new, problem=error.message, version="" if isinstance(error, Unopened) else new.version)
    is_news = (new.version, new.settings, new.present) != (old.version, old.settings, old.present)
    new = replace(new, problem_day=day if is_news else old.problem_day or day)
    return None if new == old else Reading(new, is_news=is_news)
