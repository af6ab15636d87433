"""Where a dataset goes, and the one commit that changes it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from cefrflow.publishing.card import render_card
from cefrflow.publishing.manifest import CARD, MANIFEST, Manifest
from cefrflow.publishing.plots import draw_plots


@dataclass(frozen=True)
class Head:
    """The destination as it stands."""

    revision: str | None = None
    manifest: Manifest | None = None
    paths: frozenset[str] = frozenset()
    public: bool = False


class Destination(ABC):
    name: str

    @abstractmethod
    def head(self) -> Head: ...

    @abstractmethod
    def link(self, head: Head) -> str:
        """Where a person can see it."""

    @abstractmethod
    def download(self, head: Head, path: str, folder: Path) -> Path: ...

    @abstractmethod
    def data_files(self, manifest: Manifest) -> str | list[str]:
        """How the card names the data."""

    @abstractmethod
    def commit(self, parent: Head, add: dict[str, Path], delete: list[str], message: str) -> str:
        """All or nothing, and only on top of `parent`. `add` is in a safe order to apply. Returns a link or a path."""

    @abstractmethod
    def check_write_access(self, head: Head) -> None: ...

    def replace(self, parent: Head, manifest: Manifest, built: Path, message: str) -> str | None:
        """Makes the dataset what `manifest` says, from new files under `built`. None if it already is."""
        new = [path for path in manifest.paths if path not in parent.paths]
        old = parent.manifest
        if old and not new and CARD in parent.paths and (old.paths, old.about) == (manifest.paths, manifest.about):
            return None
        card = render_card(manifest, self.data_files(manifest))
        described = draw_plots(manifest) | {CARD: card, MANIFEST: manifest.model_dump_json()}
        for path, content in described.items():
            (built / path).parent.mkdir(exist_ok=True)
            (built / path).write_text(content, encoding="utf-8")
        ours = parent.paths.intersection([*old.paths, *old.plots] if old else ())
        superseded = sorted(ours.difference(manifest.paths, described))
        return self.commit(parent, {path: built / path for path in (*new, *described)}, superseded, message)
