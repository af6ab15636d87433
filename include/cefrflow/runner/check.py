"""Tries what a run will need, and writes nothing."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from zoneinfo import ZoneInfo

from cefrflow.config.branches import DEFAULT, Branch
from cefrflow.config.settings import Pipeline
from cefrflow.config.sources import SqlSource
from cefrflow.corpus.changed_files import Queries, list_source
from cefrflow.corpus.file_documents import NUMBERS_FOR_LEVELS, FileDocuments
from cefrflow.corpus.languages import language_flags
from cefrflow.corpus.ways import Way, Ways
from cefrflow.errors import CefrflowError, InputError, some
from cefrflow.hub.client import with_retries
from cefrflow.models.startup import load_model
from cefrflow.publishing.folder import require_writable
from cefrflow.publishing.notes import shuffle_note, stray_note
from cefrflow.publishing.ownership import require_fit_destination, require_ownership
from cefrflow.publishing.rewriting import Copy
from cefrflow.publishing.whereabouts import destination_of, history_of
from cefrflow.results.pin import pin_model
from cefrflow.scratch import scratch_folder
from cefrflow.sources.documents import IdBasis
from cefrflow.sources.listing import StillChanging
from cefrflow.store.store import Store

_FILES_TRIED = 5


@dataclass(frozen=True)
class Finding:
    subject: str
    passed: bool
    said: str


def check(pipeline: Pipeline, queries: Callable[[], Queries]) -> Iterator[Finding]:
    checks: dict[str, Callable[[], str]] = {"store": partial(_store, pipeline)}
    for index in range(len(pipeline.sources)):
        checks[f"source {index + 1} ({pipeline.source_name(index)})"] = partial(_source, pipeline, index, queries)
    for name, branch in pipeline.computed.items():
        checks["model" + f" of {name}" * (name != DEFAULT)] = partial(_model, pipeline, branch)
    checks["destination"] = partial(_destination, pipeline)
    for subject, attempt in checks.items():
        try:
            yield Finding(subject, True, attempt())
        except (CefrflowError, OSError, ImportError) as error:
            yield Finding(subject, False, str(error))


def _store(pipeline: Pipeline) -> str:
    store = Store(pipeline, read_only=True)
    for table in store.tables:
        table()
    require_writable(store.root)
    return store.root


def _source(pipeline: Pipeline, index: int, queries: Callable[[], Queries]) -> str:
    source = pipeline.sources[index]
    files = list_source(pipeline, index, queries() if isinstance(source, SqlSource) else {})
    newest = sorted(files, key=lambda file: -file.modified)[:_FILES_TRIED]
    ways = Ways(IdBasis(ZoneInfo(pipeline.timezone), b""), {}, set(), read_all=False)
    rows, faults, remarks = 0, [], ""
    for file in newest:
        try:
            with scratch_folder() as scratch:
                way = Way.of(pipeline, source)
                found = FileDocuments(pipeline, file.fetch(scratch).parse(way.columns), way, ways)
                reasons = Counter(reason for documents, _ in found for reason in documents["reason"].to_list())
        except StillChanging:
            continue
        except InputError as error:
            faults.append(f"{file.name}: {error}")
            continue
        rows += reasons[None]
        if reasons.total() - reasons[None] > pipeline.gate.max_rejected * reasons.total():
            faults.append(f"{file.name}: {next(filter(None, reasons)).removesuffix('.')}.")
        if found.has_unmapped_numbers:
            remarks = f". In {file.name}, {NUMBERS_FOR_LEVELS}"
    if faults:
        raise InputError(some(faults))
    return (
        f"files: {len(files):,}; good rows in the newest {len(newest)}: {rows:,}{remarks}" if files else "no files yet"
    )


def _model(pipeline: Pipeline, branch: Branch) -> str:
    """Loading is the only real test of access, memory and agreement with plain Transformers."""
    language_flags([], branch.language)
    pin = pin_model(branch, Store(pipeline, read_only=True))
    model = load_model(pin.annotator, pin.checkpoints)
    free = model.hardware and model.hardware.free_bytes()
    said = f"{pin.label} runs on {model.described}" + (f", with {free / 1e9:.1f} GB to spare" if free else "")
    is_uncalibrated = pin.annotator.is_grader and not pin.annotator.fitted
    return said + ". It has no calibration for these settings" * is_uncalibrated


def _destination(pipeline: Pipeline) -> str:
    store, destination = Store(pipeline, read_only=True), destination_of(pipeline)
    head = with_retries(destination.look)
    require_fit_destination(destination, head, pipeline.publish)
    with scratch_folder() as scratch:
        with_retries(lambda: require_ownership(store, Copy(destination, head, scratch, store.secret)))
    with_retries(lambda: destination.check_write_access(head))
    notes = [stray_note(head)]
    if head.manifest:
        history = history_of(store, destination, head)
        notes += [
            history.described(pipeline.name, pipeline.today) if history else None,
            *map(shuffle_note, head.manifest.configs),
        ]
    return " ".join(filter(None, [f"{destination.name} can be written.", *notes]))
