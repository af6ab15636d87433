"""One pipeline's part of a store: its identity, its state and its tables."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial

from cefrflow.config.settings import Pipeline
from cefrflow.errors import CefrflowError, ConfigError, StoreError
from cefrflow.hashing import hash_text
from cefrflow.scratch import scratch_folder
from cefrflow.store import schemas
from cefrflow.store.access import listed
from cefrflow.store.catalogue import Catalogue
from cefrflow.store.identity import identity
from cefrflow.store.opening import prepare
from cefrflow.store.places import SHARED, Place, close_to_others
from cefrflow.store.shared import Shared
from cefrflow.store.state import State
from cefrflow.store.table import Table
from cefrflow.store.upgrades import is_upgraded


class Store(Catalogue):
    """Opened `read_only`, it is neither created nor upgraded, and changes to its state are not kept."""

    def __init__(self, pipeline: Pipeline | Place, *, read_only: bool = False) -> None:
        self.place = Place(pipeline.store, pipeline.name)
        super().__init__(self.place.root)
        self.state, self.is_read_only = State(self.root, read_only), read_only
        about = self.state.read("store") or {"format": 0, "secret": ""}
        if about["format"] > schemas.FORMAT_VERSION:
            raise ConfigError(f"The store {self.root} was written by a newer cefrflow. Upgrade cefrflow to use it.")
        if not read_only:
            close_to_others(self.place)
            about = about if is_upgraded(about) else prepare(self.place)
        elif 0 < about["format"] < schemas.FORMAT_VERSION:
            raise Outdated(f"The store {self.root} is from an earlier release. The next run upgrades it.")
        self.secret, self.id = bytes.fromhex(about["secret"]), identity(self.place, about)
        self.shared = Shared(pipeline.store, read_only=read_only)

    @property
    def exists(self) -> bool:
        return bool(self.secret)

    @cached_property
    def secrets(self) -> list[bytes]:
        """Of the whole store. The first is the key of its marks."""
        return self.shared.secrets(self.secret.hex()) if self.exists else self.shared.secrets()

    @property
    def key_id(self) -> str:
        """Tells whether two stores can read each other's marks, and gives nothing of the key away."""
        return hash_text("key id", self.secrets[0])

    @property
    def tables(self) -> list[Callable[[], Table]]:
        results = [partial(self.results, fingerprint) for fingerprint in self.fingerprints()]
        own: list[Callable[[], Table]] = [
            self.ledger,
            self.answers,
            *results,
            self.reviews,
            self.name_parts,
            self.learners,
            self.copies,
            self.erased,
        ]
        return [*own, self.state.table, self.shared.table]


class Outdated(CefrflowError):
    """The store must be upgraded before it can be read."""


@contextmanager
def viewable(pipeline: Pipeline) -> Iterator[Pipeline]:
    """For a command that must not write. A store of an earlier format is copied, and the copy is upgraded."""
    with ExitStack() as stack:
        try:
            Store(pipeline, read_only=True)
        except Outdated:
            copy = stack.enter_context(scratch_folder())
            for name in (pipeline.name, SHARED):
                for table in listed(f"{pipeline.store}/{name}"):
                    if table.name not in ("dataset", "models"):
                        table.fs.get(table.path, str(copy / name / table.name), recursive=True)
            publish = pipeline.publish.model_copy(update={"folder": None if pipeline.publish.repo else pipeline.folder})
            pipeline = pipeline.model_copy(update={"store": str(copy), "publish": publish})
            Store(pipeline)
        except StoreError:
            pass  # whoever opens it next says so
        yield pipeline
