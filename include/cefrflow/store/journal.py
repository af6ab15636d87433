"""What each step of each run did, as one small JSON file for each attempt. It holds what the logs do: no learner text.

An operator writes it from the task's own process, so it needs neither polars nor Delta.
"""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from secrets import token_hex
from typing import Any, Literal, get_args

from pydantic import AwareDatetime, BaseModel, ValidationError

from cefrflow.config.settings import Pipeline
from cefrflow.hashing import hash_text
from cefrflow.store.access import file_system

Step = Literal["ingest", "plan", "annotate", "gate", "publish"]
STEPS: tuple[Step, ...] = get_args(Step)
_KEEP = timedelta(days=90)
_STAMP = "%Y%m%dT%H%M%S%f"


class Entry(BaseModel):
    run_id: str
    step: Step
    annotator: str | None = None  # None if the step was for them all
    shard: int = -1
    started: AwareDatetime
    ended: AwareDatetime
    result: dict[str, Any] | None = None
    error: str | None = None


class Journal:
    def __init__(self, pipeline: Pipeline) -> None:
        folder = f"{pipeline.store}/{pipeline.name}/runs"
        self._fs, self._folder = file_system(folder)

    def add(self, entry: Entry) -> None:
        """Its name gives its time and run, so one listing says which files are worth reading."""
        name = f"{entry.ended.astimezone(UTC):{_STAMP}}_{hash_text(entry.run_id)}_{token_hex(4)}.json"
        self._fs.makedirs(self._folder, exist_ok=True)
        self._fs.pipe_file(f"{self._folder}/{name}", entry.model_dump_json().encode())

    def latest_runs(self, count: int) -> list[list[Entry]]:
        """Newest first."""
        return self._read(list(self._paths_by_run().values())[:count])

    def run(self, run_id: str) -> list[Entry]:
        return next(iter(self._read([self._paths_by_run().get(hash_text(run_id), [])])), [])

    def prune(self) -> None:
        """Whole runs, and never the last one."""
        oldest_kept = f"{self._folder}/{datetime.now(UTC) - _KEEP:{_STAMP}}"
        for paths in list(self._paths_by_run().values())[1:]:
            for path in paths if max(paths) < oldest_kept else ():
                self._fs.rm_file(path)

    def _paths_by_run(self) -> dict[str, list[str]]:
        runs: dict[str, list[str]] = {}
        with suppress(FileNotFoundError):
            for path in sorted(self._fs.ls(self._folder, detail=False, refresh=True), reverse=True):
                if len(parts := path.rpartition("/")[2].split("_")) == 3:
                    runs.setdefault(parts[1], []).append(path)
        return runs

    def _read(self, runs: list[list[str]]) -> list[list[Entry]]:
        """In one call, which on S3 asks for all the files at once."""
        wanted = [path for paths in runs for path in paths]
        contents = dict(zip(wanted, self._fs.cat_ranges(wanted, None, None, on_error="return"), strict=True))
        return [entries for paths in runs if (entries := _standing(contents[path] for path in sorted(paths)))]


def _standing(contents: Iterable[bytes | Exception]) -> list[Entry]:
    """In order. A step that ran again replaces its earlier attempt, and those of the steps after it."""
    standing: dict[tuple[int, str, int], Entry] = {}
    for content in contents:
        with suppress(ValidationError):  # half written, or pruned meanwhile
            entry = Entry.model_validate_json(content if isinstance(content, bytes) else b"")
            place = STEPS.index(entry.step)
            standing = {key: kept for key, kept in standing.items() if key[0] <= place or _are_apart(kept, entry)}
            standing[place, entry.annotator or "", entry.shard] = entry
    return [standing[key] for key in sorted(standing)]


def _are_apart(one: Entry, other: Entry) -> bool:
    return bool(one.annotator and other.annotator and one.annotator != other.annotator)
