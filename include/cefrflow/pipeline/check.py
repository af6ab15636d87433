"""Tries what a run will need, and changes neither texts nor datasets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from cefrflow.config.settings import Pipeline
from cefrflow.errors import CefrflowError, InputError, some
from cefrflow.hub_client import with_retries
from cefrflow.language import language_flags
from cefrflow.pipeline.pin import pin_model
from cefrflow.pipeline.publish import check_destination, destination_of
from cefrflow.pipeline.readings import Queries, list_source, parse_documents
from cefrflow.publishing.notes import shuffle_note
from cefrflow.sources.listing import StillChanging
from cefrflow.store.store import Store

_FILES_TRIED = 5


@dataclass(frozen=True)
class Finding:
    subject: str
    passed: bool
    said: str


def check(pipeline: Pipeline, queries: Callable[[], Queries]) -> Iterator[Finding]:
    checks: dict[str, Callable[[], str]] = {"store": lambda: Store(pipeline).root}
    for index in range(len(pipeline.sources)):
        checks[f"source {index + 1} ({pipeline.source_name(index)})"] = partial(_source, pipeline, index, queries)
    checks |= {"model": partial(_model, pipeline), "destination": partial(_destination, pipeline)}
    for subject, attempt in checks.items():
        try:
            yield Finding(subject, True, attempt())
        except (CefrflowError, OSError, ImportError) as error:
            yield Finding(subject, False, str(error))


def _source(pipeline: Pipeline, index: int, queries: Callable[[], Queries]) -> str:
    source = pipeline.sources[index]
    files = list_source(pipeline, index, queries() if source.sql else {})
    newest = sorted(files, key=lambda file: -file.modified)[:_FILES_TRIED]
    rows, faults = 0, []
    for file in newest:
        try:
            found, _ = parse_documents(pipeline, source, file.fetch(), b"")
        except StillChanging:
            continue
        except InputError as error:
            faults.append(f"{file.name}: {error}")
            continue
        rows += found["content"].count()
        if found["reason"].count() > pipeline.gate.max_rejected * found.height:
            faults.append(f"{file.name}: {found['reason'].drop_nulls()[0]}.")
    if faults:
        raise InputError(some(faults))
    return f"files: {len(files):,}; good rows in the newest {len(newest)}: {rows:,}" if files else "no files yet"


def _model(pipeline: Pipeline) -> str:
    """Loading is the only real test of access, memory and agreement with plain Transformers."""
    language_flags([], pipeline.language or "any")
    pin = pin_model(pipeline.annotator, Store(pipeline))
    hardware = pin.annotator.load(pin.checkpoints).hardware
    if hardware is None:
        return f"{pin.label} runs on a server"
    free = hardware.free_bytes()
    return f"{pin.label} runs on {hardware}" + (f", with {free / 1e9:.1f} GB to spare" if free else "")


def _destination(pipeline: Pipeline) -> str:
    destination = destination_of(pipeline)
    head = with_retries(destination.head)
    check_destination(pipeline, destination, head)
    with_retries(lambda: destination.check_write_access(head))
    note = head.manifest and shuffle_note(head.manifest)
    return f"{destination.name} can be written" + (f". {note}" if note else "")
