"""Brings one config of a dataset up to date, or says why it must stay as it is."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from cefrflow.config.branches import Branch
from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import Corpus
from cefrflow.hashing import hash_settings
from cefrflow.models.grader import Grader
from cefrflow.publishing.describing import about_dataset, described_columns
from cefrflow.publishing.disguise import Disguise
from cefrflow.publishing.gate import check_removal, check_results
from cefrflow.publishing.held_back import held_back
from cefrflow.publishing.layout import Bundle, bundles_of
from cefrflow.publishing.manifest import Column, DataFile, Subset
from cefrflow.publishing.memory import Built, Lineage, publishing_settings
from cefrflow.publishing.notes import shift_note, shuffle_note
from cefrflow.publishing.parquet import write_part
from cefrflow.publishing.rewriting import Copy
from cefrflow.publishing.rows import Rows
from cefrflow.results.comparison import Side, compare
from cefrflow.results.pin import Pin, pin_model
from cefrflow.results.snapshot import Snapshot, in_lots, settled
from cefrflow.results.tally import Tally, tally_of


@dataclass(frozen=True)
class Draft:
    subset: Subset | None  # None while there is nothing to publish
    built: Built | None = None  # None if it stays as it is
    notes: list[str] = field(default_factory=list)
    message: str = ""  # for the commit


class SubsetBuilder:
    """Keeps the files that it has built from one attempt to the next."""

    def __init__(self, pipeline: Pipeline, branch: Branch, scratch: Path) -> None:
        self._pipeline, self._branch, self._scratch = pipeline, branch, scratch
        self._fresh: dict[str, list[DataFile]] = {}  # by their bundle's digest
        self._columns: list[Column] = []

    def draft(self, corpus: Corpus, disguise: Disguise, copy: Copy, last: Built | None, *, is_adopted: bool) -> Draft:
        pipeline, branch, old = self._pipeline, self._branch, self._published(copy)
        pin = pin_model(branch, corpus.store)
        snapshot = Snapshot.of(corpus, branch, pin.fingerprint)
        tally, last = tally_of(branch, pin, snapshot), last or Built()
        check_results(pipeline, tally)
        why = old and _reason_to_wait(old, snapshot, tally, is_adopted=is_adopted)
        if any(lot.rows for key, lot in tally.lots.items() if key in disguise.unexamined_lots):
            why = "The dataset stays as it is until a run has looked for names in the pending texts."
        if why:
            return replace(self.as_it_is(corpus, copy), notes=[why])
        bundles = bundles_of(tally, pipeline.today, last.heads, shuffles=branch.shuffles)
        if not (bundles or old or (copy.head.our_files and not copy.head.manifest)):
            return Draft(None, Built(), ["There is nothing to publish yet."])
        stale = disguise.lots_naming_newcomers(old.about.protection.name_parts) if old and last.paths else set()
        files = self._files(rows := Rows(pipeline, branch, pin, snapshot, disguise), bundles, copy, last, stale)
        new = Subset(
            name=branch.name,
            about=about_dataset(branch, corpus.store, pin, disguise.protection),
            columns=self._columns or (old.columns if old else []),
            files=list(chain(*files.values())),
        )
        if old and not is_adopted:
            check_removal(pipeline, corpus, tally, copy, old, new)
        built = Built(
            paths={digest: [file.path for file in some] for digest, some in files.items()},
            heads=[bundle.head for bundle in bundles],
            answers=hash_settings(corpus.table.files),
            rows=tally.digest,
            settings=publishing_settings(pipeline),
            reviewed_until=rows.reviewed_until,
            on=pipeline.today,
            had_pending=bool(tally.pending_lots()),
            model=Lineage.of(new),
            previous=last.previous,
            change=last.change,
        )
        notes, message = [shift_note(old, new), shuffle_note(new)], f"{new.rows:,} rows from {new.about.label}"
        if old and old.about.fingerprint != pin.fingerprint:
            built.previous, built.change = Lineage.of(old), _grade_changes(old, pin, snapshot)
            notes, message = [built.change, *notes], " ".join(filter(None, [f"{message}.", built.change]))
        return Draft(new, built, list(filter(None, notes)), message)

    def as_it_is(self, corpus: Corpus, copy: Copy) -> Draft:
        old = self._published(copy)
        return Draft(old and held_back(self._pipeline, self._branch, corpus, copy, old))

    def _published(self, copy: Copy) -> Subset | None:
        return copy.head.manifest.config(self._branch.name) if copy.head.manifest else None

    def _files(
        self, rows: Rows, bundles: list[Bundle], copy: Copy, last: Built, stale: set[int]
    ) -> dict[str, list[DataFile]]:
        """The `stale` lots are built again, though their rows are the same."""
        old, branch = self._published(copy), self._branch
        there = {file.path: file for file in (old.files if old else ()) if file.path in copy.head.paths}
        ready = {
            digest: [there[path] for path in paths]
            for digest, paths in last.paths.items()
            if there.keys() >= set(paths)
        }
        digests = {bundle.head: rows.digest(bundle) for bundle in bundles}
        missing = [
            bundle
            for bundle in bundles
            if digests[bundle.head] not in ready | self._fresh or stale & bundle.lots.keys()
        ]
        written = defaultdict[str, list[DataFile]](list)
        for bundle, number, stem, table in rows.tables(missing, self._scratch):
            self._columns = described_columns(self._pipeline, rows.annotator, table.schema)
            place = {"config": branch.name, "group": bundle.group, "counted": branch.annotator.counted_column}
            written[digests[bundle.head]].append(write_part(table, self._scratch, number, stem, **place))
        self._fresh |= written
        return {digest: (ready | self._fresh)[digest] for digest in digests.values()}


def _reason_to_wait(old: Subset, snapshot: Snapshot, tally: Tally, *, is_adopted: bool) -> str | None:
    is_same = (old.about.fingerprint, old.is_split) == (snapshot.fingerprint, bool(snapshot.split_as))
    if (is_same and not is_adopted) or not tally.pending_lots():
        return None
    where, before = in_lots(tally.pending_lots()), Lineage.of(old).snapshot(snapshot.corpus, snapshot.split_as)
    texts = snapshot.with_results(snapshot.texts(where))
    # Without the old results there is no telling which texts were published, so all of them count.
    had = settled(before.with_results(before.texts(where))) if before.results.files and not is_adopted else texts
    waiting = had.join(settled(texts), ["document_id"], "anti").height
    cause = "The dataset was adopted" if is_adopted else "The model or `split` has changed"
    return f"{cause}. The old dataset stays while {waiting} of its texts are pending." if waiting else None


def _grade_changes(old: Subset, pin: Pin, snapshot: Snapshot) -> str | None:
    before = Lineage.of(old).side(snapshot.corpus, snapshot.split_as)
    if not (before and isinstance(pin.annotator, Grader)):
        return None
    compared = compare(before, Side(pin.label, snapshot, pin.annotator.scale))
    return f"With the model that replaced {old.about.label}, {compared.changes}." if compared.texts else None
