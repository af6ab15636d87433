"""Replaces a Hub repo's history with one commit, and finds what that leaves."""

from functools import partial
from pathlib import Path

from cefrflow.config.settings import Pipeline
from cefrflow.errors import ConfigError, PublishError
from cefrflow.hub.client import with_retries
from cefrflow.publishing.destination import Head
from cefrflow.publishing.hub import HubRepo
from cefrflow.publishing.memory import last_publish, note_publish
from cefrflow.publishing.ownership import Writer, writer_of
from cefrflow.publishing.rewriting import Copy
from cefrflow.publishing.whereabouts import destination_of
from cefrflow.publishing.withdrawal import Finder
from cefrflow.scratch import scratch_folder
from cefrflow.store.store import Store


def free_history(pipeline: Pipeline) -> list[str]:
    """Returns the refs that are no release, and keep their files."""
    store, repo = Store(pipeline), destination_of(pipeline)
    if not isinstance(repo, HubRepo):
        raise ConfigError(f"{pipeline.name} publishes to a folder, which has no history.")
    if writer_of(store, with_retries(repo.head)) in (Writer.NOBODY, Writer.ANOTHER_STORE):
        raise PublishError(f"{repo.name} holds no dataset that this store wrote, and was left as it is.")
    squash_history(store, repo)
    return [ref for ref in with_retries(repo.other_refs) if ref.removeprefix("refs/heads/") not in _releases(repo)]


def _releases(repo: HubRepo) -> list[str]:
    manifest, refs = with_retries(repo.head).manifest, with_retries(repo.other_refs)
    return [each.name for each in (manifest.releases if manifest else ()) if f"refs/heads/{each.name}" in refs]


def squash_history(store: Store, repo: HubRepo) -> None:
    """And each release's, which has one only if it has lost rows."""
    for branch in (repo, *map(repo.at, _releases(repo))):
        with_retries(branch.squash_history)
    if (last := last_publish(store)) and last.destination == repo.name:
        history = last.history and last.history.model_copy(update={"size": last.history.dataset_size})
        squashed = {"link": repo.link(with_retries(repo.head)), "history": history}
        note_publish(store, last.model_copy(update=squashed), committed=True)


def refs_holding_erased(finder: Finder, repo: HubRepo, *, by_learner: bool) -> list[str]:
    """At their heads or in their ancestors."""
    clean: set[str] = set()  # the ids of commits and of files' contents

    def holds(commit: str, scratch: Path) -> bool:
        if commit in clean:
            return False
        unseen = {path: contents for path, contents in repo.files_at(commit).items() if contents not in clean}
        found = finder.search(Copy(repo, Head(commit, paths=frozenset(unseen)), scratch, finder.store.secret))
        if found.erased.height or (by_learner and found.unknown):
            return True
        clean.update([commit, *unseen.values()])
        return False

    def is_holding(commit: str) -> bool:
        with scratch_folder() as scratch:
            return holds(commit, scratch) or any(holds(earlier, scratch) for earlier in repo.ancestry(commit))

    return [ref for ref, commit in with_retries(repo.other_refs).items() if with_retries(partial(is_holding, commit))]
