"""Brings the published dataset up to date with the store, in one commit or none."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TypedDict

from cefrflow.config.branches import DEFAULT, PSEUDONYMS
from cefrflow.config.settings import Pipeline
from cefrflow.corpus.copies import note_copies
from cefrflow.corpus.corpus import Corpus
from cefrflow.corpus.purge import catch_up
from cefrflow.corpus.redaction import erasures_of
from cefrflow.errors import CefrflowError, GateError
from cefrflow.hub.client import with_retries
from cefrflow.pseudonyms.spans import LEVELS
from cefrflow.publishing.destination import Destination, Head
from cefrflow.publishing.disguise import Disguise
from cefrflow.publishing.manifest import CARD, Manifest
from cefrflow.publishing.memory import last_built, note_built
from cefrflow.publishing.notes import stray_note
from cefrflow.publishing.ownership import (
    marks_in,
    marks_to_publish,
    next_owner,
    require_fit_destination,
    require_ownership,
)
from cefrflow.publishing.rewriting import Copy
from cefrflow.publishing.subsets import Draft, SubsetBuilder
from cefrflow.publishing.whereabouts import destination_of, note_dataset
from cefrflow.publishing.withdrawal import Finder, has_rows_to_withdraw, withdraw
from cefrflow.scratch import scratch_folder
from cefrflow.store.store import Store


class Held(TypedDict):
    rows: int
    distribution: dict[str, int]


class Published(TypedDict):
    destination: str
    commit: str | None
    version: str | None  # differs after each commit, whoever made it
    rows: int
    uploaded_bytes: int
    distribution: dict[str, int]  # if it has one config
    configs: dict[str, Held]
    notes: list[str]
    held_back: bool  # an old config stays until the pending texts are done
    failed: list[str]  # why some configs stay as they were, though the others were published


@dataclass(frozen=True)
class _Change:
    parent: Head
    manifest: Manifest | None
    drafts: dict[str, Draft]
    failures: dict[str, CefrflowError]

    @property
    def is_needed(self) -> bool:
        old, new = self.parent.manifest, self.manifest
        if not (old and new and old.owner and self.parent.paths >= {CARD, *new.paths}):
            return True
        return old.configs != new.configs or bool(self.leftovers)

    @property
    def leftovers(self) -> dict[str, None]:
        """Files of ours that no manifest lists, and that would double rows."""
        listed = {path for manifest in (self.parent.manifest, self.manifest) if manifest for path in manifest.paths}
        is_any_built = any(draft.built for draft in self.drafts.values())
        return dict.fromkeys(set(self.parent.our_files) - listed if is_any_built else ())

    @property
    def message(self) -> str:
        old = self.parent.manifest
        changed = {name: draft for name, draft in self.drafts.items() if not old or old.config(name) != draft.subset}
        said = [each.message + f" as {name}" * (name != DEFAULT) for name, each in changed.items() if each.message]
        return f"Publish {'; '.join(said)}" if said else "Update the dataset"

    def landed_in(self, head: Head) -> bool:
        return bool(self.manifest and head.manifest and head.manifest.owner == self.manifest.owner)


def publish(pipeline: Pipeline, unfit: Collection[str] = ()) -> Published:
    """The configs of the `unfit` annotators stay as they are, and so does one that fails here. It raises if all do."""
    store, destination = Store(pipeline), destination_of(pipeline)
    with scratch_folder() as scratch:
        publisher = _Publisher(pipeline, unfit, store, destination, scratch)
        change, commit = with_retries(publisher.attempt)
    built = {name: draft.built for name, draft in change.drafts.items() if draft.built}
    note_built(store, built, list(pipeline.branches))
    if manifest := change.manifest:
        note_dataset(store, destination, change.parent, manifest, commit)
    # A `forget` that ran meanwhile could not see the rows that this commit was about to add.
    if erasures_of(store) != publisher.corpus.erasures:
        catch_up(store)
        withdraw(Finder(store), destination)
    if len(change.failures) == len(pipeline.branches):
        raise next(iter(change.failures.values()))
    configs = {
        each.name: Held(rows=each.rows, distribution=each.total("values"))
        for each in (manifest.configs if manifest else ())
    }
    named = {name: branch.named for name, branch in pipeline.branches.items()}
    notes = [named[name](note) for name, draft in change.drafts.items() for note in draft.notes]
    owner = manifest and (manifest if commit else change.parent.manifest or manifest).owner
    return Published(
        destination=destination.name,
        commit=commit or publisher.erasing_commit,
        version=f"{owner.counter}-{owner.ticket}" if owner else None,
        rows=manifest.rows if manifest else 0,
        uploaded_bytes=manifest.size_beyond(change.parent.paths) if manifest else 0,
        distribution=next(iter(configs.values()))["distribution"] if len(configs) == 1 else {},
        configs=configs,
        notes=[*notes, *filter(None, [stray_note(change.parent)])],
        held_back=len(built) + len(change.failures) < len(change.drafts),
        failed=[named[name](error.message) for name, error in change.failures.items()],
    )


class _Publisher:
    """Keeps what it has built and sent from one attempt to the next."""

    corpus: Corpus

    def __init__(
        self, pipeline: Pipeline, unfit: Collection[str], store: Store, destination: Destination, scratch: Path
    ) -> None:
        self.pipeline, self.unfit, self.store, self.destination, self.scratch = (
            pipeline,
            unfit,
            store,
            destination,
            scratch,
        )
        self.builders = {name: SubsetBuilder(pipeline, branch, scratch) for name, branch in pipeline.branches.items()}
        self.sent: _Change | None = None
        self.erasing_commit: str | None = None

    def attempt(self) -> tuple[_Change, str | None]:
        # The head is read before the store, so that an older snapshot can never be committed over a newer one.
        head = self.destination.head()
        if self.sent and self.sent.landed_in(head):  # though the Hub reported a failure
            return self.sent, self.destination.link(head)
        change = self._plan(self._cleared(head))
        head = change.parent
        if change.manifest is None or not change.is_needed:
            return change, None
        owned = {"owner": next_owner(self.store, head), "erased": marks_to_publish(self.store, head)}
        manifest = change.manifest.model_copy(update=owned)
        self.sent = replace(change, manifest=manifest)
        return self.sent, self.destination.replace(head, manifest, self.scratch, change.message, change.leftovers)

    def _cleared(self, head: Head) -> Copy:
        """The dataset, if it is ours. Erased rows leave it first: neither the gate nor a model may delay that."""
        store, copy = self.store, Copy(self.destination, head, self.scratch, self.store.secret)
        require_fit_destination(self.destination, head, self.pipeline.publish)
        store.shared.add(marks_in(store, head))
        catch_up(store)
        require_ownership(store, copy)
        if not has_rows_to_withdraw(store, self.destination):
            return copy
        self.erasing_commit = withdraw(Finder(store), self.destination).commit
        return self._cleared(self.destination.head())

    def _plan(self, copy: Copy) -> _Change:
        head, last, self.corpus = copy.head, last_built(self.store), Corpus(self.store)
        note_copies(self.store)
        drafts, failures = {}, dict[str, CefrflowError]()
        disguise = cache(partial(Disguise, self.pipeline, self.corpus))
        for name, builder in self.builders.items():
            try:
                if name in self.unfit or PSEUDONYMS in self.unfit:
                    raise GateError("A step that it needs failed, so its rows stay as they were.")
                is_adopted = last.adopted and name not in last.configs
                drafts[name] = builder.draft(
                    self.corpus, disguise(), copy, last.configs.get(name), is_adopted=is_adopted
                )
            except CefrflowError as error:
                drafts[name], failures[name] = builder.as_it_is(self.corpus, copy), error
        # An annotator that has left the config takes its rows along, unless that would leave none at all.
        configs = [draft.subset for draft in drafts.values() if draft.subset] or (
            head.manifest.configs if head.manifest else []
        )
        levels = [*filter(None, [head.weakest]), *(each.about.protection.level for each in configs)]
        manifest = Manifest(
            pipeline=self.pipeline.name,
            configs=configs,
            weakest=min(levels, key=LEVELS.index, default="none"),
            releases=head.manifest.releases if head.manifest else [],
        )
        return _Change(head, manifest if configs else None, drafts, failures)
