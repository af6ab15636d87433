"""Keeps what is published under a name. Each release is a branch with no history, since a tag keeps its ancestors."""

import re

from cefrflow.config.settings import Pipeline
from cefrflow.corpus.corpus import Corpus
from cefrflow.corpus.purge import CUT, catch_up
from cefrflow.corpus.redaction import erasures_of
from cefrflow.errors import ConfigError, PublishError
from cefrflow.hub.client import with_retries
from cefrflow.publishing.gate import require_every_row_stored
from cefrflow.publishing.hub import HubRepo
from cefrflow.publishing.manifest import Manifest, Release
from cefrflow.publishing.memory import note_release
from cefrflow.publishing.ownership import next_owner, require_ownership
from cefrflow.publishing.publish import publish
from cefrflow.publishing.rewriting import Copy
from cefrflow.publishing.whereabouts import destination_of, note_dataset
from cefrflow.publishing.withdrawal import Finder, cut_from, withdraw
from cefrflow.results.pin import pin_model
from cefrflow.results.snapshot import Snapshot
from cefrflow.results.tally import tally_of
from cefrflow.scratch import scratch_folder
from cefrflow.store.store import Store
from cefrflow.wording import plural

# What git and the Hub take for a branch, and nobody for a commit.
_NAME = re.compile(r"(?!main$|HEAD$|[0-9a-f]{5,}$|.*\.lock$)[A-Za-z0-9]+([._-][A-Za-z0-9]+)*")
_LONGEST_NAME = 50


def release(pipeline: Pipeline, name: str) -> Release:
    """If it is interrupted, a second call finishes it."""
    store, repo = Store(pipeline), destination_of(pipeline)
    if not isinstance(repo, HubRepo):
        raise ConfigError(f"{pipeline.name} publishes to a folder, which has no revisions. Set publish.repo.")
    if len(name) > _LONGEST_NAME or not _NAME.fullmatch(name):
        raise ConfigError("Name a release with letters and digits, and . _ or - between them, such as v1.0.")
    branch, erasures = repo.at(name), erasures_of(store)
    if not _is_half_made(repo, branch):
        _bring_up_to_date(pipeline, store)
        cuts = store.noted(CUT)
        # Listed before it exists, so that no erasure can pass it by.
        commit = with_retries(lambda: _listed(pipeline, store, repo, name))
        with_retries(lambda: branch.start_at(commit))
        store.note(cut_from(branch), cuts)
    made = with_retries(lambda: _named(branch))
    with_retries(branch.squash_history)
    if erasures_of(store) != erasures:
        catch_up(store)
        withdraw(Finder(store), repo)
    return made


def _is_half_made(repo: HubRepo, branch: HubRepo) -> bool:
    """It refuses a name that is taken."""
    head = with_retries(branch.head)
    if not head.revision:
        return False
    latest = head.manifest.releases[-1] if head.manifest and head.manifest.releases else None
    is_ours = latest and latest.name == branch.release and not latest.lost
    if not is_ours or len(with_retries(lambda: repo.ancestry(str(head.revision)))) == 1:
        raise PublishError(
            f"{repo.name} has a release, branch or tag called {branch.release} already. Choose another name."
        )
    return True


def _bring_up_to_date(pipeline: Pipeline, store: Store) -> None:
    corpus = Corpus(store)
    for branch in pipeline.computed.values():
        pin = pin_model(branch, store)
        if pending := tally_of(branch, pin, Snapshot.of(corpus, branch, pin.fingerprint)).total("pending"):
            said = f"{plural(pending, 'text')} still pending. `cefrflow run {pipeline.name}` does them. Then release."
            raise PublishError(branch.named(said))
    require_every_row_stored(store)
    published = publish(pipeline)
    if published["failed"] or published["held_back"] or not published["rows"]:
        raise PublishError(" ".join(["Nothing was released.", *published["failed"], *published["notes"]]))


def _listed(pipeline: Pipeline, store: Store, repo: HubRepo, name: str) -> str:
    """Returns the commit of main whose card lists it."""
    head = repo.head()
    assert head.manifest
    earlier = [each for each in head.manifest.releases if each.name != name]
    with scratch_folder() as scratch:
        require_ownership(store, Copy(repo, head, scratch, store.secret))
        note_release(store, pipeline.today)
        made = _described(pipeline, head.manifest, name, earlier[-1] if earlier else None)
        manifest = head.manifest.model_copy(update={"releases": [*earlier, made], "owner": next_owner(store, head)})
        link = repo.replace(head, manifest, scratch, f"Release {name}")
    note_dataset(store, repo, head, manifest, link)
    return link.rpartition("/")[2]


def _named(branch: HubRepo) -> Release:
    """Has the branch's own card say which release it is."""
    head = branch.head()
    assert head.manifest
    if head.manifest.release != branch.release:
        with scratch_folder() as scratch:
            branch.replace(
                head, head.manifest.model_copy(update={"release": branch.release}), scratch, "Name the release"
            )
    return head.manifest.releases[-1]


def _described(pipeline: Pipeline, manifest: Manifest, name: str, last: Release | None) -> Release:
    rows = {each.name: each.rows for each in manifest.configs}
    models = {each.name: each.about.label for each in manifest.configs}
    methods = {each.name: f"{each.about.fingerprint} {each.about.protection.level}" for each in manifest.configs}
    changes = "; ".join(_changes(last, rows, methods)) or "Nothing in its counts or models" if last else "The first"
    repo = str(pipeline.publish.repo)
    return Release(name=name, repo=repo, day=pipeline.today, rows=rows, models=models, methods=methods, changes=changes)


def _changes(last: Release, rows: dict[str, int], methods: dict[str, str]) -> list[str]:
    said = [f"{name} is gone" for name in last.rows if name not in rows]
    for name, count in rows.items():
        if name not in last.rows:
            said.append(f"{name} is new")
            continue
        (fingerprint, level), (old_fingerprint, old_level) = methods[name].split(), last.methods[name].split()
        found = {
            f"{plural(abs(count - last.rows[name]), 'row')} {'more' if count > last.rows[name] else 'fewer'}": count
            != last.rows[name],
            "another model or settings": fingerprint != old_fingerprint,
            f"pseudonymize: {level}": level != old_level,
        }
        if own := ", ".join(change for change, holds in found.items() if holds):
            said.append(f"{name}: {own}" if len(rows) > 1 else own)
    return said
