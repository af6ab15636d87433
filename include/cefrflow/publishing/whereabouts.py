"""Where a pipeline publishes, and where it has."""

from cefrflow.config.settings import Pipeline
from cefrflow.publishing.destination import Destination, Head
from cefrflow.publishing.folder import Folder
from cefrflow.publishing.history import History
from cefrflow.publishing.hub import HubRepo
from cefrflow.publishing.manifest import Manifest
from cefrflow.publishing.memory import LastPublish, last_publish, note_publish
from cefrflow.store.store import Store

_KEY = "destinations"


def destination_of(pipeline: Pipeline) -> Destination:
    return HubRepo(pipeline.publish.repo, pipeline.name) if pipeline.publish.repo else Folder(pipeline.folder)


def every_destination(store: Store) -> list[Destination]:
    written = [name for name, root in (store.state.read(_KEY) or {}).items() if root == store.root]
    names = dict.fromkeys([store.place.default_folder, *written])
    return [Folder(name) if name[0] == "/" or "://" in name else HubRepo(name, store.place.name) for name in names]


def history_of(store: Store, destination: Destination, head: Head) -> History | None:
    """Of a private repo: the size that the Hub gives, else the sum of what this store has uploaded."""
    if not isinstance(destination, HubRepo) or head.public:
        return None
    last, dataset_size = last_publish(store), head.manifest.size if head.manifest else 0
    known = last.history if last and last.destination == destination.name else None
    size = head.stored_bytes or (known.size if known else dataset_size)
    return History(size=size, dataset_size=dataset_size, uploads=known.uploads if known else [])


def note_dataset(store: Store, destination: Destination, parent: Head, manifest: Manifest, commit: str | None) -> None:
    """`manifest` is what `commit` put on top of `parent`, or with no commit what was found there."""
    # With where the store is: a copy of it that is tried out elsewhere must leave the original's datasets alone.
    store.state.update(_KEY, lambda saved: (saved or {}) | {destination.name: store.root})
    history = history_of(store, destination, parent)
    if history and commit:
        uploaded = manifest.size_beyond(parent.paths)
        # A first upload holds every earlier night, and says nothing of the next unless all is uploaded each time.
        is_typical = bool(uploaded) and (
            parent.manifest is not None or all(each.about.shuffled for each in manifest.configs)
        )
        history = history.after(uploaded, manifest.size, is_typical=is_typical)
    link = commit or destination.link(parent)
    found = LastPublish(
        destination=destination.name,
        link=link,
        rows=manifest.rows,
        configs={each.name: each.rows for each in manifest.configs},
        history=history,
    )
    note_publish(store, found, committed=bool(commit))
