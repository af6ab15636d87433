"""The files that wait for a run, and those that a run could make nothing of. Only `path` sources are looked at."""

import polars as pl
from pydantic import BaseModel

from cefrflow.config.settings import Pipeline
from cefrflow.config.sources import PathSource
from cefrflow.corpus.changed_files import list_source
from cefrflow.corpus.ledger import FileRecord, among, file_records
from cefrflow.corpus.rejects import Reject
from cefrflow.corpus.ways import settings_of
from cefrflow.hashing import hash_settings
from cefrflow.store.counts import Counts
from cefrflow.store.store import Store
from cefrflow.store.table import Table

_MOST_SHOWN = 10


class BrokenFile(BaseModel):
    name: str
    fault: str  # with what to do about it


class Inbox(BaseModel):
    waiting: int = 0
    is_seen: bool = True  # whether this machine could list every source
    broken: int = 0
    first_broken: list[BrokenFile] = []


class _Sizes(BaseModel):
    basis: str
    rows: list[int]


def look_at_inbox(pipeline: Pipeline, store: Store, ledger: Table, rejected: pl.DataFrame, *, save: bool) -> Inbox:
    recorded, inbox = file_records(ledger), Inbox()
    waiting: set[str] = set()
    for index, source in enumerate(pipeline.sources):
        try:
            waiting |= _waiting(pipeline, index, recorded) if isinstance(source, PathSource) else set()
        except Exception:  # each file system has its own kinds, and the API server need not reach the sources
            inbox.is_seen = False
    faulty = _faulty(pipeline, store, ledger, rejected, save=save).filter(~pl.col("file").is_in(list(waiting)))
    inbox.waiting, inbox.broken = len(waiting), faulty.height
    for file, part, row, reason in faulty.select("file", "part", "row", "reason").head(_MOST_SHOWN).rows():
        inbox.first_broken.append(BrokenFile(name=Reject(file, part, row, reason).place, fault=reason))
    return inbox


def _waiting(pipeline: Pipeline, index: int, recorded: dict[str, FileRecord]) -> set[str]:
    """New and changed files, and those that have left and whose texts or rejects will leave too."""
    name, settings = pipeline.source_name(index), settings_of(pipeline, index)
    listed = {file.name: file.version for file in list_source(pipeline, index, {})}
    own = {file: record for file, record in recorded.items() if record.present and record.source == name}
    unlisted = tuple(file for file in listed if file.endswith("/"))

    def is_read(file: str) -> bool:
        record = recorded.get(file, FileRecord(file))
        # One that could not be opened has no version, and one that an earlier source lists has that one's settings.
        return (
            record.present and record.version in (listed[file], "") and (file not in own or record.settings == settings)
        )

    left = (record for file, record in own.items() if file not in listed and not file.startswith(unlisted))
    return {file for file in listed if not is_read(file)} | {each.name for each in left if each.mirror or each.problem}


def _faulty(pipeline: Pipeline, store: Store, ledger: Table, rejected: pl.DataFrame, *, save: bool) -> pl.DataFrame:
    """The first reject of each file that cannot be read, or that has more rejects than the gate lets through."""
    files = rejected.group_by("file", maintain_order=True).agg(pl.all().first(), count=pl.len())
    kept, basis = Counts(store, "rows-of-files", _Sizes), hash_settings(ledger.files)
    sizes = kept.read() if files.height else _Sizes(basis=basis, rows=[])
    if not sizes or sizes.basis != basis:
        pages = ledger.frames(["name", "rows"], among(files["file"]))
        rows = pl.concat(some.select(file="name", rows=pl.col("rows").list.len()) for some in pages)
        totals = files.join(rows.group_by("file").sum(), on="file", how="left", maintain_order="left")
        sizes = _Sizes(basis=basis, rows=totals["rows"].fill_null(0).to_list())
        if save:
            kept.write(sizes)
    is_whole = pl.col("row").is_null() & pl.col("part").is_null()
    return files.filter(
        is_whole | (pl.col("count") > pipeline.gate.max_rejected * pl.Series(sizes.rows, dtype=pl.Int64))
    )
